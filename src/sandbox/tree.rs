//! Ends a tree of processes where no pid namespace does it.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getpid};

struct Process {
    pid: Pid,
    parent: Pid,
    session: Pid,
    zombie: bool,
}

/// Kills this subreaper's children, then the orphans that this brings it, until none is left.
pub(super) fn end_descendants() {
    let keeper = getpid();
    while waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok() {
        let killed = kill_all(|process| process.parent == keeper);
        if killed.is_empty() {
            return;
        }
        for child in killed {
            let _ = waitpid(child, None);
        }
    }
}

/// For when the keeper itself was killed. While it is unreaped, no other session can have its id.
pub(super) fn end_session(keeper: Pid) {
    while !kill_all(|process| process.session == keeper && !process.zombie).is_empty() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn kill_all(chosen: impl Fn(&Process) -> bool) -> Vec<Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        parse(pid, &String::from_utf8_lossy(&std::fs::read(entry.path().join("stat")).ok()?))
    });
    processes.filter(chosen).map(|process| process.pid).filter(|pid| kill(*pid, Signal::SIGKILL).is_ok()).collect()
}

fn parse(pid: Pid, stat: &str) -> Option<Process> {
    // The name before these fields is the process's own choice, brackets and all.
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.splitn(5, ' ').collect();
    let [state, parent, _group, session, _] = fields[..] else { return None };
    let (parent, session) = (Pid::from_raw(parent.parse().ok()?), Pid::from_raw(session.parse().ok()?));
    Some(Process { pid, parent, session, zombie: state == "Z" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_can_not_forge_the_fields() {
        let process = parse(Pid::from_raw(9), "9 (a) Z 1 1 1 (b) S 7 9 5 0 -1").unwrap();
        assert_eq!((process.parent.as_raw(), process.session.as_raw(), process.zombie), (7, 5, false));
    }
}
