//! System calls that have no safe wrapper. All of the crate's `unsafe` is here.
