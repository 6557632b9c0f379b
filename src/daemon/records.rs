//! Answers requests about the audit log.
