//! Reading a ledger into a history: from its index or its first record, and after that only what has been appended.
//!
//! Guarantee: the history is that of every record up to [`HistoryFollower::head`], or else it is marked as lost or damaged.

use std::sync::Arc;

use time::{Duration, UtcDateTime};

use super::fold::Fold;
use super::index;
use crate::core::chain::ChainHead;
use crate::core::error::Result;
use crate::core::history::totals::History;
use crate::core::json::JsonBuf;
use crate::ledger::batch::Batch;
use crate::ledger::store::{Change, ReadError, Reader, Store};

/// Past so many lines, a search costs less than reading them.
const LINES_SKIPPED: u64 = 256;

pub struct HistoryFollower {
    store: Arc<dyn Store>,
    reader: Option<Box<dyn Reader>>,
    /// The records that were taken from this process's own batches, and that the reader has yet to pass.
    unread: u64,
    fold: Fold,
    /// The `next_seq` of the index, as far as this process knows.
    indexed: u64,
    has_lost_records: bool,
}

impl HistoryFollower {
    /// It reads nothing until it is told to catch up.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            reader: None,
            unread: 0,
            fold: Fold::default(),
            indexed: 0,
            has_lost_records: false,
        }
    }

    pub fn head(&self) -> &ChainHead {
        &self.fold.head
    }

    pub fn history(&self) -> &History {
        &self.fold.enforced
    }

    pub fn shadow_history(&self) -> &History {
        &self.fold.shadow
    }

    /// Whether records that it had read have gone since, or another process has said so of its own.
    pub(super) fn has_lost_records(&self) -> bool {
        self.has_lost_records
    }

    /// Whether a record that is missing or unreadable could still count at the time `now`, in a tally with this `window`.
    pub(super) fn is_damaged_within(&self, window: Duration, now: UtcDateTime) -> bool {
        self.fold.is_in_damage
            || self
                .fold
                .damaged_at
                .as_ref()
                .is_some_and(|since| now - since.time() < window)
    }

    pub fn catch_up(&mut self) -> Result<()> {
        let mut known = self.reader.take();
        if let Some(reader) = &mut known {
            match reader.refresh()? {
                Change::Continued => {}
                Change::Pruned => known = None,
                Change::Restarted => {
                    self.has_lost_records |= self.fold.head.next_seq > 0;
                    known = None;
                }
            }
        }
        let is_first_read = known.is_none();
        let Some(mut reader) = (if is_first_read { self.start()? } else { known }) else {
            return Ok(());
        };
        let losses = self.fold.losses;
        self.read_lines(&mut *reader)?;
        self.has_lost_records |= !is_first_read && self.fold.losses > losses;
        self.reader = Some(reader);
        Ok(())
    }

    /// Takes in a `batch` that this process has appended, if that comes next. This spares reading it back.
    pub(super) fn take_own(&mut self, batch: &Batch) {
        if self.reader.is_none() || batch.start() != self.head() {
            return;
        }
        for line in batch.lines().lines() {
            self.fold.take(JsonBuf::unchecked(line.to_owned()).view());
            self.unread += 1;
        }
    }

    /// A new index, if the last one is `least` records behind. The more there is to write, the more records that takes.
    pub(super) fn new_index(&mut self, least: u64) -> Option<Vec<u8>> {
        let behind = self.fold.head.next_seq.saturating_sub(self.indexed);
        if behind < least || self.fold.is_in_damage || self.has_lost_records {
            return None;
        }
        let series = self
            .fold
            .enforced
            .series
            .values()
            .chain(self.fold.shadow.series.values());
        let additions: usize = series.map(|series| series.additions.len()).sum();
        if behind < least * (additions as u64 / 1_000_000) {
            return None;
        }
        self.indexed = self.fold.head.next_seq;
        Some(index::encode(&self.fold))
    }

    /// A reader that stands after the last record of the index, if that is an index of this ledger, or else at the start.
    fn start(&mut self) -> Result<Option<Box<dyn Reader>>> {
        self.fold = Fold::default();
        self.unread = 0;
        self.indexed = 0;
        let stored = self.store.read_side_file(index::FILE).ok().flatten();
        let indexed = stored.and_then(|bytes| index::decode(&bytes));
        let Some(mut reader) = self.store.try_read()? else {
            return Ok(None);
        };
        if let Some(fold) = indexed {
            reader.seek(fold.head.next_seq.saturating_sub(1))?;
            let last = reader.next_line().ok().flatten().and_then(|line| line.get_str("hash"));
            if last.as_deref() == Some(fold.head.hash.as_str()) {
                self.indexed = fold.head.next_seq;
                self.fold = fold;
                return Ok(Some(reader));
            }
            reader.seek(0)?;
        }
        self.fold = Fold::at_the_start(&*self.store, &*reader)?;
        Ok(Some(reader))
    }

    fn read_lines(&mut self, reader: &mut dyn Reader) -> Result<()> {
        if self.unread > LINES_SKIPPED {
            reader.seek(self.fold.head.next_seq)?;
            self.unread = 0;
        }
        loop {
            match reader.next_line() {
                Ok(None) => return Ok(()),
                Ok(Some(_)) if self.unread > 0 => self.unread -= 1,
                Ok(Some(line)) => self.fold.take(line),
                Err(ReadError::Broken(_)) => self.fold.is_in_damage = true,
                Err(ReadError::Unreadable(error)) => return Err(error),
            }
        }
    }
}
