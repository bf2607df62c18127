//! Running a Method's steps in order. Each attempt is one call through the [`Host`], which decides and records it.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::manifest::{OnError, Poll};
use super::report::{Gap, Reason, Report, RunStatus, TraceEntry};
use super::template::{self, Scope};
use super::{Method, Step};
use crate::json::{Json, JsonBuf};
use crate::limits::{KIB, MESSAGE_BYTES};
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

const CHILD_TEXT_BYTES: usize = 2 * KIB;

/// How a refusal ends if the call did not reach its server.
const NOTHING_SENT: &str = "Nothing was sent.";

/// Why a step gave no result.
struct Failure {
    reason: Reason,
    /// In our own words: a gap flows into later steps and the output, so it never quotes a child.
    message: String,
    policies: Vec<String>,
    child_text: Option<String>,
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let child_text = (refusal.code == Code::ChildError).then(|| refusal.message.clone());
        let message = match refusal.code {
            Code::Unavailable => "The server could not be reached; `mcp_call` shows why. Nothing was sent.".to_owned(),
            Code::OutcomeUnknown => {
                "The call was sent, and no usable answer came. It may have taken effect.".to_owned()
            }
            Code::ChildError => "The server answered with a protocol error.".to_owned(),
            _ => refusal.message,
        };
        Self { reason: Reason::Refused(refusal.code), message, policies: refusal.policies, child_text }
    }
}

impl Failure {
    fn of_tool(result: Json<'_>) -> Self {
        let blocks = result.get("content").into_iter().flat_map(Json::items);
        let mut said = blocks.filter_map(|block| block.get_str("text")).collect::<Vec<_>>().join("\n");
        if said.is_empty() {
            said = result.get("structuredContent").map(|facts| facts.compact().into_text()).unwrap_or_default();
        }
        Self {
            reason: Reason::ToolError,
            message: "The tool reported an error.".to_owned(),
            policies: Vec::new(),
            child_text: Some(said).filter(|said| !said.is_empty()),
        }
    }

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
                    ..self
                }
            }
        }
    }
}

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
    let templates = method.steps.iter().map(|step| &step.args).chain([&method.output]).enumerate();
    let needed_until =
        templates.flat_map(|(user, template)| template.needs().into_iter().map(move |part| (part, user)));
    let scope = Scope { input, steps: HashMap::new() };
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
        Ok(output) if report.gaps.is_empty() => Report { status: RunStatus::Completed, output: Some(output), ..report },
        Ok(output) => Report { status: RunStatus::CompletedWithGaps, output: Some(output), ..report },
        Err(refusal) => Report {
            error: Some(Refusal { message: format!("{} The trace says what ran.", refusal.message), ..refusal }),
            ..report
        },
    }
}

