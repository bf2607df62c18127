//! Recording decisions and outcomes. This file alone can make a [`Recorded`].

use std::path::Path;
use std::sync::{Arc, Once};

use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use super::attempt::{Attempt, Completion, DecisionRef, RecordBuilder, RepeatedNames};
use super::content::{SaltedArguments, keep_result};
use super::follower::Standing;
use super::history::HistoryTurns;
use super::kept::KeptCall;
use super::outcomes::Outcomes;
use super::requests::{RequestError, Requests};
use super::sequencer::{Sequencer, Work};
use super::store::{Store, StoreError};
use super::transaction::Transaction;
use crate::core::error::Error;
use crate::core::json::word;
use crate::core::policy::entities::Effect;
use crate::core::policy::protocol_tool::ProtocolTool;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::Decision;
use crate::limits::OPEN_REQUESTS;
use crate::policy::{Arguments, Call, Evaluation, Hold, Permit, Policy, Resumption};
use crate::refusal::{Code, Refusal};
use crate::secrets::Masker;
use crate::workers::holding_up_others;

pub struct Settings {
    pub store: Arc<dyn Store>,
    /// Sync every decision before anything follows from it.
    pub sync_always: bool,
    pub record_args: bool,
    pub keep_content: bool,
    pub masker: Masker,
    /// Counts the calls in flight.
    pub calls: TaskTracker,
}

pub struct Ledger {
    store: Arc<dyn Store>,
    sequencer: Arc<Sequencer>,
    requests: Requests,
    history: HistoryTurns,
    outcomes: Outcomes,
    shadow_warning: Once,
    records: RecordBuilder,
    sync_always: bool,
}

/// Proof that a [`Permit`] is in the ledger, and on disk unless its tool only reads. Sending the call uses it up.
#[derive(Debug)]
#[must_use]
pub struct Recorded(Permit);

/// A call that is on record as held.
pub struct HeldCall {
    pub decision: DecisionRef,
    pub standing: watch::Receiver<Standing>,
    /// Whether it opened its request, and did not join that of the same call.
    pub is_new: bool,
}

pub enum NotRecorded {
    /// The decision rests on a request that has changed since, so the call must be decided again.
    Outdated,
    /// The history that it rests on may have changed, so the call must be decided again, with the same answers.
    TurnEnded,
    /// The ledger does not take this decision. It can take the refusal.
    Refused(Refusal),
    Unavailable(Refusal),
}

impl Recorded {
    pub fn call(&self) -> &Call {
        self.0.call()
    }

    /// The protocol tool on which policy decided, if it was not a child's own.
    pub fn protocol_tool(&self) -> Option<ProtocolTool> {
        self.0.evaluation().protocol_tool
    }
}

impl Ledger {
    /// Touches nothing until the first record or [`Self::check`].
    pub fn new(
        Settings {
            store,
            sync_always,
            record_args,
            keep_content,
            masker,
            calls,
        }: Settings,
    ) -> Self {
        let instance = format!(
            "{:016x}",
            getrandom::u64().unwrap_or_else(|_| std::process::id().into())
        );
        let records = RecordBuilder {
            masker,
            record_args,
            keep_content,
            instance,
        };
        let sequencer = Sequencer::for_calls(store.clone(), calls);
        Self {
            requests: Requests::new(store.clone(), sequencer.clone()),
            history: HistoryTurns::new(store.clone(), sequencer.clone()),
            outcomes: Outcomes::new(sequencer.clone()),
            shadow_warning: Once::new(),
            sequencer,
            store,
            records,
            sync_always,
        }
    }

