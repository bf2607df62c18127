//! The one place in a process where records get their order.
//!
//! Work waits in a queue, as data. Each turn at the store takes all that is waiting, turns it into records and appends them
//! as one batch. So records that are ready together share one lock and one write.
//!
//! Guarantee: work is answered with a [`Position`] only once its record is in the store. Work that has been answered with a
//! failure is never sent to the store again, though after a failed append it may be there.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::batch::Batch;
use super::store::{Generation, Store, StoreError, TURN_TIMEOUT, Turn};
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
    calls: TaskTracker,
    queue: Mutex<Queue>,
    state: Mutex<State>,
}

#[derive(Default)]
struct Queue {
    work: Vec<Queued>,
    next_id: u64,
    /// Those who ask whether the store can be appended to.
    checks: Vec<Reply<()>>,
    /// Whether some task takes turns until the queue is empty.
    is_draining: bool,
}

struct Queued {
    id: u64,
    work: Work,
    reply: Reply<Position>,
}

type Reply<T> = oneshot::Sender<Result<T, StoreError>>;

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

/// A turn, with its batch as that is put together.
pub struct Draft {
    pub turn: Box<dyn Turn>,
    pub batch: Batch,
    /// The policies that it states.
    policies: Vec<Digest>,
    /// What each piece of work is told if the append succeeds.
    replies: Vec<(Result<Position, StoreError>, Reply<Position>)>,
}

impl Sequencer {
    pub fn new(store: Arc<dyn Store>) -> Arc<Self> {
        Self::for_calls(store, TaskTracker::new())
    }

    /// `calls` counts the calls in flight, which may bring work.
    pub fn for_calls(store: Arc<dyn Store>, calls: TaskTracker) -> Arc<Self> {
        Arc::new(Self {
            store,
            calls,
            queue: Mutex::default(),
            state: Mutex::default(),
        })
    }

    pub async fn submit(self: &Arc<Self>, work: Work) -> Result<Position, StoreError> {
        let (reply, position) = oneshot::channel();
        let id = self.queue().push(work, reply);
        // The other calls that are ready get this far too, and the first to come back appends for all. A call that is alone
        // goes straight on, since yielding would wake another thread for nothing.
        if self.calls.len() != 1 {
            yield_in_order().await;
        }
        self.start_draining();
        let mut position = pin!(answer(position));
        match timeout(TURN_TIMEOUT, &mut position).await {
            Ok(position) => position,
            Err(_) if self.queue().withdraw(id) => Err(StoreError::Locked),
            // Some turn has taken the work, and that turn answers for it.
            Err(_) => position.await,
        }
    }

    /// Opens and repairs the store, and says whether it can be appended to. Checks share a turn as work does, so no number of
    /// them holds up a call.
    pub async fn check(self: &Arc<Self>) -> Result<(), StoreError> {
        let (reply, checked) = oneshot::channel();
        self.queue().checks.push(reply);
        self.start_draining();
        answer(checked).await
    }

    /// A turn that needs no wait is taken here and now. Any other goes to a task, so that it does not depend on one caller.
    fn start_draining(self: &Arc<Self>) {
        let mut queue = self.queue();
        if queue.is_draining || queue.is_empty() {
            return;
        }
        queue.is_draining = true;
        drop(queue);
        let mut draining = Box::pin(self.clone().drain());
        if draining.as_mut().now_or_never().is_none() {
            tokio::spawn(draining);
        }
    }

    async fn drain(self: Arc<Self>) {
        loop {
            let turn = self.store.begin_turn().await;
            let checks = std::mem::take(&mut self.queue().checks);
            let checked = match turn.and_then(|turn| self.draft(turn)) {
                Ok(mut draft) if !checks.is_empty() => {
                    let space = draft.turn.check_space();
                    if space.is_ok() || !self.queue().work.is_empty() {
                        space.and(self.commit(draft).await)
                    } else {
                        space
                    }
                }
                Ok(draft) => self.commit(draft).await,
                // Each piece of work has a time of its own to wait.
                Err(StoreError::Locked) => Err(StoreError::Locked),
                Err(error) => {
                    for Queued { reply, .. } in self.take_work() {
                        let _ = reply.send(Err(error.clone()));
                    }
                    Err(error)
                }
            };
            for reply in checks {
                let _ = reply.send(checked.clone());
            }
            if !self.keeps_draining() {
                return;
            }
            yield_in_order().await;
        }
    }

