//! Opening, answering and ending requests.
//!
//! Each of these reads what others have appended, checks it, and appends, all in one turn at the store. So of any number of
//! processes that race for one approval, one gets it. A process that holds no call never reads the ledger for this.
//!
//! The turn is always taken before the follower, and whoever has only the follower waits for nothing but its own reading.

use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use tokio::sync::{Mutex, Notify, OwnedMutexGuard, watch};
use tokio::time::timeout;

use super::attempt::{DecisionRef, RepeatedNames};
use super::content::SaltedArguments;
use super::follower::{Follower, Standing};
use super::history::HistoryTurn;
use super::sequencer::{DecisionWork, Position, Sequencer, Work};
use super::store::{Generation, RECORDS_READ_IN_A_TURN, Store, StoreError, Turn};
use crate::clock;
use crate::core::approval::requests::{HeldRequest, MAX_ANSWERS, refusals};
use crate::core::approval::statement::Approval;
use crate::core::error::{Error, Result};
use crate::core::record::Decision;
use crate::core::timestamp::Timestamp;
use crate::limits::OPEN_REQUESTS;

/// How often the ledger is looked at while a call waits, and otherwise.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// A repair or a move of the ledger costs one try.
const TRIES: usize = 4;
/// How long a turn that has begun waits for the follower, which may be reading an hour of records.
const FOLLOWER_WAIT: Duration = Duration::from_millis(200);

pub struct Requests {
    store: Arc<dyn Store>,
    sequencer: Arc<Sequencer>,
    follower: Arc<Mutex<Follower>>,
    /// Those who have no turn yet catch up one at a time, so that whoever has one never waits behind many.
    entering: Mutex<()>,
    polling: Once,
    has_watchers: Arc<Notify>,
}

/// The request that a held call has opened or joined.
pub struct Joined {
    pub position: Position,
    pub standing: watch::Receiver<Standing>,
    pub is_new: bool,
}

/// The turn in which a request is looked at and changed.
enum RequestTurn {
    /// The one in which the call was decided, since that rests on tallies.
    OfTheDecision(HistoryTurn),
    Own(Box<dyn Turn>, Timestamp),
}

#[derive(Debug)]
pub enum RequestError {
    /// The request has ended, or has had another answer, since it was looked at.
    Outdated,
    /// The turn in which the decision was made has been given up, in order to read the open requests.
    TurnEnded,
    /// The oldest of the caller's requests lapses at this time.
    TooManyOpen(Timestamp),
    TooManyAnswers,
    /// The call's content could not be kept.
    NotKept(Error),
    Store(StoreError),
}

impl From<StoreError> for RequestError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl RequestTurn {
    fn now(&self) -> &Timestamp {
        match self {
            Self::OfTheDecision(turn) => &turn.now,
            Self::Own(_, now) => now,
        }
    }

    fn generation(&self) -> Generation {
        match self {
            Self::OfTheDecision(turn) => turn.generation,
            Self::Own(turn, _) => turn.generation(),
        }
    }

    /// It ends the turn, so no record that concerns a request is ever in a turn that the follower has not seen.
    async fn submit(self, sequencer: &Sequencer, work: DecisionWork) -> Result<Position, StoreError> {
        match self {
            Self::OfTheDecision(turn) => turn.submit_as_last(Work::Decision(work)).await,
            Self::Own(turn, now) => sequencer.submit_in(turn, &now, Work::Decision(work)).await,
        }
    }
}

impl Requests {
    /// For a process that answers requests, and appends nothing else.
    pub fn of(store: Arc<dyn Store>) -> Self {
        Self::new(store.clone(), Sequencer::new(store))
    }

    pub(super) fn new(store: Arc<dyn Store>, sequencer: Arc<Sequencer>) -> Self {
        Self {
            follower: Arc::new(Mutex::new(Follower::new(store.clone()))),
            store,
            sequencer,
            entering: Mutex::default(),
            polling: Once::new(),
            has_watchers: Arc::default(),
        }
    }

