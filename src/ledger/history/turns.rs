//! Turns at the store in which the history is known.
//!
//! While such a turn lives, no process appends. So a decision that is made and appended in one has the history of just the
//! records before it, however many calls race.

use std::sync::Arc;
use std::time::Instant;

use time::Duration;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::JoinHandle;

use super::follower::HistoryFollower;
use crate::clock;
use crate::core::error::Error;
use crate::core::timestamp::Timestamp;
use crate::ledger::sequencer::Sequencer;
use crate::ledger::store::{RECORDS_READ_IN_A_TURN, Store, StoreError, Turn};

const LONG_READS: usize = 4;
/// The index is written anew once it is so many records behind: while the gateway runs, and at its end.
const INDEX_INTERVAL: u64 = 10_000;
const INDEX_INTERVAL_AT_END: u64 = 500;

pub struct HistoryTurns {
    store: Arc<dyn Store>,
    sequencer: Arc<Sequencer>,
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    follower: HistoryFollower,
    /// When a wait for the store last ran out. The calls that had queued by then do not each wait as long again.
    locked_at: Option<Instant>,
    index_write: Option<JoinHandle<()>>,
}

pub struct HistoryTurn<'a> {
    pub turn: Box<dyn Turn + 'a>,
    pub now: Timestamp,
    shared: OwnedMutexGuard<Shared>,
}

impl HistoryTurn<'_> {
    pub fn follower(&self) -> &HistoryFollower {
        &self.shared.follower
    }
}

impl HistoryTurns {
    pub fn new(store: Arc<dyn Store>, sequencer: Arc<Sequencer>) -> Self {
        let shared = Shared {
            follower: HistoryFollower::new(store.clone()),
            locked_at: None,
            index_write: None,
        };
        Self {
            shared: Arc::new(Mutex::new(shared)),
            store,
            sequencer,
        }
    }

    /// A turn in which the history of the last `window` is whole.
    pub async fn begin(&self, window: Duration) -> Result<HistoryTurn<'_>, StoreError> {
        let queued_at = Instant::now();
        let mut shared = self.shared.clone().lock_owned().await;
        if shared.locked_at.is_some_and(|time| time > queued_at) {
            return Err(StoreError::Locked);
        }
        let mut long_reads = 0;
        let turn = loop {
            let turn = self.begin_sound_turn().await.inspect_err(|error| {
                if matches!(error, StoreError::Locked) {
                    shared.locked_at = Some(Instant::now());
                }
            })?;
            if let Some(batch) = self.sequencer.take_recent() {
                shared.follower.take_own(&batch);
            }
            let behind = turn.head().next_seq.saturating_sub(shared.follower.head().next_seq);
            if behind <= RECORDS_READ_IN_A_TURN || long_reads == LONG_READS {
                break turn;
            }
            drop(turn);
            long_reads += 1;
            let reading = tokio::task::spawn_blocking(move || shared.follower.catch_up().map(|()| shared));
            shared = reading.await.map_err(Error::new).flatten().map_err(unreadable)?;
        };

        let follower = &mut shared.follower;
        if follower.head() != turn.head() {
            follower.catch_up().map_err(unreadable)?;
        }
        if follower.has_lost_records() || follower.head() != turn.head() {
            return Err(StoreError::HistoryLost);
        }
        let now = clock::now();
        if follower.is_damaged_within(window, now.time()) {
            return Err(StoreError::HistoryDamaged);
        }
        if let Some(index) = follower.new_index(INDEX_INTERVAL) {
            let store = self.store.clone();
            shared.index_write = Some(tokio::task::spawn_blocking(move || write_index(&*store, &index)));
        }
        Ok(HistoryTurn { turn, now, shared })
    }

    /// A turn that needs no `recovery` record, in a process that has never had to record a loss.
    async fn begin_sound_turn(&self) -> Result<Box<dyn Turn + '_>, StoreError> {
        loop {
            let turn = self.store.begin_turn().await?;
            if !turn.recoveries().is_empty() {
                self.sequencer.repair_in(turn).await?;
            } else if self.sequencer.has_seen_a_loss() {
                return Err(StoreError::HistoryLost);
            } else {
                return Ok(turn);
            }
        }
    }

    /// Brings the index up to date for the next process.
    pub async fn finish(&self) {
        let mut shared = self.shared.lock().await;
        if let Some(writing) = shared.index_write.take() {
            let _ = writing.await;
        }
        if let Some(index) = shared.follower.new_index(INDEX_INTERVAL_AT_END) {
            write_index(&*self.store, &index);
        }
    }
}

fn write_index(store: &dyn Store, index: &[u8]) {
    if let Err(error) = store.write_side_file(super::index::FILE, index) {
        tracing::warn!("the next start will be slow, since the gateway {error}");
    }
}

fn unreadable(error: Error) -> StoreError {
    StoreError::HistoryUnreadable(error.to_string())
}
