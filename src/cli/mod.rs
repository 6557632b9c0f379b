//! The command line: commands, their output and their exit status.

mod adoption;
mod demo;
mod machine;
mod output;
mod policy;
mod records;
mod reports;
mod servers;
mod service;

use std::error::Error;
use std::io;
use std::process::ExitCode;

use clap::Parser;

use crate::inspect::sensitive::mask_credentials;

/// Runs MCP servers confined by the kernel, inspects every call and keeps a signed record
#[derive(Parser)]
#[command(name = "mcpmoat", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// See it work, with a built-in server and a throw-away daemon
    Demo(demo::Args),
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
    Service(service::Command),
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
    // A panic's own message may quote the text that was being worked on.
    std::panic::set_hook(Box::new(|panic| {
        output::complain(&format!(
            "internal error at {}",
            panic.location().map(ToString::to_string).unwrap_or_default()
        ));
    }));
    let outcome = match Cli::parse().command {
        Command::Demo(args) => demo::run(args),
        Command::Servers(command) => command.run(),
        Command::Service(command) => command.run(),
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
        output::complain(&mask_credentials(&error.to_string()));
        ExitCode::from(if error.is::<WrongUse>() { 2 } else { 1 })
    })
}