    fn keeps_draining(&self) -> bool {
        let mut queue = self.queue();
        queue.is_draining = !queue.is_empty();
        queue.is_draining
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
    pub async fn submit_in(&self, turn: Box<dyn Turn>, now: &Timestamp, work: Work) -> Result<Position, StoreError> {
        let mut draft = self.draft(turn)?;
        let position = self.add(&mut draft, now, work);
        self.commit(draft).await?;
        position.await
    }

    /// It starts with the `recovery` records that `turn` asks for.
    pub fn draft(&self, turn: Box<dyn Turn>) -> Result<Draft, StoreError> {
        let mut batch = Batch::after(turn.head().clone());
        for recovery in turn.recoveries() {
            self.state().has_seen_a_loss |= recovery.last_seq.is_some();
            batch.push(&Record::Recovery(Box::new(recovery.clone())), &clock::now())?;
        }
        Ok(Draft {
            turn,
            batch,
            policies: Vec::new(),
            replies: Vec::new(),
        })
    }

    /// Adds `work` to `draft`. The result is ready once that has been committed.
    pub fn add(
        &self,
        draft: &mut Draft,
        now: &Timestamp,
        work: Work,
    ) -> impl Future<Output = Result<Position, StoreError>> + use<> {
        let (reply, position) = oneshot::channel();
        let placed = self.place(draft, now, work);
        draft.replies.push((placed, reply));
        answer(position)
    }

    /// Appends `draft`, and after its own records all the work that is waiting.
    pub async fn commit(&self, mut draft: Draft) -> Result<(), StoreError> {
        let waiting = self.take_work();
        if !waiting.is_empty() {
            let now = clock::now();
            draft.batch.reserve(waiting.len());
            draft.replies.reserve(waiting.len());
            for Queued { work, reply, .. } in waiting {
                let placed = self.place(&mut draft, &now, work);
                draft.replies.push((placed, reply));
            }
        }
        let generation = draft.turn.generation();
        let appended = draft.turn.append(&draft.batch).await;
        // The turn has ended, so another thread may state these policies once more. That is harmless.
        if appended.is_ok() {
            let mut state = self.state();
            state.note_policies(generation, draft.policies);
            state.note_batch(draft.batch);
        }
        for (position, reply) in draft.replies {
            let _ = reply.send(appended.clone().and(position));
        }
        appended
    }

    /// Adds the records that `work` calls for, given what is in the store at this turn.
    fn place(&self, draft: &mut Draft, now: &Timestamp, work: Work) -> Result<Position, StoreError> {
        let generation = draft.turn.generation();
        let record = match work {
            Work::Decision(DecisionWork { run: Some(run), .. }) if run.generation != generation => {
                return Err(StoreError::RunLost);
            }
            Work::Decision(DecisionWork { decision, policies, .. }) => {
                for policy in policies.into_iter().flatten() {
                    if !draft.policies.contains(&policy.digest) && !self.state().has_policy(generation, &policy.digest)
                    {
                        draft.batch.push(&Record::Policy(policy.clone()), now)?;
                        draft.policies.push(policy.digest.clone());
                    }
                }
                Record::Decision(decision)
            }
            Work::Outcome { mut outcome, decision } if decision.generation == generation => {
                outcome.call = Some(decision.seq);
                Record::Outcome(outcome)
            }
            // In the new chain, the decision's `seq` would point at another record.
            Work::Outcome { outcome, decision } => Record::Recovery(Box::new(Recovery {
                outcome: Some(*outcome),
                decision_hash: Some(decision.hash),
                ..Recovery::new(RecoveryReason::OrphanOutcome)
            })),
            Work::Approval(approval) => Record::Approval(approval),
            Work::Erasure(erasure) => Record::Erasure(erasure),
        };
        let (seq, hash) = draft.batch.push_own(&record, now)?;
        Ok(Position { seq, hash, generation })
    }

    /// The work whose callers still wait.
    fn take_work(&self) -> Vec<Queued> {
        let mut work = std::mem::take(&mut self.queue().work);
        work.retain(|queued| !queued.reply.is_closed());
        work
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    fn push(&mut self, work: Work, reply: Reply<Position>) -> u64 {
        self.next_id += 1;
        let id = self.next_id;
        self.work.push(Queued { id, work, reply });
        id
    }

    /// Takes the work `id` out, and says whether it was still there.
    fn withdraw(&mut self, id: u64) -> bool {
        self.work.extract_if(.., |queued| queued.id == id).count() > 0
    }

    fn is_empty(&self) -> bool {
        self.work.is_empty() && self.checks.is_empty()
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

async fn answer<T>(reply: oneshot::Receiver<Result<T, StoreError>>) -> Result<T, StoreError> {
    reply.await.unwrap_or(Err(StoreError::Abandoned))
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
