//! SHA-256 digests.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

const HEX_DIGITS: usize = 64;

/// A digest in lower-case hex. One that was read from a file is only a claim, until it has been compared with one that
/// was computed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Digest(String);

impl Digest {
    /// The digest of `parts`, joined.
    #[expect(clippy::expect_used, reason = "32 bytes are 64 hex digits")]
    pub fn of(parts: &[&str]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update(part);
        }
        // `hex::encode` goes character by character, which takes longer than hashing a short text.
        let mut digits = vec![0; HEX_DIGITS];
        hex::encode_to_slice(hasher.finalize(), &mut digits).expect("the digits fit");
        Self(String::from_utf8(digits).expect("the digits are text"))
    }

    /// What a file claims to be a digest.
    pub fn stated(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// All zeros: the `prev` of a ledger's first record.
    pub fn zero() -> Self {
        Self("0".repeat(HEX_DIGITS))
    }

    pub fn is_well_formed(&self) -> bool {
        self.0.len() == HEX_DIGITS && self.0.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
