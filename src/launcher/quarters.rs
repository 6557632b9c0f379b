//! A server's own folders: a home that lasts, and a temporary directory that does not.

use std::fs::{DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags, mkdirat, openat, symlinkat};
use tempfile::TempDir;

use super::plan::Plan;
use crate::sandbox::{Access, Grant};

#[derive(Debug, thiserror::Error)]
#[error("can't make a folder for the server in {}: {source}", path.display())]
pub struct QuartersError {
    path: PathBuf,
    source: io::Error,
}

pub struct Quarters {
    pub home: Grant,
    pub temp: Grant,
    _removed_on_drop: TempDir,
}

impl Quarters {
    pub fn make(plan: &Plan) -> Result<Self, QuartersError> {
        let at = |path: &Path| {
            let path = path.to_owned();
            |source| QuartersError { path, source }
        };
        DirBuilder::new().recursive(true).mode(0o700).create(&plan.home).map_err(at(&plan.home))?;
        let home = Grant::open(&plan.home, Access::Write).map_err(at(&plan.home))?;

        let parent = plan.caller.variable("TMPDIR").map(Path::new).filter(|path| path.is_absolute() && path.is_dir());
        let parent = parent.unwrap_or(Path::new("/tmp"));
        let private = Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("mcpmoat-").permissions(private).tempdir_in(parent).map_err(at(parent))?;
        let temp = Grant::open(folder.path(), Access::Write).map_err(at(parent))?;
        Ok(Self { home, temp, _removed_on_drop: folder })
    }

    /// Makes `~/.gitconfig` and the like appear where a program looks for them: in its own `HOME`.
    ///
    /// The server writes that home, so no link in it is followed. What it has put there itself stays.
    pub fn mirror(&self, relative: &Path, original: &Path) -> io::Result<()> {
        let (Some(parent), Some(name)) = (relative.parent(), relative.file_name()) else { return Ok(()) };
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut folder = openat(&self.home, ".", flags, Mode::empty())?;
        for component in parent.components() {
            let Component::Normal(step) = component else { return Ok(()) };
            // Most often it is there already; any other failure shows when it is opened.
            let _ = mkdirat(&folder, step, Mode::RWXU);
            folder = openat(&folder, step, flags, Mode::empty())?;
        }
        Ok(symlinkat(original, &folder, name)?)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::super::Flags;
    use super::super::scene::Scene;
    use super::*;

    #[test]
    fn a_mirror_never_follows_a_link_that_the_server_left() {
        let scene = Scene::new();
        scene.file("home/.config/git/config", "ours").folder("outside");
        let plan = scene.plan("", scene.request("x", Flags::default())).unwrap();
        let quarters = Quarters::make(&plan).unwrap();
        let original = scene.path("home/.config/git/config");
        quarters.mirror(Path::new(".config/git/config"), &original).unwrap();
        assert_eq!(fs::read_to_string(plan.home.join(".config/git/config")).unwrap(), "ours");

        std::os::unix::fs::symlink(scene.path("outside"), plan.home.join(".aws")).unwrap();
        assert!(quarters.mirror(Path::new(".aws/config"), &original).is_err());
        assert_eq!(fs::read_dir(scene.path("outside")).unwrap().count(), 0);
    }
}
