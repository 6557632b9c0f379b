//! A scratch home with a private daemon, and a small MCP client.

mod client;
mod receiver;
mod scratch;
mod scripted;

use std::thread;
use std::time::{Duration, Instant};

pub use client::{Client, Era, is_refusal, text_of};
pub use receiver::{Answer, Posted, Receiver, free_address, http_client};
pub use scratch::{Running, Scratch, pid_of, stderr_of, stdout_of};
pub use scripted::{Scripted, peek, strike};

/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Says why a test can't run here. In CI it must run.
#[track_caller]
pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "this test must run in CI, but {reason}");
    eprintln!("skipped: {reason}");
}

/// Built at run time, so that no committed file looks like a leak.
pub fn planted_key() -> String {
    ["AKIA", "Q7RZ4XN2", "KD5TB3WH"].concat()
}
