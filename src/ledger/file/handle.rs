//! The open ledger file, and its lock.

use std::fs::{self, File, Metadata, TryLockError};
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::disk;
use crate::ledger::store::StoreError;

pub struct Handle {
    pub file: Arc<File>,
    lock: Arc<File>,
    identity: Identity,
}

/// The file's lock, held until this is dropped.
pub struct FileLock(Arc<File>);

/// What the ledger's name leads to.
pub enum Named {
    ThisFile { size: u64 },
    AnotherFile,
    Nothing,
}

impl Handle {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        fs::create_dir_all(disk::parent(path))?;
        let open = |path: &Path| {
            disk::private()
                .read(true)
                .append(true)
                .create(true)
                .open(path)
                .map(Arc::new)
        };
        let file = open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(StoreError::NotAFile);
        }
        if metadata.len() == 0 {
            disk::sync_name(path)?;
        }
        // A lock on Windows also keeps readers out, so there it is taken on a file beside the ledger.
        let lock = if cfg!(windows) {
            open(&path.with_added_extension("lock"))?
        } else {
            file.clone()
        };
        Ok(Self {
            file,
            lock,
            identity: identity(&metadata),
        })
    }

    /// `None` while another process holds the lock.
    pub fn try_lock(&self) -> io::Result<Option<FileLock>> {
        match self.lock.try_lock() {
            Ok(()) => Ok(Some(FileLock(self.lock.clone()))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    pub fn look_up(&self, path: &Path) -> io::Result<Named> {
        match fs::metadata(path) {
            Ok(named) if identity(&named) == self.identity => Ok(Named::ThisFile { size: named.len() }),
            Ok(_) => Ok(Named::AnotherFile),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Named::Nothing),
            Err(cause) => Err(cause),
        }
    }
}

/// Whether `path` leads to `file`.
pub fn is_named(file: &File, path: &Path) -> bool {
    let both = file.metadata().ok().zip(fs::metadata(path).ok());
    both.is_some_and(|(own, named)| identity(&own) == identity(&named))
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // If this fails, closing the file still releases the lock.
        let _ = self.0.unlock();
    }
}

#[cfg(unix)]
type Identity = (u64, u64);
#[cfg(not(unix))]
type Identity = Option<std::time::SystemTime>;

#[cfg(unix)]
fn identity(metadata: &Metadata) -> Identity {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

#[cfg(not(unix))]
fn identity(metadata: &Metadata) -> Identity {
    metadata.created().ok()
}
