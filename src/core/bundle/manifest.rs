//! What a bundle says of itself. The signature covers this, and through `head`, every record.

use serde::{Deserialize, Serialize};

use super::error::FormError;
use crate::core::chain::ChainHead;
use crate::core::digest::Digest;
use crate::core::json::JsonBuf;
use crate::core::limits::EXACT_INTEGER;
use crate::core::timestamp::Timestamp;

pub const SCHEMA_V1: &str = "metamcp.evidence.v1";
/// The label of a bundle that holds something which the verifier of 2.0.0 would not check. It changes no check here.
pub const SCHEMA_V2: &str = "metamcp.evidence.v2";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Manifest {
    pub schema: String,
    pub generated_at: String,
    /// The hash of the ledger's record 0.
    pub ledger: Digest,
    pub first: u64,
    pub count: u64,
    pub prev: Digest,
    pub head: Digest,
}

impl Manifest {
    pub fn check_form(&self) -> Result<(), FormError> {
        if ![SCHEMA_V1, SCHEMA_V2].contains(&self.schema.as_str()) {
            return Err(FormError::UnknownSchema {
                found: self.schema.clone(),
                known: SCHEMA_V2,
            });
        }
        let is_well_formed = self.end_seq() < EXACT_INTEGER
            && [&self.ledger, &self.prev, &self.head]
                .into_iter()
                .all(Digest::is_well_formed)
            && Timestamp::parse(&self.generated_at).is_some();
        if is_well_formed {
            Ok(())
        } else {
            Err(FormError::MalformedManifest)
        }
    }

    /// What is signed.
    pub fn canonical(&self) -> JsonBuf {
        JsonBuf::of(self).view().canonical().json
    }

    /// The `seq` after the last record.
    pub fn end_seq(&self) -> u64 {
        self.first.saturating_add(self.count)
    }

    /// The chain's head before the first record.
    pub fn start(&self) -> ChainHead {
        ChainHead {
            next_seq: self.first,
            hash: self.prev.clone(),
        }
    }

    /// The chain's head after the last record.
    pub fn end(&self) -> ChainHead {
        ChainHead {
            next_seq: self.end_seq(),
            hash: self.head.clone(),
        }
    }
}
