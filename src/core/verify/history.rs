//! Working out every decision's `tallies` and `context.history` again.
//!
//! Replay shows that policy allows a request which states some history. This shows that the history was the true one.

use std::collections::{BTreeMap, HashMap};

use time::UtcDateTime;

use super::findings::{Findings, HistoryCounts};
use super::replay::{Replay, ReplayError};
use super::times::{STEP_BACK, time_in_context};
use crate::core::chain::SealedRecord;
use crate::core::digest::Digest;
use crate::core::history::amount::{Additions, Amount, Reading, Total};
use crate::core::history::tallies::{self, AdditionError, Definitions, MAX_WINDOW, Tallies};
use crate::core::history::totals::History;
use crate::core::policy::request::RecordedRequest;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::{Decision, Record, Verdict};
use crate::core::timestamp::Timestamp;

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error(transparent)]
    Policy(#[from] ReplayError),
    #[error("it could not have been decided: {0}")]
    Undecidable(#[from] AdditionError),
    #[error("its `context.history` is not one `before` and one `after` for each tally of its policy")]
    Malformed,
    #[error("its `tallies` are not what its request adds")]
    WrongAdditions,
    #[error("the `after` of `{0}` is not its `before` and what the request adds")]
    WrongAfter(String),
    #[error("it says that `{name}` stood at {stated}, which is less than the earlier calls have added")]
    Understated { name: String, stated: Amount },
    #[error("it says that `{name}` stood at {stated}, which is more than the earlier calls can have added")]
    Overstated { name: String, stated: Amount },
}

#[derive(Default)]
pub struct HistoryChecker {
    /// `None` until a decision has a history.
    pub counts: Option<HistoryCounts>,
    history: History,
    definitions: HashMap<Digest, Definitions>,
    /// Whether records lie before those at hand, and the time of the first that is.
    is_partial: bool,
    pub known_since: Option<UtcDateTime>,
    /// By tally and principal, the part of the last `before` that only those records could explain. It can only shrink.
    unexplained: HashMap<(String, String), Total>,
    /// The `now` of the last decision that had a history.
    last_now: Option<UtcDateTime>,
}

pub struct StatedHistory<'a> {
    tallies: &'a Tallies,
    readings: BTreeMap<String, Reading>,
    now: UtcDateTime,
}

impl HistoryChecker {
    /// `known_from` is the `seq` of the first record at hand, and `known_since` its time if it is in an earlier bundle.
    pub fn start_at(&mut self, known_from: u64, known_since: Option<UtcDateTime>) {
        self.is_partial = known_from > 0;
        self.known_since = known_since;
    }

    /// Whether no policy so far has had tallies.
    pub fn is_empty(&self) -> bool {
        self.definitions.is_empty()
    }

    pub fn take_policy(&mut self, snapshot: &PolicySnapshot) {
        if let Ok(Some(definitions)) = tallies::definitions(&snapshot.sources) {
            self.definitions.insert(snapshot.digest.clone(), definitions);
        }
    }

    /// Checks the bundle's next record, and takes it in.
    pub fn take(
        &mut self,
        sealed: &SealedRecord,
        record: &Record,
        replay: &mut Replay<'_>,
        findings: &mut Findings,
    ) -> Result<(), HistoryError> {
        self.known_since.get_or_insert(sealed.timestamp.time());
        let checked = match record {
            Record::Decision(decision) => self.check(sealed.seq, decision, replay, findings),
            _ => Ok(()),
        };
        self.fold(sealed, record);
        checked
    }

    /// Takes in a record without checking it.
    pub fn fold(&mut self, sealed: &SealedRecord, record: &Record) {
        self.known_since.get_or_insert(sealed.timestamp.time());
        match record {
            Record::Policy(snapshot) => self.take_policy(snapshot),
            Record::Decision(decision) if !self.is_empty() => {
                let Some(now) = time_in_context(decision) else { return };
                self.history.advance(now);
                if let (Some(policy), Some(principal), Some(added)) =
                    (&decision.policy, &decision.principal, &decision.tallies)
                    && let Some(definitions) = self.definitions.get(policy)
                {
                    self.history.add(definitions, principal, now, added);
                }
            }
            _ => {}
        }
    }

