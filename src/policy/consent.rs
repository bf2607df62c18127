//! What a person's yes would change about a request, and what the answers that have come amount to.

use std::sync::Arc;

use super::consent_rules;
use super::load::Policy;
use super::tallies::{Tallied, TallyError, Totals};
use crate::core::approval::consent::{ApprovalFacts, Consent};
use crate::core::approval::requests::{HeldRequest, check_not_expired, is_signed_by, refusals};
use crate::core::approval::statement::{Approval, ApproverVerdict};
use crate::core::history::amount::Additions;
use crate::core::json::{Json, JsonBuf};
use crate::core::policy::slice::{Authorization, PolicySlice};
use crate::core::timestamp::Timestamp;

/// What people have said to a call so far.
#[derive(Clone, Copy, Default)]
pub enum Answers<'a> {
    #[default]
    None,
    /// The call was held as `request`. Its answers count only once their signatures have been checked.
    Recorded { request: &'a HeldRequest, confirmed: bool },
    /// For a reviewer who asks "what if". The ledger refuses a decision that is made on this.
    Assumed(&'a Consent),
}

/// What it takes for a held call to be allowed.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Needs {
    pub confirmation: bool,
    /// The approval of any one of these. If there are none, a confirmation is enough.
    pub approvers: Vec<String>,
    /// The policies that ask.
    pub policies: Vec<String>,
}

/// The approvers whose yes would get a request allowed.
#[derive(Debug, Default)]
pub struct Eligible {
    pub names: Vec<String>,
    /// Whether the caller must confirm as well.
    pub with_confirmation: bool,
}

/// Why a call that a person's yes might allow is denied, and not held.
#[derive(Debug, Clone, Copy)]
pub enum NotHeld {
    ClientCannotConfirm,
    /// Sending the run again would repeat its earlier steps.
    IsStep,
    /// The arguments would be shown to a person, and kept.
    HoldsCredential,
    /// Some policy asks for an approval, and no enrolled approver's would do.
    NoApprover,
}

/// How a decision ends the request in which its call was held.
#[derive(Debug, Clone)]
pub struct Resumption {
    pub request_id: u64,
    /// How many answers were weighed. If another has come since, the call must be decided again.
    pub answers_seen: usize,
    pub confirmed: bool,
    pub answer: Option<SignedAnswer>,
}

/// An answer that settles a request.
#[derive(Debug, Clone)]
pub struct SignedAnswer {
    pub seq: u64,
    pub approver: String,
    pub note: Option<String>,
    /// Whether the policy in force enrols its key. Only a refusal stands without that, and no record then rests on it.
    pub is_enrolled: bool,
}

/// A request that is ready for Cedar, and can be asked with any consent.
pub struct Posed<'a> {
    pub(super) policy: &'a Policy,
    pub(super) slice: Arc<PolicySlice>,
    /// With no consent in it, and with no history if there are `totals`.
    pub(super) context: JsonBuf,
    pub(super) totals: Option<Totals<'a>>,
    pub(super) caller: &'a str,
    pub(super) now: &'a Timestamp,
}

/// A request that Cedar allows with `consent`.
pub struct Consented {
    pub consent: Consent,
    pub tallied: Tallied,
    pub reasons: Vec<String>,
    pub answer: Option<SignedAnswer>,
}

