//! The built binary, driven from outside.

#![allow(clippy::unwrap_used)]

mod adoption;
mod alerts;
mod audit;
mod diagnose;
mod inspection;
mod launcher;
mod network;
mod real_servers;
mod sandbox;
mod statistics;
mod support;
mod system;