    fn check(
        &mut self,
        seq: u64,
        decision: &Decision,
        replay: &mut Replay<'_>,
        findings: &mut Findings,
    ) -> Result<(), HistoryError> {
        let Some(StatedHistory { tallies, readings, now }) = self.check_alone(decision, replay)? else {
            return Ok(());
        };
        if let Some(last) = self.last_now.replace(now).filter(|last| *last - now > STEP_BACK) {
            let last = Timestamp::new(last);
            findings.add_warning(
                seq,
                format!("its `context.now` goes back from {last}, which may have ended a window early"),
            );
        }
        let principal = decision.principal.as_deref().unwrap_or_default();
        let mut is_exact = true;
        for ((name, reading), tally) in readings.into_iter().zip(tallies.by_name.values()) {
            let reaches_back = self.is_partial && self.known_since.is_none_or(|since| now - since < tally.window.0);
            is_exact &= self.check_before(name, principal, now, reading.before)? && !reaches_back;
        }
        let counts = self.counts.get_or_insert_default();
        *(if is_exact {
            &mut counts.checked
        } else {
            &mut counts.unchecked
        }) += 1;
        Ok(())
    }

    /// The checks that need no other decision. It gives the history that `decision` states, if it has one.
    pub fn check_alone<'r>(
        &self,
        decision: &Decision,
        replay: &'r mut Replay<'_>,
    ) -> Result<Option<StatedHistory<'r>>, HistoryError> {
        let stated = decision.in_request(&["context", "history"]);
        let has_tallies = decision.request.is_some()
            && decision
                .policy
                .as_ref()
                .is_some_and(|it| self.definitions.contains_key(it));
        let tallies = if has_tallies {
            replay.policy_of(decision)?.tallies.as_ref()
        } else {
            None
        };
        let Some(tallies) = tallies else {
            return match (stated, &decision.tallies) {
                (None, None) => Ok(None),
                (Some(_), _) => Err(HistoryError::Malformed),
                (None, Some(_)) => Err(HistoryError::WrongAdditions),
            };
        };
        let readings = stated
            .and_then(Reading::all_of)
            .filter(|readings| readings.keys().eq(tallies.by_name.keys()));
        let (readings, now) = readings.zip(time_in_context(decision)).ok_or(HistoryError::Malformed)?;
        check_additions(decision, tallies, &readings)?;
        Ok(Some(StatedHistory { tallies, readings, now }))
    }

    /// It says whether the records at hand give just the `stated` amount. A call from before them may have had any window.
    fn check_before(
        &mut self,
        name: String,
        principal: &str,
        now: UtcDateTime,
        stated: Amount,
    ) -> Result<bool, HistoryError> {
        let known = self.history.before(&name, principal, now);
        let Some(unexplained) = stated.total().checked_sub(known) else {
            return Err(HistoryError::Understated { name, stated });
        };
        let has_unknown_calls = self.is_partial && self.known_since.is_none_or(|since| now - since < MAX_WINDOW);
        let most = if has_unknown_calls {
            self.unexplained
                .insert((name.clone(), principal.to_owned()), unexplained)
                .unwrap_or(Total::MAX)
        } else {
            0
        };
        // A `Long` that takes over from a `decimal` is rounded up.
        if unexplained >= most.saturating_add(stated.r#type.unit()) {
            return Err(HistoryError::Overstated { name, stated });
        }
        Ok(unexplained < stated.r#type.unit())
    }
}

/// Whether the record's `tallies`, and each `after`, are what its request adds.
fn check_additions(
    decision: &Decision,
    tallies: &Tallies,
    readings: &BTreeMap<String, Reading>,
) -> Result<(), HistoryError> {
    let request = decision.request.as_ref().ok_or(ReplayError::NoRequest)?;
    let request: RecordedRequest<'_> = request.view().to().map_err(ReplayError::MalformedRequest)?;
    let entities = request.read_entities().ok_or(ReplayError::EntitiesDisagree)?;
    let matched = tallies
        .matchers
        .replay(&request, &entities)
        .map_err(ReplayError::MalformedRequest)?;
    let additions = tallies.additions(matched, request.context)?;

    let nothing = Additions::new();
    let added = if decision.verdict == Verdict::Allow {
        &additions
    } else {
        &nothing
    };
    if decision.tallies.as_ref().unwrap_or(&nothing) != added {
        return Err(HistoryError::WrongAdditions);
    }
    for (name, Reading { before, after }) in readings {
        if after.total() != before.total() + additions.get(name).map_or(0, |amount| amount.total()) {
            return Err(HistoryError::WrongAfter(name.clone()));
        }
    }
    Ok(())
}
