//! A call's arguments and result, where they are kept outside the chain.
//!
//! Each has a random salt, and its record has the digest of the salt and the text. So the record fixes the content, and once
//! the salt is erased, no guess can be tried against it.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::digest::Digest;
use super::record::{Decision, Outcome};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Content {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Salted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Salted>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Salted {
    pub salt: Salt,
    /// The canonical form. It is text, so that no JSON tool can change a digit of it.
    pub json: String,
}

/// It is written in hex.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Salt(#[serde(with = "hex")] pub [u8; 32]);

#[derive(Debug, thiserror::Error)]
pub enum ContentError {
    #[error("the kept arguments are not those whose digest is on record")]
    OtherArguments,
    #[error("the kept result is not the one whose digest is on record")]
    OtherResult,
}

impl Salt {
    pub fn digest(&self, text: &str) -> Digest {
        Digest::stated(hex::encode(
            Sha256::new().chain_update(self.0).chain_update(text).finalize(),
        ))
    }
}

impl Salted {
    pub fn digest(&self) -> Digest {
        self.salt.digest(&self.json)
    }
}

impl Content {
    /// Holds each part that is there against the call's records.
    pub fn check(&self, decision: &Decision, outcome: Option<&Outcome>) -> Result<(), ContentError> {
        let differs = |kept: &Option<Salted>, recorded: Option<&Digest>| {
            kept.as_ref().is_some_and(|kept| Some(&kept.digest()) != recorded)
        };
        if differs(&self.args, decision.salted_args()) {
            return Err(ContentError::OtherArguments);
        }
        let salted_outcome = outcome.filter(|outcome| outcome.salted);
        if differs(&self.result, salted_outcome.and_then(|it| it.result_digest.as_ref())) {
            return Err(ContentError::OtherResult);
        }
        Ok(())
    }
}
