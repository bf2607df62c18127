//! Why a step gave no result.

use super::report::Reason;
use crate::core::json::Json;
use crate::refusal::{Audience, Code, Delivery, Refusal};

pub struct Failure {
    pub reason: Reason,
    /// In our own words: a gap flows into later steps and the output, so it never quotes a child.
    explanation: String,
    delivery: Delivery,
    /// Whether this attempt was not sent, and an earlier one of the same step was.
    follows_a_sent_attempt: bool,
    pub policies: Vec<String>,
    pub child_text: Option<String>,
}

impl Failure {
    pub fn new(reason: Reason, delivery: Delivery, explanation: impl Into<String>) -> Self {
        Self {
            reason,
            explanation: explanation.into(),
            delivery,
            follows_a_sent_attempt: false,
            policies: Vec::new(),
            child_text: None,
        }
    }

    pub fn of_refusal(refusal: Refusal, audience: Audience) -> Self {
        let explanation = match refusal.code {
            Code::Unavailable => "The server could not be reached; `mcp_call` shows why.".to_owned(),
            Code::OutcomeUnknown => {
                "The call was sent, and no usable answer came. It may have taken effect.".to_owned()
            }
            Code::ChildError => "The server answered with a protocol error.".to_owned(),
            _ => refusal.explanation(audience),
        };
        Self {
            child_text: (refusal.code == Code::ChildError).then(|| refusal.message()),
            policies: refusal.policies,
            ..Self::new(Reason::Refused(refusal.code), refusal.delivery, explanation)
        }
    }

    /// `result` is one that says `isError`.
    pub fn of_tool(result: Json<'_>) -> Self {
        let blocks = result.get("content").into_iter().flat_map(Json::items);
        let mut said = blocks
            .filter_map(|block| block.get_str("text"))
            .collect::<Vec<_>>()
            .join("\n");
        if said.is_empty() {
            said = result
                .get("structuredContent")
                .map(|facts| facts.compact().into_text())
                .unwrap_or_default();
        }
        Self {
            child_text: Some(said).filter(|said| !said.is_empty()),
            ..Self::new(Reason::ToolError, Delivery::Sent, "The tool reported an error.")
        }
    }

    pub fn was_sent(&self) -> bool {
        self.delivery == Delivery::Sent
    }

    /// An attempt that was not sent must not hide an earlier one that was, and that failed for the reason `earlier`.
    pub fn note_earlier_attempt(&mut self, earlier: Reason) {
        self.follows_a_sent_attempt = true;
        if earlier == Reason::Refused(Code::OutcomeUnknown) && self.reason == Reason::Refused(Code::Unavailable) {
            self.reason = earlier;
        }
    }

    pub fn message(&self) -> String {
        let explanation = &self.explanation;
        match self.delivery {
            _ if self.follows_a_sent_attempt => {
                format!("{explanation} An earlier attempt was sent, and may have taken effect.")
            }
            Delivery::NotSent => format!("{explanation} Nothing was sent."),
            Delivery::Sent | Delivery::NotACall => explanation.clone(),
        }
    }
}
