//! `mcp_run`: the run is decided and recorded, and then every attempt of every step is, by [`Gateway::govern`].

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::call::read_arguments;
use super::state::State;
use super::surface::RunInput;
use super::{Caller, Door, Gateway, Reply};
use crate::children::{Progress, ProgressSink, Terms};
use crate::clock;
use crate::json::{Json, JsonBuf};
use crate::ledger::{Attempt, Ending, Receipt, Status};
use crate::method::{self, Host, Method, OnError, RunStatus, Step};
use crate::policy::{Arguments, Asker, Call, Denial, Grounds, Occasion};
use crate::refusal::{Code, Refusal};
use crate::text;

impl Gateway {
    pub(super) async fn run(&self, arguments: Json<'_>, caller: &Caller) -> Reply {
        let (state, name) = (self.state(), arguments.get_str("method"));
        let attempt = Attempt { method: name.as_deref(), ..caller.attempt(Door::Run) };
        let (method, input) = match self.read_run(&state, arguments, caller) {
            Ok(read) => read,
            Err(refusal) => return self.refuse(attempt, refusal.into()).await,
        };
        let attempt = Attempt {
            method: Some(&method.facts.name),
            method_digest: Some(&method.digest),
            args: Some(&input),
            ..attempt
        };
        let grounds = match self.decide_run(&state, &method, &input, caller) {
            Ok(grounds) => grounds,
            Err(denial) => return self.refuse(attempt, denial).await,
        };
        let receipt = match self.ledger.record_start(attempt, Some(&grounds)).await {
            Ok(receipt) => receipt,
            Err(unrecorded) => return self.refusal(unrecorded, None),
        };

        let started = Instant::now();
        let host = Running {
            gateway: self,
            caller,
            method: &method,
            receipt: &receipt,
            progress: caller.progress.clone().map(counted),
        };
        let report = method::run(&method, input.json(), &host).await;

        let status = match report.status {
            RunStatus::Completed => Status::Ok,
            RunStatus::CompletedWithGaps => Status::Gaps,
            RunStatus::Failed if report.uncertain => Status::Unknown,
            RunStatus::Failed => Status::Failed,
        };
        let reply = self.report(&report, report.error.clone(), Some(receipt.clone()));
        let error = report.error.as_ref().map(|refusal| refusal.message.as_str());
        self.ledger
            .record_outcome(&receipt, Ending { status, duration: started.elapsed(), result: reply.facts(), error })
            .await;
        reply
    }

    fn read_run(
        &self,
        state: &State,
        arguments: Json<'_>,
        caller: &Caller,
    ) -> Result<(Arc<Method>, Arguments), Refusal> {
        let RunInput { method: name, input } = Door::Run.read(arguments)?;
        let method = state.methods().find(|method| method.facts.name == name).ok_or_else(|| {
            let visible = self.runnable(&caller.asker);
            let near = text::did_you_mean(&name, visible.iter().map(|method| method.facts.name.as_str()));
            Refusal::new(
                Code::UnknownMethod,
                format!("There is no Method `{name}`.{near} `mcp_discover` lists them. Nothing was sent."),
            )
        })?;
        Ok((method.clone(), read_arguments(input)?))
    }

    fn decide_run(
        &self,
        state: &State,
        method: &Method,
        input: &Arguments,
        caller: &Caller,
    ) -> Result<Grounds, Denial> {
        let on = Occasion { asker: &caller.asker, now: &clock::now(), masker: &self.settings.masker };
        let parameters: Option<Vec<_>> =
            method.input_schema.properties().map(|all| all.into_iter().map(|(name, _)| name).collect());
        let permitted = state.policy.permit_run(on, &method.facts, input, parameters.as_deref());
        // A caller who is denied learns nothing of the schema, and any other learns every violation at once.
        let is_denied = permitted.as_ref().is_err_and(|denial| denial.grounds.is_some());
        if let Some(violations) = method.input_schema.violations("input", input.json()).filter(|_| !is_denied) {
            return Err(Refusal::invalid(format!(
                "The input does not fit the Method's inputSchema: {violations}. Nothing was sent."
            ))
            .into());
        }
        let grounds = permitted?;
        self.doomed_step(state, method, &caller.asker, Some((on, input.json())))
            .map_or(Ok(grounds), |refusal| Err(refusal.into()))
    }

