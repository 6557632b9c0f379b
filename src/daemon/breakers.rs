//! The breakers of all connections, kept on disk so that they outlast a restart.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::Timestamp;

use super::lock;
use super::store::{self, StoreError};
use crate::breaker::{Breakers, Caller, Strike};
use crate::config;
use crate::control::status::BreakerStatus;
use crate::rules::Rule;

pub struct SharedBreakers {
    breakers: Mutex<Breakers>,
    /// Locked apart, so that no call waits for the disk.
    file: Mutex<PathBuf>,
}

impl SharedBreakers {
    pub fn open(state: &Path) -> Result<Self, StoreError> {
        let file = state.join("breakers.json");
        Ok(Self { breakers: Mutex::new(store::load(&file)?.unwrap_or_default()), file: Mutex::new(file) })
    }

    pub fn refuse(&self, settings: &config::Breaker, caller: Caller) -> bool {
        lock(&self.breakers).refuses(settings, caller, Timestamp::now())
    }

    pub fn strike(&self, settings: &config::Breaker, caller: Caller, rule: &Rule) -> Option<Vec<Strike>> {
        if !settings.enabled {
            return None;
        }
        let opened_by = lock(&self.breakers).strike(settings, caller, rule, Timestamp::now());
        if let Err(error) = self.save() {
            tracing::error!(%error, "a strike will not outlast a restart");
        }
        opened_by
    }

    /// Returns the users whose session of that name was reset.
    pub fn reset(&self, session: &str, only_user: Option<u32>) -> Vec<u32> {
        lock(&self.breakers).reset(session, only_user)
    }

    pub fn list(&self, settings: &config::Breaker, only_user: Option<u32>) -> Vec<BreakerStatus> {
        let mut breakers = lock(&self.breakers);
        let visible = breakers
            .current(settings, Timestamp::now())
            .filter(|(user, ..)| only_user.is_none_or(|only| only == *user));
        visible
            .map(|(user, session, breaker)| BreakerStatus {
                user,
                session: session.to_owned(),
                open: settings.enabled && breaker.opened.is_some(),
                opened: breaker.opened,
                strikes: breaker.strikes.clone(),
            })
            .collect()
    }

    pub fn save(&self) -> Result<(), StoreError> {
        let file = lock(&self.file);
        let breakers = lock(&self.breakers).clone();
        store::save(&file, &breakers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_format_1_opens() {
        let state = tempfile::tempdir().unwrap();
        let stored = r#"{"format":1,"state":{"users":{"1000":{"agent":{"opened":"2026-12-25T10:00:00Z",
            "strikes":[{"time":"2026-12-25T10:00:00Z","server":"shell","rule":"python.process"}],"struck":["shell"]}}}}}"#;
        std::fs::write(state.path().join("breakers.json"), stored).unwrap();
        let caller = Caller { user: 1000, session: "agent", server: "shell", local: true };
        assert!(SharedBreakers::open(state.path()).unwrap().refuse(&config::Breaker::default(), caller));
    }
}
