//! The bundle of the TypeScript MetaMCP 1.0. Its chain is made at export, so it says nothing about the time before.

use serde::{Deserialize, Serialize};

use crate::core::chain::ChainHead;
use crate::core::digest::Digest;
use crate::core::json::{Json, JsonBuf};

pub const ORIGINAL_SCHEMA: &str = "io.mentu.metamcp.evidence-bundle.v1";
/// In sorted order.
pub const ORIGINAL_MEMBERS: [&str; 7] = [
    "entries",
    "entryCount",
    "generatedAt",
    "genesisHash",
    "headHash",
    "schema",
    "sourceLedger",
];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OriginalEntry {
    pub index: u64,
    pub prev_hash: Digest,
    pub entry: JsonBuf,
    /// Outside the hash, and random in the original.
    id: String,
    pub hash: Digest,
}

impl OriginalEntry {
    /// Makes `line` the next entry after `head`, and moves that on.
    pub fn link(head: &mut ChainHead, line: Json<'_>) -> Self {
        let index = head.next_seq;
        let prev_hash = head.hash.clone();
        let hashed = JsonBuf::object([
            ("index", JsonBuf::of(&index).view()),
            ("prevHash", JsonBuf::of(&prev_hash).view()),
            ("entry", line),
        ]);
        let hash = hashed.view().digest();
        *head = ChainHead {
            next_seq: index + 1,
            hash: hash.clone(),
        };
        Self {
            index,
            prev_hash,
            entry: line.to_buf(),
            id: format!("ev_{index:012}"),
            hash,
        }
    }
}
