//! The thread that keeps the [activity](super::activity) index current. It reads the newest records first, so that the first
//! page is there at once, and goes back through the older ones between its looks at the end.

use std::sync::Arc;
use std::time::Duration;

use time::UtcDateTime;

use super::activity::{Activity, End, MAX_ATTEMPTS, SharedActivity};
use crate::audit::Entry;
use crate::core::error::{Error, Result};
use crate::core::json::Json;
use crate::ledger::{Change, ReadError, Reader, Store};

/// How many records are read between two changes of the index.
const CHUNK: u64 = 2_000;
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub fn start(store: Arc<dyn Store>) -> Result<SharedActivity> {
    let activity = SharedActivity::default();
    let shared = activity.clone();
    let keep_current = move || {
        loop {
            let fault = index(&*store, &shared).err();
            if shared.read().fault != fault {
                shared.change().fault = fault;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    };
    let thread = std::thread::Builder::new().name("indexer".to_owned());
    thread.spawn(keep_current).map_err(Error::new)?;
    Ok(activity)
}

/// It returns if there is no ledger yet, or once the ledger has been replaced.
fn index(store: &dyn Store, activity: &SharedActivity) -> Result<()> {
    let (Some(mut newer), Some(mut older)) = (store.try_read()?, store.try_read()?) else {
        if !activity.read().is_complete {
            activity.change().is_complete = true;
        }
        return Ok(());
    };
    let mut oldest_read = newer.last_before(UtcDateTime::MAX)?.unwrap_or(0);
    newer.seek(oldest_read)?;
    {
        let mut activity = activity.change();
        *activity = Activity::following(&activity);
        activity.records = newer.pruned().map_or(0, |pruned| pruned.first);
    }
    loop {
        let chunk = Chunk::read(&mut *newer, None)?;
        let has_more = chunk.lines == CHUNK;
        chunk.add_to(activity, End::Newest);
        if !activity.read().is_complete {
            let start = oldest_read.saturating_sub(CHUNK);
            older.seek(start)?;
            let chunk = Chunk::read(&mut *older, Some(oldest_read))?;
            let is_the_last = start == 0 || chunk.lines == 0;
            chunk.add_to(activity, End::Oldest);
            oldest_read = start;
            if is_the_last || activity.read().count() == MAX_ATTEMPTS {
                activity.change().is_complete = true;
            }
        } else if !has_more {
            std::thread::sleep(POLL_INTERVAL);
        }
        if newer.refresh()? != Change::Continued {
            return Ok(());
        }
    }
}

#[derive(Default)]
struct Chunk {
    entries: Vec<Entry>,
    lines: u64,
    /// The `seq` after its last record.
    end_seq: u64,
}

impl Chunk {
    /// The next lines, up to the record `end_seq`. No hash is checked: the console is a view, and `verify` is the proof.
    fn read(reader: &mut dyn Reader, end_seq: Option<u64>) -> Result<Self> {
        let mut chunk = Self::default();
        let seq_of = |line: Json<'_>| line.get("seq").and_then(Json::as_u64);
        let is_past_the_end = |line: Json<'_>| end_seq.is_some_and(|end| seq_of(line) >= Some(end));
        while chunk.lines < CHUNK {
            match reader.next_line() {
                Ok(Some(line)) if !is_past_the_end(line) => {
                    chunk.entries.extend(Entry::read(line).ok().map(Entry::abridged));
                    chunk.end_seq = seq_of(line).map_or(chunk.end_seq, |seq| seq.saturating_add(1));
                }
                Ok(_) => break,
                Err(ReadError::Broken(_)) => {}
                Err(ReadError::Unreadable(error)) => return Err(error),
            }
            chunk.lines += 1;
        }
        Ok(chunk)
    }

    fn add_to(mut self, activity: &SharedActivity, end: End) {
        if self.lines == 0 {
            return;
        }
        if let End::Oldest = end {
            self.entries.reverse();
        }
        let mut activity = activity.change();
        activity.records = activity.records.max(self.end_seq);
        activity.unreadable_lines += self.lines - self.entries.len() as u64;
        for entry in self.entries {
            activity.add(entry, end);
        }
    }
}

impl Entry {
    /// Without the recorded arguments, which may be megabytes in each line of a chunk.
    fn abridged(mut self) -> Self {
        if let Self::Attempt(row) = &mut self
            && let Some(decision) = &mut row.decision
        {
            decision.args = None;
        }
        self
    }
}
