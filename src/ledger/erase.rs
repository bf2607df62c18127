//! Erasing what is kept of calls outside the chain.
//!
//! The `erasure` record comes first and the deletions after it. So nothing vanishes without a record, and after a kill the same
//! command finds what is left.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use time::UtcDateTime;

use super::content::{Kept, Owner};
use super::requests::Requests;
use super::sequencer::{Sequencer, Work};
use super::store::{ReadError, Store, StoreError, start_of};
use super::story::Story;
use crate::core::approval::requests::{HeldRequest, LIFETIME};
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::json::Json;
use crate::core::record::Erasure;
use crate::core::timestamp::Timestamp;

const CALLS_IN_A_RECORD: usize = 10_000;

pub enum Selection {
    /// The call that this record belongs to. A Method's run takes its steps along.
    Call(u64),
    Matching(Criteria),
}

pub struct Criteria {
    pub principal: Option<String>,
    pub before: Option<UtcDateTime>,
}

/// What an erasure would delete, and what it could not.
pub struct ErasurePlan {
    store: Arc<dyn Store>,
    requests: Requests,
    /// The decisions that have kept content or an open request.
    pub calls: BTreeSet<u64>,
    content: HashSet<Digest>,
    pub open_requests: usize,
    /// How many of the selected decisions have their arguments in the chain, from `--record-args`.
    pub with_recorded_args: u64,
    /// If the call is a step, the run that it is a step of.
    pub run: Option<u64>,
}

impl Criteria {
    fn are_met_by(&self, principal: Option<&str>, time: Option<UtcDateTime>) -> bool {
        self.principal.as_deref().is_none_or(|wanted| Some(wanted) == principal)
            && self.before.is_none_or(|before| time.is_some_and(|time| time < before))
    }

    fn are_met_by_owner(&self, kept: &Kept) -> bool {
        let is_met = |owner: &Owner| self.are_met_by(owner.principal.as_deref(), Some(owner.timestamp.time()));
        kept.owner.as_ref().is_some_and(is_met)
    }
}

impl ErasurePlan {
    pub async fn new(store: Arc<dyn Store>, selection: &Selection) -> Result<Self> {
        let mut plan = Self {
            requests: Requests::of(store.clone()),
            store,
            calls: BTreeSet::new(),
            content: HashSet::new(),
            open_requests: 0,
            with_recorded_args: 0,
            run: None,
        };
        let open = plan.requests.open().await?;
        let ending: Vec<_> = match selection {
            Selection::Call(seq) if *seq < start_of(&*plan.store.read()?).next_seq => {
                plan.add_pruned_call(*seq)?;
                Vec::new()
            }
            Selection::Call(seq) => {
                let last_decision = plan.add_call(*seq)?;
                open.iter().filter(|request| request.id == last_decision).collect()
            }
            Selection::Matching(criteria) => {
                let unclaimed = plan.add_from_ledger(Some(criteria))?;
                plan.add_unrecorded(&unclaimed, |kept| criteria.are_met_by_owner(kept))?;
                let is_met = |request: &&Arc<HeldRequest>| {
                    criteria.are_met_by(request.decision.principal.as_deref(), Some(request.lapses - LIFETIME))
                };
                open.iter().filter(is_met).collect()
            }
        };
        plan.open_requests = ending.len();
        plan.calls.extend(ending.iter().map(|request| request.id));
        Ok(plan)
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.content.is_empty()
    }

    /// Records that `principal` erases it, and does so. It gives the `seq` of each `erasure` record.
    pub async fn carry_out(&self, principal: &str) -> Result<Vec<u64>> {
        let unwritten = |cause: StoreError| cause.writing_to(&*self.store);
        self.store.content().check_may_discard()?;
        let sequencer = Sequencer::new(self.store.clone());
        let mut calls = self.calls.iter().copied().peekable();
        let mut records = Vec::new();
        while calls.peek().is_some() || records.is_empty() && !self.is_empty() {
            let erasure = Erasure {
                calls: calls.by_ref().take(CALLS_IN_A_RECORD).collect(),
                principal: Some(principal.to_owned()),
            };
            let position = sequencer.submit(Work::Erasure(Box::new(erasure))).await;
            records.push(position.map_err(unwritten)?.seq);
        }
        self.store.sync().await.map_err(unwritten)?;
        self.store
            .content()
            .discard(&Vec::from_iter(self.content.iter().cloned()))?;
        // This discards the held arguments of every request that has ended.
        self.requests.awaiting_approval().await?;
        Ok(records)
    }

