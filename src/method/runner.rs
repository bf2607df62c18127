//! Running a Method's steps in order. Each attempt is one call through the [`Host`], which decides and records it.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::failure::Failure;
use super::manifest::{OnError, Poll};
use super::report::{Gap, Reason, Report, RunStatus, StepStatus, TraceEntry};
use super::template::{self, Scope};
use super::{Method, Step};
use crate::core::json::{Json, JsonBuf};
use crate::core::limits::KIB;
use crate::core::text::{count, cut};
use crate::limits::MESSAGE_BYTES;
use crate::refusal::{Audience, Code, Delivery, Refusal};
use crate::tool::is_error;

/// What a run needs from the gateway.
pub trait Host: Sync {
    /// One attempt of `step`. It ends by `deadline`, and after `timeout` or else the server's own.
    fn call(
        &self,
        step: &Step,
        args: JsonBuf,
        timeout: Option<Duration>,
        deadline: Instant,
    ) -> impl Future<Output = Result<JsonBuf, Refusal>> + Send;
    fn progress(&self, message: String);
    fn audience(&self) -> Audience;
    fn cancellation(&self) -> &CancellationToken;
}

const CHILD_TEXT_BYTES: usize = 2 * KIB;

struct Run<'a, H> {
    method: &'a Method,
    host: &'a H,
    deadline: Instant,
    scope: Scope<'a>,
    /// For each part of a result that is referred to, the index of the last step that needs it. The output comes last.
    needed_until: HashMap<(usize, &'a [String]), usize>,
    report: Report,
}

pub async fn run(method: &Method, input: Json<'_>, host: &impl Host) -> Report {
    let name = method.facts.name.clone();
    let version = method.facts.version.clone();
    let report = Report {
        method: name,
        version,
        status: RunStatus::Failed,
        output: None,
        gaps: Vec::new(),
        trace: Vec::new(),
        error: None,
        uncertain: false,
    };
    let templates = method
        .steps
        .iter()
        .map(|step| &step.args)
        .chain([&method.output])
        .enumerate();
    let needed_until =
        templates.flat_map(|(user, template)| template.needs().into_iter().map(move |part| (part, user)));
    let scope = Scope {
        input,
        steps: HashMap::new(),
    };
    let mut run = Run {
        method,
        host,
        deadline: Instant::now() + method.timeout,
        scope,
        needed_until: needed_until.collect(),
        report,
    };
    let output = run.steps().await.and_then(|()| run.output());
    let report = run.report;
    match output {
        Ok(output) if report.gaps.is_empty() => Report {
            status: RunStatus::Completed,
            output: Some(output),
            ..report
        },
        Ok(output) => Report {
            status: RunStatus::CompletedWithGaps,
            output: Some(output),
            ..report
        },
        Err(refusal) => Report {
            error: Some(Refusal {
                cause: format!("{} The trace says what ran.", refusal.cause),
                ..refusal
            }),
            ..report
        },
    }
}

