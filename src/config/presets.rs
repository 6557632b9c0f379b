//! Settings for well-known servers, shipped as data.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Server;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    /// The names under which the server is published.
    pub packages: Vec<String>,
    pub server: Server,
}

static PRESETS: LazyLock<BTreeMap<String, Preset>> =
    LazyLock::new(|| toml::from_str(include_str!("presets.toml")).expect("the shipped presets are tested"));

impl Preset {
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS.get(name)
    }

    pub fn all() -> impl Iterator<Item = (&'static str, &'static Self)> {
        PRESETS.iter().map(|(name, preset)| (name.as_str(), preset))
    }
}
