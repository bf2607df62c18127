//! Noticing that a mount no longer covers its path.
//!
//! The child cannot replace what is mounted, but the user can: an editor saves a file, or a checkout removes a folder and makes it
//! again. The kernel then drops the mount, and the child would see the new file.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use serde::{Deserialize, Serialize};

use crate::children::sandbox::mounts::Access;
use crate::children::sandbox::plan::Plan;
use crate::core::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    device: u64,
    inode: u64,
}

pub struct Watch {
    /// `None` for a path with nothing there.
    expected: Vec<(PathBuf, Option<Identity>)>,
    /// While a file is open, no new one gets its inode's number.
    _open: Vec<File>,
}

impl Identity {
    /// That of a link itself, and not of its target.
    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().map(Self::from)
    }
}

impl From<Metadata> for Identity {
    fn from(metadata: Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        }
    }
}

impl Watch {
    /// It also gives what must be found at each path that `plan` shows.
    pub fn new(plan: &Plan) -> Result<(Self, Vec<(OsString, Identity)>)> {
        let mut mounted = Vec::new();
        for (path, _) in plan.mounts.0.iter().filter(|(_, access)| **access != Access::Hidden) {
            let (_, identity) = open(path, OFlags::empty())?;
            mounted.push((path.into(), identity));
        }
        let mut expected: Vec<_> = plan.absent.iter().map(|path| (path.clone(), None)).collect();
        let mut files = Vec::new();
        for path in &plan.watched {
            let (file, identity) = open(path, OFlags::NOFOLLOW)?;
            expected.push((path.clone(), Some(identity)));
            files.push(file);
        }
        Ok((Self { expected, _open: files }, mounted))
    }

    pub fn is_unchanged(&self) -> bool {
        let mut expected = self.expected.iter();
        expected.all(|(path, identity)| Identity::at(path) == *identity)
    }
}

/// A plan has real paths, so a link on the way is one that has been put there since.
fn open(path: &Path, flags: OFlags) -> Result<(File, Identity)> {
    let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
    let opened = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    let file = File::from(opened.map_err(|cause| Error::io("open", path, &cause.into()))?);
    let metadata = file.metadata().map_err(|cause| Error::io("open", path, &cause))?;
    Ok((file, metadata.into()))
}