    /// Appends a held record, unless the same call already has an open request. Content is kept only for a new one.
    pub async fn open_or_join(
        &self,
        work: DecisionWork,
        begun: Option<HistoryTurn>,
        salted: Option<&SaltedArguments<'_>>,
    ) -> Result<Joined, RequestError> {
        let (mut follower, turn) = self.enter(begun).await?;
        let now = turn.now().time();
        let held = &work.decision;
        let generation = turn.generation();
        let is_theirs = |open: &&Arc<HeldRequest>| open.decision.principal == held.principal && now < open.lapses;
        let theirs: Vec<_> = follower.open.by_id.values().filter(is_theirs).collect();
        let same = theirs.iter().find(|open| is_about(open, held, salted));
        let is_new = same.is_none();
        let lapses: Vec<_> = theirs
            .iter()
            .filter(|open| !has_a_refusal(open))
            .map(|open| open.lapses)
            .collect();
        let request = match (same, lapses.first()) {
            (Some(same), _) => Arc::clone(same),
            (None, Some(oldest)) if lapses.len() >= OPEN_REQUESTS => {
                return Err(RequestError::TooManyOpen(Timestamp::new(*oldest)));
            }
            (None, _) => {
                if let Some(salted) = salted {
                    salted
                        .keep(held.principal.as_deref(), None)
                        .map_err(RequestError::NotKept)?;
                }
                let position = turn.submit(&self.sequencer, work).await?;
                follower.catch_up().map_err(unreadable)?;
                let opened = follower.open.by_id.get(&position.seq);
                opened.cloned().ok_or(RequestError::Outdated)?
            }
        };
        self.keep_polling();
        self.has_watchers.notify_one();
        Ok(Joined {
            standing: follower.watch(&request),
            position: Position {
                seq: request.id,
                hash: request.hash.clone(),
                generation,
            },
            is_new,
        })
    }

    /// Appends a decision that ends a request, if the request is as it was when its `answers_seen` answers were weighed.
    pub async fn end(
        &self,
        mut work: DecisionWork,
        begun: Option<HistoryTurn>,
        answers_seen: usize,
        salted: Option<&SaltedArguments<'_>>,
    ) -> Result<DecisionRef, RequestError> {
        let (follower, turn) = self.enter(begun).await?;
        if let Some(salted) = salted
            && let Some(request) = work.decision.held.and_then(|id| follower.open.by_id.get(&id))
        {
            salted.salt_as(request, &mut work.decision);
        }
        let held = match follower.open.claimed_by(&work.decision, turn.now().time()) {
            Ok(request) if request.answers.len() == answers_seen => request.hash.clone(),
            _ => return Err(RequestError::Outdated),
        };
        let names = RepeatedNames::of(&work.decision);
        let position = turn.submit(&self.sequencer, work).await?;
        drop(follower);
        if let Err(error) = self.store.held_arguments().discard(&held) {
            tracing::warn!("{error}");
        }
        // If a power cut took this record, the approval could be used again.
        self.store.sync().await?;
        Ok(DecisionRef { position, names })
    }

    /// Appends an approver's answer to an open request. Its signature is for the caller to check.
    pub async fn answer(&self, approval: Approval) -> Result<Position, RequestError> {
        let (follower, turn) = self.begin_turn().await?;
        let now = clock::now();
        match follower.open.by_id.get(&approval.call) {
            Some(request) if request.answers.len() == MAX_ANSWERS => return Err(RequestError::TooManyAnswers),
            Some(request) if request.hash == approval.statement.held && now.time() < request.lapses => {}
            _ => return Err(RequestError::Outdated),
        }
        let work = Work::Approval(Box::new(approval));
        let position = self.sequencer.submit_in(turn, &now, work).await?;
        drop(follower);
        self.store.sync().await?;
        Ok(position)
    }

    /// The open requests whose arguments are kept, oldest first.
    pub async fn awaiting_approval(&self) -> Result<Vec<Arc<HeldRequest>>> {
        let (follower, kept) = on_another_thread(&self.follower, Follower::sweep).await?;
        let open = follower.open.by_id.values();
        Ok(open.filter(|request| kept.contains(&request.hash)).cloned().collect())
    }

    /// All the open requests, oldest first.
    pub async fn open(&self) -> Result<Vec<Arc<HeldRequest>>> {
        let (follower, ()) = on_another_thread(&self.follower, Follower::catch_up).await?;
        Ok(follower.open.by_id.values().cloned().collect())
    }

