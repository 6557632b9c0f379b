//! Answers requests about statistics and alerts.
