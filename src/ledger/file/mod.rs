//! A ledger in files, one record to a line, which any number of processes may share.

mod append;
mod beside;
mod content;
mod handle;
mod held;
mod line;
mod lines;
mod reader;
mod repair;
mod segments;
mod sync;
mod tail;

use std::fmt::{self, Display};
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use self::append::{Appender, FileTurn};
use self::beside::Beside;
use self::content::ContentFolder;
use self::held::HeldFolder;
use self::reader::FileReader;
use self::sync::Syncer;
use super::pruned::PRUNED_FOLDER;
use super::store::{HeldArguments, KeptContent, Lock, Privacy, Reader, Store, StoreError, TURN_TIMEOUT, Turn};
use super::tlog::LOG_FOLDER;
use crate::core::error::{Error, Result};

/// Another process holds the lock for microseconds, unless it has been suspended.
const LOCK_SPIN: Duration = Duration::from_micros(200);

pub struct FileStore {
    beside: Beside,
    appender: Arc<Mutex<Appender>>,
    syncer: Arc<Syncer>,
    held: HeldFolder,
    content: ContentFolder,
}

impl FileStore {
    /// With `rotate_size`, it closes a segment whenever an append leaves that with so many bytes.
    pub fn new(path: &Path, rotate_size: Option<u64>) -> Self {
        let beside = Beside::new(path);
        Self {
            appender: Arc::new(Mutex::new(Appender::new(beside.clone(), rotate_size))),
            syncer: Arc::default(),
            held: HeldFolder::beside(path),
            content: ContentFolder(beside.clone()),
            beside,
        }
    }
}

#[async_trait::async_trait]
impl Store for FileStore {
    async fn begin_turn(&self) -> Result<Box<dyn Turn>, StoreError> {
        let started = Instant::now();
        loop {
            let appender = self.appender.clone().lock_owned().await;
            self.syncer.check()?;
            if let Some(turn) = FileTurn::try_begin(appender, self.syncer.clone())? {
                return Ok(Box::new(turn));
            }
            match started.elapsed() {
                waited if waited < LOCK_SPIN => std::thread::yield_now(),
                waited if waited < TURN_TIMEOUT => tokio::time::sleep(Duration::from_millis(1)).await,
                _ => return Err(StoreError::Locked),
            }
        }
    }

    async fn sync(&self) -> Result<(), StoreError> {
        self.syncer.synced().await
    }

    fn try_read(&self) -> Result<Option<Box<dyn Reader>>> {
        Ok(FileReader::open(&self.beside)?.map(|reader| Box::new(reader) as _))
    }

    fn held_arguments(&self) -> &dyn HeldArguments {
        &self.held
    }

    fn content(&self) -> &dyn KeptContent {
        &self.content
    }

    fn read_side_file(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.beside.read(name)
    }

    fn write_side_file(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.beside.path(name);
        self.beside
            .replace(&path, bytes)
            .map_err(|cause| Error::io("write", &path, &cause))
    }

    fn side_files(&self, folder: &str) -> Result<Vec<String>> {
        self.beside.list(folder)
    }

    fn lock(&self, lock: Lock) -> Result<Box<dyn Send>> {
        Ok(Box::new(self.beside.lock(match lock {
            Lock::Tree => LOG_FOLDER,
            Lock::Prune => PRUNED_FOLDER,
        })?))
    }

    fn has_segments(&self) -> bool {
        true
    }

    fn closed_segments(&self) -> Result<Vec<Range<u64>>> {
        FileReader::open(&self.beside)?.map_or(Ok(Vec::new()), |reader| reader.closed_segments())
    }

    fn delete_pruned(&self) -> Result<()> {
        segments::delete_pruned(&self.beside)
    }

    fn check_access(&self) -> Result<Privacy> {
        let path = self.beside.ledger.as_path();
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
        self.beside.ledger.display().fmt(f)
    }
}
