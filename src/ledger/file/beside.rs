//! The files beside a ledger. Their names start with its own, and they get its owner and, but for what callers sent, its mode.
//!
//! So a job that root runs leaves nothing that the gateway cannot open.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::core::error::{Error, Result};
use crate::disk;
use crate::ledger::store::Lock;

const LOCK_FILE: &str = "lock";
const LOCK_POLL: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Beside {
    pub ledger: PathBuf,
    /// What the names start with. Every link to one ledger must lead to the same segments.
    pub stem: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    AsTheLedger,
    OwnerOnly,
}

impl Beside {
    pub fn new(ledger: &Path) -> Self {
        let target = fs::read_link(ledger).map(|target| disk::parent(ledger).join(target));
        Self {
            ledger: ledger.to_owned(),
            stem: target.map_or_else(|_| ledger.to_owned(), |target| target.canonicalize().unwrap_or(target)),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        let (extension, rest) = name.split_once('/').unwrap_or((name, ""));
        let mut path = self.stem.with_added_extension(extension);
        path.extend(rest.split_terminator('/'));
        path
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.path(name);
        disk::if_present(fs::read(&path)).map_err(|cause| Error::io("read", &path, &cause))
    }

    /// The names of the files under the folder `name`, but for its lock.
    pub fn list(&self, name: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (entry, path) in disk::list_if_present(&self.path(name))? {
            if path.is_dir() {
                names.extend(self.list(&format!("{name}/{entry}"))?);
            } else if entry != LOCK_FILE {
                names.push(format!("{name}/{entry}"));
            }
        }
        Ok(names)
    }

    /// Gives `path` to a new file that holds `bytes`, in one durable step.
    pub fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.create_folder(disk::parent(path), Access::AsTheLedger)?;
        let mut draft = tempfile::NamedTempFile::new_in(disk::parent(path))?;
        self.adopt(draft.path(), Access::AsTheLedger)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        disk::sync_name(path)
    }

    pub fn create_folder(&self, folder: &Path, access: Access) -> io::Result<()> {
        if folder.is_dir() {
            return Ok(());
        }
        if disk::parent(folder) == disk::parent(&self.stem) {
            fs::create_dir_all(disk::parent(folder))?;
        } else {
            self.create_folder(disk::parent(folder), access)?;
        }
        match fs::create_dir(folder) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => return Ok(()),
            created => created?,
        }
        self.adopt(folder, access)?;
        disk::sync_name(folder)
    }

    #[cfg(unix)]
    fn adopt(&self, path: &Path, access: Access) -> io::Result<()> {
        use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
        let ledger = fs::metadata(&self.ledger).ok();
        let model = ledger.as_ref().filter(|_| access == Access::AsTheLedger);
        let mode = model.map_or(0, |ledger| ledger.mode() & 0o666) | 0o600;
        let search = if path.is_dir() { (mode & 0o444) >> 2 } else { 0 };
        fs::set_permissions(path, fs::Permissions::from_mode(mode | search))?;
        if let Some(ledger) = ledger {
            // Only root can give a file away, and any member of a group can give it to that group.
            let _ = chown(path, None, Some(ledger.gid()));
            let _ = chown(path, Some(ledger.uid()), None);
        }
        Ok(())
    }

    #[cfg(not(unix))]
    fn adopt(&self, _: &Path, _: Access) -> io::Result<()> {
        Ok(())
    }

    /// Waits for the lock of the folder `name`, which is held until the result is dropped.
    pub fn lock(&self, name: &str) -> Result<File> {
        let path = self.path(name).join(LOCK_FILE);
        let failed = |cause| Error::io("lock", &path, &cause);
        self.create_folder(disk::parent(&path), Access::AsTheLedger)
            .map_err(failed)?;
        let is_new = !path.exists();
        let file = disk::private().append(true).create(true).open(&path).map_err(failed)?;
        if is_new {
            self.adopt(&path, Access::AsTheLedger).map_err(failed)?;
        }
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
                Err(TryLockError::WouldBlock) if started.elapsed() < Lock::TIMEOUT => std::thread::sleep(LOCK_POLL),
                Err(TryLockError::WouldBlock) => return Err(Lock::is_taken(&path.display())),
            }
        }
    }
}
