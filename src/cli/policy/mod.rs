//! Commands for people who write policy.

mod check;
mod explain;
mod grounds;

use super::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give the verdict on calls from a file or stdin, without a daemon or a server
    ///
    /// Each call is a JSON object such as {"name": "run_python", "arguments": {"code": "print(1)"}}, or a whole
    /// JSON-RPC request. Nothing is run or recorded. Exits with 1 if a call would be refused.
    Check(check::Check),
    /// Describe a rule, or say why a recorded call got its verdict and how to allow it
    Explain(explain::Explain),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Check(check) => check.run(),
            Self::Explain(explain) => explain.run(),
        }
    }
}
