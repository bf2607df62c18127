//! Which files a sandboxed child sees, and for how long that holds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::mounts::{Access, Mounts};
use super::route::Route;

/// Where the sandbox has its own program and the private folders.
pub const OWN_FOLDER: &str = "/metamcp-sandbox";

#[derive(Clone, Default)]
pub struct Plan {
    pub mounts: Mounts,
    /// The links that lead to those, and that no mount holds.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// The folders among the mounts that must be created first.
    pub to_create: BTreeSet<PathBuf>,
    /// The plan holds only while each of these stays the same file, and while none of `absent` appears.
    pub watched: BTreeSet<PathBuf>,
    pub absent: BTreeSet<PathBuf>,
    /// Those of `watched` whose change would show the child what it is denied.
    pub vital: BTreeSet<PathBuf>,
    /// The allowed paths that stay hidden all the same.
    pub overruled: Vec<PathBuf>,
}

impl Plan {
    /// What the child may do with `path`, wherever that leads.
    pub fn access(&self, path: &Path) -> Access {
        self.mounts.access(&Route::to(path).end)
    }

    pub(super) fn show(&mut self, route: &Route, access: Access) {
        self.mounts.0.insert(route.end.clone(), access);
        let links = route.links.iter().map(|link| (link.path.clone(), link.target.clone()));
        self.links.extend(links);
    }

    /// Drops the links that a mount brings along.
    pub(super) fn finish(mut self) -> Self {
        self.links.retain(|link, _| !self.mounts.shows(link));
        self
    }
}