    /// The turn that has `begun`, or else a new one, with the follower at its head.
    async fn enter(
        &self,
        begun: Option<HistoryTurn>,
    ) -> Result<(OwnedMutexGuard<Follower>, RequestTurn), RequestError> {
        let Some(turn) = begun else {
            let (follower, turn) = self.begin_turn().await?;
            return Ok((follower, RequestTurn::Own(turn, clock::now())));
        };
        if let Ok(mut follower) = timeout(FOLLOWER_WAIT, self.follower.clone().lock_owned()).await
            && turn.head.next_seq.saturating_sub(follower.head.next_seq) <= RECORDS_READ_IN_A_TURN
        {
            follower.catch_up().map_err(unreadable)?;
            if follower.head == turn.head {
                return Ok((follower, RequestTurn::OfTheDecision(turn)));
            }
        }
        drop(turn);
        self.begin_turn().await?;
        Err(RequestError::TurnEnded)
    }

    /// A turn, with the follower at its head. The long read comes first, so that the turn is short.
    async fn begin_turn(&self) -> Result<(OwnedMutexGuard<Follower>, Box<dyn Turn>), StoreError> {
        let _entering = self.entering.lock().await;
        for _ in 0..TRIES {
            let caught_up = on_another_thread(&self.follower, Follower::catch_up).await;
            drop(caught_up.map_err(unreadable)?);
            let turn = self.store.begin_turn().await?;
            // A loss ends every request, so its record must come before any is looked at.
            if !turn.recoveries().is_empty() {
                drop(turn);
                self.sequencer.check().await?;
                continue;
            }
            let mut follower = self.follower.clone().lock_owned().await;
            follower.catch_up().map_err(unreadable)?;
            if follower.head == *turn.head() {
                return Ok((follower, turn));
            }
            follower.forget();
        }
        Err(StoreError::RequestsUnreadable("it keeps changing".to_owned()))
    }

    /// From now on, one task watches the ledger for all the calls that wait, and discards the arguments of lapsed requests.
    pub fn keep_polling(&self) {
        self.polling.call_once(|| {
            tokio::spawn(poll(Arc::downgrade(&self.follower), self.has_watchers.clone()));
        });
    }
}

async fn poll(follower: Weak<Mutex<Follower>>, has_watchers: Arc<Notify>) {
    let mut sweeps = tokio::time::interval(SWEEP_INTERVAL);
    let mut is_watched = false;
    loop {
        let is_sweep = tokio::select! {
            _ = sweeps.tick() => true,
            () = tokio::time::sleep(POLL_INTERVAL), if is_watched => false,
            () = has_watchers.notified(), if !is_watched => false,
        };
        let Some(follower) = follower.upgrade() else { return };
        let look = move |follower: &mut Follower| {
            if is_sweep {
                follower.sweep().map(drop)
            } else {
                follower.catch_up()
            }
        };
        match on_another_thread(&follower, look).await {
            Ok((follower, ())) => is_watched = follower.is_watched(),
            Err(error) if is_sweep => tracing::warn!("cannot look for answers to held calls: {error}"),
            Err(_) => is_watched = true,
        }
    }
}

/// Reading an hour of a busy ledger takes seconds, and must not hold up other calls.
async fn on_another_thread<T: Send + 'static>(
    follower: &Arc<Mutex<Follower>>,
    job: impl FnOnce(&mut Follower) -> Result<T> + Send + 'static,
) -> Result<(OwnedMutexGuard<Follower>, T)> {
    let mut follower = follower.clone().lock_owned().await;
    let done = tokio::task::spawn_blocking(move || job(&mut follower).map(|done| (follower, done)));
    done.await.map_err(Error::new)?
}

/// Whether `request` is for the call that `decision` holds. Salted digests can be compared only under one salt.
fn is_about(request: &HeldRequest, decision: &Decision, salted: Option<&SaltedArguments<'_>>) -> bool {
    let Some(salted) = salted else {
        return request.check_is_about(decision).is_ok();
    };
    let mut decision = decision.clone();
    request.decision.names() == decision.names()
        && salted.salt_as(request, &mut decision)
        && request.check_is_about(&decision).is_ok()
}

/// Such a request only waits for its caller to hear of the refusal, so it does not count against the caller's limit.
fn has_a_refusal(request: &HeldRequest) -> bool {
    refusals(&request.answers).next().is_some()
}

fn unreadable(error: Error) -> StoreError {
    StoreError::RequestsUnreadable(error.to_string())
}