    /// Begins a decision under `policy`, and under a `shadow` too if there is one. If either has tallies, no process appends
    /// until the transaction ends.
    pub async fn begin(&self, policy: &Policy, shadow: Option<&Policy>) -> Result<Transaction, Refusal> {
        let longest_window = |policy: &Policy| {
            let windows = policy
                .tallies
                .as_ref()?
                .definitions()
                .values()
                .map(|tally| tally.window.0);
            Some(windows.max().unwrap_or_default())
        };
        let enforced = longest_window(policy);
        let Some(window) = enforced.or_else(|| longest_window(shadow?)) else {
            return Ok(Transaction::without_history());
        };
        match Box::pin(holding_up_others(self.history.begin(window))).await {
            Ok(turn) => Ok(Transaction::in_turn(turn)),
            Err(cause) if enforced.is_none() => {
                self.shadow_warning
                    .call_once(|| tracing::warn!("the shadow cannot decide, because of the ledger: {cause}"));
                Ok(Transaction::without_history())
            }
            Err(cause) => Err(self.unavailable(&cause)),
        }
    }

    /// Records the decision that `permit` stands for. The record names the permit's own call, whatever `attempt` says.
    pub async fn record_permit(
        &self,
        transaction: Transaction,
        attempt: Attempt<'_>,
        permit: Permit,
    ) -> Result<(Recorded, DecisionRef), NotRecorded> {
        let Call { server, tool, args, .. } = permit.call();
        let attempt = Attempt {
            server: Some(server),
            child_tool: Some(tool),
            args: Some(args),
            ..attempt
        };
        let decision = self.record_allow(transaction, attempt, permit.evaluation()).await?;
        if permit.effect() != Effect::Read && !self.sync_always {
            self.sync().await.map_err(NotRecorded::Unavailable)?;
        }
        Ok((Recorded(permit), decision))
    }

    /// Records that policy allows `attempt`, which by itself lets no call through. An approval that the `evaluation` rests on
    /// is spent in the same append.
    pub async fn record_allow(
        &self,
        transaction: Transaction,
        attempt: Attempt<'_>,
        evaluation: &Evaluation,
    ) -> Result<DecisionRef, NotRecorded> {
        if evaluation.is_assumed || evaluation.has_history && transaction.history().is_none() {
            let cause = "The decision rests on something that was only assumed.";
            return Err(NotRecorded::Refused(Refusal::not_sent(Code::PolicyError, cause)));
        }
        let Some(resumption) = &evaluation.resumes else {
            let recorded = self.record_decision(transaction, attempt, Some(evaluation), None).await;
            return recorded.map_err(NotRecorded::Unavailable);
        };
        let decision = self.records.decision(attempt, Some(evaluation), None);
        let policy = Some(evaluation.policy.clone());
        Box::pin(self.end_request(transaction, attempt, decision, policy, resumption)).await
    }

    /// Records that a server may be listed.
    pub async fn record_refresh(&self, attempt: Attempt<'_>) -> Result<DecisionRef, Refusal> {
        self.record_decision(Transaction::without_history(), attempt, None, None)
            .await
    }

    /// Records that `attempt` is held, unless the same call already is. If an approver must read its arguments, they are kept.
    pub async fn record_hold(
        &self,
        transaction: Transaction,
        attempt: Attempt<'_>,
        hold: &Hold,
        refusal: &Refusal,
    ) -> Result<HeldCall, NotRecorded> {
        let mut decision = Decision {
            args_exact: attempt.args.map(Arguments::exact_digest),
            ..self.records.decision(attempt, Some(&hold.evaluation), Some(refusal))
        };
        let salted = self.salt(attempt, &mut decision).map_err(NotRecorded::Unavailable)?;
        let names = RepeatedNames::of(&decision);
        log(&decision);
        let (work, turn) = transaction.into_work(decision, Some(hold.evaluation.policy.clone()), None);
        let joined = holding_up_others(self.requests.open_or_join(work, turn, salted.as_ref())).await;
        let joined = joined.map_err(|error| self.not_recorded(error))?;
        if let Some(args) = attempt.args
            && !hold.needs.approvers.is_empty()
        {
            let kept = KeptCall::text(args, hold.definition.as_ref());
            self.store
                .held_arguments()
                .keep(&joined.position.hash, &kept)
                .map_err(|error| {
                    let cause = format!("Nobody could read the call in order to approve it: the gateway {error}.");
                    NotRecorded::Unavailable(Refusal::not_sent(Code::LedgerUnavailable, cause))
                })?;
        }
        Ok(HeldCall {
            decision: DecisionRef {
                position: joined.position,
                names,
            },
            standing: joined.standing,
            is_new: joined.is_new,
        })
    }

