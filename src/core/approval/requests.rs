//! Which held calls are open, as a ledger's records tell it.
//!
//! A held record opens a request, and `approval` records answer it. The first decision that names it ends it, which is
//! why it serves at most one `allow`. Gateways, the console and the verifier all work that out with [`OpenRequests::take`].

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use time::{Duration, UtcDateTime};

use super::approvers::Approvers;
use super::statement::{Approval, ApproverVerdict};
use crate::core::chain::SealedRecord;
use crate::core::digest::Digest;
use crate::core::json::Json;
use crate::core::record::{Decision, RECORDED_NAMES, Record, Verdict};

/// How long a request stays open.
pub const LIFETIME: Duration = Duration::HOUR;
/// One more answer ends a request, so that no number of them can hide a refusal or fill memory.
pub const MAX_ANSWERS: usize = 64;

#[derive(Default)]
pub struct OpenRequests {
    /// By id, which is the `seq` of the held record.
    pub by_id: BTreeMap<u64, Arc<HeldRequest>>,
    /// For the `seq` of each of their answers, the request's id.
    answered: HashMap<u64, u64>,
}

#[derive(Debug, Clone)]
pub struct HeldRequest {
    pub id: u64,
    pub hash: Digest,
    pub lapses: UtcDateTime,
    pub decision: Decision,
    /// By `seq`. Their signatures have not been checked: that depends on the policy of the decision that uses them.
    pub answers: BTreeMap<u64, Approval>,
}

/// Why a decision cannot end the request that it names.
#[derive(Debug, thiserror::Error)]
pub enum ClaimError {
    #[error(
        "the request that it names is not open: it was never held, or has been used, refused, erased or lost, or has lapsed"
    )]
    NotOpen,
    #[error("its `held`, `confirms` and `approval` are not of one request")]
    SeveralRequests,
    #[error("its approval was not signed for the held record {0}, as that record now stands")]
    NotSignedFor(u64),
    #[error("its principal, names or digests are not those of the held record {0}")]
    OtherCall(u64),
    #[error("its request has other arguments than that of the held record {0}")]
    OtherArguments(u64),
    #[error("its approval expired at {0}")]
    Expired(String),
}

impl OpenRequests {
    /// Takes in the ledger's next record. Those that have nothing to do with requests may be left out.
    pub fn take(&mut self, sealed: &SealedRecord, record: &Record) {
        match record {
            Record::Decision(decision) if decision.is_held() => self.open(sealed, decision),
            Record::Decision(decision) => {
                if let Some(id) = self.named_by(decision) {
                    self.end(id);
                }
            }
            Record::Approval(approval) => self.answer(sealed.seq, approval),
            Record::Erasure(erasure) => erasure.calls.iter().for_each(|id| self.end(*id)),
            // The records that were lost may have ended any request.
            Record::Recovery(recovery) if recovery.last_seq.is_some() => *self = Self::default(),
            Record::Policy(_) | Record::Outcome(_) | Record::Recovery(_) => {}
        }
    }

    fn open(&mut self, sealed: &SealedRecord, decision: &Decision) {
        self.end_lapsed(sealed.timestamp.time());
        let request = HeldRequest {
            id: sealed.seq,
            hash: sealed.hash.clone(),
            lapses: sealed.timestamp.time().saturating_add(LIFETIME),
            decision: Decision {
                args: None,
                ..decision.clone()
            },
            answers: BTreeMap::new(),
        };
        self.by_id.insert(sealed.seq, Arc::new(request));
    }

    fn answer(&mut self, seq: u64, approval: &Approval) {
        match self.by_id.get_mut(&approval.call) {
            Some(request) if request.hash != approval.statement.held => {}
            Some(request) if request.answers.len() == MAX_ANSWERS => self.end(approval.call),
            Some(request) => {
                Arc::make_mut(request).answers.insert(seq, approval.clone());
                self.answered.insert(seq, approval.call);
            }
            None => {}
        }
    }

    fn end(&mut self, id: u64) {
        for seq in self.by_id.remove(&id).iter().flat_map(|request| request.answers.keys()) {
            self.answered.remove(seq);
        }
    }

    /// Forgets the oldest requests that have lapsed. It only saves memory, since [`Self::claimed_by`] checks the time too.
    pub fn end_lapsed(&mut self, now: UtcDateTime) {
        while let Some((&id, oldest)) = self.by_id.first_key_value()
            && oldest.lapses <= now
        {
            self.end(id);
        }
    }