    /// The refusal that a required step is already certain to get, so that no earlier step runs in vain.
    /// It goes by each tool's last known definition, and by `input` where a step's arguments depend on that alone.
    pub(super) fn doomed_step(
        &self,
        state: &State,
        method: &Method,
        asker: &Asker,
        input: Option<(Occasion<'_>, Json<'_>)>,
    ) -> Option<Refusal> {
        let refusal_of = |step: &Step| {
            let Some(server) = state.servers.active.get(&step.server) else {
                return Some(Refusal::new(
                    Code::UnknownServer,
                    format!("There is no server `{}`; add it to the config. Nothing was sent.", step.server),
                ));
            };
            let known = self.catalog.get(&server.name, &server.fingerprint);
            let known = known.as_ref().and_then(|known| known.listing.get(&step.tool));
            state.policy.certain_refusal(asker, &step.server, &step.tool, known, Some(&method.facts)).or_else(|| {
                let (on, input) = input?;
                let call = step_call(method, step, Arguments::new(step.args_known_from(input)?).ok()?);
                state.policy.foresee(on, &call, known).err().map(|denial| denial.refusal)
            })
        };
        method.steps.iter().filter(|step| step.on_error == OnError::Fail).find_map(|step| {
            let refusal = refusal_of(step)?;
            Some(Refusal {
                message: format!(
                    "The Method did not start, since its step `{}` would be refused. {}",
                    step.id, refusal.message
                ),
                ..refusal
            })
        })
    }
}

fn step_call(method: &Method, step: &Step, args: Arguments) -> Call {
    Call { server: step.server.clone(), tool: step.tool.clone(), args, step_of: Some(method.facts.clone()) }
}

/// MCP wants a request's progress only to rise, and each child counts from its own zero. So a run counts its reports.
fn counted(sink: ProgressSink) -> ProgressSink {
    let reports = AtomicU32::new(0);
    Arc::new(move |Progress { progress, total, message }| {
        let message =
            message.unwrap_or_else(|| total.map_or(progress.to_string(), |total| format!("{progress} of {total}")));
        sink(Progress {
            progress: f64::from(reports.fetch_add(1, Relaxed)) + 1.0,
            total: None,
            message: Some(message),
        });
    })
}

struct Running<'a> {
    gateway: &'a Gateway,
    caller: &'a Caller,
    method: &'a Method,
    receipt: &'a Receipt,
    progress: Option<ProgressSink>,
}

impl Host for Running<'_> {
    async fn call(
        &self,
        step: &Step,
        args: JsonBuf,
        timeout: Option<Duration>,
        deadline: Instant,
    ) -> Result<JsonBuf, Refusal> {
        let attempt = Attempt {
            method: Some(&self.method.facts.name),
            step: Some((self.receipt, &step.id)),
            ..self.caller.attempt(Door::Run)
        };
        let terms = self.gateway.terms(self.caller, &step.server, timeout, self.progress.clone());
        let timeout = terms.timeout.min(deadline.saturating_duration_since(Instant::now()));
        let terms = Terms { timeout, deadline: deadline.min(terms.deadline), ..terms };
        let reply = match Arguments::new(args) {
            Ok(args) => self.gateway.govern(attempt, step_call(self.method, step, args), self.caller, &terms).await,
            Err(refusal) => {
                self.gateway
                    .refuse(
                        Attempt { server: Some(&step.server), child_tool: Some(&step.tool), ..attempt },
                        refusal.into(),
                    )
                    .await
            }
        };
        reply.into_facts()
    }

    fn progress(&self, message: String) {
        self.progress
            .iter()
            .for_each(|sink| sink(Progress { progress: 0.0, total: None, message: Some(message.clone()) }));
    }

    fn cancellation(&self) -> &CancellationToken {
        &self.caller.cancel
    }
}