impl<H: Host> Run<'_, H> {
    async fn steps(&mut self) -> Result<(), Refusal> {
        for (index, step) in self.method.steps.iter().enumerate() {
            if let Some(why) = self.interruption() {
                self.report.uncertain = self.host.cancellation().is_cancelled();
                return Err(Refusal::new(Code::MethodFailed, format!("{why} Step `{}` did not start.", step.id)));
            }
            let (started, mut attempts) = (Instant::now(), 0);
            let ended = self.step(step, &mut attempts).await;
            let reason = ended.as_ref().err().map(|failure| failure.reason);
            let interruption = self.interruption();
            let goes_on = step.on_error == OnError::Gap
                && interruption.is_none()
                && reason != Some(Reason::Refused(Code::LedgerUnavailable));
            let status = reason.map_or("completed", |_| if goes_on { "gap" } else { "failed" });
            let (id, server, tool) = (step.id.clone(), step.server.clone(), step.tool.clone());
            let duration_ms = started.elapsed().as_millis();
            let child_text =
                ended.as_ref().err().filter(|_| !goes_on).and_then(|failure| failure.child_text.as_deref());
            self.report.trace.push(TraceEntry {
                step: id.clone(),
                server: server.clone(),
                tool: tool.clone(),
                status,
                attempts,
                duration_ms,
                reason,
                child_text: child_text.map(|said| crate::text::cut(said, CHILD_TEXT_BYTES).into_owned()),
            });
            match ended {
                Ok(result) => self.keep(index, |path| template::in_result(result.view(), path)),
                Err(Failure { reason, message, .. }) if goes_on => {
                    let gap = Gap { code: "step_failed", reason, step: id, server, tool, message };
                    let result = JsonBuf::object([("gap", JsonBuf::of(&gap).view())]);
                    self.keep(index, |path| {
                        if path == ["isError"] {
                            Some(JsonBuf::of(&true))
                        } else {
                            template::in_result(result.view(), path)
                        }
                    });
                    self.report.gaps.push(gap);
                }
                Err(Failure { reason, message, policies, .. }) => {
                    self.report.uncertain =
                        reason == Reason::Refused(Code::OutcomeUnknown) || self.host.cancellation().is_cancelled();
                    let message = format!("Step `{id}` failed. {message} {}", interruption.unwrap_or_default());
                    return Err(Refusal { code: Code::MethodFailed, message: message.trim_end().to_owned(), policies });
                }
            }
        }
        Ok(())
    }

    /// Keeps what `part` gives for each path of the step at `index` that is referred to, and drops what no later step needs.
    fn keep(&mut self, index: usize, part: impl Fn(&[String]) -> Option<JsonBuf>) {
        let needed_until = &self.needed_until;
        self.scope.steps.retain(|kept, _| needed_until.get(kept).is_some_and(|last| *last > index));
        let wanted = needed_until.keys().filter(|(step, _)| *step == index);
        self.scope.steps.extend(wanted.filter_map(|&(step, path)| Some(((step, path), part(path)?))));
    }

    /// All the attempts of one step. Its polls share one budget of retries.
    async fn step(&self, step: &Step, attempts: &mut u32) -> Result<JsonBuf, Failure> {
        let args = step.args.render(&self.scope, MESSAGE_BYTES)?;
        let (mut polls, mut failures, mut last_sent) = (0, 0, None);
        loop {
            *attempts += 1;
            let again = if *attempts > 1 { format!(", attempt {attempts}") } else { String::new() };
            self.host.progress(format!(
                "Step {} of {}: {}{again}",
                self.report.trace.len() + 1,
                self.method.steps.len(),
                step.id
            ));
            let failure = match self.host.call(step, args.clone(), step.timeout, self.deadline).await {
                // The refusal may quote the arguments, and those may come from an earlier step's result.
                Err(refusal) if refusal.code == Code::InvalidArguments && step.on_error == OnError::Gap => {
                    Refusal::invalid("The step's arguments were refused; the ledger says why. Nothing was sent.").into()
                }
                Err(refusal) => refusal.into(),
                Ok(result) if crate::tool::is_error(result.view()) => Failure::of_tool(result.view()),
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
                        Failure { reason: Reason::PollExhausted, message, policies: Vec::new(), child_text: None }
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

    fn output(&self) -> Result<JsonBuf, Refusal> {
        let output = self.method.output.render(&self.scope, self.method.max_output_bytes);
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
        if let Some(Err(violations)) =
            self.method.output_schema.as_ref().map(|schema| schema.check("output", output.view()))
        {
            let message = format!("Every step ran, but the output does not fit outputSchema: {violations}.");
            return Err(Refusal::new(violations.code(Code::MethodFailed), message));
        }
        Ok(output)
    }
}

impl Poll {
    fn is_met_by(&self, result: Json<'_>) -> bool {
        let found = template::path(&self.path).ok().and_then(|path| template::in_result(result, &path));
        found.is_some_and(|found| found.view().canonical().json == self.equals.view().canonical().json)
    }
}
