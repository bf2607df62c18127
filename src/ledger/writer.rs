//! Recording decisions and outcomes. This file alone can make a [`Recorded`].

use std::io;
use std::path::PathBuf;

use serde_json::json;

use super::entry::{Attempt, Completion, Decision, Outcome, Subject};
use super::file::LedgerFile;
use super::queue::Queue;
use super::record::RecordType;
use super::recovery::Recovery;
use crate::json::JsonBuf;
use crate::policy::{Call, Denial, Effect, Evaluation, Permit};
use crate::refusal::{Code, Refusal};
use crate::secrets::Masker;

pub struct Settings {
    pub path: PathBuf,
    /// Sync every decision before anything follows from it.
    pub sync_always: bool,
    pub record_args: bool,
    pub masker: Masker,
}

pub struct Ledger {
    settings: Settings,
    instance: String,
    queue: Queue,
}

/// Where a decision stands in the ledger.
#[derive(Debug, Clone)]
pub struct DecisionRef {
    pub seq: u64,
    pub hash: String,
    epoch: u64,
    subject: Subject,
}

/// Proof that a [`Permit`] is in the ledger, and on disk unless its tool only reads. Sending the call uses it up.
#[derive(Debug)]
#[must_use]
pub struct Recorded(Permit);

impl Recorded {
    pub fn call(&self) -> &Call {
        self.0.call()
    }
}

impl Ledger {
    /// Touches nothing until the first record or [`Self::check`].
    pub fn new(settings: Settings) -> Self {
        let instance = format!("{:016x}", getrandom::u64().unwrap_or_else(|_| std::process::id().into()));
        Self { queue: Queue::new(settings.path.clone()), settings, instance }
    }

    /// Records the decision that `permit` stands for. The record names the permit's own call, whatever `attempt` says.
    pub async fn record(&self, attempt: Attempt<'_>, permit: Permit) -> Result<(Recorded, DecisionRef), Refusal> {
        let Call { server, tool, args, .. } = permit.call();
        let attempt = Attempt { server: Some(server), child_tool: Some(tool), args: Some(args), ..attempt };
        let decision_ref = self.decision(attempt, Some(permit.evaluation()), None).await?;
        if permit.effect() != Effect::Read && !self.settings.sync_always {
            self.flush().await?;
        }
        Ok((Recorded(permit), decision_ref))
    }

    /// Records that a Method may start or, with no grounds, that a server may be listed. It lets no call through.
    pub async fn record_start(
        &self,
        attempt: Attempt<'_>,
        evaluation: Option<&Evaluation>,
    ) -> Result<DecisionRef, Refusal> {
        self.decision(attempt, evaluation, None).await
    }

    pub async fn record_denial(&self, attempt: Attempt<'_>, denial: &Denial) -> Result<DecisionRef, Refusal> {
        self.decision(attempt, denial.evaluation.as_deref(), Some(&denial.refusal)).await
    }

    /// The call has run, so its caller gets the result even if this fails. The decision then stays open.
    pub async fn record_outcome(&self, decision_ref: &DecisionRef, ending: Completion<'_>) {
        let outcome = JsonBuf::of(&Outcome::new(&self.settings, decision_ref.seq, &decision_ref.subject, &ending));
        let (epoch, hash) = (decision_ref.epoch, decision_ref.hash.clone());
        let written = self.queue.append(move |batch| {
            if batch.epoch() == epoch {
                return batch.add(RecordType::Outcome, outcome.view());
            }
            // `call` would point at a stranger in the new file.
            let orphan = JsonBuf::of(&json!({"reason": Recovery::ORPHAN, "decisionHash": hash}));
            batch.add(RecordType::Recovery, outcome.view().with("call", None).view().joined(orphan.view()).view())
        });
        if let Err(cause) = written.await {
            tracing::error!("the outcome of decision {} could not be recorded: {cause}", decision_ref.seq);
        }
    }

    /// Opens and repairs the ledger, and says whether it can be written to.
    pub async fn check(&self) -> Result<(), Refusal> {
        self.queue.locked(LedgerFile::check_room).await.map_err(|cause| self.unavailable(&cause))
    }

    /// Waits until every record is on disk.
    pub async fn flush(&self) -> Result<(), Refusal> {
        self.queue.syncer.synced().await.map_err(|cause| self.unavailable(&cause))
    }

    async fn decision(
        &self,
        attempt: Attempt<'_>,
        evaluation: Option<&Evaluation>,
        refusal: Option<&Refusal>,
    ) -> Result<DecisionRef, Refusal> {
        let decision = Decision::new(&self.settings, &self.instance, attempt, evaluation, refusal);
        let request = evaluation.map(|evaluation| evaluation.request.view());
        let body = JsonBuf::of(&decision).view().with("request", request);
        let (policy, run_epoch) =
            (evaluation.map(|evaluation| evaluation.policy.clone()), attempt.step.map(|(run, _)| run.epoch));
        let written = self.queue.append(move |batch| {
            if run_epoch.is_some_and(|epoch| epoch != batch.epoch()) {
                return Err(io::Error::other("it was moved or replaced while the Method ran, so the Method stops"));
            }
            policy.iter().try_for_each(|policy| batch.add_once(policy))?;
            batch.add(RecordType::Decision, body.view())
        });
        let (chain, epoch) = written.await.map_err(|cause| self.unavailable(&cause))?;
        if self.settings.sync_always {
            self.flush().await?;
        }
        Ok(DecisionRef { seq: chain.next - 1, hash: chain.head, epoch, subject: decision.subject })
    }

    fn unavailable(&self, cause: &io::Error) -> Refusal {
        let error = crate::error::Error::io("write the ledger", &self.settings.path, cause);
        Refusal::new(
            Code::LedgerUnavailable,
            format!("No call is sent without its record, and the gateway {error}. Nothing was sent."),
        )
    }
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
