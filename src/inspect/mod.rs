//! Decides what becomes of a message. Nothing here does I/O.

pub mod code;
pub mod sensitive;
pub mod verdict;
pub mod workspace;
