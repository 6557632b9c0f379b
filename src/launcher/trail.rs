//! The links on the way to a file. Whoever can write one of them chooses where the way ends.

use std::fs;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

#[derive(Debug, PartialEq, Eq)]
pub struct Trail {
    /// Where each link lies, in the order in which they were crossed.
    pub links: Vec<PathBuf>,
    /// Canonical.
    pub end: PathBuf,
}

impl Trail {
    pub fn of(path: &Path) -> Option<Self> {
        let mut trail = Self { links: Vec::new(), end: "/".into() };
        trail.walk(path)?;
        Some(trail)
    }

    pub fn crosses_link_in(&self, folders: &[PathBuf]) -> bool {
        self.links.iter().any(|link| within(link, folders))
    }

    fn walk(&mut self, path: &Path) -> Option<()> {
        for component in path.components() {
            match component {
                Component::ParentDir => drop(self.end.pop()),
                Component::CurDir => {}
                _ => self.end.push(component),
            }
            if fs::symlink_metadata(&self.end).ok()?.is_symlink() {
                let target = fs::read_link(&self.end).ok().filter(|_| self.links.len() < MOST_LINKS)?;
                self.links.push(self.end.clone());
                self.end.pop();
                self.walk(&target)?;
            }
        }
        Some(())
    }
}

pub fn within(path: &Path, folders: &[impl AsRef<Path>]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// The canonical form of a path whose tail need not exist.
pub fn settled(path: &Path) -> PathBuf {
    let existing = path.ancestors().find_map(|ancestor| {
        let rest = path.strip_prefix(ancestor).ok()?;
        let real =
            match openat2(CWD, ancestor, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
                // Most paths have no link, which one call can show; `canonicalize` makes one for each component.
                Ok(_) if ancestor.is_absolute() && !ancestor.iter().any(|name| name == "..") => ancestor.to_owned(),
                Err(Errno::NOENT) => return None,
                _ => ancestor.canonicalize().ok()?,
            };
        Some(real.join(rest).components().collect())
    });
    existing.unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::super::scene::Scene;
    use super::*;

    #[test]
    fn every_link_is_noted_and_dots_follow_links() {
        let scene = Scene::new();
        scene.file("a/b/file", "").link("work/first", "../second/b").link("second", "a").link("loop", "loop");
        let trail = Trail::of(&scene.path("work/first/../b/file")).unwrap();
        assert_eq!(trail.links, [scene.path("work/first"), scene.path("second")]);
        assert_eq!(trail.end, scene.path("a/b/file"));
        assert_eq!(Trail::of(&scene.path("loop")), None);
        assert_eq!(settled(&scene.path("second/b/absent/file")), scene.path("a/b/absent/file"));
    }
}
