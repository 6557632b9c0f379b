//! The daemon: its socket, its connections and its life cycle.

mod records;
mod reports;