    /// Records that a person said no, which ends the request. `policy` enrols the approver, if it was one who did.
    pub async fn record_no(
        &self,
        attempt: Attempt<'_>,
        refusal: &Refusal,
        resumption: &Resumption,
        policy: Option<Arc<PolicySnapshot>>,
    ) -> Result<DecisionRef, NotRecorded> {
        let decision = Decision {
            policy: policy.as_ref().map(|policy| policy.digest.clone()),
            ..self.records.decision(attempt, None, Some(refusal))
        };
        self.end_request(Transaction::without_history(), attempt, decision, policy, resumption)
            .await
    }

    /// Records a denial or, with no `evaluation`, a refusal that came before policy decided.
    pub async fn record_refusal(
        &self,
        transaction: Transaction,
        attempt: Attempt<'_>,
        refusal: &Refusal,
        evaluation: Option<&Evaluation>,
    ) -> Result<DecisionRef, Refusal> {
        self.record_decision(transaction, attempt, evaluation, Some(refusal))
            .await
    }

    /// The call has run, so its caller gets the result even if this fails. The decision then stays open.
    pub async fn record_outcome(&self, decision: &DecisionRef, completion: Completion<'_>) {
        let mut outcome = self.records.outcome(decision, &completion);
        if let Some((call, (result, _))) = decision.names.content.as_ref().zip(completion.result) {
            let kept = Box::pin(keep_result(self.store.clone(), call.clone(), result.to_buf())).await;
            outcome.result_digest = kept.inspect_err(|error| tracing::error!("{error}")).ok();
        }
        self.outcomes.record(outcome, &decision.position).await;
    }

    /// Sees to it that the arguments which an earlier process has kept are discarded once their requests lapse.
    pub fn resume_sweeping(&self) {
        if self.store.held_arguments().list().is_ok_and(|kept| !kept.is_empty()) {
            self.requests.keep_polling();
        }
    }

    /// Opens and repairs the ledger, and says whether it can be written to.
    pub async fn check(&self) -> Result<(), Refusal> {
        self.sequencer.check().await.map_err(|cause| self.unavailable(&cause))
    }

    /// For the end of the process: syncs the ledger, and leaves its index up to date.
    pub async fn finish(&self) {
        self.outcomes.finish().await;
        // A failed sync has already been logged.
        let _ = self.store.sync().await;
        self.history.finish().await;
    }

    /// Waits until every record is on disk.
    pub async fn sync(&self) -> Result<(), Refusal> {
        self.store.sync().await.map_err(|cause| self.unavailable(&cause))
    }

    async fn record_decision(
        &self,
        transaction: Transaction,
        attempt: Attempt<'_>,
        evaluation: Option<&Evaluation>,
        refusal: Option<&Refusal>,
    ) -> Result<DecisionRef, Refusal> {
        let (work, turn) = {
            let mut decision = self.records.decision(attempt, evaluation, refusal);
            if let Some(salted) = self.salt(attempt, &mut decision)? {
                let run = attempt.step.and_then(|(run, _)| run.names.content.as_ref());
                salted.keep(Some(attempt.principal), run).map_err(not_kept)?;
            }
            log(&decision);
            let policy = evaluation.map(|evaluation| evaluation.policy.clone());
            let run = attempt.step.map(|(run, _)| run.position.clone());
            transaction.into_work(decision, policy, run)
        };
        let names = RepeatedNames::of(&work.decision);
        let position = match turn {
            Some(turn) => turn.submit(Work::Decision(work)).await,
            None => self.sequencer.submit(Work::Decision(work)).await,
        };
        let position = position.map_err(|cause| self.unavailable(&cause))?;
        if self.sync_always {
            self.sync().await?;
        }
        Ok(DecisionRef { position, names })
    }

