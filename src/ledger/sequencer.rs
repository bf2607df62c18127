//! The one place in a process where records get their order.
//!
//! Work waits in a queue, as data. Whoever gets the next turn at the store takes all that is waiting, turns it into records
//! and appends them as one batch. So records that are ready together share one lock and one write.
//!
//! Guarantee: [`Sequencer::submit`] succeeds only once its record is in the store. Work whose caller has been told of a
//! failure is never appended afterwards.

use std::collections::HashSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use tokio::sync::oneshot;

use super::batch::Batch;
use super::store::{Generation, Store, StoreError, Turn};
use crate::clock;
use crate::core::approval::statement::Approval;
use crate::core::digest::Digest;
use crate::core::limits::KIB;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::{Decision, Erasure, Outcome, Record, Recovery, RecoveryReason};
use crate::core::timestamp::Timestamp;

/// How much of what it has appended a sequencer keeps for [`Sequencer::take_recent`].
const RECENT_BYTES: usize = 256 * KIB;

/// Something to be put on record.
pub enum Work {
    Decision(DecisionWork),
    Outcome { outcome: Box<Outcome>, decision: Position },
    Approval(Box<Approval>),
    Erasure(Box<Erasure>),
}

pub struct DecisionWork {
    pub decision: Box<Decision>,
    /// The policy that it names and that of its shadow, which must be on record before it.
    pub policies: [Option<Arc<PolicySnapshot>>; 2],
    /// For a step of a Method, the decision of its run.
    pub run: Option<Position>,
}

/// Where a record stands.
#[derive(Debug, Clone)]
pub struct Position {
    pub seq: u64,
    pub hash: Digest,
    pub(super) generation: Generation,
}

pub struct Sequencer {
    store: Arc<dyn Store>,
    queue: Mutex<Vec<Queued>>,
    next_id: AtomicU64,
    state: Mutex<State>,
}

struct Queued {
    id: u64,
    work: Work,
    reply: Reply,
}

type Reply = oneshot::Sender<Result<Position, StoreError>>;

/// What this process knows to be in the store.
#[derive(Default)]
struct State {
    generation: Generation,
    /// The policies that it has recorded in that generation.
    policies: HashSet<Digest>,
    has_seen_a_loss: bool,
    /// The last unbroken run of records that it has appended. None is kept until one has been asked for.
    recent: Option<Batch>,
    keeps_recent: bool,
}

/// The batch of one turn, as it is put together.
struct Draft {
    batch: Batch,
    generation: Generation,
    now: Timestamp,
    /// The policies that it states.
    policies: Vec<Digest>,
}

