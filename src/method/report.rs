//! What a run tells its caller.

use serde::Serialize;

use crate::core::json::JsonBuf;
use crate::refusal::{Code, Refusal};
use crate::secrets::Masker;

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
    pub code: &'static str,
    pub reason: Reason,
    pub step: String,
    pub server: String,
    pub tool: String,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    ToolError,
    PollExhausted,
    #[serde(untagged)]
    Refused(Code),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TraceEntry {
    pub step: String,
    pub server: String,
    pub tool: String,
    pub status: StepStatus,
    pub attempts: u32,
    pub duration_ms: u128,
    /// Why a step did not complete. `outcome_unknown` means that it may have taken effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// What the server said of the step that failed the run, masked. It is no more trustworthy than a result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child_text: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Completed,
    Gap,
    Failed,
}

impl Report {
    /// Masks the output and the messages, which may hold what the caller or the manifest put in. The names stay.
    pub fn mask(&mut self, masker: &Masker, redact_patterns: bool) {
        self.output = self.output.take().map(|output| masker.json(output, redact_patterns));
        let errors = self.error.iter_mut().map(|error| &mut error.cause);
        for message in self.gaps.iter_mut().map(|gap| &mut gap.message).chain(errors) {
            *message = masker.message(message, redact_patterns).into_owned();
        }
    }

    /// Adds to the error what the failed step's server said, as a JSON string, so that its end is plain to see.
    pub fn quote_the_child(&mut self) {
        let said = self.trace.last().and_then(|step| step.child_text.as_ref());
        if let Some((error, said)) = self.error.as_mut().zip(said) {
            error.cause += &format!(" The child server's own text: {}", JsonBuf::of(said).text());
        }
    }
}
