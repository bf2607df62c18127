//! Finding a required step that is certain to be refused, so that no earlier step of its Method runs in vain.

use std::sync::Arc;

use tokio::time::Instant;

use super::Gateway;
use super::caller::Caller;
use super::deciding::on_server;
use super::denial::UnrecordedRefusal;
use super::state::State;
use crate::children;
use crate::config::Server;
use crate::core::json::Json;
use crate::ledger::Transaction;
use crate::method::{Method, OnError, Step};
use crate::policy::{Answers, Arguments, Call, DecisionInputs, Denial, Requester};
use crate::refusal::{Code, Refusal};
use crate::tool::{Listing, Tool};

impl Gateway {
    /// For discovery, which starts nothing, and so goes by each tool's cached definition.
    pub(super) fn seems_certain_to_fail(&self, state: &State, method: &Method, requester: &Requester) -> bool {
        required_steps(method).any(|step| {
            let Ok(server) = server_of(state, step) else {
                return true;
            };
            let known = self.known_tools(state, server, &requester.principal.name);
            let tool = known.as_ref().and_then(|known| known.listing.get(&step.tool));
            state
                .policy
                .certain_denial(requester, server.into(), &step.tool, tool, Some(&method.facts))
                .is_some()
        })
    }

    /// For a run. It goes by `input` too, where a step's arguments depend on that alone.
    ///
    /// The cache only raises a suspicion. A refusal that depends on the tool's definition is on the running child's.
    pub(super) async fn preflight(
        &self,
        state: &State,
        method: &Method,
        caller: &Caller,
        input: Json<'_>,
    ) -> Result<(), Refusal> {
        // A yes to the run is none to its steps.
        let transaction = Transaction::without_history();
        let inputs = self.inputs(&transaction, caller, Answers::None);
        let mut suspects = Vec::new();
        for step in required_steps(method) {
            let server = server_of(state, step).map_err(|refusal| refused_before_start(step, refusal))?;
            let known = self.known_tools(state, server, caller.principal());
            let cached = known.as_ref().and_then(|known| known.listing.get(&step.tool));
            let as_cached = cached.and_then(|tool| refusal_of(state, method, step, Some(tool), inputs, input));
            match refusal_of(state, method, step, None, inputs, input) {
                Some(refusal) => return Err(refused_before_start(step, as_cached.unwrap_or(refusal))),
                None => suspects.extend(as_cached.map(|_| (step, server))),
            }
        }
        for (step, server) in suspects {
            // If the server gives no answer, the step will say so in its turn.
            let listing = self.live_listing(&step.server, caller).await;
            let live = listing
                .as_ref()
                .and_then(|listing| state.tool(server, listing, &step.tool));
            if let Some(refusal) = live.and_then(|tool| refusal_of(state, method, step, Some(tool), inputs, input)) {
                return Err(refused_before_start(step, refusal));
            }
        }
        Ok(())
    }

    async fn live_listing(&self, server: &str, caller: &Caller) -> Option<Arc<Listing>> {
        let options = self.call_options(caller, server, None, None);
        let now = Instant::now();
        self.children
            .lease(server, caller.principal(), &options)
            .await
            .ok()?
            .tools(Some(now), &options)
            .await
            .ok()
    }
}

fn required_steps(method: &Method) -> impl Iterator<Item = &Step> {
    method.steps.iter().filter(|step| step.on_error == OnError::Fail)
}

fn server_of<'a>(state: &'a State, step: &Step) -> Result<&'a Server, Refusal> {
    let server = state.servers.active.get(&step.server).ok_or_else(|| {
        Refusal::not_sent(
            Code::UnknownServer,
            format!("There is no server `{}`; add it to the config.", step.server),
        )
    })?;
    children::refuse_if_unusable(server)?;
    Ok(server)
}

/// The refusal that `step` is certain to get if `tool` is its definition. With none, it must be certain for any.
fn refusal_of(
    state: &State,
    method: &Method,
    step: &Step,
    tool: Option<&Tool>,
    inputs: DecisionInputs<'_>,
    input: Json<'_>,
) -> Option<Refusal> {
    let policy = &state.policy;
    let server = server_of(state, step).ok()?;
    let inputs = on_server(inputs, server);
    if let Some(explanation) =
        policy.certain_denial(inputs.requester, server.into(), &step.tool, tool, Some(&method.facts))
    {
        return Some(explanation.into());
    }
    let call = step_call(method, step, Arguments::new(step.args_known_from(input)?).ok()?);
    let denial = policy.check_before_start(inputs, &call).err()?;
    let as_defined = tool.and_then(|tool| policy.denial_if_defined_as(inputs, &call, tool));
    // The history that the step will meet is not known yet.
    let is_certain = |denial: &Denial| match denial {
        Denial::ByPolicy { explanation, .. } => explanation.usage.is_none(),
        _ => true,
    };
    let denial = Some(as_defined.unwrap_or(denial)).filter(is_certain)?;
    Some(UnrecordedRefusal::from(denial).refusal)
}

fn refused_before_start(step: &Step, refusal: Refusal) -> Refusal {
    let cause = format!(
        "The Method did not start, since its step `{}` would be refused. {}",
        step.id, refusal.cause
    );
    Refusal { cause, ..refusal }
}

pub(super) fn step_call(method: &Method, step: &Step, args: Arguments) -> Call {
    Call {
        server: step.server.clone(),
        tool: step.tool.clone(),
        args,
        step_of: Some(method.facts.clone()),
    }
}