impl Sequencer {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            queue: Mutex::default(),
            next_id: AtomicU64::new(0),
            state: Mutex::default(),
        }
    }

    pub async fn submit(&self, work: Work) -> Result<Position, StoreError> {
        let id = self.next_id.fetch_add(1, Relaxed);
        let (reply, mut position) = oneshot::channel();
        self.queue().push(Queued { id, work, reply });
        // The other calls that are ready get this far too. The first to come back appends for all.
        yield_in_order().await;
        let turn = tokio::select! {
            biased;
            position = &mut position => return position.unwrap_or(Err(StoreError::Abandoned)),
            turn = self.store.begin_turn() => turn,
        };
        let appended = match turn {
            Ok(turn) => self.take_turn(turn, clock::now(), None).await,
            Err(error) => Err(error),
        };
        match appended {
            Err(error) if self.withdraw(id) => Err(error),
            // Some turn has taken the work, this one or another thread's, and that turn answers for it.
            _ => position.await.unwrap_or(Err(StoreError::Abandoned)),
        }
    }

    /// Takes the work `id` out of the queue, and says whether it was still there.
    fn withdraw(&self, id: u64) -> bool {
        self.queue().extract_if(.., |queued| queued.id == id).count() > 0
    }

    /// Opens and repairs the store, and says whether it can be appended to.
    pub async fn check(&self) -> Result<(), StoreError> {
        let mut turn = self.store.begin_turn().await?;
        turn.check_space()?;
        self.repair_in(turn).await
    }

    /// Appends the `recovery` records that `turn` asks for.
    pub async fn repair_in(&self, turn: Box<dyn Turn + '_>) -> Result<(), StoreError> {
        self.take_turn(turn, clock::now(), None).await
    }

    /// Whether records that this process had seen have gone from the store.
    pub fn has_seen_a_loss(&self) -> bool {
        self.state().has_seen_a_loss
    }

    /// The records that this process has appended last, so that it need not read them back.
    pub fn take_recent(&self) -> Option<Batch> {
        let mut state = self.state();
        state.keeps_recent = true;
        state.recent.take()
    }

    /// Appends `work` in a `turn` that its caller has begun, and in which it has found the work to be right at the time `now`.
    pub async fn submit_in(
        &self,
        turn: Box<dyn Turn + '_>,
        now: Timestamp,
        work: Work,
    ) -> Result<Position, StoreError> {
        let (reply, position) = oneshot::channel();
        self.take_turn(turn, now, Some((work, reply))).await?;
        position.await.unwrap_or(Err(StoreError::Abandoned))
    }

    /// Appends all the work that is waiting, and `own` after it.
    async fn take_turn(
        &self,
        turn: Box<dyn Turn + '_>,
        now: Timestamp,
        own: Option<(Work, Reply)>,
    ) -> Result<(), StoreError> {
        let mut draft = Draft {
            batch: Batch::after(turn.head().clone()),
            generation: turn.generation(),
            now,
            policies: Vec::new(),
        };
        for recovery in turn.recoveries() {
            self.state().has_seen_a_loss |= recovery.last_seq.is_some();
            draft.push(&Record::Recovery(Box::new(recovery.clone())))?;
        }
        let queued = std::mem::take(&mut *self.queue());
        let placed: Vec<_> = queued
            .into_iter()
            .map(|Queued { work, reply, .. }| (work, reply))
            .chain(own)
            .map(|(work, reply)| (self.add(&mut draft, work), reply))
            .collect();
        let appended = turn.append(&draft.batch).await;
        // The turn has ended, so another thread may state these policies once more. That is harmless.
        if appended.is_ok() {
            let mut state = self.state();
            state.note_policies(draft.generation, draft.policies);
            state.note_batch(draft.batch);
        }
        for (position, reply) in placed {
            let _ = reply.send(appended.clone().and(position));
        }
        appended
    }

    /// Adds the records that `work` calls for, given what is in the store at this turn.
    fn add(&self, draft: &mut Draft, work: Work) -> Result<Position, StoreError> {
        match work {
            Work::Decision(DecisionWork { run: Some(run), .. }) if run.generation != draft.generation => {
                Err(StoreError::RunLost)
            }
            Work::Decision(DecisionWork { decision, policies, .. }) => {
                for policy in policies.into_iter().flatten() {
                    if !draft.policies.contains(&policy.digest)
                        && !self.state().has_policy(draft.generation, &policy.digest)
                    {
                        draft.push(&Record::Policy(policy.clone()))?;
                        draft.policies.push(policy.digest.clone());
                    }
                }
                draft.push(&Record::Decision(decision))
            }
            Work::Outcome { outcome, decision } if decision.generation == draft.generation => {
                draft.push(&Record::Outcome(Box::new(Outcome {
                    call: Some(decision.seq),
                    ..*outcome
                })))
            }
            Work::Approval(approval) => draft.push(&Record::Approval(approval)),
            Work::Erasure(erasure) => draft.push(&Record::Erasure(erasure)),
            // In the new file, the decision's `seq` would point at another record.
            Work::Outcome { outcome, decision } => draft.push(&Record::Recovery(Box::new(Recovery {
                outcome: Some(*outcome),
                decision_hash: Some(decision.hash),
                ..Recovery::new(RecoveryReason::OrphanOutcome)
            }))),
        }
    }

    /// The work whose callers still wait.
    fn queue(&self) -> MutexGuard<'_, Vec<Queued>> {
        let mut queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        queue.retain(|queued| !queued.reply.is_closed());
        queue
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn has_policy(&self, generation: Generation, digest: &Digest) -> bool {
        self.generation == generation && self.policies.contains(digest)
    }

    fn note_policies(&mut self, generation: Generation, policies: Vec<Digest>) {
        if self.generation != generation {
            self.generation = generation;
            self.policies.clear();
        }
        self.policies.extend(policies);
    }

    fn note_batch(&mut self, batch: Batch) {
        if !self.keeps_recent {
            return;
        }
        match &mut self.recent {
            Some(recent) if recent.end() == batch.start() => recent.extend(&batch),
            _ => self.recent = Some(batch),
        }
        self.recent.take_if(|recent| recent.lines().len() > RECENT_BYTES);
    }
}

impl Draft {
    fn push(&mut self, record: &Record) -> Result<Position, StoreError> {
        let (seq, hash) = self.batch.push(record, &self.now)?;
        Ok(Position {
            seq,
            hash,
            generation: self.generation,
        })
    }
}

/// Goes on after the tasks that are ready now. Tokio's `yield_now` would resume them in reverse, and so reorder calls.
async fn yield_in_order() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if has_yielded {
            return Poll::Ready(());
        }
        has_yielded = true;
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
