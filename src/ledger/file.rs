//! The ledger's file, shared with any number of other processes.
//!
//! Guarantee: a line is appended only under the file's lock, to the file that has the ledger's name, after the record
//! that really is its last. Nothing found in the file is discarded, and every repair leaves a `recovery` record.

use std::collections::HashSet;
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::record::{Chain, RecordType};
use super::tail::{self, Head, Tail};
use crate::files;
use crate::json::{Json, JsonBuf};
use crate::limits::{LEDGER_LINE_BYTES, MIB};
use crate::policy::PolicySnapshot;

pub struct LedgerFile {
    path: PathBuf,
    open: Option<Open>,
    head: Head,
    /// The size at which `head` is the whole story. `None` until the file has been looked at.
    size: Option<u64>,
    /// The length of the last batch, if it could not be written.
    unwritten: Option<usize>,
    /// A break that has been noticed and not yet recorded.
    unrecorded: Option<JsonBuf>,
    /// Goes up when the records that this process wrote may no longer be in the file.
    epoch: u64,
    /// The digests of the policies that this process has recorded in this epoch.
    policies: HashSet<String>,
}

struct Open {
    file: Arc<File>,
    lock: Arc<File>,
    identity: Identity,
}

/// Lines that follow the file's last, and are written together. Until then they change nothing.
pub struct Batch<'a> {
    file: &'a mut LedgerFile,
    chain: Chain,
    lines: String,
    last_line: usize,
    policies: Vec<String>,
}

/// The chain just after a record, and the file's epoch.
pub type Place = (Chain, u64);

/// The file's lock, held until this is dropped.
pub struct Lock(Arc<File>);

impl Drop for Lock {
    fn drop(&mut self) {
        // If this fails, closing the file still releases the lock.
        let _ = self.0.unlock();
    }
}

impl LedgerFile {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            open: None,
            head: Head::default(),
            size: None,
            unwritten: None,
            unrecorded: None,
            epoch: 0,
            policies: HashSet::new(),
        }
    }

    pub fn handle(&self) -> io::Result<&Arc<File>> {
        self.open.as_ref().map(|open| &open.file).ok_or_else(|| io::Error::other("it is not open"))
    }

    /// Locks the file and catches up with whatever happened to it. `None` means "not now": try again.
    pub fn try_lock(&mut self) -> io::Result<Option<Lock>> {
        let open = match &self.open {
            Some(open) => open,
            None => self.open.insert(Open::new(&self.path)?),
        };
        let lock = match open.lock.try_lock() {
            Ok(()) => Lock(open.lock.clone()),
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(cause)) => return Err(cause),
        };
        let size = match fs::metadata(&self.path) {
            Ok(named) if identity(&named) == open.identity => named.len(),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
            named => {
                self.note_break(if named.is_ok() { "replaced" } else { "moved" });
                self.open = None;
                return Ok(None);
            }
        };
        if !self.head.stands_in(&open.file, size) {
            self.note_break(if Some(size) < self.size { "truncated" } else { "replaced" });
        }
        if self.size != Some(size) {
            self.catch_up(size)?;
        }
        if let Some(recovery) = self.unrecorded.clone().filter(|_| self.open.is_some()) {
            let mut batch = self.batch(&lock);
            batch.add(RecordType::Recovery, recovery.view())?;
            batch.write()?;
            self.unrecorded = None;
        }
        Ok(self.open.is_some().then_some(lock))
    }

    pub fn batch<'a>(&'a mut self, _: &'a Lock) -> Batch<'a> {
        Batch { chain: self.head.chain.clone(), file: self, lines: String::new(), last_line: 0, policies: Vec::new() }
    }

    /// Fails while the last batch that could not be written would fail again. A full disk still lets the file be opened
    /// and locked, so this tries as many bytes, at the same offset, in a scratch file beside it.
    pub fn check_room(&mut self, _: &Lock) -> io::Result<()> {
        let Some(length) = self.unwritten else { return Ok(()) };
        let mut scratch = tempfile::tempfile_in(files::parent(&self.path))?;
        scratch.seek(SeekFrom::Start(self.size.unwrap_or_default()))?;
        scratch.write_all(&vec![b' '; length])?;
        self.unwritten = None;
        Ok(())
    }

    fn note_break(&mut self, reason: &str) {
        let lost = std::mem::take(&mut self.head).chain;
        if let Some(last) = lost.next.checked_sub(1) {
            self.unrecorded
                .get_or_insert(JsonBuf::of(&json!({"reason": reason, "lastSeq": last, "lastHash": lost.head})));
        }
        self.size = None;
        self.epoch += 1;
        self.policies.clear();
    }

    fn catch_up(&mut self, size: u64) -> io::Result<()> {
        let file = self.handle()?.clone();
        match tail::inspect(&file, size)? {
            Tail::Whole { head, open } => {
                if open {
                    file.as_ref().write_all(b"\n")?;
                }
                (self.head, self.size) = (head, Some(size + u64::from(open)));
            }
            Tail::Torn { head, from } => self.mend_torn(&file, head, from)?,
            Tail::Original => self.set_original_aside(&file)?,
            Tail::Damaged(why) => {
                let remedy = "keep the file as evidence and move it aside, and a new ledger will start";
                return Err(io::Error::other(format!("its last line is not a sound record ({why}); {remedy}")));
            }
        }
        Ok(())
    }

    /// The record overwrites the torn bytes, so there is no moment at which they are gone and nothing says so. It is
    /// synced like any other, so that a failed sync stops the writer.
    fn mend_torn(&mut self, file: &File, mut head: Head, from: u64) -> io::Result<()> {
        let line = head.chain.seal(RecordType::Recovery, self.copy_aside(file, from, "torn_line")?.view());
        let end = from + line.len() as u64;
        let mut editor = File::options().write(true).open(&self.path)?;
        editor.seek(SeekFrom::Start(from))?;
        editor.write_all(line.as_bytes())?;
        editor.set_len(end)?;
        (self.head, self.size) = (Head::at(from, line.as_bytes(), head.chain), Some(end));
        Ok(())
    }

    /// The new ledger takes the name in one step, with its first record already in it.
    fn set_original_aside(&mut self, file: &File) -> io::Result<()> {
        let line = Chain::default().seal(RecordType::Recovery, self.copy_aside(file, 0, "original_ledger")?.view());
        files::replace(&self.path, line.as_bytes()).map_err(io::Error::other)?;
        #[cfg(unix)]
        fs::set_permissions(&self.path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        self.open = None;
        Ok(())
    }

    /// Copies the file's end to a side file, durably, and gives the `recovery` record that says so.
    fn copy_aside(&self, mut file: &File, from: u64, reason: &str) -> io::Result<JsonBuf> {
        let mut side = tempfile::NamedTempFile::new_in(files::parent(&self.path))?;
        let (mut hasher, mut bytes, mut chunk) = (Sha256::new(), 0, Vec::new());
        file.seek(SeekFrom::Start(from))?;
        while file.take(MIB as u64).read_to_end(&mut chunk)? > 0 {
            side.write_all(&chunk)?;
            hasher.update(&chunk);
            bytes += std::mem::take(&mut chunk).len();
        }
        side.as_file().sync_all()?;
        let digest = hex::encode(hasher.finalize());
        let path = self.path.with_added_extension(format!("{reason}-{digest:.16}"));
        side.persist(&path)?;
        files::sync_name(&path)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(JsonBuf::of(&json!({"reason": reason, "bytes": bytes, "sha256": digest, "file": name})))
    }
}

