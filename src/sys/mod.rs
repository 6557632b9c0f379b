//! System calls that have no safe wrapper. All of the crate's `unsafe` is here.

#![allow(unsafe_code)]

mod confine;
mod process;
mod socket;

pub use confine::{Notification, Notifications, install_filter, landlock_abi, make_read_only};
pub use process::{block_signals, descriptor_path, detach, fork, fork_with, release_freed_memory};
pub use socket::{activated_listener, connect, peer_groups, raise_loopback};
