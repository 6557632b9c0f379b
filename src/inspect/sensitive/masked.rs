//! Text that is fit to be logged. Only this module can make it.

use std::fmt;

use serde::Serialize;

/// Text in which every kind of sensitive value has been replaced.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Masked(String);

impl Masked {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The program's own words need no scan.
impl From<&'static str> for Masked {
    fn from(text: &'static str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Display for Masked {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A call's arguments as the log keeps them.
#[derive(Clone, Debug, Serialize)]
pub struct MaskedJson {
    /// Valid JSON, cut down if it is long.
    arguments: Box<serde_json::value::RawValue>,
    /// SHA-256 of all the masked text, in hex, if `arguments` was cut down.
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
}
