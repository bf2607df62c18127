//! Running a Method's steps in order. Each attempt is one call through the [`Host`], which decides and records it.

use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::template::{self, Scope};
use super::{Method, OnError, Poll, Step};
use crate::json::{Json, JsonBuf};
use crate::limits::MESSAGE_BYTES;
use crate::refusal::{Code, Refusal};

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
    fn cancellation(&self) -> &CancellationToken;
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Report {
    pub method: String,
    pub version: String,
    pub status: RunStatus,
    #[schemars(with = "serde_json::Value")]
    pub output: Option<JsonBuf>,
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    pub gaps: Vec<Gap>,
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    pub trace: Vec<TraceEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Refusal>,
    /// Whether a call of the step that failed the run may have taken effect unseen, or the run was cancelled.
    #[serde(skip)]
    pub uncertain: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Completed,
    CompletedWithGaps,
    Failed,
}

#[derive(Serialize)]
pub struct Gap {
    code: &'static str,
    reason: Reason,
    step: String,
    server: String,
    tool: String,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Reason {
    ToolError,
    PollExhausted,
    #[serde(untagged)]
    Refused(Code),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TraceEntry {
    step: String,
    server: String,
    tool: String,
    /// `completed`, `gap` or `failed`.
    status: &'static str,
    attempts: u32,
    duration_ms: u128,
    /// Why a step did not complete. `outcome_unknown` means that it may have taken effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
}

/// How a refusal ends if the call did not reach its server.
const NOTHING_SENT: &str = "Nothing was sent.";

/// Why a step gave no result, in our own words: a gap flows into later steps and the output, so it never quotes a child.
struct Failure {
    reason: Reason,
    message: String,
    policies: Vec<String>,
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let message = match refusal.code {
            Code::Unavailable => "The server could not be reached; `mcp_call` shows why. Nothing was sent.".to_owned(),
            Code::OutcomeUnknown => {
                "The call was sent, and no usable answer came. It may have taken effect.".to_owned()
            }
            Code::ChildError => "The server answered with a protocol error.".to_owned(),
            _ => refusal.message,
        };
        Self { reason: Reason::Refused(refusal.code), message, policies: refusal.policies }
    }
}

impl Failure {
    /// This failure as that of a whole step: an attempt that was not sent must not hide an earlier one that was.
    fn after(self, last_sent: &mut Option<Reason>) -> Self {
        let Some(unsent) = self.message.strip_suffix(NOTHING_SENT) else {
            *last_sent = Some(self.reason);
            return self;
        };
        match *last_sent {
            None => self,
            Some(earlier) => {
                let is_unknown = earlier == Reason::Refused(Code::OutcomeUnknown);
                Self {
                    reason: if is_unknown && self.reason == Reason::Refused(Code::Unavailable) {
                        earlier
                    } else {
                        self.reason
                    },
                    message: format!("{unsent}An earlier attempt was sent, and may have taken effect."),
                    policies: self.policies,
                }
            }
        }
    }
}

struct Run<'a, H> {
    method: &'a Method,
    host: &'a H,
    deadline: Instant,
    results: Vec<JsonBuf>,
    report: Report,
}

pub async fn run(method: &Method, input: Json<'_>, host: &impl Host) -> Report {
    let (name, version) = (method.facts.name.clone(), method.facts.version.clone());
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
    let mut run = Run { method, host, deadline: Instant::now() + method.timeout, results: Vec::new(), report };
    let output = run.steps(input).await.and_then(|()| run.output(input));
    let report = run.report;
    match output {
        Ok(output) if report.gaps.is_empty() => Report { status: RunStatus::Completed, output: Some(output), ..report },
        Ok(output) => Report { status: RunStatus::CompletedWithGaps, output: Some(output), ..report },
        Err(refusal) => Report {
            error: Some(Refusal { message: format!("{} The trace says what ran.", refusal.message), ..refusal }),
            ..report
        },
    }
}

