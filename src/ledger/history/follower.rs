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
    /// The `next_seq` at which it had first caught up. A loss before that was known when this process started.
    watched_from: Option<u64>,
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
            watched_from: None,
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
        self.has_lost_records || self.watched_from.is_some() && self.fold.last_loss >= self.watched_from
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
        let reader = if known.is_none() { self.start()? } else { known };
        if let Some(mut reader) = reader {
            self.read_lines(&mut *reader)?;
            self.reader = Some(reader);
        }
        self.watched_from.get_or_insert(self.fold.head.next_seq);
        Ok(())
    }

    /// Takes in those records of this process's own `batch` that come next. This spares reading them back.
    pub(super) fn take_own(&mut self, batch: &Batch) {
        let next_seq = self.fold.head.next_seq;
        let stands_inside = batch.start().next_seq < next_seq && next_seq < batch.end().next_seq;
        if batch.start() != self.head() && !stands_inside {
            return;
        }
        self.watched_from.get_or_insert(next_seq);
        let newest_first = batch.lines().lines().rev();
        let lines: Vec<_> = newest_first.take((batch.end().next_seq - next_seq) as usize).collect();
        for line in lines.into_iter().rev() {
            self.fold.take(JsonBuf::unchecked(line.to_owned()).view());
            self.unread += 1;
        }
    }

    /// Makes the next [`Self::catch_up`] start anew. It is for records that were taken in, and then not appended.
    pub(super) fn forget(&mut self) {
        self.has_lost_records = self.has_lost_records();
        self.reader = None;
        self.fold = Fold::default();
        self.unread = 0;
        self.indexed = 0;
    }

    /// A new index, if the last one is `least` records behind. The more there is to write, the more records that takes.
    pub(super) fn new_index(&mut self, least: u64) -> Option<Vec<u8>> {
        let behind = self.fold.head.next_seq.saturating_sub(self.indexed);
        if behind < least || self.fold.is_in_damage || self.has_lost_records() {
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
        self.forget();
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
