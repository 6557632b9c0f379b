//! Forking, and what a new process must shed.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::path::PathBuf;

use nix::unistd::ForkResult;

/// The name under which this process can reach an open file again.
pub fn descriptor_path(descriptor: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_fd().as_raw_fd()).into()
}

/// Carries on in a new session, without the parent, which exits with 0.
///
/// Call it before starting a thread or opening a file: every descriptor above 2 is closed.
pub fn detach() -> io::Result<()> {
    // SAFETY: the process has one thread, so the child inherits no held lock.
    if let ForkResult::Parent { .. } = unsafe { nix::unistd::fork() }? {
        exit(0);
    }
    nix::unistd::setsid()?;
    close_all_but(&[])
}

/// Ends the process without running the exit handlers or flushing the buffers that it inherited.
pub fn exit(code: i32) -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(code) }
}

/// Closes every descriptor above 2 that is not in `keep`. Their owners must never be used again.
fn close_all_but(keep: &[RawFd]) -> io::Result<()> {
    let open: Vec<RawFd> = std::fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2 && !keep.contains(descriptor)) {
        // SAFETY: nothing that owns this descriptor runs again in this process.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}
