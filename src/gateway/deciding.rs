//! Putting a request to the policy in force and, beside it, to the shadow.

use std::sync::LazyLock;

use super::Gateway;
use super::caller::Caller;
use super::state::State;
use crate::config::{Profile, Server};
use crate::core::approval::consent::Consent;
use crate::core::history::totals::History;
use crate::ledger::Transaction;
use crate::policy::{Answers, DecisionInputs, Denial, Evaluation, Policy};
use crate::refusal::Refusal;

/// For a transaction with no history. No `allow` that has looked at it can be recorded.
static NO_HISTORY: LazyLock<History> = LazyLock::new(History::default);

/// `inputs`, for a call to `server`.
pub(super) fn on_server<'a>(inputs: DecisionInputs<'a>, server: &'a Server) -> DecisionInputs<'a> {
    DecisionInputs {
        sandbox: server.sandbox().map(Profile::facts),
        sandbox_digest: server.sandbox().map(|profile| &profile.digest),
        ..inputs
    }
}

impl Gateway {
    pub(super) async fn begin(&self, state: &State) -> Result<Transaction, Refusal> {
        self.ledger.begin(&state.policy, state.shadow.as_deref()).await
    }

    /// What a decision on a request of `caller` depends on.
    pub(super) fn inputs<'a>(
        &'a self,
        transaction: &'a Transaction,
        caller: &'a Caller,
        answers: Answers<'a>,
    ) -> DecisionInputs<'a> {
        DecisionInputs {
            requester: &caller.requester,
            now: transaction.now(),
            history: transaction.history().unwrap_or(&NO_HISTORY),
            masker: &self.settings.masker,
            can_confirm: caller.confirmer.is_able(),
            answers,
            with_advice: true,
            sandbox: None,
            sandbox_digest: None,
        }
    }

    /// Notes what the shadow makes of the request, which `decide` puts to it. `allowed` is the real decision, if that allows.
    pub(super) fn add_shadow(
        &self,
        transaction: &mut Transaction,
        state: &State,
        caller: &Caller,
        allowed: Option<&Evaluation>,
        decide: impl Fn(&Policy, DecisionInputs<'_>) -> Result<Evaluation, Denial>,
    ) {
        let Some(shadow) = &state.shadow else { return };
        let history = match transaction.shadow_history() {
            Some(history) => history,
            None if shadow.tallies.is_none() => &NO_HISTORY,
            None => return,
        };
        let consent = allowed.and_then(|evaluation| Consent::read(evaluation.request.view().get("context")?));
        let inputs = DecisionInputs {
            history,
            with_advice: false,
            ..self.inputs(transaction, caller, Answers::None)
        };
        let decision = shadow.shadow(inputs, &consent.unwrap_or_default(), decide);
        transaction.add_shadow(&decision, shadow.snapshot().clone());
    }
}
