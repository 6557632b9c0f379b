//! What the daemon tells the outside: alerts, usage statistics and metrics.

pub mod bell;
pub mod http;
