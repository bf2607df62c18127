//! A ledger in one file, one record to a line, which any number of processes may share.

mod append;
mod handle;
mod held;
mod line;
mod reader;
mod repair;
mod sync;
mod tail;

use std::fmt::{self, Display};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use self::append::{Appender, FileTurn};
use self::held::HeldFolder;
use self::reader::FileReader;
use self::sync::Syncer;
use super::store::{HeldArguments, Privacy, Reader, Store, StoreError, Turn};
use crate::core::error::{Error, Result};
use crate::disk;

/// Another process holds the lock for microseconds, unless it has been suspended.
const LOCK_SPIN: Duration = Duration::from_micros(200);
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

pub struct FileStore {
    path: PathBuf,
    /// Nobody queues for this lock. A waiter on a busy worker thread would be handed it, and hold up every call.
    appender: Mutex<Appender>,
    syncer: Syncer,
    held: HeldFolder,
}

impl FileStore {
    pub fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            appender: Mutex::new(Appender::new(path)),
            syncer: Syncer::default(),
            held: HeldFolder::beside(path),
        }
    }

    fn index_path(&self) -> PathBuf {
        self.path.with_added_extension("tallies")
    }
}

#[async_trait::async_trait]
impl Store for FileStore {
    async fn begin_turn(&self) -> Result<Box<dyn Turn + '_>, StoreError> {
        let started = Instant::now();
        loop {
            self.syncer.check()?;
            if let Ok(appender) = self.appender.try_lock()
                && let Some(turn) = FileTurn::try_begin(appender, &self.syncer)?
            {
                return Ok(Box::new(turn));
            }
            match started.elapsed() {
                waited if waited < LOCK_SPIN => std::thread::yield_now(),
                waited if waited < LOCK_TIMEOUT => tokio::time::sleep(Duration::from_millis(1)).await,
                _ => return Err(StoreError::Locked),
            }
        }
    }

    async fn sync(&self) -> Result<(), StoreError> {
        self.syncer.synced().await
    }

    fn try_read(&self) -> Result<Option<Box<dyn Reader>>> {
        Ok(FileReader::open(&self.path)?.map(|reader| Box::new(reader) as _))
    }

    fn held_arguments(&self) -> &dyn HeldArguments {
        &self.held
    }

    fn read_index(&self) -> Option<Vec<u8>> {
        std::fs::read(self.index_path()).ok()
    }

    fn write_index(&self, index: &[u8]) -> Result<()> {
        disk::replace(&self.index_path(), index)
    }

    fn check_access(&self) -> Result<Privacy> {
        let path = self.path.as_path();
        let nearest = path.ancestors().find(|place| place.exists()).unwrap_or(path);
        // A file with no name leaves nothing behind.
        let tried = if nearest == path {
            File::options().append(true).open(path)
        } else {
            tempfile::tempfile_in(nearest)
        };
        tried.map_err(|cause| Error::io("write", path, &cause).help("mend that, or name another with --ledger"))?;
        #[cfg(unix)]
        if path
            .metadata()
            .is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o026 != 0)
        {
            return Ok(Privacy::OpenToOthers);
        }
        Ok(Privacy::OwnerOnly)
    }
}

impl Display for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}
