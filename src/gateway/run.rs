//! `mcp_run`: the run is decided and recorded, and then every attempt of every step is, by [`Gateway::govern`].

use std::ops::ControlFlow;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Gateway;
use super::asking::{Asking, Stop};
use super::caller::Caller;
use super::input::{read_arguments, read_input};
use super::preflight::step_call;
use super::reply::Reply;
use super::state::State;
use super::surface::RunInput;
use crate::children::{CallOptions, Progress, ProgressSink};
use crate::core::json::{Json, JsonBuf};
use crate::core::record::{GatewayTool, Status};
use crate::ledger::{Attempt, Completion, DecisionRef, NotRecorded, ResultDigest, Transaction};
use crate::method::{self, Host, Method, RunStatus, Step};
use crate::otlp::SpanKind;
use crate::policy::{Answers, Arguments, DecisionInputs, Denial, Policy};
use crate::refusal::{Audience, Code, Hint, Refusal};
use crate::spelling::similar_names;

impl Gateway {
    pub(super) async fn run(self: &Arc<Self>, arguments: Json<'_>, caller: &Caller) -> Reply {
        let state = self.state();
        let name = arguments.get_str("method");
        let attempt = Attempt {
            method: name.as_deref(),
            ..caller.attempt(GatewayTool::Run)
        };
        let (method, input) = match self.read_run(&state, arguments, caller) {
            Ok(read) => read,
            Err(refusal) => return self.refuse(attempt, refusal).await,
        };
        let attempt = Attempt {
            method: Some(&method.facts.name),
            method_digest: Some(&method.digest),
            args: Some(&input),
            ..attempt
        };
        let mut asking = Asking::new(self, attempt, caller);
        let mut state = state;
        let decision = loop {
            let stop = match self
                .clear_run(attempt, &state, &method, &input, caller, asking.answers())
                .await
            {
                Ok(decision) => break decision,
                Err(stop) => stop,
            };
            if let ControlFlow::Break(reply) = Box::pin(asking.after(stop)).await {
                return reply;
            }
            state = self.state();
            if !state.methods().any(|current| current.digest == method.digest) {
                let cause = "The Method was changed or removed while its run was held. Send the run again.";
                return self
                    .refuse(attempt, Refusal::not_sent(Code::UnknownMethod, cause))
                    .await;
            }
        };

        let started = Instant::now();
        let host = RunningMethod {
            gateway: self,
            caller,
            method: &method,
            decision: &decision,
            progress: asking.wait.continued(caller.progress.clone()).map(counted),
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
        let error = report.error.as_ref().map(Refusal::message);
        report.quote_the_child();
        let mut reply = self.own_reply(&report, report.error.clone(), Some(decision.clone()));
        reply.restarted = host.restarted.into_inner().unwrap_or_else(PoisonError::into_inner);
        let digest = reply.facts().map(ResultDigest::of);
        let completion = Completion {
            status,
            duration: started.elapsed(),
            result: reply.facts().zip(digest.as_ref()),
            error: error.as_deref(),
            questions: 0,
        };
        self.ledger.record_outcome(&decision, completion).await;
        reply
    }

    fn read_run(
        &self,
        state: &State,
        arguments: Json<'_>,
        caller: &Caller,
    ) -> Result<(Arc<Method>, Arguments), Refusal> {
        let RunInput { method: name, input } = read_input(GatewayTool::Run, arguments)?;
        let method = state
            .methods()
            .find(|method| method.facts.name == name)
            .ok_or_else(|| {
                let visible = self.runnable(state, &caller.requester);
                let names = visible.iter().map(|method| method.facts.name.as_str());
                Refusal {
                    similar_names: similar_names(&name, names, |_| true),
                    hint: Some(Hint::ListMethods),
                    ..Refusal::not_sent(Code::UnknownMethod, format!("There is no Method `{name}`."))
                }
            })?;
        // The defaults go in before policy looks, so that it decides on the input which the steps get.
        let given = read_arguments(input)?;
        let input = method
            .input_schema
            .with_defaults(given.json())
            .map_or(Ok(given), Arguments::new)?;
        Ok((method.clone(), input))
    }

    /// Decides whether the run may start, and records that it may.
    async fn clear_run(
        &self,
        attempt: Attempt<'_>,
        state: &State,
        method: &Method,
        input: &Arguments,
        caller: &Caller,
        answers: Answers<'_>,
    ) -> Result<DecisionRef, Stop> {
        let parameters = method.parameters();
        let decide = |policy: &Policy, inputs: DecisionInputs<'_>| {
            policy.permit_run(inputs, &method.facts, input, parameters.as_deref())
        };
        let decide_in = |transaction: &Transaction| decide(&state.policy, self.inputs(transaction, caller, answers));

        // No transaction may wait for the checks below, so this answer only says which of them are made.
        let first_answer = decide_in(&self.begin(state).await?);
        // A caller who is denied learns nothing of the schema and costs no validation. Any other learns every violation.
        let is_denied = matches!(first_answer, Err(Denial::ByPolicy { .. }));
        if !is_denied && let Err(violations) = method.input_schema.check("input", input.json()) {
            let message = format!("The input does not fit the Method's inputSchema: {violations}.");
            return Err(Refusal::not_sent(violations.code(Code::InvalidArguments), message).into());
        }
        // Nobody is asked about a run that is certain to fail.
        let may_run = matches!(first_answer, Ok(_) | Err(Denial::Held(_)));
        if may_run {
            self.preflight(state, method, caller, input.json()).await?;
        }

        let mut transaction = self.begin(state).await?;
        let permitted = decide_in(&transaction);
        self.add_shadow(&mut transaction, state, caller, permitted.as_ref().ok(), decide);
        match permitted {
            Ok(_) | Err(Denial::Held(_)) if !may_run => Err(NotRecorded::TurnEnded.into()),
            Ok(evaluation) => Ok(self.ledger.record_allow(transaction, attempt, &evaluation).await?),
            Err(denial) => Err(Stop::denied(denial, transaction)),
        }
    }
}

