//! A table of mounts, by real path. Each holds for all below it, up to the next.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::route::is_within;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Hidden,
    Read,
    Write,
}

/// A folder comes before what it holds, which is the order in which they are mounted.
#[derive(Clone, Default)]
pub struct Mounts(pub BTreeMap<PathBuf, Access>);

impl Mounts {
    pub fn access(&self, path: &Path) -> Access {
        let nearest = path.ancestors().find_map(|folder| self.0.get(folder));
        nearest.copied().unwrap_or(Access::Hidden)
    }

    pub fn shows(&self, path: &Path) -> bool {
        self.access(path) != Access::Hidden
    }

    /// That of the folder which holds `path`. It decides whether `path` can be created, renamed or removed.
    pub fn access_around(&self, path: &Path) -> Access {
        path.parent().map_or(Access::Hidden, |parent| self.access(parent))
    }

    /// Removes those that change nothing, unless they lie in `kept`. Each costs time, and `rename` does not cross one.
    pub fn simplify(&mut self, kept: &[PathBuf]) {
        for (path, access) in std::mem::take(&mut self.0) {
            if self.access_around(&path) != access || is_within(&path, kept) {
                self.0.insert(path, access);
            }
        }
    }
}
