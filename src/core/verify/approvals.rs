//! Checking each yes or no that a decision rests on.
//!
//! Replay shows that policy allows a request which says `confirmed` or `approval`. This shows that the request had the right
//! to say so. An operator with the bundle's key can write any record, and still cannot sign for an approver.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use time::{Duration, UtcDateTime};

use super::findings::ApprovalCounts;
use super::replay::{CompiledPolicy, Replay, ReplayError};
use super::times::time_in_context;
use crate::core::approval::approvers::SignatureError;
use crate::core::approval::consent::Consent;
use crate::core::approval::requests::{
    ClaimError, HeldRequest, LIFETIME, OpenRequests, check_not_expired, is_signed_by, refusals,
};
use crate::core::approval::statement::{Approval, ApproverVerdict};
use crate::core::chain::SealedRecord;
use crate::core::digest::Digest;
use crate::core::policy::request::RecordedRequest;
use crate::core::record::{Decision, Record, Verdict};

#[derive(Debug, thiserror::Error)]
pub enum ApprovalError {
    #[error(transparent)]
    Claim(#[from] ClaimError),
    #[error(transparent)]
    Signature(#[from] SignatureError),
    #[error(transparent)]
    Policy(#[from] ReplayError),
    #[error("the `confirmed` and `approval` in its request are not those that its `confirms` and `approval` vouch for")]
    UnsupportedConsent,
    #[error("its `context.approval` is not what the approver's enrolment and signature give")]
    WrongFacts,
    #[error("the answer that it rests on says the opposite")]
    WrongVerdict,
    #[error("its `approver` is not the person who signed")]
    WrongApprover,
    #[error("the request that it resumes was refused in record {0}")]
    Refused(u64),
    #[error("the request that it resumes has already served another call, or has been erased")]
    UsedTwice,
}

/// How far an honest clock may have gone back between a held record and a later one.
const CLOCK_SLACK: Duration = Duration::minutes(5);

/// The answers to one request, by `seq`.
type Answers = BTreeMap<u64, Approval>;

#[derive(Default)]
pub struct ApprovalChecker {
    /// `None` until a decision holds a call or ends a request.
    pub counts: Option<ApprovalCounts>,
    requests: OpenRequests,
    /// The `seq` of the first record that is at hand. Of a request from before it, only some things can be checked.
    known_from: u64,
    /// The time of that record.
    known_since: Option<UtcDateTime>,
    /// The answers to such requests, by the request's id, and the id for each answer's `seq`.
    early_answers: BTreeMap<u64, Answers>,
    early_ids: BTreeMap<u64, u64>,
    /// The records from before it that a decision has used, or an erasure has named.
    early_used: HashSet<u64>,
    /// The held records whose approval has been used. They go by hash, since nobody signs an answer's `call`.
    spent: HashSet<Digest>,
}

impl ApprovalChecker {
    pub fn new(known_from: u64) -> Self {
        Self {
            known_from,
            ..Self::default()
        }
    }

    /// Whether no record so far has to do with asking a person.
    pub fn is_empty(&self) -> bool {
        self.counts.is_none() && self.early_answers.is_empty() && self.early_used.is_empty()
    }

    /// Checks the bundle's next record, and takes it in.
    pub fn take(
        &mut self,
        sealed: &SealedRecord,
        record: &Record,
        replay: &mut Replay<'_>,
    ) -> Result<(), ApprovalError> {
        let checked = match record {
            Record::Decision(decision) => self.check(decision, sealed.timestamp.time(), replay),
            _ => Ok(()),
        };
        self.fold(sealed, record);
        checked
    }

    /// Takes in a record without checking it.
    pub fn fold(&mut self, sealed: &SealedRecord, record: &Record) {
        self.known_since.get_or_insert(sealed.timestamp.time());
        match record {
            Record::Approval(approval) if approval.call < self.known_from => {
                let answers = self.early_answers.entry(approval.call).or_default();
                answers.insert(sealed.seq, Approval::clone(approval));
                self.early_ids.insert(sealed.seq, approval.call);
            }
            Record::Decision(decision) if decision.ends_a_request() => {
                if let Some(answer) = self.answer_of(decision) {
                    self.spent.insert(answer.statement.held.clone());
                }
                self.early_used.extend(self.early_records(decision));
            }
            Record::Erasure(erasure) => {
                let may_be_open = self
                    .known_since
                    .is_none_or(|since| sealed.timestamp.time() - since <= LIFETIME + CLOCK_SLACK);
                let early = erasure.calls.iter().filter(|id| may_be_open && **id < self.known_from);
                self.early_used.extend(early);
            }
            _ => {}
        }
        self.requests.take(sealed, record);
    }

    fn check(&mut self, decision: &Decision, now: UtcDateTime, replay: &mut Replay<'_>) -> Result<(), ApprovalError> {
        let consent = stated_consent(decision)?;
        if decision.is_held() {
            self.counts.get_or_insert_default().held += 1;
        }
        if !decision.ends_a_request() {
            return Ok(());
        }
        let early_records = self.early_records(decision);
        if early_records.is_empty() {
            self.requests.claimed_by(decision, now)?;
        } else if self
            .known_since
            .is_some_and(|since| now - since > LIFETIME + CLOCK_SLACK)
        {
            // Whatever was held before the records at hand has lapsed.
            return Err(ClaimError::NotOpen.into());
        }
        let answer = self.answer_of(decision);
        let is_spent = answer.is_some_and(|answer| self.spent.contains(&answer.statement.held));
        if is_spent || early_records.iter().any(|seq| self.early_used.contains(seq)) {
            return Err(ApprovalError::UsedTwice);
        }

        let signer = match (answer, decision.approval) {
            (Some(answer), _) => Some(check_answer(
                answer,
                decision,
                &consent,
                now,
                replay.policy_of(decision)?,
            )?),
            (None, Some(seq)) if seq < self.known_from => {
                check_could_be_given(decision, &consent, replay.policy_of(decision)?)?;
                None
            }
            (None, Some(_)) => return Err(ClaimError::SeveralRequests.into()),
            (None, None) => None,
        };
        if decision.verdict == Verdict::Allow
            && let Some(answers) = self.answers_for(decision)
        {
            let held = self.request_id(decision).and_then(|id| self.requests.by_id.get(&id));
            check_not_refused(held.map(Arc::as_ref), answers, decision, replay.policy_of(decision)?)?;
        }

        let counts = self.counts.get_or_insert_default();
        counts.confirmed += u64::from(consent.confirmed);
        counts.unchecked += u64::from(!early_records.is_empty());
        let by_approver = match decision.verdict {
            Verdict::Allow => &mut counts.approved_by,
            Verdict::Deny | Verdict::Reject => &mut counts.refused_by,
        };
        if let Some(signer) = signer {
            *by_approver.entry(signer).or_default() += 1;
        }
        Ok(())
    }

    fn request_id(&self, decision: &Decision) -> Option<u64> {
        let through_early_answer = || self.early_ids.get(&decision.approval?).copied();
        self.requests.named_by(decision).or_else(through_early_answer)
    }

    /// The records that `decision` uses and that are not at hand. There are none unless its held record is among them.
    fn early_records(&self, decision: &Decision) -> Vec<u64> {
        let id = self.request_id(decision);
        if id.is_some_and(|id| id >= self.known_from) {
            return Vec::new();
        }
        let named = [id, decision.confirms, decision.approval].into_iter().flatten();
        named.filter(|seq| *seq < self.known_from).collect()
    }

    fn answers_for(&self, decision: &Decision) -> Option<&Answers> {
        let id = self.request_id(decision)?;
        let of_an_open_request = self.requests.by_id.get(&id).map(|request| &request.answers);
        of_an_open_request.or_else(|| self.early_answers.get(&id))
    }

    fn answer_of(&self, decision: &Decision) -> Option<&Approval> {
        self.answers_for(decision)?.get(&decision.approval?)
    }
}

/// The consent in a decision's request. Only an `allow` has any, and only such as its own fields point to.
fn stated_consent(decision: &Decision) -> Result<Consent, ApprovalError> {
    let consent = match decision.in_request(&["context"]) {
        Some(context) => Consent::read(context).ok_or(ApprovalError::UnsupportedConsent)?,
        None => Consent::default(),
    };
    let is_allowed = decision.verdict == Verdict::Allow;
    let is_supported = consent.confirmed == decision.confirms.is_some()
        && consent.approval.is_some() == (is_allowed && decision.approval.is_some())
        && (decision.approver.is_none() || decision.approval.is_some());
    let may_end_a_request = match decision.verdict {
        Verdict::Allow => consent != Consent::default(),
        Verdict::Deny => false,
        Verdict::Reject => true,
    };
    if is_supported && (may_end_a_request || !decision.ends_a_request()) {
        Ok(consent)
    } else {
        Err(ApprovalError::UnsupportedConsent)
    }
}

/// Checks the `answer` that `decision` rests on, and gives the name of its signer.
fn check_answer(
    answer: &Approval,
    decision: &Decision,
    consent: &Consent,
    now: UtcDateTime,
    policy: &CompiledPolicy,
) -> Result<String, ApprovalError> {
    let statement = &answer.statement;
    let facts = policy
        .approvers
        .verify(answer, decision.principal.as_deref().unwrap_or_default())?;
    if decision
        .approver
        .as_ref()
        .is_some_and(|name| *name != statement.approver)
    {
        return Err(ApprovalError::WrongApprover);
    }
    match (decision.verdict, statement.verdict) {
        (Verdict::Allow, ApproverVerdict::Approve) => {
            check_not_expired(answer, now.max(time_in_context(decision).unwrap_or(now)))?;
            if consent.approval != Some(facts) {
                return Err(ApprovalError::WrongFacts);
            }
        }
        (Verdict::Reject, ApproverVerdict::Refuse) => {}
        _ => return Err(ApprovalError::WrongVerdict),
    }
    Ok(statement.approver.clone())
}

/// With no signature at hand, the approval must at least be one that an enrolled key could give.
fn check_could_be_given(decision: &Decision, consent: &Consent, policy: &CompiledPolicy) -> Result<(), ApprovalError> {
    let Some(stated) = &consent.approval else { return Ok(()) };
    let mut possible = policy
        .approvers
        .possible_approvals(decision.principal.as_deref().unwrap_or_default());
    if possible.any(|(name, facts)| facts == *stated && decision.approver.as_ref().is_none_or(|named| named == name)) {
        Ok(())
    } else {
        Err(ApprovalError::WrongFacts)
    }
}

/// A refusal counts if its signer could have approved the request of `decision`, or if that was `held` under another policy.
fn check_not_refused(
    held: Option<&HeldRequest>,
    answers: &Answers,
    decision: &Decision,
    policy: &CompiledPolicy,
) -> Result<(), ApprovalError> {
    let Some((first, _)) = refusals(answers).next() else {
        return Ok(());
    };
    if held.is_some_and(|held| !held.was_held_under(decision.policy.as_ref(), decision.in_request(&["entities"]))) {
        return Err(ApprovalError::Refused(first));
    }
    let request = decision.request.as_ref().ok_or(ReplayError::NoRequest)?;
    let request: RecordedRequest<'_> = request.view().to().map_err(ReplayError::MalformedRequest)?;
    let entities = request.read_entities().ok_or(ReplayError::EntitiesDisagree)?;
    let allows = |consent: &Consent| {
        let context = consent.added_to(request.context);
        let request = RecordedRequest {
            context: context.view(),
            ..request
        };
        let replayed = policy.rules.replay(&request, &entities);
        replayed.is_ok_and(|replayed| replayed.is_allowed())
    };
    let eligible = policy.approvers.eligible(&entities.principal.name, allows);
    match refusals(answers).find(|(_, refusal)| is_signed_by(&eligible, refusal, &policy.approvers)) {
        Some((seq, _)) => Err(ApprovalError::Refused(seq)),
        None => Ok(()),
    }
}
