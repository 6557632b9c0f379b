//! Requests about statistics and alerts.

use serde::{Deserialize, Serialize};

use crate::report::statistics::Selection;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Request {
    /// Answered with a [`crate::report::statistics::ServerUsage`] for each user and server.
    Stats {
        #[serde(default)]
        filter: Selection,
    },
    /// Answered with a [`crate::report::alerts::TestResult`] for each endpoint.
    AlertTest,
}