    async fn end_request(
        &self,
        transaction: Transaction,
        attempt: Attempt<'_>,
        decision: Decision,
        policy: Option<Arc<PolicySnapshot>>,
        resumption: &Resumption,
    ) -> Result<DecisionRef, NotRecorded> {
        let mut decision = decision.ending(resumption, attempt.args);
        let salted = self.salt(attempt, &mut decision).map_err(NotRecorded::Unavailable)?;
        log(&decision);
        let (work, turn) = transaction.into_work(decision, policy, None);
        let ended = self.requests.end(work, turn, resumption.answers_seen, salted.as_ref());
        holding_up_others(ended).await.map_err(|error| self.not_recorded(error))
    }

    /// With `--keep-content`, gives `decision` salted digests.
    fn salt<'a>(
        &'a self,
        attempt: Attempt<'a>,
        decision: &mut Decision,
    ) -> Result<Option<SaltedArguments<'a>>, Refusal> {
        let Some(args) = attempt.args.filter(|_| self.records.keep_content) else {
            return Ok(None);
        };
        let salted = SaltedArguments::new(&*self.store, args, &self.records.masker).map_err(not_kept)?;
        salted.salt(decision);
        Ok(Some(salted))
    }

    fn not_recorded(&self, error: RequestError) -> NotRecorded {
        match error {
            RequestError::Outdated | RequestError::TooManyAnswers => NotRecorded::Outdated,
            RequestError::TurnEnded => NotRecorded::TurnEnded,
            RequestError::TooManyOpen(lapse) => NotRecorded::Refused(Refusal::not_sent(
                Code::TooLarge,
                format!(
                    "The call needs a person's yes, and the limit of {OPEN_REQUESTS} open requests for one caller is reached. \
                     Send it again when one has been answered, or after {lapse}, when the oldest lapses."
                ),
            )),
            RequestError::NotKept(error) => NotRecorded::Unavailable(not_kept(error)),
            RequestError::Store(cause) => NotRecorded::Unavailable(self.unavailable(&cause)),
        }
    }

    fn unavailable(&self, cause: &StoreError) -> Refusal {
        let error = match cause {
            StoreError::Io(cause) => Error::io("write the ledger", Path::new(&self.store.to_string()), cause),
            cause => cause.writing_to(&*self.store),
        };
        Refusal::not_sent(
            Code::LedgerUnavailable,
            format!("No call is sent without its record, and the gateway {error}."),
        )
    }
}

fn not_kept(error: Error) -> Refusal {
    let cause = format!("No call is sent unless its content is kept, and the gateway {error}.");
    Refusal::not_sent(Code::LedgerUnavailable, cause)
}

/// It is logged as it will be recorded, so what a caller typed is masked and cut.
fn log(decision: &Decision) {
    tracing::debug!(
        server = decision.server.as_deref(),
        tool = decision.child_tool.as_deref(),
        method = decision.method.as_deref(),
        code = decision.code.as_deref(),
        policies = decision.reasons.as_ref().map(|names| names.join(", ")),
        "decided: {}",
        word(&decision.verdict)
    );
}

#[cfg(test)]
mod tests {
    /// A type that is `Clone` would fit both impls, and the call below would not compile.
    trait NotClone<FolderArgument> {
        const HOLDS: bool = true;
    }
    impl<T> NotClone<()> for T {}
    impl<T: Clone> NotClone<u8> for T {}

    const _: () = assert!(<super::Permit as NotClone<_>>::HOLDS && <super::Recorded as NotClone<_>>::HOLDS);
}
