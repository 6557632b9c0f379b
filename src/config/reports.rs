//! Settings for what the daemon keeps and sends: the audit log, alerts, statistics and metrics.

use std::net::SocketAddr;

use serde::Deserialize;

use super::{Period, Secret, Size};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    pub sync: Sync,
    pub max_age: Period,
    pub max_size: Size,
    pub vault: Option<Vault>,
}

impl Default for Audit {
    fn default() -> Self {
        Self { sync: Sync::Periodic, max_age: Period::days(90), max_size: Size::mebibytes(1024), vault: None }
    }
}

/// When a record reaches the disk. It always reaches the kernel before its call is forwarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sync {
    Periodic,
    Always,
}

/// A Transit key in Vault or OpenBao that wraps the log's keys.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vault {
    pub address: String,
    pub token: Secret,
    pub key: String,
    pub mount: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alert {
    pub kind: AlertKind,
    pub url: Secret,
    /// The signing secret, for the kinds that sign.
    pub secret: Option<Secret>,
    /// Also report every refused call.
    #[serde(default)]
    pub on_block: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AlertKind {
    Webhook,
    Slack,
    Teams,
    Feishu,
    Dingtalk,
    Wecom,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Statistics {
    pub enabled: bool,
    pub max_age: Period,
    pub max_size: Size,
    /// Statistics leave the machine only if this is set.
    pub otlp_endpoint: Option<Secret>,
}

impl Default for Statistics {
    fn default() -> Self {
        Self { enabled: true, max_age: Period::days(30), max_size: Size::mebibytes(16), otlp_endpoint: None }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    pub listen: Option<SocketAddr>,
}
