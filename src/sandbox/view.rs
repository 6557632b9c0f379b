//! Decides what the server's mount namespace holds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::plan::Plan;
use super::trail::{Entry, Trail};
use super::{Access, Grant, system};

pub(super) const PROC: &str = "/proc";
pub(super) const SHARED_MEMORY: &str = "/dev/shm";
pub(super) const TERMINALS: &str = "/dev/pts";

/// What to put at a path.
#[derive(Debug)]
pub(super) enum Node<'a> {
    Directory,
    Link(PathBuf),
    Bind {
        grant: &'a Grant,
        writable: bool,
    },
    /// Mounts what is there on itself, after which it can't be renamed, replaced or removed.
    Pin {
        writable: bool,
    },
    Hide {
        directory: bool,
    },
    Proc,
    SharedMemory,
    Terminals,
}

#[derive(Debug)]
pub(super) struct Placement<'a> {
    pub path: PathBuf,
    pub node: Node<'a>,
    /// Whether the path lies on a file system of ours. Nothing is ever created anywhere else.
    pub create: bool,
}

/// All that was asked for one path.
#[derive(Default)]
struct Wish<'a> {
    entry: Option<Entry>,
    grant: Option<&'a Grant>,
    fresh: Option<Node<'a>>,
    /// It leads to something that the server is meant to find.
    shown: bool,
    hidden: bool,
    read_only: bool,
    /// It leads to something hidden or read-only, which replacing it would get around.
    pinned: bool,
}

/// What the nearest mount above a path shows of it.
#[derive(Clone, Copy, PartialEq)]
enum Cover {
    Nothing,
    ReadOnly,
    Writable,
}

/// Parents come before their children.
pub(super) fn lay_out<'a>(plan: &'a Plan) -> Vec<Placement<'a>> {
    let mut covers: Vec<(PathBuf, Cover)> = Vec::new();
    let mut placements = Vec::new();
    for (path, wish) in wishes(plan) {
        while covers.pop_if(|(above, _)| !path.starts_with(above)).is_some() {}
        let cover = covers.last().map_or(Cover::Nothing, |(_, cover)| *cover);
        let Some(node) = choose(wish, cover) else { continue };
        let beneath = match node {
            Node::Bind { writable: true, .. } | Node::Pin { writable: true } => Cover::Writable,
            Node::Bind { .. } | Node::Pin { .. } | Node::Proc | Node::Terminals => Cover::ReadOnly,
            Node::Directory | Node::Link(_) | Node::Hide { .. } | Node::SharedMemory => Cover::Nothing,
        };
        covers.push((path.clone(), beneath));
        placements.push(Placement { path, node, create: cover == Cover::Nothing });
    }
    placements
}

fn wishes<'a>(plan: &'a Plan) -> BTreeMap<PathBuf, Wish<'a>> {
    let spec = plan.spec;
    let mut wishes = BTreeMap::<PathBuf, Wish>::new();
    let mut follow = |path: &Path, mark: Option<fn(&mut Wish)>| {
        let trail = Trail::follow(path);
        if mark.is_some() && !trail.exists {
            return;
        }
        for (location, entry) in trail.passed {
            let wish = wishes.entry(location).or_default();
            wish.entry = Some(entry);
            wish.shown |= mark.is_none();
            wish.pinned |= mark.is_some();
        }
        if let Some(mark) = mark {
            mark(wishes.entry(trail.end).or_default());
        }
    };
    let names = spec.aliases.iter().chain([&spec.program, &spec.directory]).map(PathBuf::as_path);
    for name in names.chain(plan.grants.iter().map(Grant::name)).chain(system::LINKS.iter().map(Path::new)) {
        follow(name, None);
    }
    for path in spec.private.iter().chain(&spec.hidden) {
        follow(path, Some(|wish| wish.hidden = true));
    }
    for path in &spec.read_only {
        follow(path, Some(|wish| wish.read_only = true));
    }
    for grant in &plan.grants {
        let widest = &mut wishes.entry(grant.path().into()).or_default().grant;
        *widest = widest.filter(|other| other.access >= grant.access).or(Some(grant));
    }
    wishes.entry(PROC.into()).or_default().fresh = Some(Node::Proc);
    wishes.entry(SHARED_MEMORY.into()).or_default().fresh = Some(Node::SharedMemory);
    wishes.entry(TERMINALS.into()).or_default().fresh = Some(Node::Terminals);
    wishes.entry("/dev/ptmx".into()).or_default().fresh = Some(Node::Link("pts/ptmx".into()));
    wishes
}

fn choose(wish: Wish<'_>, cover: Cover) -> Option<Node<'_>> {
    if wish.hidden {
        return (cover != Cover::Nothing).then(|| Node::Hide { directory: wish.entry == Some(Entry::Directory) });
    }
    // A device is written to on a read-only mount too, which keeps its mode and owner safe.
    let writable = !wish.read_only
        && wish.grant.is_some_and(|grant| grant.access == Access::Write && grant.kind() != FileType::CharacterDevice);
    match (wish.fresh, cover, wish.grant) {
        (Some(Node::Proc), ..) => Some(Node::Proc),
        (Some(node), Cover::Nothing, None) => Some(node),
        (_, Cover::Nothing, Some(grant)) => Some(Node::Bind { grant, writable }),
        (_, Cover::Nothing, None) => match wish.entry.filter(|_| wish.shown)? {
            Entry::Link(target) => Some(Node::Link(target)),
            Entry::Directory => Some(Node::Directory),
            Entry::File => None,
        },
        (_, Cover::ReadOnly, grant) => grant.filter(|_| writable).map(|grant| Node::Bind { grant, writable }),
        (_, Cover::Writable, _) => (wish.read_only || wish.pinned).then_some(Node::Pin { writable: !wish.read_only }),
    }
}