/// MCP wants a request's progress only to rise, and each child counts from its own zero. So a run counts its reports.
fn counted(sink: ProgressSink) -> ProgressSink {
    let reports = AtomicU32::new(0);
    Arc::new(move |report: Progress| {
        let message = match (report.message, report.total) {
            (Some(message), _) => message,
            (None, Some(total)) => format!("{} of {total}", report.progress),
            (None, None) => report.progress.to_string(),
        };
        sink(Progress {
            progress: f64::from(reports.fetch_add(1, Relaxed)) + 1.0,
            total: None,
            message: Some(message),
        });
    })
}

struct RunningMethod<'a> {
    gateway: &'a Arc<Gateway>,
    caller: &'a Caller,
    method: &'a Method,
    decision: &'a DecisionRef,
    progress: Option<ProgressSink>,
    /// The servers that a step has found restarted.
    restarted: Mutex<Vec<String>>,
}

impl Host for RunningMethod<'_> {
    async fn call(
        &self,
        step: &Step,
        args: JsonBuf,
        timeout: Option<Duration>,
        deadline: Instant,
    ) -> Result<JsonBuf, Refusal> {
        let attempt = Attempt {
            server: Some(&step.server),
            child_tool: Some(&step.tool),
            method: Some(&self.method.facts.name),
            step: Some((self.decision, &step.id)),
            ..self.caller.attempt(GatewayTool::Run)
        };
        let span = self.gateway.begin_span(self.caller);
        let caller = span.as_ref().map_or(self.caller, |span| &span.caller);
        let options = self
            .gateway
            .call_options(caller, &step.server, timeout, self.progress.clone());
        let timeout = options.timeout.min(deadline.saturating_duration_since(Instant::now()));
        let options = CallOptions {
            timeout,
            deadline: deadline.min(options.deadline),
            ..options
        };
        let mut reply = match Arguments::new(args) {
            Ok(args) => {
                self.gateway
                    .govern(attempt, step_call(self.method, step, args), caller, &options)
                    .await
            }
            Err(error) => self.gateway.refuse(attempt, Refusal::from(error)).await,
        };
        if let Some(span) = span {
            span.end(SpanKind::Internal, GatewayTool::Run, &reply);
        }
        self.restarted
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .append(&mut reply.restarted);
        reply.into_facts()
    }

    fn progress(&self, message: String) {
        if let Some(sink) = &self.progress {
            sink(Progress {
                progress: 0.0,
                total: None,
                message: Some(message),
            });
        }
    }

    fn audience(&self) -> Audience {
        self.caller.audience
    }

    fn cancellation(&self) -> &CancellationToken {
        &self.caller.cancel
    }
}
