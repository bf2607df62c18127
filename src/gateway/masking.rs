//! Masking credentials in all that goes back to a caller.

use std::sync::Arc;

use serde::Serialize;

use super::Gateway;
use super::reply::{Body, MaskedResult, Reply};
use crate::children::{Progress, ProgressSink};
use crate::core::json::{Json, JsonBuf};
use crate::core::limits::KIB;
use crate::core::text::cut;
use crate::ledger::{DecisionRef, ResultDigest};
use crate::refusal::Refusal;
use crate::{tool, workers};

const MESSAGE_BYTES: usize = 16 * KIB;
const PROGRESS_BYTES: usize = 4 * KIB;

impl Gateway {
    pub(super) async fn mask_result(&self, result: JsonBuf) -> MaskedResult {
        let masker = self.settings.masker.clone();
        let redact_patterns = self.settings.redact_patterns;
        let (result, held_a_credential) = workers::run_by_size(result.text().len(), move || {
            let masked = masker.masked(result.view(), redact_patterns);
            let held_a_credential = masked.is_some();
            let json = masked.unwrap_or(result);
            let is_error = tool::is_error(json.view());
            (
                MaskedResult {
                    digest: ResultDigest::of(json.view()),
                    is_error,
                    json,
                },
                held_a_credential,
            )
        })
        .await;
        if held_a_credential {
            self.mask_guard.note();
        }
        result
    }

    /// A sink that masks a child's progress on its way to `sink`.
    pub(super) fn masked_progress(&self, sink: ProgressSink) -> ProgressSink {
        let masker = self.settings.masker.clone();
        let redact_patterns = self.settings.redact_patterns;
        Arc::new(move |report: Progress| {
            let masked = report
                .message
                .as_deref()
                .map(|text| masker.message(text, redact_patterns));
            sink(Progress {
                message: masked.map(|text| cut(&text, PROGRESS_BYTES).into_owned()),
                ..report
            });
        })
    }

    /// A schema, masked but for the names in it.
    pub(super) fn masked_schema(&self, schema: Json<'_>) -> JsonBuf {
        self.settings
            .masker
            .definition(schema.compact().view(), self.settings.redact_patterns)
    }

    /// A message for a client, masked and cut to a size that a model can take.
    pub fn masked_text(&self, message: &str) -> String {
        cut(
            &self.settings.masker.message(message, self.settings.redact_patterns),
            MESSAGE_BYTES,
        )
        .into_owned()
    }

    fn masked_refusal(&self, refusal: Refusal) -> Refusal {
        let similar_names = refusal
            .similar_names
            .iter()
            .map(|name| self.masked_text(name))
            .collect();
        Refusal {
            cause: self.masked_text(&refusal.cause),
            similar_names,
            ..refusal
        }
    }

    /// `decision` is the refusal's record, if it has one.
    pub(super) fn refusal_reply(&self, refusal: Refusal, decision: Option<DecisionRef>) -> Reply {
        Reply::new(Body::Refused(self.masked_refusal(refusal)), decision)
    }

    /// A result of our own. With `failure`, it is an error that still has facts to tell.
    ///
    /// The texts among the `facts` must be masked already. Their names and our own words are never masked.
    pub(super) fn own_reply(
        &self,
        facts: &impl Serialize,
        failure: Option<Refusal>,
        decision: Option<DecisionRef>,
    ) -> Reply {
        let facts = JsonBuf::of(facts);
        match failure {
            Some(refusal) => Reply::new(Body::Failed(facts, self.masked_refusal(refusal)), decision),
            None => Reply::new(Body::Own(facts), decision),
        }
    }
}
