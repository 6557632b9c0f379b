//! Commands that run and steer the daemon.

mod breaker;
mod pins;
mod status;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use nix::unistd::{Uid, User};
use serde::de::IgnoredAny;

use super::{Outcome, WrongUse, output};
use crate::config::{Config, Locations, Sources};
use crate::control::{Client, ControlError, Request};
use crate::daemon::{self, Lifetime};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the daemon, each live server and its protections, the breakers and the log's health
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show and reset the sessions' circuit breakers
    #[command(subcommand)]
    Breaker(breaker::Command),
    /// Show and accept changes to tools' definitions
    #[command(subcommand)]
    Pins(pins::Command),
    /// Check the config
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Apply the config to live connections; one with an error changes nothing
    Reload,
    /// Stop the daemon, and with it every server
    Stop,
    /// Run the daemon in the foreground, as a service manager does
    Daemon {
        /// Serve all users, with the config in /etc/mcpmoat
        #[arg(long)]
        system: bool,
        /// Detach, and exit when idle
        #[arg(long, hide = true, conflicts_with = "system")]
        on_demand: bool,
    },
}

#[derive(clap::Subcommand)]
pub enum ConfigCommand {
    /// Report the first error in the config, with its line
    Check {
        /// A file to check in place of the config in use
        file: Option<PathBuf>,
    },
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Status { json } => return status::run(json),
            Self::Breaker(command) => return command.run(),
            Self::Pins(command) => return command.run(),
            Self::Config(ConfigCommand::Check { file }) => check_config(file)?,
            Self::Reload => match order(&Request::Reload) {
                Err(ControlError::NotRunning) => {
                    Config::load(&Locations::find()?)?;
                    say("The config is valid. No daemon is running; the next one will read it.")?;
                }
                reloaded => reloaded.map(|()| say("Reloaded. Sandbox settings apply when a server next starts."))??,
            },
            Self::Stop => match order(&Request::Stop) {
                Err(ControlError::NotRunning) => say("No daemon is running.")?,
                stopped => stopped.map(|()| say("Stopped."))??,
            },
            Self::Daemon { system, on_demand } => {
                let locations = if system { Locations::system() } else { Locations::personal()? };
                daemon::run(locations, if on_demand { Lifetime::UntilIdle } else { Lifetime::UntilStopped })?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn check_config(file: Option<PathBuf>) -> Result<(), Box<dyn std::error::Error>> {
    let locations = Locations::find()?;
    let sources = file.map_or_else(|| Sources::read(&locations), |file| Sources::draft(&file))?;
    sources.parse()?;
    if sources.paths().next().is_none() {
        say(&format!("{} does not exist, so the defaults apply.", locations.config_file().display()))?;
    }
    Ok(sources.paths().try_for_each(|path| say(&format!("{} is valid.", path.display())))?)
}

fn order(request: &Request) -> Result<(), ControlError> {
    Client::connect(&Locations::find()?)?.items::<IgnoredAny>(request).map(drop)
}

/// The breakers and the pins are the daemon's to read and write, so it is started if need be.
fn daemon() -> Result<Client, ControlError> {
    Client::connect_or_start(&Locations::find()?)
}

fn say(line: &str) -> std::io::Result<()> {
    writeln!(output::stdout(), "{}", output::inert(line))
}

fn user_name(user: u32) -> String {
    User::from_uid(Uid::from_raw(user)).ok().flatten().map_or_else(|| user.to_string(), |known| known.name)
}

/// A name or a number.
fn parse_user(text: &str) -> Result<u32, WrongUse> {
    let named = || User::from_name(text).ok().flatten().map(|user| user.uid.as_raw());
    text.parse().ok().or_else(named).ok_or_else(|| WrongUse("no such user".into()))
}

fn local_time(time: jiff::Timestamp) -> String {
    jiff::tz::TimeZone::system().to_datetime(time).strftime("%F %T").to_string()
}
