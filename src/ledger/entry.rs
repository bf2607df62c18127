//! The bodies of the records that the gateway writes. Whatever replay does not need is masked, then cut to fit.

use std::borrow::Cow;
use std::time::Duration;

use serde::Serialize;

use super::record::{NAME_BYTES, NAMES, Status, Verdict, recorded_reasons};
use super::writer::{DecisionRef, Settings};
use crate::json::Json;
use crate::limits::{KIB, MIB};
use crate::policy::{Arguments, Evaluation};
use crate::refusal::{Code, Refusal};
use crate::text;

const ERROR_BYTES: usize = 2 * KIB;
const ARGS_BYTES: usize = 8 * MIB;

/// Who tried what.
#[derive(Clone, Copy, Default)]
pub struct Attempt<'a> {
    /// `mcp_call`, `mcp_run` or `mcp_discover`.
    pub tool: &'static str,
    pub principal: &'a str,
    pub client: Option<&'a str>,
    pub server: Option<&'a str>,
    pub child_tool: Option<&'a str>,
    pub method: Option<&'a str>,
    pub method_digest: Option<&'a str>,
    /// For a step: its run's decision, and its id.
    pub step: Option<(&'a DecisionRef, &'a str)>,
    pub args: Option<&'a Arguments>,
}

/// How an allowed attempt ended.
pub struct Completion<'a> {
    pub status: Status,
    pub duration: Duration,
    pub result: Option<&'a ResultDigest>,
    /// Our own words, never a child's.
    pub error: Option<&'a str>,
}

/// What the ledger keeps of a result.
pub struct ResultDigest {
    digest: String,
    bytes: usize,
}

impl ResultDigest {
    pub fn of(masked: Json<'_>) -> Self {
        let canonical = masked.canonical();
        Self { bytes: canonical.json.text().len(), digest: canonical.digest() }
    }
}

/// What a decision and its outcome both name.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Subject {
    #[serde(skip_serializing_if = "Option::is_none")]
    child_tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<String>,
    tool: &'static str,
}

/// All of a decision but its `request`, which is JSON text already.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Decision<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    arg_names: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args_digest: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<Code>,
    decision: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    instance: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    method_digest: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<&'a str>,
    principal: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasons: Option<Vec<Cow<'a, str>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    success: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_digest: Option<&'a str>,
    #[serde(flatten)]
    pub subject: Subject,
}

impl<'a> Decision<'a> {
    /// With no `refusal` it allows. A refusal with `evaluation` is a denial, and one without them a rejection.
    pub fn new(
        settings: &Settings,
        instance: &'a str,
        attempt: Attempt<'a>,
        evaluation: Option<&'a Evaluation>,
        refusal: Option<&'a Refusal>,
    ) -> Self {
        let fit = |text: &str, max| text::cut(&settings.masker.text_and_patterns(text), max).into_owned();
        // Beside a request, a name must match it exactly. Elsewhere it is whatever the caller typed.
        let exact = evaluation.is_some() || refusal.is_none();
        let name = |name: Option<&str>| name.map(|name| if exact { name.to_owned() } else { fit(name, NAME_BYTES) });
        let arg_names = attempt.args.map(|args| {
            let mut names: Vec<_> = args.json().members().take(NAMES).map(|(name, _)| fit(&name, NAME_BYTES)).collect();
            names.sort();
            names
        });
        let args = attempt
            .args
            .filter(|_| settings.record_args)
            .map(|args| text::cut(settings.masker.json(args.json().to_buf(), true).text(), ARGS_BYTES).into_owned());
        let reasons = evaluation
            .map(|evaluation| &evaluation.reasons)
            .or(refusal.map(|refusal| &refusal.policies).filter(|names| !names.is_empty()));
        Self {
            arg_names,
            args,
            args_digest: attempt.args.map(Arguments::digest),
            client: attempt.client.map(|client| fit(client, NAME_BYTES)),
            code: refusal.map(|refusal| refusal.code),
            decision: match (refusal, evaluation) {
                (None, _) => Verdict::Allow,
                (Some(_), Some(_)) => Verdict::Deny,
                (Some(_), None) => Verdict::Reject,
            },
            error: refusal.map(|refusal| fit(&refusal.message, ERROR_BYTES)),
            instance,
            method_digest: attempt.method_digest,
            policy: evaluation.map(|evaluation| evaluation.policy.digest.as_str()),
            principal: attempt.principal,
            reasons: reasons.map(|names| recorded_reasons(names)),
            run: attempt.step.map(|(run, _)| run.seq),
            step: attempt.step.map(|(_, id)| text::cut(id, NAME_BYTES)),
            success: refusal.map(|_| false),
            tool_digest: evaluation.and_then(|evaluation| evaluation.tool_digest.as_deref()),
            subject: Subject {
                child_tool: name(attempt.child_tool),
                method: name(attempt.method),
                server: name(attempt.server),
                tool: attempt.tool,
            },
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outcome<'a> {
    call: u64,
    #[serde(rename = "duration_ms")]
    duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_digest: Option<&'a str>,
    status: Status,
    success: bool,
    #[serde(flatten)]
    subject: &'a Subject,
}

impl<'a> Outcome<'a> {
    pub fn new(settings: &Settings, call: u64, subject: &'a Subject, ending: &Completion<'a>) -> Self {
        Self {
            call,
            duration_ms: u32::try_from(ending.duration.as_millis()).unwrap_or(u32::MAX).into(),
            error: ending
                .error
                .map(|error| text::cut(&settings.masker.text_and_patterns(error), ERROR_BYTES).into_owned()),
            result_bytes: ending.result.map(|result| result.bytes),
            result_digest: ending.result.map(|result| result.digest.as_str()),
            status: ending.status,
            success: matches!(ending.status, Status::Ok | Status::Gaps),
            subject,
        }
    }
}
