//! The requests that wait for an approver.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::config::Places;
use crate::core::approval::consent::{ApprovalFacts, Consent};
use crate::core::approval::requests::{HeldRequest, MAX_ANSWERS};
use crate::core::approval::statement::{Approval, ApproverVerdict, Statement, StatementType};
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::history::totals::History;
use crate::core::policy::entities::Target;
use crate::core::policy::request::RecordedRequest;
use crate::core::text::quoted;
use crate::core::timestamp::Timestamp;
use crate::ledger::{HistoryFollower, KeptCall, RequestError, Requests, Store, store_of};
use crate::limits::NOTE_BYTES;
use crate::policy::{Answers, Arguments, DecisionInputs, Policy, Posed, Requester};
use crate::secrets::Masker;
use crate::{clock, method};

pub struct PendingRequests {
    store: Arc<dyn Store>,
    requests: Requests,
    history: Mutex<HistoryFollower>,
    methods: Option<PathBuf>,
}

/// An open request, with arguments that have been checked against its record.
pub struct PendingRequest {
    pub held: Arc<HeldRequest>,
    pub requester: Requester,
    pub target: Target,
    pub args: Arguments,
    /// From the definition or the manifest whose digest is in the record.
    pub description: String,
    /// Who could approve it under the policy of now, and which policies ask for that.
    pub approvers: Vec<String>,
    pub policies: Vec<String>,
    pub needs_confirmation: bool,
    /// Who has approved it, if it only waits for the call to be sent again.
    pub approved_by: Option<String>,
}

impl PendingRequests {
    pub fn new(places: &Places) -> Self {
        let store = store_of(places);
        Self {
            requests: Requests::of(store.clone()),
            history: Mutex::new(HistoryFollower::new(store.clone())),
            methods: places.methods.present().map(Into::into),
            store,
        }
    }

    /// Oldest first. [`Self::read`] gives the rest of each.
    pub async fn list(&self) -> Result<Vec<Arc<HeldRequest>>> {
        self.requests.awaiting_approval().await
    }

    /// The ledger's history as it is now. The ledger is read for that only if `policy` has tallies.
    pub fn history(&self, policy: &Policy) -> Result<MutexGuard<'_, HistoryFollower>> {
        let mut follower = self.history.lock().unwrap_or_else(PoisonError::into_inner);
        if policy.tallies.is_some() {
            follower.catch_up()?;
        }
        Ok(follower)
    }

    /// `None` if the request has ended since it was listed.
    pub fn read(&self, held: Arc<HeldRequest>, policy: &Policy) -> Result<Option<PendingRequest>> {
        let Some(KeptCall { args, tool }) = KeptCall::read(&*self.store, &held)? else {
            return Ok(None);
        };
        let (requester, target) = who_asks_for_what(&held)
            .ok_or_else(|| Error::new(format!("the request in record {} is malformed", held.id)))?;
        let mut pending = PendingRequest {
            description: tool.map_or_else(|| self.describe_method(&held), |tool| tool.description()),
            held,
            requester,
            target,
            args,
            approvers: Vec::new(),
            policies: Vec::new(),
            needs_confirmation: false,
            approved_by: None,
        };
        let (now, masker) = (clock::now(), Masker::default());
        let follower = self.history(policy)?;
        let Some(posed) = pending.pose(policy, &now, follower.history(), &masker) else {
            return Ok(Some(pending));
        };
        if posed.contradicts(&pending.held) {
            return Err(KeptCall::mismatch(&pending.held));
        }
        if posed.refusal_of(&pending.held).is_some() {
            return Ok(None);
        }
        let eligible = posed.eligible();
        let approved = posed.consent_to(&pending.held, eligible.with_confirmation);
        pending.policies = posed.policies_asking(&eligible);
        pending.approved_by = approved.and_then(|it| Some(it.answer?.approver));
        pending.needs_confirmation = eligible.with_confirmation;
        pending.approvers = eligible.names;
        Ok(Some(pending))
    }

    pub async fn find(&self, id: u64, policy: &Policy) -> Result<PendingRequest> {
        let held = self.list().await?.into_iter().find(|held| held.id == id);
        let pending = held.map(|held| self.read(held, policy)).transpose()?;
        pending.flatten().ok_or_else(|| not_open(id))
    }

    /// Checks the signature of `approval`, appends it, and gives its `seq`.
    pub async fn answer(&self, approval: Approval, policy: &Policy) -> Result<u64> {
        let Statement { verdict, approver, .. } = &approval.statement;
        let pending = self.find(approval.call, policy).await?;
        let facts = policy.approvers.verify(&approval, &pending.requester.principal.name);
        let facts = facts.map_err(|error| Error::new(error).exit_with(ExitStatus::No))?;
        self.check_may_answer(&pending, policy, approver, *verdict, facts)?;
        check_note(approval.statement.note.as_deref())?;

        let is_refusal = *verdict == ApproverVerdict::Refuse;
        let position = self.requests.answer(approval).await.map_err(|error| match error {
            RequestError::Store(cause) => cause.writing_to(&*self.store),
            RequestError::NotKept(error) => error,
            RequestError::TooManyAnswers => {
                Error::new(format!("the request has the limit of {MAX_ANSWERS} answers")).exit_with(ExitStatus::No)
            }
            RequestError::Outdated | RequestError::TurnEnded | RequestError::TooManyOpen(_) => {
                not_open(pending.held.id)
            }
        })?;
        if is_refusal {
            self.store.held_arguments().discard(&pending.held.hash)?;
        }
        Ok(position.seq)
    }

    /// Whether an answer by `approver`, whose signature gives `facts`, would count.
    pub fn check_may_answer(
        &self,
        pending: &PendingRequest,
        policy: &Policy,
        approver: &str,
        verdict: ApproverVerdict,
        facts: ApprovalFacts,
    ) -> Result<()> {
        let id = pending.held.id;
        if !pending.approvers.iter().any(|name| name == approver) {
            let help = match pending.approvers.as_slice() {
                [] => "under the policy in force, nobody can".to_owned(),
                names => format!("it waits for {}", quoted(names)),
            };
            let error = Error::new(format!("policy does not let `{approver}` answer request {id}"));
            return Err(error.help(help).exit_with(ExitStatus::No));
        }
        let consent = Consent {
            confirmed: pending.needs_confirmation,
            approval: Some(facts),
        };
        let (now, masker) = (clock::now(), Masker::default());
        let follower = self.history(policy)?;
        let allows = pending
            .pose(policy, &now, follower.history(), &masker)
            .and_then(|posed| posed.allowed_with(consent));
        if verdict == ApproverVerdict::Approve && allows.is_none() {
            let error = Error::new(format!("policy does not take this key's signature for request {id}"));
            return Err(error
                .help("where it asks for `presence`, use a passkey, or touch an sk- key")
                .exit_with(ExitStatus::No));
        }
        Ok(())
    }

    fn describe_method(&self, held: &HeldRequest) -> String {
        let methods = method::load(self.methods.as_deref()).unwrap_or_default();
        let is_it = |method: &&Arc<method::Method>| Some(&method.digest) == held.decision.method_digest.as_ref();
        let Some(method) = methods.values().find(is_it) else {
            return "The manifest of this version of the Method is not at hand.".to_owned();
        };
        let steps = quoted(method.steps.iter().map(|step| format!("{}/{}", step.server, step.tool)));
        format!("{} Its steps call {steps}.", method.description)
            .trim()
            .to_owned()
    }
}