    /// It gives the `seq` of the call's last decision.
    fn add_call(&mut self, seq: u64) -> Result<u64> {
        let story = Story::find(&*self.store, seq)?;
        for decision in story.decisions().chain(&story.steps) {
            self.with_recorded_args += u64::from(decision.says.args.is_some());
            if let Some(call) = decision.says.salted_args()
                && self.store.content().read(call)?.is_some()
            {
                self.calls.insert(decision.sealed.seq);
                self.content.insert(call.clone());
            }
        }
        self.run = story.decision.says.run;
        Ok(story.decision.sealed.seq)
    }

    /// Only a decision's number is known of a call that has been pruned.
    fn add_pruned_call(&mut self, seq: u64) -> Result<()> {
        let all = HashSet::from_iter(self.store.content().list()?);
        self.add_unrecorded(&all, |kept| kept.pruned_decisions.contains(&seq))?;
        let Some(call) = self.content.iter().next().cloned() else {
            let error = Error::new(format!(
                "record {seq} has been pruned, and is not the decision of any content that is kept"
            ));
            return Err(error.help("give the number of the call's decision, or use --principal or --before"));
        };
        self.add_unrecorded(&all, |kept| {
            kept.owner.as_ref().is_some_and(|it| it.run.as_ref() == Some(&call))
        })?;
        self.add_from_ledger(None).map(drop)
    }

    /// Adds the decisions that meet the `criteria`, and those whose content is to be erased already. It gives the content that no
    /// record names. Neither a broken line nor a missing ledger stops an erasure.
    fn add_from_ledger(&mut self, criteria: Option<&Criteria>) -> Result<HashSet<Digest>> {
        let mut unclaimed = HashSet::from_iter(self.store.content().list()?);
        let mut reader = match self.store.try_read()? {
            Some(reader) => reader,
            None if unclaimed.is_empty() => self.store.read()?,
            None => return Ok(unclaimed),
        };
        loop {
            match reader.next_line() {
                Ok(None) => return Ok(unclaimed),
                Ok(Some(line)) => drop(self.add_line(line, criteria, &mut unclaimed)),
                Err(ReadError::Broken(_)) => {}
                Err(ReadError::Unreadable(error)) => return Err(error),
            }
        }
    }

    /// Chooses among `calls` by what is kept alone, since their records have been pruned, lost, or never written.
    fn add_unrecorded(&mut self, calls: &HashSet<Digest>, is_chosen: impl Fn(&Kept) -> bool) -> Result<()> {
        for call in calls {
            if let Some(kept) = Kept::read(&*self.store, call)?.filter(&is_chosen) {
                self.calls.extend(kept.pruned_decisions);
                self.content.insert(call.clone());
            }
        }
        Ok(())
    }

    /// `None` if `line` is no decision with arguments.
    fn add_line(&mut self, line: Json<'_>, criteria: Option<&Criteria>, unclaimed: &mut HashSet<Digest>) -> Option<()> {
        let [seq, timestamp, principal, digest, args] =
            line.pick(["seq", "timestamp", "principal", "argsDigest", "args"]);
        let call = Digest::stated(digest?.as_str()?);
        let seq = seq?.as_number()? as u64;
        let time = timestamp
            .and_then(|it| Timestamp::parse(&it.as_str()?))
            .map(|it| it.time());
        let principal = principal.and_then(Json::as_str);
        let is_met = criteria.is_some_and(|criteria| criteria.are_met_by(principal.as_deref(), time));
        let is_kept = unclaimed.remove(&call);
        if is_met && is_kept || self.content.contains(&call) {
            self.calls.insert(seq);
            self.content.insert(call);
        }
        self.with_recorded_args += u64::from(is_met && args.is_some());
        Some(())
    }
}
