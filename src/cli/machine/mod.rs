//! Commands about the installation.

mod checks;
mod doctor;
#[cfg(test)]
mod manual;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Outcome};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the kernel's protections, the daemon, the config and the log, and say how to fix each problem
    ///
    /// Exits with 1 if there is a problem. A warning alone does not count.
    Doctor {
        /// Print a JSON object for each check
        #[arg(long)]
        json: bool,
    },
    /// Print the completions for a shell
    Completions {
        /// The shell
        shell: Shell,
    },
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Doctor { json } => doctor::run(json),
            Self::Completions { shell } => {
                // The generator panics if it can't write.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "mcpmoat", &mut script);
                io::stdout().write_all(&script)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}