impl PendingRequest {
    /// `server/tool`, or `run METHOD`.
    pub fn subject(&self) -> String {
        match &self.target {
            Target::Call { tool, .. } => format!("{}/{}", tool.server, tool.name),
            Target::Run(method) => format!("run {}", method.name),
        }
    }

    /// What `approver` is to sign. It expires with the request.
    pub fn statement(&self, approver: &str, verdict: ApproverVerdict, note: Option<&str>) -> Result<Statement> {
        let note = note.map(str::trim).filter(|note| !note.is_empty());
        check_note(note)?;
        Ok(Statement {
            r#type: StatementType::V1,
            held: self.held.hash.clone(),
            verdict,
            approver: approver.to_owned(),
            expires: Timestamp::new(self.held.lapses),
            note: note.map(str::to_owned),
        })
    }

    /// `None` if `policy` would refuse the arguments.
    fn pose<'a>(
        &'a self,
        policy: &'a Policy,
        now: &'a Timestamp,
        history: &'a History,
        masker: &'a Masker,
    ) -> Option<Posed<'a>> {
        let inputs = DecisionInputs {
            requester: &self.requester,
            now,
            history,
            masker,
            can_confirm: true,
            answers: Answers::None,
            with_advice: false,
            // The target has what its record says of a sandbox.
            sandbox: None,
            sandbox_digest: None,
        };
        policy.pose_again(inputs, &self.target, &self.args).ok()
    }
}

fn who_asks_for_what(held: &HeldRequest) -> Option<(Requester, Target)> {
    let request: RecordedRequest<'_> = held.decision.request.as_ref()?.view().to().ok()?;
    let entities = request.read_entities()?;
    Some((
        Requester::of_record(&entities.principal, request.context)?,
        entities.target,
    ))
}

fn check_note(note: Option<&str>) -> Result<()> {
    if note.is_some_and(|note| note.len() > NOTE_BYTES) {
        let error = Error::new(format!("the note is over the limit of {NOTE_BYTES} bytes"));
        return Err(error.help("shorten it").exit_with(ExitStatus::No));
    }
    Ok(())
}

fn not_open(id: u64) -> Error {
    Error::new(format!("request {id} does not wait for an approver"))
        .help("it may have been used or refused, or have lapsed; `metamcp approvals` lists those that wait")
        .exit_with(ExitStatus::No)
}
