//! The one decision that all findings on a message lead to.

use serde::{Deserialize, Serialize};

use super::sensitive::Masked;
use crate::rules::{Action, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Allow,
    Mask,
    Block,
}

/// One finding, with the action that the policy gives it.
#[derive(Clone, Debug, Serialize)]
pub struct Reason {
    pub rule: &'static Rule,
    pub action: Action,
    /// As the config names it: keys joined with dots, without list positions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argument: Option<Masked>,
    /// The place in the code, the roots, the field that breaks the schema and so on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Masked>,
}
