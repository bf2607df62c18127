//! Appending to the ledger's file.
//!
//! Guarantee: a line is written only under the file's lock, to the file that has the ledger's name, after the record that
//! really is its last.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;

use super::beside::Beside;
use super::handle::{FileLock, Handle, Named};
use super::repair;
use super::segments::{self, Segments};
use super::sync::Syncer;
use super::tail::{self, LastRecord, Tail};
use crate::core::chain::ChainHead;
use crate::core::error::{Error, Result};
use crate::core::record::{Recovery, RecoveryReason};
use crate::disk;
use crate::ledger::batch::Batch;
use crate::ledger::store::{Generation, StoreError, Turn};

/// What this process remembers of the file between its turns.
pub struct Appender {
    beside: Beside,
    /// The size at which it closes a segment, if it does.
    rotate_size: Option<u64>,
    /// The size of the file when that last failed.
    rotation_failed_at: u64,
    handle: Option<Handle>,
    last: LastRecord,
    /// The size at which `last` is known to be the last. `None` if the file must be looked at again.
    known_size: Option<u64>,
    generation: Generation,
    /// A loss that has been noticed and not yet recorded.
    unrecorded_loss: Option<Recovery>,
    /// The length of the last batch, if it could not be written.
    failed_write: Option<usize>,
}

pub struct FileTurn {
    _lock: FileLock,
    appender: OwnedMutexGuard<Appender>,
    file: Arc<File>,
    syncer: Arc<Syncer>,
    placement: Placement,
    recoveries: Vec<Recovery>,
}

/// Where the next batch goes.
#[derive(Clone, Copy)]
enum Placement {
    AtTheEnd { offset: u64 },
    OverTornLine { offset: u64 },
    InNewFile,
}

impl Appender {
    pub fn new(beside: Beside, rotate_size: Option<u64>) -> Self {
        Self {
            beside,
            rotate_size,
            rotation_failed_at: 0,
            handle: None,
            last: LastRecord::default(),
            known_size: None,
            generation: Generation::default(),
            unrecorded_loss: None,
            failed_write: None,
        }
    }

    /// Locks the file that has the ledger's name, and gives it with its size. `None` means that it must be tried again.
    fn try_lock(&mut self) -> Result<Option<(FileLock, Arc<File>, u64)>, StoreError> {
        if self.handle.is_none() && !self.beside.ledger.exists() {
            self.note_missing_file()?;
        }
        let handle = match &self.handle {
            Some(handle) => handle,
            None => self.handle.insert(Handle::open(&self.beside.ledger)?),
        };
        let Some(lock) = handle.try_lock()? else {
            return Ok(None);
        };
        let reason = match handle.look_up(&self.beside.ledger)? {
            Named::ThisFile { size } => return Ok(Some((lock, handle.file.clone(), size))),
            Named::AnotherFile => RecoveryReason::Replaced,
            Named::Nothing => RecoveryReason::Moved,
        };
        if Segments::list(&self.beside)
            .and_then(|segments| segments.hold(&self.last.head))
            .map_err(StoreError::Segments)?
        {
            self.leave_closed_file();
        } else {
            self.note_loss(reason);
            self.handle = None;
        }
        Ok(None)
    }

    /// A rotation always leaves a file under the ledger's name. So if there are segments and no file, that was taken away.
    fn note_missing_file(&mut self) -> Result<(), StoreError> {
        if !Segments::list(&self.beside).map_err(StoreError::Segments)?.is_empty() {
            self.unrecorded_loss.get_or_insert(Recovery::new(RecoveryReason::Moved));
        }
        Ok(())
    }

    fn leave_closed_file(&mut self) {
        self.last = LastRecord::before_the_file(self.last.head.clone());
        self.known_size = None;
        self.rotation_failed_at = 0;
        self.handle = None;
    }

    /// Takes in the `last` record that the file has. With none, the chain ends where the segments do.
    fn take_last(&mut self, mut last: LastRecord) -> Result<(), StoreError> {
        if last.head.next_seq == 0 {
            let end = Segments::list(&self.beside).and_then(|segments| segments.end());
            last = LastRecord::before_the_file(end.map_err(StoreError::Segments)?);
        }
        if last.head.next_seq < self.last.head.next_seq {
            self.note_loss(RecoveryReason::Replaced);
        }
        self.last = last;
        Ok(())
    }

    /// The `file` must be locked, and end with a whole record.
    fn close_segment(&mut self, file: &File, syncer: &Syncer) -> Result<Option<Range<u64>>> {
        syncer.sync_now(file).map_err(Error::new)?;
        let Some(first) = segments::close(&self.beside, file)? else {
            return Ok(None);
        };
        self.leave_closed_file();
        Ok(Some(first..self.last.head.next_seq))
    }

    /// A failure loses nothing, so calls go on. The next try comes once the file has grown by as much again.
    fn close_segment_if_full(&mut self, file: &File, size: u64, syncer: &Syncer) {
        let is_full = self
            .rotate_size
            .is_some_and(|full| size.saturating_sub(self.rotation_failed_at) >= full);
        if is_full && let Err(error) = self.close_segment(file, syncer) {
            tracing::warn!("the ledger was not rotated: {error}");
            self.rotation_failed_at = size;
        }
    }

