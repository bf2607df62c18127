//! Turns at the store in which the history is known.
//!
//! While such a turn lives, no other process appends. The calls of this process that are waiting decide in it one after the
//! other, each with the history of just the records before its own, and their records are appended together.

use std::sync::Arc;
use std::time::Instant;

use time::Duration;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::JoinHandle;

use super::follower::HistoryFollower;
use crate::clock;
use crate::core::chain::ChainHead;
use crate::core::error::Error;
use crate::core::timestamp::Timestamp;
use crate::ledger::sequencer::{Draft, Position, Sequencer, Work};
use crate::ledger::store::{Generation, RECORDS_READ_IN_A_TURN, Store, StoreError, Turn};

const LONG_READS: usize = 4;
/// A turn holds up every other process, so once it is this old, no more calls decide in it.
const TURN_LENGTH: std::time::Duration = std::time::Duration::from_millis(10);
/// The index is written anew once it is so many records behind: while the gateway runs, and at its end.
const INDEX_INTERVAL: u64 = 10_000;
const INDEX_INTERVAL_AT_END: u64 = 500;

pub struct HistoryTurns {
    store: Arc<dyn Store>,
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    sequencer: Arc<Sequencer>,
    follower: HistoryFollower,
    /// The turn in which calls decide now, and when it began.
    open: Option<(Draft, Instant)>,
    /// When the store last gave no turn, and why. The calls that had queued by then do not each wait as long again.
    failed: Option<(Instant, StoreError)>,
    index_write: Option<JoinHandle<()>>,
}

/// One call's part of a turn. Dropping it lets the next call decide.
pub struct HistoryTurn {
    pub now: Timestamp,
    /// The store's head when the turn began.
    pub head: ChainHead,
    pub generation: Generation,
    shared: OwnedMutexGuard<Shared>,
}

impl HistoryTurn {
    pub fn follower(&self) -> &HistoryFollower {
        &self.shared.follower
    }

    /// Appends `work` once the calls that were waiting have decided too.
    pub async fn submit(mut self, work: Work) -> Result<Position, StoreError> {
        let position = self.add(work)?;
        drop(self);
        position.await
    }

    /// Appends `work` before any other call decides.
    pub async fn submit_as_last(mut self, work: Work) -> Result<Position, StoreError> {
        let position = self.add(work)?;
        self.shared.commit().await;
        position.await
    }

    fn add(&mut self, work: Work) -> Result<impl Future<Output = Result<Position, StoreError>> + use<>, StoreError> {
        let Shared { sequencer, open, .. } = &mut *self.shared;
        let (draft, _) = open.as_mut().ok_or(StoreError::Abandoned)?;
        Ok(sequencer.add(draft, &self.now, work))
    }
}

impl Shared {
    /// Ends the open turn, if there is one. Each of its calls is told of a failure.
    async fn commit(&mut self) {
        let Some((draft, _)) = self.open.take() else { return };
        let has_counted_some = self.follower.head() != draft.batch.start();
        if self.sequencer.commit(draft).await.is_err() && has_counted_some {
            self.follower.forget();
        }
    }
}

impl HistoryTurns {
    pub fn new(store: Arc<dyn Store>, sequencer: Arc<Sequencer>) -> Self {
        let shared = Shared {
            sequencer,
            follower: HistoryFollower::new(store.clone()),
            open: None,
            failed: None,
            index_write: None,
        };
        Self {
            shared: Arc::new(Mutex::new(shared)),
            store,
        }
    }

    /// A turn in which the history of the last `window` is whole.
    pub async fn begin(&self, window: Duration) -> Result<HistoryTurn, StoreError> {
        let queued_at = Instant::now();
        let mut shared = self.shared.clone().lock_owned().await;
        if shared
            .open
            .as_ref()
            .is_some_and(|(_, began)| began.elapsed() > TURN_LENGTH)
        {
            shared.commit().await;
        }
        if shared.open.is_none() {
            if let Some((_, error)) = shared.failed.as_ref().filter(|(time, _)| *time > queued_at) {
                return Err(error.clone());
            }
            shared = self.open(shared).await?;
        }

        let Shared { follower, open, .. } = &mut *shared;
        let (draft, _) = open.as_ref().ok_or(StoreError::Abandoned)?;
        follower.take_own(&draft.batch);
        if follower.head() != draft.batch.end() {
            return Err(StoreError::HistoryLost);
        }
        let now = clock::now();
        if follower.is_damaged_within(window, now.time()) {
            return Err(StoreError::HistoryDamaged);
        }
        Ok(HistoryTurn {
            now,
            head: draft.turn.head().clone(),
            generation: draft.turn.generation(),
            shared,
        })
    }

    /// Begins a turn, with the follower at its head.
    async fn open(&self, mut shared: OwnedMutexGuard<Shared>) -> Result<OwnedMutexGuard<Shared>, StoreError> {
        let mut long_reads = 0;
        let turn = loop {
            let turn = self.begin_sound_turn(&shared.sequencer).await;
            let turn = turn.inspect_err(|error| shared.failed = Some((Instant::now(), error.clone())))?;
            if let Some(batch) = shared.sequencer.take_recent() {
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
        if let Some(index) = follower.new_index(INDEX_INTERVAL) {
            let store = self.store.clone();
            shared.index_write = Some(tokio::task::spawn_blocking(move || write_index(&*store, &index)));
        }
        shared.open = Some((shared.sequencer.draft(turn)?, Instant::now()));
        // The lock is fair, so this ends the turn after the calls that are waiting now.
        let queue = self.shared.clone();
        tokio::spawn(async move { queue.lock().await.commit().await });
        Ok(shared)
    }

    /// A turn that needs no `recovery` record, in a process that has never had to record a loss.
    async fn begin_sound_turn(&self, sequencer: &Sequencer) -> Result<Box<dyn Turn>, StoreError> {
        loop {
            let turn = self.store.begin_turn().await?;
            if !turn.recoveries().is_empty() {
                sequencer.commit(sequencer.draft(turn)?).await?;
            } else if sequencer.has_seen_a_loss() {
                return Err(StoreError::HistoryLost);
            } else {
                return Ok(turn);
            }
        }
    }

    /// Brings the index up to date for the next process.
    pub async fn finish(&self) {
        let mut shared = self.shared.lock().await;
        shared.commit().await;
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
