//! Tool results, as a client gets them. Every one has been masked.

use serde::Serialize;
use serde_json::json;

use super::Gateway;
use crate::json::{Json, JsonBuf, Kind};
use crate::ledger::{DecisionRef, ResultDigest};
use crate::limits::KIB;
use crate::refusal::Refusal;
use crate::{text, tool, workers};

const RECORD_KEY: &str = "io.metamcp/record";
const RESTARTED_KEY: &str = "io.metamcp/restarted";

pub struct Reply {
    /// A child's result, or the facts of our own.
    body: Body,
    /// The decision, if one was recorded.
    decision_ref: Option<DecisionRef>,
    /// The servers that have been restarted since they last gave this caller a result.
    pub(super) restarted: Vec<String>,
}

enum Body {
    Relayed(Relayed),
    Own(JsonBuf),
    Refused(Refusal),
    /// A failed run: its report, and why.
    Failed(JsonBuf, Refusal),
}

/// A child's result, masked.
pub(super) struct Relayed {
    json: JsonBuf,
    pub is_error: bool,
    pub digest: ResultDigest,
}

impl Gateway {
    pub(super) async fn relay(&self, result: JsonBuf) -> Relayed {
        let (masker, redact_patterns) = (self.settings.masker.clone(), self.settings.redact_patterns);
        let (relayed, is_masked) = workers::sized(result.text().len(), move || {
            let masked = masker.masked(result.view(), redact_patterns);
            let is_masked = masked.is_some();
            let json = masked.unwrap_or(result);
            let is_error = tool::is_error(json.view());
            (Relayed { digest: ResultDigest::of(json.view()), is_error, json }, is_masked)
        })
        .await;
        if is_masked {
            self.mask_guard.note();
        }
        relayed
    }

    /// A schema, masked but for the names in it.
    pub(super) fn masked_schema(&self, schema: Json<'_>) -> JsonBuf {
        self.settings.masker.definition(schema.compact().view(), self.settings.redact_patterns)
    }

    /// A message for a client, masked and cut to a size that a model can take.
    pub fn masked_text(&self, message: &str) -> String {
        text::cut(&self.settings.masker.message(message, self.settings.redact_patterns), 16 * KIB).into_owned()
    }

    fn masked(&self, refusal: Refusal) -> Refusal {
        Refusal { message: self.masked_text(&refusal.message), ..refusal }
    }

    pub(super) fn refusal(&self, refusal: Refusal, decision_ref: Option<DecisionRef>) -> Reply {
        Reply::new(Body::Refused(self.masked(refusal)), decision_ref)
    }

    /// A result of our own. With `failure`, it is an error that still has facts to tell.
    ///
    /// The texts among the `facts` must be masked already. Their names and our own words are never masked.
    pub(super) fn report(
        &self,
        facts: &impl Serialize,
        failure: Option<Refusal>,
        decision_ref: Option<DecisionRef>,
    ) -> Reply {
        let facts = JsonBuf::of(facts);
        match failure {
            Some(refusal) => Reply::new(Body::Failed(facts, self.masked(refusal)), decision_ref),
            None => Reply::new(Body::Own(facts), decision_ref),
        }
    }
}

impl Reply {
    fn new(body: Body, decision_ref: Option<DecisionRef>) -> Self {
        Self { body, decision_ref, restarted: Vec::new() }
    }

    pub(super) fn relayed(result: Relayed, decision_ref: DecisionRef, restarted: Option<String>) -> Self {
        Self { restarted: Vec::from_iter(restarted), ..Self::new(Body::Relayed(result), Some(decision_ref)) }
    }

    pub fn is_tool_error(&self) -> bool {
        matches!(self.body, Body::Relayed(Relayed { is_error: true, .. }))
    }

    /// Why the gateway gives no result, if so. A tool's own error is a result.
    pub fn refusal(&self) -> Option<&Refusal> {
        match &self.body {
            Body::Refused(refusal) | Body::Failed(_, refusal) => Some(refusal),
            Body::Relayed(_) | Body::Own(_) => None,
        }
    }

    /// The child's result or our own facts, with nothing added.
    pub fn facts(&self) -> Option<Json<'_>> {
        match &self.body {
            Body::Relayed(Relayed { json, .. }) | Body::Own(json) | Body::Failed(json, _) => Some(json.view()),
            Body::Refused(_) => None,
        }
    }

    pub(super) fn into_facts(self) -> Result<JsonBuf, Refusal> {
        match self.body {
            Body::Relayed(Relayed { json, .. }) | Body::Own(json) => Ok(json),
            Body::Refused(refusal) | Body::Failed(_, refusal) => Err(refusal),
        }
    }

    /// The MCP result. Before 2026-07-28 a client takes `objects_only` as structured content, so any other is wrapped.
    pub fn into_result(self, objects_only: bool) -> JsonBuf {
        let result = match self.body {
            Body::Relayed(result) => result.json,
            Body::Own(facts) => own(facts.text(), facts.view(), false),
            Body::Refused(refusal) => {
                own(&refusal.to_string(), JsonBuf::object([("error", JsonBuf::of(&refusal).view())]).view(), true)
            }
            Body::Failed(facts, _) => own(facts.text(), facts.view(), true),
        };
        let [content, structured, meta] = result.view().pick(["content", "structuredContent", "_meta"]);
        let is_empty = content.is_none_or(|content| {
            content.present().is_none() || content.kind() == Kind::Array && content.items().next().is_none()
        });
        let structured = structured.and_then(Json::present);
        let mut new_content =
            structured.filter(|_| is_empty).map(|structured| text_content(structured.compact().text()));
        let wrapped = structured.filter(|structured| objects_only && structured.kind() != Kind::Object);
        // Whatever a child put under our keys is replaced, so it cannot point a caller at another record.
        let mut meta = self.decision_ref.map(|DecisionRef { seq, hash, .. }| {
            let record = JsonBuf::of(&json!({"seq": seq, "hash": hash}));
            let own = meta.map(|meta| meta.with(RESTARTED_KEY, None));
            own.as_ref().map_or(Json::EMPTY_OBJECT, JsonBuf::view).with(RECORD_KEY, Some(record.view()))
        });
        if !self.restarted.is_empty() {
            let notice = text_content(&format!(
                "metamcp: {} was restarted since your last call to it, so whatever it held in memory, such as open pages, is gone.",
                text::quoted(&self.restarted)
            ));
            let blocks = new_content.as_ref().map(JsonBuf::view).or(content).into_iter().flat_map(Json::items);
            new_content = Some(JsonBuf::of(&blocks.chain(notice.view().items()).collect::<Vec<_>>()));
            meta = meta.map(|meta| meta.view().with(RESTARTED_KEY, Some(JsonBuf::of(&self.restarted).view())));
        }
        let wrapped = wrapped.map(|structured| JsonBuf::object([("result", structured)]));
        let changes = [("content", new_content), ("structuredContent", wrapped), ("_meta", meta)];
        changes.iter().fold(result, |result, (key, value)| {
            value.as_ref().map(|value| result.view().with(key, Some(value.view()))).unwrap_or(result)
        })
    }
}

fn own(text: &str, structured: Json<'_>, is_error: bool) -> JsonBuf {
    JsonBuf::object([
        ("content", text_content(text).view()),
        ("structuredContent", structured),
        ("isError", JsonBuf::of(&is_error).view()),
    ])
}

fn text_content(text: &str) -> JsonBuf {
    JsonBuf::of(&json!([{"type": "text", "text": text}]))
}
