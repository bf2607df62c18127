//! What a ledger keeps of the records that have been pruned from it, so that checkpoints and exports can go on.

use serde::{Deserialize, Serialize};

use crate::core::chain::ChainHead;
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::json::Json;

pub const PRUNED_FOLDER: &str = "pruned";
/// The side file that holds it. Writing that is the step that prunes.
pub const PRUNED_FILE: &str = "pruned/head";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pruned {
    /// The hash of record 0.
    pub ledger: Digest,
    /// The `seq` of the first record that is left, and the hash of the one before.
    pub first: u64,
    pub prev: Digest,
    /// The policies whose records are kept. A gateway records a policy once, however long it runs, so all are.
    pub policies: Vec<Digest>,
}

impl Pruned {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Json::parse(&String::from_utf8_lossy(bytes)).map_err(Error::new)?.to()
    }

    pub fn head(&self) -> ChainHead {
        ChainHead {
            next_seq: self.first,
            hash: self.prev.clone(),
        }
    }

    /// The side file that holds the record of a policy.
    pub fn policy_file(policy: &Digest) -> String {
        format!("{PRUNED_FOLDER}/policy-{policy}")
    }
}