impl Batch<'_> {
    pub fn epoch(&self) -> u64 {
        self.file.epoch
    }

    pub fn add(&mut self, r#type: RecordType, body: Json<'_>) -> io::Result<Place> {
        let mut chain = self.chain.clone();
        let line = chain.seal(r#type, body);
        if line.len() > LEDGER_LINE_BYTES {
            return Err(io::Error::other(format!("the record is over the limit of {} MiB", LEDGER_LINE_BYTES / MIB)));
        }
        self.last_line = self.lines.len();
        self.lines.push_str(&line);
        self.chain.clone_from(&chain);
        Ok((chain, self.epoch()))
    }

    /// Adds `policy`, unless this process has recorded it in this epoch.
    pub fn add_once(&mut self, policy: &PolicySnapshot) -> io::Result<()> {
        if !self.file.policies.contains(&policy.digest) && !self.policies.contains(&policy.digest) {
            self.add(RecordType::Policy, JsonBuf::of(policy).view())?;
            self.policies.push(policy.digest.clone());
        }
        Ok(())
    }

    pub fn write(self) -> io::Result<()> {
        let Self { file, chain, lines, last_line, policies } = self;
        let Some(last) = lines.as_bytes().get(last_line..).filter(|last| !last.is_empty()) else { return Ok(()) };
        // After a failed write, any part of the lines may be there, so the size stays unknown.
        let offset = file.size.take().ok_or_else(|| io::Error::other("an earlier write failed"))?;
        let written = file.handle()?.as_ref().write_all(lines.as_bytes());
        file.unwritten = written.is_err().then_some(lines.len());
        written?;
        (file.head, file.size) = (Head::at(offset + last_line as u64, last, chain), Some(offset + lines.len() as u64));
        file.policies.extend(policies);
        Ok(())
    }
}

impl Open {
    fn new(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(files::parent(path))?;
        let open = |path: &Path| files::private().read(true).append(true).create(true).open(path).map(Arc::new);
        let file = open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if metadata.len() == 0 {
            files::sync_name(path)?;
        }
        // A lock on Windows also keeps readers out, so there it is taken on a file beside the ledger.
        let lock = if cfg!(windows) { open(&path.with_added_extension("lock"))? } else { file.clone() };
        Ok(Self { file, lock, identity: identity(&metadata) })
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
