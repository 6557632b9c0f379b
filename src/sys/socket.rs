//! Sockets: who is at the other end, and the one that systemd passes.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use rustix::net::{AddressFamily, sockopt};

/// The supplementary groups that the peer had when it connected.
pub fn peer_groups(socket: &UnixStream) -> io::Result<Vec<u32>> {
    let mut groups = vec![0u32; 32];
    loop {
        let mut bytes = size_of_val(groups.as_slice()) as libc::socklen_t;
        // SAFETY: the kernel writes at most `bytes` bytes, which is the size of `groups`.
        let result = Errno::result(unsafe {
            let buffer = groups.as_mut_ptr().cast();
            libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERGROUPS, buffer, &mut bytes)
        });
        groups.resize(bytes as usize / size_of::<u32>(), 0);
        match result {
            Ok(_) => return Ok(groups),
            Err(Errno::ERANGE) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
}

/// The listening socket of socket activation, if there is one. Only the first call gets it.
pub fn activated_listener() -> io::Result<Option<UnixListener>> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    let Some(descriptor) = sd_notify::listen_fds()?.next().filter(|_| !TAKEN.swap(true, Ordering::Relaxed)) else {
        return Ok(None);
    };
    // SAFETY: systemd passed this descriptor to this very process, and `TAKEN` gives it one owner.
    let socket = unsafe { OwnedFd::from_raw_fd(descriptor) };
    if sockopt::socket_domain(&socket)? != AddressFamily::UNIX || !sockopt::socket_acceptconn(&socket)? {
        return Err(io::Error::other("systemd passed something other than a listening Unix socket"));
    }
    Ok(Some(socket.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peer_of_a_pair_has_our_groups() {
        let (ours, _theirs) = UnixStream::pair().unwrap();
        let expected: Vec<u32> = nix::unistd::getgroups().unwrap().iter().map(|group| group.as_raw()).collect();
        assert_eq!(peer_groups(&ours).unwrap(), expected);
    }
}
