//! Tool results, as a client gets them. Every one has been masked.

use serde::Serialize;
use serde_json::json;

use super::Gateway;
use crate::json::{Json, JsonBuf, Kind};
use crate::ledger::Receipt;
use crate::limits::KIB;
use crate::refusal::Refusal;
use crate::text;

const RECORD_KEY: &str = "io.metamcp/record";

pub struct Reply {
    /// A child's result, or the facts of our own.
    body: Body,
    /// The decision, if one was recorded.
    receipt: Option<Receipt>,
}

enum Body {
    Relayed(JsonBuf),
    Own(JsonBuf),
    Refused(Refusal),
    /// A failed run: its report, and why.
    Failed(JsonBuf, Refusal),
}

pub fn is_error(result: Json<'_>) -> bool {
    result.get("isError").and_then(Json::as_bool) == Some(true)
}

impl Gateway {
    pub(super) fn mask(&self, json: JsonBuf) -> JsonBuf {
        self.settings.masker.json(json, self.settings.redact_patterns)
    }

    /// A message for a client, masked and cut to a size that a model can take.
    pub fn masked_text(&self, message: &str) -> String {
        let masker = &self.settings.masker;
        text::cut(
            &if self.settings.redact_patterns { masker.text_and_shapes(message) } else { masker.text(message) },
            16 * KIB,
        )
        .into_owned()
    }

    fn masked(&self, refusal: Refusal) -> Refusal {
        Refusal { message: self.masked_text(&refusal.message), ..refusal }
    }

    pub(super) fn refusal(&self, refusal: Refusal, receipt: Option<Receipt>) -> Reply {
        Reply { body: Body::Refused(self.masked(refusal)), receipt }
    }

    /// A result of our own. With `failure`, it is an error that still has facts to tell.
    pub(super) fn report(&self, facts: &impl Serialize, failure: Option<Refusal>, receipt: Option<Receipt>) -> Reply {
        let facts = self.mask(JsonBuf::of(facts));
        Reply {
            body: if let Some(refusal) = failure {
                Body::Failed(facts, self.masked(refusal))
            } else {
                Body::Own(facts)
            },
            receipt,
        }
    }
}

impl Reply {
    pub(super) fn relayed(masked: JsonBuf, receipt: Receipt) -> Self {
        Self { body: Body::Relayed(masked), receipt: Some(receipt) }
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
            Body::Relayed(json) | Body::Own(json) | Body::Failed(json, _) => Some(json.view()),
            Body::Refused(_) => None,
        }
    }

    pub(super) fn into_facts(self) -> Result<JsonBuf, Refusal> {
        match self.body {
            Body::Relayed(json) | Body::Own(json) => Ok(json),
            Body::Refused(refusal) | Body::Failed(_, refusal) => Err(refusal),
        }
    }

    /// The MCP result.
    pub fn into_result(self) -> JsonBuf {
        let result = match self.body {
            Body::Relayed(result) => result,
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
        let copy = structured
            .and_then(Json::present)
            .filter(|_| is_empty)
            .map(|structured| text_content(structured.compact().text()));
        // Whatever a child put under our key is replaced, so it cannot point a caller at another record.
        let meta = self.receipt.map(|Receipt { seq, hash, .. }| {
            meta.unwrap_or(Json::EMPTY_OBJECT)
                .with(RECORD_KEY, Some(JsonBuf::of(&json!({"seq": seq, "hash": hash})).view()))
        });
        let changes = [("content", copy), ("_meta", meta)];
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
