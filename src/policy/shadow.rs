//! What a folder that is on trial would have decided. It never gives a permit.

use serde::{Deserialize, Serialize};

use super::consent::Answers;
use super::gate::{DecisionInputs, Denial, Evaluation};
use super::load::Policy;
use crate::core::approval::consent::Consent;
use crate::core::digest::Digest;
use crate::core::history::amount::Additions;
use crate::core::record::recorded_reasons;

/// The gate's answer in a word. A refusal of the arguments counts as a denial.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ruling {
    Allow,
    /// It is held for a person.
    Ask,
    Deny,
}

/// A decision's `shadow`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShadowDecision {
    pub policy: Digest,
    pub decision: Ruling,
    pub reasons: Vec<String>,
    /// What it adds to the shadow's own history.
    #[serde(default, skip_serializing_if = "Additions::is_empty")]
    pub tallies: Additions,
}

impl Policy {
    /// What this policy makes of a request, which `decide` puts to it. People have given `consent` to that request.
    pub fn shadow(
        &self,
        inputs: DecisionInputs<'_>,
        consent: &Consent,
        decide: impl Fn(&Self, DecisionInputs<'_>) -> Result<Evaluation, Denial>,
    ) -> ShadowDecision {
        let mut decided = decide(
            self,
            DecisionInputs {
                answers: Answers::None,
                ..inputs
            },
        );
        if *consent != Consent::default() {
            match &mut decided {
                // The record that held this call has counted it already.
                Ok(evaluation) => evaluation.additions.clear(),
                Err(_) => {
                    decided = decide(
                        self,
                        DecisionInputs {
                            answers: Answers::Assumed(consent),
                            ..inputs
                        },
                    )
                }
            }
        }
        let (decision, reasons, tallies) = match decided {
            Ok(evaluation) => (Ruling::Allow, evaluation.reasons, evaluation.additions),
            Err(Denial::Held(hold)) => (Ruling::Ask, hold.needs.policies, Additions::new()),
            Err(Denial::ByPolicy { evaluation, .. }) => (Ruling::Deny, evaluation.reasons, Additions::new()),
            Err(_) => (Ruling::Deny, Vec::new(), Additions::new()),
        };
        ShadowDecision {
            policy: self.snapshot().digest.clone(),
            decision,
            reasons: recorded_reasons(&reasons),
            tallies,
        }
    }
}
