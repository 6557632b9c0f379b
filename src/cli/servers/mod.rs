//! Commands that start a server.

mod diagnose;
mod run;
mod target;

use std::process::ExitCode;

use super::{Outcome, output};
use crate::launcher;

pub(super) use target::Reach;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run an MCP server confined, with its calls inspected and recorded
    ///
    /// Put this in a client's config in place of the server's own command. It exits with the server's status.
    #[command(override_usage = "mcpmoat run [OPTIONS] -- COMMAND...\n       mcpmoat run [OPTIONS] NAME")]
    Run(run::Run),
    /// Show what the sandbox denies a server, and the config that would grant it
    ///
    /// Starts the server as `run` would, under strace, and lists its tools. Exits with 1 if it fails or is denied anything.
    #[command(override_usage = "mcpmoat diagnose [OPTIONS] -- COMMAND...\n       mcpmoat diagnose [OPTIONS] NAME")]
    Diagnose(diagnose::Diagnose),
    /// Serve the `run` that is connected to standard input. Started by mcpmoat-launcher@.service
    #[command(hide = true)]
    Launcher,
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Run(run) => run.run(),
            Self::Diagnose(diagnose) => diagnose.run(),
            Self::Launcher => Ok(launcher::launch_for_peer(output::complain).map(|()| ExitCode::SUCCESS)?),
        }
    }
}