    /// The records that this process has seen are no longer under the ledger's name.
    fn note_loss(&mut self, reason: RecoveryReason) {
        let lost = std::mem::take(&mut self.last).head;
        if lost.next_seq > 0 && self.unrecorded_loss.is_none() {
            let last_seq = Some(lost.next_seq - 1);
            self.unrecorded_loss = Some(Recovery {
                last_seq,
                last_hash: Some(lost.hash),
                ..Recovery::new(reason)
            });
        }
        self.known_size = None;
        self.generation.0 += 1;
    }

    /// Takes in whatever has happened to the file since the last turn. It gives the record of a repair, if one is needed.
    fn catch_up(&mut self, mut file: &File, size: u64) -> Result<(Placement, Option<Recovery>), StoreError> {
        if !self.last.is_still_in(file, size) {
            let has_shrunk = self.known_size.is_some_and(|known| size < known);
            self.note_loss(if has_shrunk {
                RecoveryReason::Truncated
            } else {
                RecoveryReason::Replaced
            });
        }
        if self.known_size == Some(size) {
            return Ok((Placement::AtTheEnd { offset: size }, None));
        }
        match tail::inspect(file, size)? {
            Tail::Whole { last, lacks_line_end } => {
                if lacks_line_end {
                    file.write_all(b"\n")?;
                }
                let offset = size + u64::from(lacks_line_end);
                self.take_last(last)?;
                self.known_size = Some(offset);
                Ok((Placement::AtTheEnd { offset }, None))
            }
            Tail::Torn { last, offset } => {
                let recovery = repair::copy_aside(&self.beside.ledger, file, offset, RecoveryReason::TornLine)?;
                self.take_last(last)?;
                self.known_size = None;
                Ok((Placement::OverTornLine { offset }, Some(recovery)))
            }
            Tail::Original => {
                let recovery = repair::copy_aside(&self.beside.ledger, file, 0, RecoveryReason::OriginalLedger)?;
                self.last = LastRecord::default();
                Ok((Placement::InNewFile, Some(recovery)))
            }
            Tail::Damaged(why) => Err(StoreError::Damaged(why)),
        }
    }

    /// Writes `lines`, and gives the offset at which they start.
    fn write(&mut self, mut file: &File, placement: Placement, lines: &[u8]) -> io::Result<u64> {
        match placement {
            Placement::AtTheEnd { offset } => file.write_all(lines).map(|()| offset),
            Placement::OverTornLine { offset } => {
                repair::overwrite_end(&self.beside.ledger, offset, lines).map(|()| offset)
            }
            Placement::InNewFile => {
                self.handle = None;
                repair::replace_file(&self.beside.ledger, lines).map(|()| 0)
            }
        }
    }
}

impl FileTurn {
    /// `None` means that it must be tried again.
    pub fn try_begin(mut appender: OwnedMutexGuard<Appender>, syncer: Arc<Syncer>) -> Result<Option<Self>, StoreError> {
        let Some((lock, file, size)) = appender.try_lock()? else {
            return Ok(None);
        };
        let (placement, repair) = appender.catch_up(&file, size)?;
        let recoveries = repair.into_iter().chain(appender.unrecorded_loss.clone()).collect();
        Ok(Some(Self {
            _lock: lock,
            appender,
            file,
            syncer,
            placement,
            recoveries,
        }))
    }
}

#[async_trait::async_trait]
impl Turn for FileTurn {
    fn head(&self) -> &ChainHead {
        &self.appender.last.head
    }

    fn generation(&self) -> Generation {
        self.appender.generation
    }

    fn recoveries(&self) -> &[Recovery] {
        &self.recoveries
    }

    /// A full disk still lets the file be opened and locked. So this writes as many bytes as the batch that failed, at the
    /// same offset, to a scratch file beside it.
    fn check_space(&mut self) -> Result<(), StoreError> {
        let Some(length) = self.appender.failed_write else {
            return Ok(());
        };
        let mut scratch = tempfile::tempfile_in(disk::parent(&self.appender.beside.ledger))?;
        scratch.seek(SeekFrom::Start(self.file.metadata()?.len()))?;
        scratch.write_all(&vec![b' '; length])?;
        self.appender.failed_write = None;
        Ok(())
    }

    async fn append(self: Box<Self>, batch: &Batch) -> Result<(), StoreError> {
        if batch.start() != self.head() {
            return Err(StoreError::WrongHead);
        }
        let lines = batch.lines().as_bytes();
        if lines.is_empty() {
            return Ok(());
        }
        let Self {
            _lock: lock,
            mut appender,
            file,
            syncer,
            placement,
            ..
        } = *self;
        // After a failed write, any part of the lines may be there.
        appender.known_size = None;
        appender.failed_write = Some(lines.len());
        let written = appender.write(&file, placement, lines);
        syncer.note_write(&file)?;
        let offset = written?;

        let size = offset + lines.len() as u64;
        appender.last = LastRecord::of_batch(offset, batch);
        appender.known_size = Some(size);
        appender.failed_write = None;
        appender.unrecorded_loss = None;
        if !matches!(placement, Placement::InNewFile) {
            appender.close_segment_if_full(&file, size, &syncer);
        }
        drop(lock);
        Ok(())
    }

    fn close_segment(mut self: Box<Self>) -> Result<Option<Range<u64>>> {
        if !self.recoveries.is_empty() {
            return Err(Error::new("the ledger was damaged or moved just now").help("try again"));
        }
        self.appender.close_segment(&self.file, &self.syncer)
    }
}
