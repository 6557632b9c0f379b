//! Alerts, usage statistics and metrics.
