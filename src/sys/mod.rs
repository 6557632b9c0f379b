//! System calls that have no safe wrapper. All of the crate's `unsafe` is here.

#![allow(unsafe_code)]

mod process;
mod socket;

pub use process::{descriptor_path, detach};
pub use socket::{activated_listener, peer_groups};
