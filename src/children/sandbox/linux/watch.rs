//! Noticing that a mount no longer covers its path.
//!
//! The child cannot replace what is mounted, but the user can: an editor saves a file, or a checkout removes a folder and makes it
//! again. The kernel then drops the mount, and the child would see the new file.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::children::sandbox::check::{Check, Condition};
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
    vital: BTreeSet<PathBuf>,
    /// While a file is open, no new one gets its inode's number.
    _open: Vec<File>,
    /// An inotify that has every change to the folders above those paths since they were last found as expected. It saves
    /// a call from looking at each. `None` if it is not known to have them all.
    changes: Mutex<Option<File>>,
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
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK);
        let watch = Self {
            expected,
            vital: plan.vital.clone(),
            _open: files,
            changes: Mutex::new(inotify.ok().map(File::from)),
        };
        watch.condition(Check::EachPath);
        Ok((watch, mounted))
    }

    pub fn condition(&self, check: Check) -> Condition {
        let mut changes = self.changes.lock().unwrap_or_else(PoisonError::into_inner);
        if check == Check::Quick && changes.as_ref().is_some_and(is_quiet) {
            return Condition::Intact;
        }
        let inotify = changes.take().filter(|inotify| self.watch_folders(inotify));
        let changed = self
            .expected
            .iter()
            .filter(|(path, identity)| Identity::at(path) != *identity);
        let condition_after = |path| {
            if self.vital.contains(path) {
                Condition::Breached
            } else {
                Condition::Outdated
            }
        };
        let conditions = changed.map(|(path, _)| condition_after(path));
        let condition = conditions.max().unwrap_or(Condition::Intact);
        *changes = inotify.filter(|_| condition == Condition::Intact);
        condition
    }

    /// False if one that exists cannot be watched.
    fn watch_folders(&self, inotify: &File) -> bool {
        let folders = self.expected.iter().flat_map(|(path, _)| path.ancestors().skip(1));
        let events = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        BTreeSet::from_iter(folders).into_iter().all(|folder| {
            let added = inotify::add_watch(inotify, folder, events);
            matches!(added, Ok(_) | Err(Errno::NOENT | Errno::NOTDIR))
        })
    }
}

/// Takes some of the events, if there are any.
fn is_quiet(mut inotify: &File) -> bool {
    let read = inotify.read(&mut [0; 4096]);
    read.is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock)
}

/// A plan has real paths, so a link on the way is one that has been put there since.
fn open(path: &Path, flags: OFlags) -> Result<(File, Identity)> {
    let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
    let opened = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    let file = File::from(opened.map_err(|cause| Error::io("open", path, &cause.into()))?);
    let metadata = file.metadata().map_err(|cause| Error::io("open", path, &cause))?;
    Ok((file, metadata.into()))
}