impl<H: Host> Run<'_, H> {
    async fn steps(&mut self, input: Json<'_>) -> Result<(), Refusal> {
        for step in &self.method.steps {
            if let Some(why) = self.interruption() {
                self.report.uncertain = self.host.cancellation().is_cancelled();
                return Err(Refusal::new(Code::MethodFailed, format!("{why} Step `{}` did not start.", step.id)));
            }
            let (started, mut attempts) = (Instant::now(), 0);
            let ended = self.step(step, input, &mut attempts).await;
            let reason = ended.as_ref().err().map(|failure| failure.reason);
            let interruption = self.interruption();
            let goes_on = step.on_error == OnError::Gap
                && interruption.is_none()
                && reason != Some(Reason::Refused(Code::LedgerUnavailable));
            let status = reason.map_or("completed", |_| if goes_on { "gap" } else { "failed" });
            let (id, server, tool) = (step.id.clone(), step.server.clone(), step.tool.clone());
            let duration_ms = started.elapsed().as_millis();
            self.report.trace.push(TraceEntry {
                step: id.clone(),
                server: server.clone(),
                tool: tool.clone(),
                status,
                attempts,
                duration_ms,
                reason,
            });
            match ended {
                Ok(result) => self.results.push(result),
                Err(Failure { reason, message, .. }) if goes_on => {
                    let gap = Gap { code: "step_failed", reason, step: id, server, tool, message };
                    self.results.push(JsonBuf::object([("gap", JsonBuf::of(&gap).view())]));
                    self.report.gaps.push(gap);
                }
                Err(Failure { reason, message, policies }) => {
                    self.report.uncertain =
                        reason == Reason::Refused(Code::OutcomeUnknown) || self.host.cancellation().is_cancelled();
                    let message = format!("Step `{id}` failed. {message} {}", interruption.unwrap_or_default());
                    return Err(Refusal { code: Code::MethodFailed, message: message.trim_end().to_owned(), policies });
                }
            }
        }
        Ok(())
    }

    /// All the attempts of one step. Its polls share one budget of retries.
    async fn step(&self, step: &Step, input: Json<'_>, attempts: &mut u32) -> Result<JsonBuf, Failure> {
        let args = step.args.render(&Scope { input, steps: &self.results }, MESSAGE_BYTES)?;
        let (mut polls, mut failures, mut last_sent) = (0, 0, None);
        loop {
            *attempts += 1;
            let again = if *attempts > 1 { format!(", attempt {attempts}") } else { String::new() };
            self.host.progress(format!(
                "Step {} of {}: {}{again}",
                self.results.len() + 1,
                self.method.steps.len(),
                step.id
            ));
            let failure = match self.host.call(step, args.clone(), step.timeout, self.deadline).await {
                // The refusal may quote the arguments, and those may come from an earlier step's result.
                Err(refusal) if refusal.code == Code::InvalidArguments && step.on_error == OnError::Gap => {
                    Refusal::invalid("The step's arguments were refused; the ledger says why. Nothing was sent.").into()
                }
                Err(refusal) => refusal.into(),
                Ok(result) if result.view().get("isError").and_then(Json::as_bool) == Some(true) => Failure {
                    reason: Reason::ToolError,
                    message: "The tool reported an error.".to_owned(),
                    policies: Vec::new(),
                },
                Ok(result) => match step.poll.as_ref().filter(|poll| !poll.is_met_by(result.view())) {
                    None => return Ok(result),
                    Some(poll) => {
                        polls += 1;
                        let message = format!(
                            "`{}` was not {} after {}.",
                            poll.path,
                            poll.equals.text(),
                            crate::text::count(polls, "poll")
                        );
                        Failure { reason: Reason::PollExhausted, message, policies: Vec::new() }
                    }
                },
            };
            let wait_ms = match failure.reason {
                Reason::PollExhausted => step
                    .poll
                    .as_ref()
                    .filter(|poll| polls < poll.max_attempts)
                    .map(|poll| poll.interval_ms.unwrap_or(1000)),
                Reason::ToolError | Reason::Refused(Code::Unavailable | Code::OutcomeUnknown | Code::ChildError) => {
                    failures += 1;
                    step.retry
                        .as_ref()
                        .filter(|retry| failures < retry.max_attempts)
                        .map(|retry| retry.backoff_ms.unwrap_or(0))
                }
                Reason::Refused(_) => None,
            };
            let failure = failure.after(&mut last_sent);
            let Some(wait_ms) = wait_ms else { return Err(failure) };
            let resume = self.deadline.min(Instant::now() + Duration::from_millis(wait_ms));
            self.host.cancellation().run_until_cancelled(tokio::time::sleep_until(resume)).await;
            if self.interruption().is_some() {
                return Err(failure);
            }
        }
    }

    fn interruption(&self) -> Option<String> {
        if self.host.cancellation().is_cancelled() {
            return Some("The run was cancelled.".to_owned());
        }
        (Instant::now() >= self.deadline)
            .then(|| format!("The run passed its deadline (timeoutMs) of {} ms.", self.method.timeout.as_millis()))
    }

    fn output(&self, input: Json<'_>) -> Result<JsonBuf, Refusal> {
        let limit = self.method.max_output_bytes;
        let output = match &self.method.output {
            Some(template) => template.render(&Scope { input, steps: &self.results }, limit),
            None => template::Template::Literal(self.results.last().map_or(Json::NULL, JsonBuf::view).to_buf())
                .render(&Scope { input, steps: &[] }, limit),
        };
        let output = output.map_err(|refusal| match refusal.code {
            Code::TooLarge => Refusal::new(
                Code::TooLarge,
                format!(
                    "Every step ran, but the output passes maxOutputBytes or the nesting limit. {}",
                    refusal.message
                ),
            ),
            _ => Refusal::new(
                Code::MethodFailed,
                format!("Every step ran, but the output could not be made. {}", refusal.message),
            ),
        })?;
        match self.method.output_schema.as_ref().and_then(|schema| schema.violations("output", output.view())) {
            Some(violations) => Err(Refusal::new(
                Code::MethodFailed,
                format!("Every step ran, but the output does not fit outputSchema: {violations}."),
            )),
            None => Ok(output),
        }
    }
}

impl Poll {
    fn is_met_by(&self, result: Json<'_>) -> bool {
        let found = template::path(&self.path).ok().and_then(|path| template::in_result(result, &path));
        found.is_some_and(|found| found.view().canonical().json == self.equals.view().canonical().json)
    }
}