impl<H: Host> Run<'_, H> {
    async fn steps(&mut self) -> Result<(), Refusal> {
        for (index, step) in self.method.steps.iter().enumerate() {
            if let Some(why) = self.interruption() {
                self.report.uncertain = self.host.cancellation().is_cancelled();
                return Err(run_failed(
                    Code::MethodFailed,
                    format!("{why} Step `{}` did not start.", step.id),
                ));
            }
            let started = Instant::now();
            let mut attempts = 0;
            let ended = self.step(step, &mut attempts).await;
            let entry = TraceEntry {
                step: step.id.clone(),
                server: step.server.clone(),
                tool: step.tool.clone(),
                status: StepStatus::Completed,
                attempts,
                duration_ms: started.elapsed().as_millis(),
                reason: None,
                child_text: None,
            };
            match ended {
                Ok(result) => {
                    self.report.trace.push(entry);
                    self.keep(index, |path| template::in_result(result.view(), path));
                }
                Err(failure) if self.may_go_on(step, &failure) => self.leave_gap(index, entry, &failure),
                Err(failure) => return Err(self.fail(entry, failure)),
            }
        }
        Ok(())
    }

    fn may_go_on(&self, step: &Step, failure: &Failure) -> bool {
        step.on_error == OnError::Gap
            && self.interruption().is_none()
            && failure.reason != Reason::Refused(Code::LedgerUnavailable)
    }

    /// Later steps see the gap in place of the result of the step at `index`.
    fn leave_gap(&mut self, index: usize, entry: TraceEntry, failure: &Failure) {
        let gap = Gap {
            code: "step_failed",
            reason: failure.reason,
            step: entry.step.clone(),
            server: entry.server.clone(),
            tool: entry.tool.clone(),
            message: failure.message(),
        };
        let result = JsonBuf::object([("gap", JsonBuf::of(&gap).view())]);
        self.keep(index, |path| {
            if path == ["isError"] {
                Some(JsonBuf::of(&true))
            } else {
                template::in_result(result.view(), path)
            }
        });
        self.report.gaps.push(gap);
        self.report.trace.push(TraceEntry {
            status: StepStatus::Gap,
            reason: Some(failure.reason),
            ..entry
        });
    }

    fn fail(&mut self, entry: TraceEntry, failure: Failure) -> Refusal {
        let mut cause = format!("Step `{}` failed. {}", entry.step, failure.message());
        if let Some(why) = self.interruption() {
            cause = format!("{cause} {why}");
        }
        self.report.uncertain =
            failure.reason == Reason::Refused(Code::OutcomeUnknown) || self.host.cancellation().is_cancelled();
        self.report.trace.push(TraceEntry {
            status: StepStatus::Failed,
            reason: Some(failure.reason),
            child_text: failure.child_text.map(|said| cut(&said, CHILD_TEXT_BYTES).into_owned()),
            ..entry
        });
        Refusal {
            policies: failure.policies,
            ..run_failed(Code::MethodFailed, cause)
        }
    }

    /// Keeps what `part` gives for each path of the step at `index` that is referred to, and drops what no later step needs.
    fn keep(&mut self, index: usize, part: impl Fn(&[String]) -> Option<JsonBuf>) {
        let needed_until = &self.needed_until;
        self.scope
            .steps
            .retain(|kept, _| needed_until.get(kept).is_some_and(|last| *last > index));
        let wanted = needed_until.keys().filter(|(step, _)| *step == index);
        self.scope
            .steps
            .extend(wanted.filter_map(|&(step, path)| Some(((step, path), part(path)?))));
    }

    /// All the attempts of one step. Its polls share one budget of retries.
    async fn step(&self, step: &Step, attempts: &mut u32) -> Result<JsonBuf, Failure> {
        let args = step.args.render(&self.scope, MESSAGE_BYTES);
        let args = args.map_err(|refusal| Failure::of_refusal(refusal, self.host.audience()))?;
        let mut polls = 0;
        let mut failures = 0;
        let mut last_sent = None;
        loop {
            *attempts += 1;
            let again = if *attempts > 1 {
                format!(", attempt {attempts}")
            } else {
                String::new()
            };
            let number = self.report.trace.len() + 1;
            self.host.progress(format!(
                "Step {number} of {}: {}{again}",
                self.method.steps.len(),
                step.id
            ));
            let mut failure = match self.attempt(step, args.clone(), &mut polls).await {
                Ok(result) => return Ok(result),
                Err(failure) => failure,
            };
            let wait_ms = match failure.reason {
                Reason::PollExhausted => {
                    let poll = step.poll.as_ref().filter(|poll| polls < poll.max_attempts);
                    poll.map(|poll| poll.interval_ms.unwrap_or(1000))
                }
                Reason::ToolError | Reason::Refused(Code::Unavailable | Code::OutcomeUnknown | Code::ChildError) => {
                    failures += 1;
                    let retry = step.retry.as_ref().filter(|retry| failures < retry.max_attempts);
                    retry.map(|retry| retry.backoff_ms.unwrap_or(0))
                }
                Reason::Refused(_) => None,
            };
            if failure.was_sent() {
                last_sent = Some(failure.reason);
            } else if let Some(earlier) = last_sent {
                failure.note_earlier_attempt(earlier);
            }
            let Some(wait_ms) = wait_ms else { return Err(failure) };
            let resume = self.deadline.min(Instant::now() + Duration::from_millis(wait_ms));
            self.host
                .cancellation()
                .run_until_cancelled(tokio::time::sleep_until(resume))
                .await;
            if self.interruption().is_some() {
                return Err(failure);
            }
        }
    }

    /// One call. `polls` counts the results that have not met the step's condition.
    async fn attempt(&self, step: &Step, args: JsonBuf, polls: &mut u64) -> Result<JsonBuf, Failure> {
        let result = match self.host.call(step, args, step.timeout, self.deadline).await {
            Ok(result) => result,
            // The refusal may quote the arguments, and those may come from an earlier step's result.
            Err(refusal) if refusal.code == Code::InvalidArguments && step.on_error == OnError::Gap => {
                let explanation = "The step's arguments were refused; the ledger says why.";
                return Err(Failure::new(
                    Reason::Refused(refusal.code),
                    refusal.delivery,
                    explanation,
                ));
            }
            Err(refusal) => return Err(Failure::of_refusal(refusal, self.host.audience())),
        };
        if is_error(result.view()) {
            return Err(Failure::of_tool(result.view()));
        }
        if let Some(poll) = step.poll.as_ref().filter(|poll| !poll.is_met_by(result.view())) {
            *polls += 1;
            let explanation = format!(
                "`{}` was not {} after {}.",
                poll.path,
                poll.equals.text(),
                count(polls, "poll")
            );
            return Err(Failure::new(Reason::PollExhausted, Delivery::Sent, explanation));
        }
        Ok(result)
    }

    fn interruption(&self) -> Option<String> {
        if self.host.cancellation().is_cancelled() {
            return Some("The run was cancelled.".to_owned());
        }
        (Instant::now() >= self.deadline).then(|| {
            format!(
                "The run passed its deadline (timeoutMs) of {} ms.",
                self.method.timeout.as_millis()
            )
        })
    }

    fn output(&self) -> Result<JsonBuf, Refusal> {
        let output = self
            .method
            .output
            .render(&self.scope, self.method.max_output_bytes)
            .map_err(|refusal| {
                let (code, what) = match refusal.code {
                    Code::TooLarge => (Code::TooLarge, "passes maxOutputBytes or the nesting limit"),
                    _ => (Code::MethodFailed, "could not be made"),
                };
                run_failed(
                    code,
                    format!("Every step ran, but the output {what}. {}", refusal.cause),
                )
            })?;
        if let Some(schema) = &self.method.output_schema
            && let Err(violations) = schema.check("output", output.view())
        {
            let cause = format!("Every step ran, but the output does not fit outputSchema: {violations}.");
            return Err(run_failed(violations.code(Code::MethodFailed), cause));
        }
        Ok(output)
    }
}

fn run_failed(code: Code, cause: String) -> Refusal {
    Refusal::new(code, Delivery::NotACall, cause)
}

impl Poll {
    fn is_met_by(&self, result: Json<'_>) -> bool {
        let found = template::path(&self.path)
            .ok()
            .and_then(|path| template::in_result(result, &path));
        found.is_some_and(|found| found.view().canonical().json == self.equals.view().canonical().json)
    }
}
