//! Starts a server as the calling user, and does for the daemon what needs that user's identity.

pub mod resolve;
