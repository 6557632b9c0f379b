//! The directories and links that a path passes on its way.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

#[derive(Debug, PartialEq)]
pub(super) enum Entry {
    Directory,
    Link(PathBuf),
    File,
}

#[derive(Debug)]
pub(super) struct Trail {
    /// All that exists along the way, each by its canonical location.
    pub passed: Vec<(PathBuf, Entry)>,
    /// Where the path leads, or would if it existed.
    pub end: PathBuf,
    pub exists: bool,
}

impl Trail {
    /// Stops looking at `/proc`, whose links differ for each process.
    pub fn follow(path: &Path) -> Self {
        let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let mut trail = Self { passed: Vec::new(), end: "/".into(), exists: true };
        let (mut ahead, mut links) = (parts(path), 0);
        while let Some(part) = ahead.pop() {
            if part == ".." {
                trail.end.pop();
                continue;
            } else if part == "." {
                continue;
            }
            trail.end.push(part);
            if !trail.exists || trail.end.starts_with("/proc") {
                continue;
            }
            match look_at(&trail.end) {
                Some(Entry::Link(target)) if links < MAX_LINKS => {
                    links += 1;
                    ahead.extend(parts(&target));
                    trail.passed.push((trail.end.clone(), Entry::Link(target)));
                    trail.end.pop();
                }
                Some(Entry::Link(_)) | None => trail.exists = false,
                Some(entry) => trail.passed.push((trail.end.clone(), entry)),
            }
        }
        trail
    }
}

fn look_at(path: &Path) -> Option<Entry> {
    let kind = path.symlink_metadata().ok()?.file_type();
    if kind.is_symlink() {
        return path.read_link().ok().map(Entry::Link);
    }
    Some(if kind.is_dir() { Entry::Directory } else { Entry::File })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_before_dots() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        std::fs::create_dir_all(top.join("a/b")).unwrap();
        symlink("a/b", top.join("near")).unwrap();
        symlink(top.join("near"), top.join("far")).unwrap();

        let trail = Trail::follow(&top.join("far/../new/file"));
        assert_eq!((trail.end, trail.exists), (top.join("a/new/file"), false));
        assert!(trail.passed.contains(&(top.join("far"), Entry::Link(top.join("near")))));
        assert!(trail.passed.contains(&(top.join("near"), Entry::Link("a/b".into()))));
        assert!(trail.passed.contains(&(top.join("a/b"), Entry::Directory)));
    }

    #[test]
    fn a_loop_ends() {
        let scratch = tempfile::tempdir().unwrap();
        symlink("loop", scratch.path().join("loop")).unwrap();
        assert!(!Trail::follow(&scratch.path().join("loop")).exists);
    }
}