    /// The id of the request that `decision` ends, as far as it is known.
    pub fn named_by(&self, decision: &Decision) -> Option<u64> {
        let through_approval = || self.answered.get(&decision.approval?).copied();
        decision.held.or(decision.confirms).or_else(through_approval)
    }

    /// The request that `decision` may end at the time `now`.
    pub fn claimed_by(&self, decision: &Decision, now: UtcDateTime) -> Result<&Arc<HeldRequest>, ClaimError> {
        let request = self.named_by(decision).and_then(|id| self.by_id.get(&id));
        let Some(request) = request.filter(|request| now < request.lapses) else {
            return Err(ClaimError::NotOpen);
        };
        let approval = match decision.approval {
            Some(seq) => Some(request.answers.get(&seq).ok_or(ClaimError::NotSignedFor(request.id))?),
            None => None,
        };
        if decision.confirms.is_some_and(|id| id != request.id) {
            return Err(ClaimError::SeveralRequests);
        }
        if decision.verdict == Verdict::Allow {
            request.check_is_about(decision)?;
            if let Some(approval) = approval {
                check_not_expired(approval, now)?;
            }
        }
        Ok(request)
    }
}

pub fn check_not_expired(approval: &Approval, now: UtcDateTime) -> Result<(), ClaimError> {
    let expires = &approval.statement.expires;
    if now < expires.time() {
        Ok(())
    } else {
        Err(ClaimError::Expired(expires.to_string()))
    }
}

impl HeldRequest {
    /// Whether it was held under `policy`, for these `entities`. If not, who could have approved it is not known, and so
    /// every refusal of it stands: no change of an enrolment or of the caller's groups can undo a no.
    pub fn was_held_under(&self, policy: Option<&Digest>, entities: Option<Json<'_>>) -> bool {
        self.decision.policy.as_ref() == policy && entities_digest(&self.decision) == entities.map(Json::digest)
    }

    /// Whether `decision` is about the call that was held: the same caller, the same definition and the same arguments.
    pub fn check_is_about(&self, decision: &Decision) -> Result<(), ClaimError> {
        let held = &self.decision;
        let is_same_call = held.args_exact == decision.args_exact
            && held.args_digest == decision.args_digest
            && held.salted == decision.salted
            && held.principal == decision.principal
            && held.names() == decision.names()
            && held.run == decision.run
            && held.tool_digest == decision.tool_digest
            && held.method_digest == decision.method_digest;
        if !is_same_call {
            return Err(ClaimError::OtherCall(self.id));
        }
        // Another policy may read the same argument as another type.
        let has_other_values = held.policy == decision.policy && !policy_saw_the_same_values(held, decision);
        if has_other_values || !have_the_same_argument_names(held, decision) {
            return Err(ClaimError::OtherArguments(self.id));
        }
        Ok(())
    }
}

/// Of `answers`, the refusals.
pub fn refusals(answers: &BTreeMap<u64, Approval>) -> impl Iterator<Item = (u64, &Approval)> {
    let answers = answers.iter().map(|(seq, answer)| (*seq, answer));
    answers.filter(|(_, answer)| answer.statement.verdict == ApproverVerdict::Refuse)
}

/// Whether one of the `eligible` has signed `answer`.
pub fn is_signed_by(eligible: &[String], answer: &Approval, approvers: &Approvers) -> bool {
    let name = &answer.statement.approver;
    eligible.contains(name) && approvers.verify(answer, name).is_ok()
}

/// A list that was cut at its limit depends on the order of the keys, so only its length tells anything.
fn have_the_same_argument_names(one: &Decision, other: &Decision) -> bool {
    let is_cut = |decision: &Decision| {
        decision
            .arg_names
            .as_ref()
            .is_some_and(|names| names.len() >= RECORDED_NAMES)
    };
    one.arg_names == other.arg_names || (is_cut(one) && is_cut(other))
}

/// If the caller's groups have changed, policy may read more arguments for one request than for the other.
fn policy_saw_the_same_values(one: &Decision, other: &Decision) -> bool {
    let [one_args, other_args] = [one, other].map(|decision| {
        let args = decision.in_request(&["context", "args"])?.members();
        Some(
            args.map(|(name, value)| (name, value.digest()))
                .collect::<HashMap<_, _>>(),
        )
    });
    let Some((one_args, other_args)) = one_args.zip(other_args) else {
        return false;
    };
    if entities_digest(one) == entities_digest(other) {
        return one_args == other_args;
    }
    one_args
        .iter()
        .all(|(name, value)| other_args.get(name).is_none_or(|its| its == value))
}

fn entities_digest(decision: &Decision) -> Option<Digest> {
    decision.in_request(&["entities"]).map(Json::digest)
}