impl Posed<'_> {
    /// The whole context of the request, once people have given `consent`. A tally's `when` may read that.
    pub(super) fn with(&self, consent: &Consent) -> Result<Tallied, TallyError> {
        let context = if *consent == Consent::default() {
            self.context.clone()
        } else {
            consent.added_to(self.context.view())
        };
        match &self.totals {
            Some(totals) => totals.added_to(context.view()),
            None => Ok(Tallied {
                context,
                additions: Additions::new(),
            }),
        }
    }

    /// `None` unless Cedar allows the request with `consent`.
    pub fn allowed_with(&self, consent: Consent) -> Option<Consented> {
        let tallied = self.with(&consent).ok()?;
        let authorization = self.slice.authorize(tallied.context.view()).ok()?;
        authorization.is_allowed().then_some(Consented {
            consent,
            tallied,
            reasons: authorization.reasons,
            answer: None,
        })
    }

    pub fn eligible(&self) -> Eligible {
        let allows = |consent: &Consent| self.allowed_with(consent.clone()).is_some();
        let alone = Eligible {
            names: self.policy.approvers.eligible(self.caller, allows),
            with_confirmation: false,
        };
        Eligible {
            with_confirmation: !alone.names.is_empty() && self.first_approval(&alone).is_none(),
            ..alone
        }
    }

    /// The refusal that ends `request`, if it has one.
    pub fn refusal_of(&self, request: &HeldRequest) -> Option<SignedAnswer> {
        refusals(&request.answers).next()?;
        let then = Posed {
            slice: self.slice.clone(),
            context: request.decision.in_request(&["context"])?.to_buf(),
            totals: None,
            ..*self
        };
        let is_as_held = self.is_as_held(request);
        let eligible = [self.eligible().names, then.eligible().names];
        let approvers = &self.policy.approvers;
        let (seq, refusal) = refusals(&request.answers)
            .find(|(_, refusal)| !is_as_held || eligible.iter().any(|names| is_signed_by(names, refusal, approvers)))?;
        Some(SignedAnswer {
            is_enrolled: approvers.verify(refusal, self.caller).is_ok(),
            ..SignedAnswer::new(seq, refusal)
        })
    }

    /// Whether the record of `request` shows other arguments than these, as far as the policy in force can tell.
    pub fn contradicts(&self, request: &HeldRequest) -> bool {
        let recorded = request.decision.in_request(&["context", "args"]);
        self.is_as_held(request) && recorded.map(Json::digest) != self.context.view().get("args").map(Json::digest)
    }

    fn is_as_held(&self, request: &HeldRequest) -> bool {
        request.was_held_under(
            Some(&self.policy.snapshot().digest),
            Some(self.slice.json.entities.view()),
        )
    }

    /// The first approval of `request` that gets the call allowed or, failing that, the confirmation alone.
    pub fn consent_to(&self, request: &HeldRequest, confirmed: bool) -> Option<Consented> {
        let approved = request.answers.iter().find_map(|(seq, answer)| {
            let approval = Some(self.facts_of(answer)?);
            Some(Consented {
                answer: Some(SignedAnswer::new(*seq, answer)),
                ..self.allowed_with(Consent { confirmed, approval })?
            })
        });
        match approved {
            None if confirmed => self.allowed_with(Consent::CONFIRMED),
            approved => approved,
        }
    }

    /// `None` unless `answer` approves, is in date, and is signed by an enrolled key.
    fn facts_of(&self, answer: &Approval) -> Option<ApprovalFacts> {
        if answer.statement.verdict != ApproverVerdict::Approve {
            return None;
        }
        check_not_expired(answer, self.now.time()).ok()?;
        self.policy.approvers.verify(answer, self.caller).ok()
    }

    /// What would get the request allowed, which Cedar has just answered with `denial`. A confirmation is tried first, then
    /// an approval, then both. The error says why nobody is asked, if policy looks as if it wanted that.
    pub(super) fn needs(&self, denial: &Authorization, can_confirm: bool) -> Result<Needs, Option<NotHeld>> {
        let asks = |name: &String| self.policy.asking_rules.contains(name);
        if !self.slice.rules.iter().any(|rule| asks(&rule.name)) {
            return Err(None);
        }
        let confirmed = self.allowed_with(Consent::CONFIRMED);
        let eligible = match confirmed {
            Some(_) if can_confirm => Eligible::default(),
            _ => self.eligible(),
        };
        let Some(consented) = self.first_approval(&eligible).or(confirmed) else {
            let wants_approval = self
                .slice
                .rules
                .iter()
                .any(|rule| consent_rules::reads(rule, "approval"));
            return Err((wants_approval && denial.reasons.iter().all(asks)).then_some(NotHeld::NoApprover));
        };
        if consented.consent.confirmed && !can_confirm {
            return Err(Some(NotHeld::ClientCannotConfirm));
        }
        Ok(Needs {
            confirmation: consented.consent.confirmed,
            approvers: eligible.names,
            policies: self.asking(denial.reasons.iter().cloned().chain(consented.reasons)),
        })
    }

    /// The policies that ask for the approval of the `eligible`.
    pub fn policies_asking(&self, eligible: &Eligible) -> Vec<String> {
        let unasked = self.with(&Consent::default()).ok();
        let denial = unasked.and_then(|it| self.slice.authorize(it.context.view()).ok());
        let forbids = denial.into_iter().flat_map(|denial| denial.reasons);
        let permits = self.first_approval(eligible).into_iter().flat_map(|it| it.reasons);
        self.asking(forbids.chain(permits))
    }

    fn asking(&self, names: impl Iterator<Item = String>) -> Vec<String> {
        names.filter(|name| self.policy.asking_rules.contains(name)).collect()
    }

    fn first_approval(&self, eligible: &Eligible) -> Option<Consented> {
        let first = eligible.names.first()?;
        let approvals = self.policy.approvers.possible_approvals(self.caller);
        approvals.filter(|(name, _)| *name == first).find_map(|(_, facts)| {
            self.allowed_with(Consent {
                confirmed: eligible.with_confirmation,
                approval: Some(facts),
            })
        })
    }
}

impl SignedAnswer {
    pub fn new(seq: u64, answer: &Approval) -> Self {
        Self {
            seq,
            approver: answer.statement.approver.clone(),
            note: answer.statement.note.clone(),
            is_enrolled: true,
        }
    }
}
