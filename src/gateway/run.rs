//! `mcp_run`: the run is decided and recorded, and then every attempt of every step is, by [`Gateway::govern`].

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::call::read_arguments;
use super::doomed::step_call;
use super::state::State;
use super::surface::RunInput;
use super::{Caller, Door, Gateway, Reply};
use crate::children::{Progress, ProgressSink, Terms};
use crate::clock;
use crate::json::{Json, JsonBuf};
use crate::ledger::{Attempt, Ending, Receipt, ResultDigest, Status};
use crate::method::{self, Host, Method, RunStatus, Step};
use crate::policy::{Arguments, Denial, Grounds, Occasion};
use crate::refusal::{Code, Refusal};
use crate::text;

impl Gateway {
    pub(super) async fn run(self: &Arc<Self>, arguments: Json<'_>, caller: &Caller) -> Reply {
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
        let grounds = match self.decide_run(&state, &method, &input, caller).await {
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
            restarted: Mutex::default(),
        };
        let mut report = method::run(&method, input.json(), &host).await;
        report.mask(&self.settings.masker, self.settings.redact_patterns);

        let status = match report.status {
            RunStatus::Completed => Status::Ok,
            RunStatus::CompletedWithGaps => Status::Gaps,
            RunStatus::Failed if report.uncertain => Status::Unknown,
            RunStatus::Failed => Status::Failed,
        };
        // The ledger gets our own words alone.
        let error = report.error.as_ref().map(|refusal| refusal.message.clone());
        report.quote_the_child();
        let mut reply = self.report(&report, report.error.clone(), Some(receipt.clone()));
        reply.restarted = host.restarted.into_inner().unwrap_or_else(PoisonError::into_inner);
        let result = reply.facts().map(ResultDigest::of);
        let ending = Ending { status, duration: started.elapsed(), result: result.as_ref(), error: error.as_deref() };
        self.ledger.record_outcome(&receipt, ending).await;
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
            let visible = self.runnable(state, &caller.asker);
            let near = text::did_you_mean(&name, visible.iter().map(|method| method.facts.name.as_str()));
            Refusal::new(
                Code::UnknownMethod,
                format!("There is no Method `{name}`.{near} `mcp_discover` lists them. Nothing was sent."),
            )
        })?;
        // The defaults go in before policy looks, so that it decides on the input which the steps get.
        let given = read_arguments(input)?;
        let input = method.input_schema.with_defaults(given.json()).map_or(Ok(given), Arguments::new)?;
        Ok((method.clone(), input))
    }

    async fn decide_run(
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
        // A caller who is denied learns nothing of the schema and costs no validation. Any other learns every violation.
        let is_denied = permitted.as_ref().is_err_and(|denial| denial.grounds.is_some());
        if !is_denied && let Err(misfit) = method.input_schema.check("input", input.json()) {
            let message = format!("The input does not fit the Method's inputSchema: {misfit}. Nothing was sent.");
            return Err(Refusal::new(misfit.code(Code::InvalidArguments), message).into());
        }
        let grounds = permitted?;
        self.refuse_if_doomed(state, method, caller, on, input.json()).await?;
        Ok(grounds)
    }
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
    gateway: &'a Arc<Gateway>,
    caller: &'a Caller,
    method: &'a Method,
    receipt: &'a Receipt,
    progress: Option<ProgressSink>,
    /// The servers that a step has found restarted.
    restarted: Mutex<Vec<String>>,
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
        let mut reply = match Arguments::new(args) {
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
        self.restarted.lock().unwrap_or_else(PoisonError::into_inner).append(&mut reply.restarted);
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
