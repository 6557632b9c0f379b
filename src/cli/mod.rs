//! The command line: commands, their output and their exit status.

mod adoption;
mod machine;
mod output;
mod policy;
mod records;
mod reports;
mod servers;

use std::error::Error;
use std::io;
use std::process::ExitCode;

use clap::Parser;

/// Runs MCP servers confined by the kernel, inspects every call and keeps a signed record
#[derive(Parser)]
#[command(name = "mcpmoat", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Servers(servers::Command),
    #[command(flatten)]
    Adoption(adoption::Command),
    #[command(flatten)]
    Records(records::Command),
    #[command(flatten)]
    Reports(reports::Command),
    #[command(flatten)]
    Policy(policy::Command),
    #[command(flatten)]
    Machine(machine::Command),
}

/// A command's exit status, or the error that is printed before it exits with 1.
type Outcome = Result<ExitCode, Box<dyn Error>>;

/// An error in how a command was used, which exits with 2 like those that clap finds.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct WrongUse(String);

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Servers(command) => command.run(),
        Command::Adoption(command) => command.run(),
        Command::Records(command) => command.run(),
        Command::Reports(command) => command.run(),
        Command::Policy(command) => command.run(),
        Command::Machine(command) => command.run(),
    };
    outcome.unwrap_or_else(|error| {
        // `mcpmoat log | head` is no failure.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        output::complain(&error);
        ExitCode::from(if error.is::<WrongUse>() { 2 } else { 1 })
    })
}
