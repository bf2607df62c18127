//! Tool results, as a client gets them. Every one has been masked.

use serde::Serialize;

use super::confirm::Question;
use crate::core::digest::Digest;
use crate::core::json::{Json, JsonBuf, Kind, word};
use crate::core::text;
use crate::ledger::{DecisionRef, ResultDigest};
use crate::refusal::Refusal;
use crate::tool::content_with_text;

const RECORD_KEY: &str = "io.metamcp/record";
const RESTARTED_KEY: &str = "io.metamcp/restarted";

pub struct Reply {
    /// A child's result, or the facts of our own.
    body: Body,
    /// The decision, if one was recorded.
    decision: Option<DecisionRef>,
    /// The servers that have been restarted since they last gave this caller a result.
    pub(super) restarted: Vec<String>,
}

pub(super) enum Body {
    Relayed(MaskedResult),
    Own(JsonBuf),
    Refused(Refusal),
    /// A failed run: its report, and why.
    Failed(JsonBuf, Refusal),
    /// No result yet: the client is to ask its user, and send the call again.
    Question(Question, Refusal),
}

/// A child's result, masked.
pub(super) struct MaskedResult {
    pub json: JsonBuf,
    pub is_error: bool,
    pub digest: ResultDigest,
}

impl Reply {
    pub(super) fn new(body: Body, decision: Option<DecisionRef>) -> Self {
        Self {
            body,
            decision,
            restarted: Vec::new(),
        }
    }

    pub(super) fn relayed(result: MaskedResult, decision: DecisionRef, restarted: Option<String>) -> Self {
        Self {
            restarted: Vec::from_iter(restarted),
            ..Self::new(Body::Relayed(result), Some(decision))
        }
    }

    pub fn is_tool_error(&self) -> bool {
        matches!(self.body, Body::Relayed(MaskedResult { is_error: true, .. }))
    }

    pub(super) fn decision(&self) -> Option<&DecisionRef> {
        self.decision.as_ref()
    }

    /// A refusal's code, or `tool_error`.
    pub(super) fn failure(&self) -> Option<String> {
        let code = self.refusal().map(|refusal| word(&refusal.code));
        code.or_else(|| self.is_tool_error().then(|| "tool_error".to_owned()))
    }

    /// Why the gateway gives no result, if so. A tool's own error is a result.
    pub fn refusal(&self) -> Option<&Refusal> {
        match &self.body {
            Body::Refused(refusal) | Body::Failed(_, refusal) | Body::Question(_, refusal) => Some(refusal),
            Body::Relayed(_) | Body::Own(_) => None,
        }
    }

    /// What the client must ask its user before the call can go on, if anything.
    pub fn question(&self) -> Option<&Question> {
        match &self.body {
            Body::Question(question, _) => Some(question),
            _ => None,
        }
    }

    /// The child's result or our own facts, with nothing added.
    pub fn facts(&self) -> Option<Json<'_>> {
        match &self.body {
            Body::Relayed(MaskedResult { json, .. }) | Body::Own(json) | Body::Failed(json, _) => Some(json.view()),
            Body::Refused(_) | Body::Question(..) => None,
        }
    }

    pub(super) fn into_facts(self) -> Result<JsonBuf, Refusal> {
        match self.body {
            Body::Relayed(MaskedResult { json, .. }) | Body::Own(json) => Ok(json),
            Body::Refused(refusal) | Body::Failed(_, refusal) | Body::Question(_, refusal) => Err(refusal),
        }
    }

    /// The MCP result. Before 2026-07-28 a client takes `objects_only` as structured content, so any other is wrapped.
    pub fn into_result(self, objects_only: bool) -> JsonBuf {
        let result = match self.body {
            Body::Relayed(result) => result.json,
            Body::Own(facts) => own(facts.text(), facts.view(), false),
            Body::Refused(refusal) | Body::Question(_, refusal) => own(
                &refusal.to_string(),
                JsonBuf::object([("error", JsonBuf::of(&refusal).view())]).view(),
                true,
            ),
            Body::Failed(facts, _) => own(facts.text(), facts.view(), true),
        };
        let [content, structured, meta] = result.view().pick(["content", "structuredContent", "_meta"]);
        let structured = structured.and_then(Json::present);
        let needs_wrapping = |structured: &Json<'_>| objects_only && structured.kind() != Kind::Object;
        let changes = [
            (
                "content",
                content.is_some(),
                changed_content(content, structured, &self.restarted),
            ),
            (
                "structuredContent",
                true,
                structured
                    .filter(needs_wrapping)
                    .map(|value| JsonBuf::object([("result", value)])),
            ),
            (
                "_meta",
                meta.is_some(),
                self.decision
                    .map(|decision| with_our_meta(meta, &decision, &self.restarted)),
            ),
        ];
        let mut result = result;
        for (key, is_there, value) in changes {
            result = match value {
                Some(value) if is_there => result.view().with(key, Some(value.view())),
                Some(value) => result.with_new(key, value.view()),
                None => result,
            };
        }
        result
    }
}

/// `None` if the result's own `content` will do. Some clients show the model nothing else, so it must not be empty.
fn changed_content(content: Option<Json<'_>>, structured: Option<Json<'_>>, restarted: &[String]) -> Option<JsonBuf> {
    let is_empty = match content.and_then(Json::present) {
        Some(content) => content.kind() == Kind::Array && content.items().next().is_none(),
        None => true,
    };
    let filled = structured
        .filter(|_| is_empty)
        .map(|structured| content_with_text(None, structured.compact().text()));
    if restarted.is_empty() {
        return filled;
    }
    let notice = format!(
        "metamcp: {} was restarted since your last call to it, so whatever it held in memory, such as open pages, is gone.",
        text::quoted(restarted)
    );
    let content = filled.as_ref().map(JsonBuf::view).or(content);
    Some(content_with_text(content, &notice))
}

/// Whatever a child put under our keys is replaced, so that it cannot point a caller at another record.
fn with_our_meta(childs: Option<Json<'_>>, decision: &DecisionRef, restarted: &[String]) -> JsonBuf {
    #[derive(Serialize)]
    struct Record<'a> {
        seq: u64,
        hash: &'a Digest,
    }
    let record = JsonBuf::of(&Record {
        seq: decision.position.seq,
        hash: &decision.position.hash,
    });
    let meta = childs
        .unwrap_or(Json::EMPTY_OBJECT)
        .with(RECORD_KEY, Some(record.view()));
    let restarted = (!restarted.is_empty()).then(|| JsonBuf::of(&restarted));
    if childs.is_none() && restarted.is_none() {
        return meta;
    }
    meta.view().with(RESTARTED_KEY, restarted.as_ref().map(JsonBuf::view))
}

fn own(text: &str, structured: Json<'_>, is_error: bool) -> JsonBuf {
    JsonBuf::object([
        ("content", content_with_text(None, text).view()),
        ("structuredContent", structured),
        ("isError", JsonBuf::of(&is_error).view()),
    ])
}
