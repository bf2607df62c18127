//! Recording decisions and outcomes. This file alone can make a [`Recorded`].

use std::path::Path;
use std::sync::Arc;

use super::attempt::{Attempt, Completion, DecisionRef, RecordBuilder, RepeatedNames};
use super::sequencer::{Sequencer, Work};
use super::store::{Store, StoreError};
use crate::core::error::Error;
use crate::core::json::word;
use crate::core::policy::entities::Effect;
use crate::core::record::Decision;
use crate::policy::{Call, Evaluation, Permit};
use crate::refusal::{Code, Refusal};
use crate::secrets::Masker;

pub struct Settings {
    pub store: Arc<dyn Store>,
    /// Sync every decision before anything follows from it.
    pub sync_always: bool,
    pub record_args: bool,
    pub masker: Masker,
}

pub struct Ledger {
    store: Arc<dyn Store>,
    sequencer: Sequencer,
    records: RecordBuilder,
    sync_always: bool,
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
    pub fn new(
        Settings {
            store,
            sync_always,
            record_args,
            masker,
        }: Settings,
    ) -> Self {
        let instance = format!(
            "{:016x}",
            getrandom::u64().unwrap_or_else(|_| std::process::id().into())
        );
        let records = RecordBuilder {
            masker,
            record_args,
            instance,
        };
        Self {
            sequencer: Sequencer::new(store.clone()),
            store,
            records,
            sync_always,
        }
    }

    /// Records the decision that `permit` stands for. The record names the permit's own call, whatever `attempt` says.
    pub async fn record_permit(
        &self,
        attempt: Attempt<'_>,
        permit: Permit,
    ) -> Result<(Recorded, DecisionRef), Refusal> {
        let Call { server, tool, args, .. } = permit.call();
        let attempt = Attempt {
            server: Some(server),
            child_tool: Some(tool),
            args: Some(args),
            ..attempt
        };
        let decision = self.record_decision(attempt, Some(permit.evaluation()), None).await?;
        if permit.effect() != Effect::Read && !self.sync_always {
            self.sync().await?;
        }
        Ok((Recorded(permit), decision))
    }

    /// Records that a Method may start or, with no `evaluation`, that a server may be listed. It lets no call through.
    pub async fn record_start(
        &self,
        attempt: Attempt<'_>,
        evaluation: Option<&Evaluation>,
    ) -> Result<DecisionRef, Refusal> {
        self.record_decision(attempt, evaluation, None).await
    }

    /// Records a denial or, with no `evaluation`, a refusal that came before policy decided.
    pub async fn record_refusal(
        &self,
        attempt: Attempt<'_>,
        refusal: &Refusal,
        evaluation: Option<&Evaluation>,
    ) -> Result<DecisionRef, Refusal> {
        self.record_decision(attempt, evaluation, Some(refusal)).await
    }

    /// The call has run, so its caller gets the result even if this fails. The decision then stays open.
    pub async fn record_outcome(&self, decision: &DecisionRef, completion: Completion<'_>) {
        let outcome = Box::new(self.records.outcome(decision, &completion));
        if let Err(cause) = self
            .sequencer
            .submit(Work::Outcome {
                outcome,
                decision: decision.position.clone(),
            })
            .await
        {
            tracing::error!(
                "the outcome of decision {} could not be recorded: {cause}",
                decision.position.seq
            );
        }
    }

    /// Opens and repairs the ledger, and says whether it can be written to.
    pub async fn check(&self) -> Result<(), Refusal> {
        self.sequencer.check().await.map_err(|cause| self.unavailable(&cause))
    }

    /// Waits until every record is on disk.
    pub async fn sync(&self) -> Result<(), Refusal> {
        self.store.sync().await.map_err(|cause| self.unavailable(&cause))
    }

    async fn record_decision(
        &self,
        attempt: Attempt<'_>,
        evaluation: Option<&Evaluation>,
        refusal: Option<&Refusal>,
    ) -> Result<DecisionRef, Refusal> {
        let decision = Box::new(self.records.decision(attempt, evaluation, refusal));
        let names = RepeatedNames::of(&decision);
        log(&decision);
        let work = Work::Decision {
            decision,
            policy: evaluation.map(|evaluation| evaluation.policy.clone()),
            run: attempt.step.map(|(run, _)| run.position.clone()),
        };
        let position = self
            .sequencer
            .submit(work)
            .await
            .map_err(|cause| self.unavailable(&cause))?;
        if self.sync_always {
            self.sync().await?;
        }
        Ok(DecisionRef { position, names })
    }

    fn unavailable(&self, cause: &StoreError) -> Refusal {
        let name = self.store.to_string();
        let error = match cause {
            StoreError::Io(cause) => Error::io("write the ledger", Path::new(&name), cause),
            cause => Error::new(format!("cannot write the ledger {name}: {cause}")),
        };
        Refusal::not_sent(
            Code::LedgerUnavailable,
            format!("No call is sent without its record, and the gateway {error}."),
        )
    }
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
