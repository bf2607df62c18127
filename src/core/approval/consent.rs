//! A person's yes, as policy sees it: `context.confirmed` and `context.approval`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::core::json::{Json, JsonBuf};
use crate::core::policy::request::{Reference, Uid};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Consent {
    /// The caller's own client said yes. That is its word, and nobody signs it.
    pub confirmed: bool,
    pub approval: Option<ApprovalFacts>,
}

/// What policy is told of a signed approval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApprovalFacts {
    /// The caller's name if the approver is the caller, and otherwise the approver's.
    pub by: String,
    #[serde(default)]
    pub groups: BTreeSet<String>,
    /// Whether the signature itself shows that someone touched a key.
    #[serde(default)]
    pub presence: bool,
}

impl Consent {
    pub const CONFIRMED: Self = Self {
        confirmed: true,
        approval: None,
    };

    /// `context`, with this consent in place of any that it has.
    pub fn added_to(&self, context: Json<'_>) -> JsonBuf {
        let confirmed = self.confirmed.then(|| JsonBuf::of(&true));
        let approval = self.approval.as_ref().map(ApprovalFacts::to_cedar);
        let context = context.with("confirmed", confirmed.as_ref().map(JsonBuf::view));
        let context = context.view().with("approval", approval.as_ref().map(JsonBuf::view));
        context.view().canonical().json
    }

    /// The consent in a recorded `context`. `None` if it is not written as a gateway writes it.
    pub fn read(context: Json<'_>) -> Option<Self> {
        let [confirmed, approval] = context.pick(["confirmed", "approval"]);
        if confirmed.is_some_and(|confirmed| confirmed.text() != "true") {
            return None;
        }
        Some(Self {
            confirmed: confirmed.is_some(),
            approval: match approval {
                Some(approval) => Some(ApprovalFacts::from_cedar(approval)?),
                None => None,
            },
        })
    }
}

impl ApprovalFacts {
    fn to_cedar(&self) -> JsonBuf {
        let by = JsonBuf::of(&Reference {
            uid: Uid::new("User", &self.by),
        });
        JsonBuf::of(self).view().with("by", Some(by.view()))
    }

    fn from_cedar(json: Json<'_>) -> Option<Self> {
        let facts: Self = json
            .with("by", json.follow(&["by", "__entity", "id"]))
            .view()
            .to()
            .ok()?;
        (facts.to_cedar().view().digest() == json.digest()).then_some(facts)
    }
}
