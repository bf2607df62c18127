//! How records are hashed and linked. None of this depends on a record's type.

use super::digest::Digest;
use super::json::{Ambiguity, Json, JsonBuf};
use super::limits::EXACT_INTEGER;
use super::record::{Record, RecordError, RecordType};
use super::timestamp::Timestamp;

/// The RFC 6962 leaf prefix, so that a Merkle tree can be built on the same hashes.
const LEAF_PREFIX: &str = "\0";

/// A record in canonical form, whose `hash` is that of its content.
pub struct SealedRecord {
    pub seq: u64,
    pub timestamp: Timestamp,
    pub prev: Digest,
    pub hash: Digest,
    /// An error here leaves the chain whole.
    pub record_type: Result<RecordType, RecordError>,
    json: JsonBuf,
}

/// Why a record does not belong in the chain.
#[derive(Debug, thiserror::Error)]
pub enum ChainError {
    #[error(transparent)]
    Ambiguous(#[from] Ambiguity),
    #[error("it is not a record with a `{0}`")]
    Missing(&'static str),
    #[error("its content does not give its `hash`, so it was changed")]
    WrongHash,
    #[error("its `seq` or `timestamp` is out of range")]
    OutOfRange,
    #[error("record {found} stands where record {expected} should")]
    WrongSeq { found: u64, expected: u64 },
    #[error("its `prev` is not the hash of the record before it")]
    WrongPrev,
}

impl SealedRecord {
    pub fn read(json: Json<'_>) -> Result<Self, ChainError> {
        let json = json.unambiguous()?;
        let [seq, timestamp, prev, hash, r#type] = json.view().pick(["seq", "timestamp", "prev", "hash", "type"]);
        let hash = hash.and_then(Json::as_str).ok_or(ChainError::Missing("hash"))?;
        let prev = prev.and_then(Json::as_str).ok_or(ChainError::Missing("prev"))?;
        let seq = seq.ok_or(ChainError::Missing("seq"))?;
        let timestamp = timestamp
            .and_then(Json::as_str)
            .ok_or(ChainError::Missing("timestamp"))?;

        let (before, from_hash) = split_at_hash(json.view());
        let after = from_hash
            .strip_prefix(&hash_member(&hash))
            .ok_or(ChainError::WrongHash)?;
        let computed = record_hash(before, after);
        if computed.as_str() != hash {
            return Err(ChainError::WrongHash);
        }
        Ok(Self {
            seq: seq
                .as_u64()
                .filter(|seq| *seq < EXACT_INTEGER)
                .ok_or(ChainError::OutOfRange)?,
            timestamp: Timestamp::parse(&timestamp).ok_or(ChainError::OutOfRange)?,
            prev: Digest::stated(prev),
            hash: computed,
            record_type: RecordType::read(r#type),
            json,
        })
    }

    pub fn json(&self) -> Json<'_> {
        self.json.view()
    }

    /// What it says.
    pub fn record(&self) -> Result<Record, RecordError> {
        Record::read(self.record_type.clone()?, self.json())
    }
}

/// A canonical record's text, split where its `hash` member stands or belongs. `prev` always comes after that.
pub fn split_at_hash(record: Json<'_>) -> (&str, &str) {
    let earlier = record
        .pairs()
        .take_while(|(key, _)| key.as_str().is_some_and(|key| &*key < "hash"));
    let earlier_bytes: usize = earlier
        .map(|(key, value)| key.text().len() + value.text().len() + ":,".len())
        .sum();
    record
        .text()
        .split_at_checked("{".len() + earlier_bytes)
        .unwrap_or((record.text(), ""))
}

/// The text that stands between the two parts that [`record_hash`] is given.
pub fn hash_member(hash: &str) -> String {
    [r#""hash":""#, hash, r#"","#].concat()
}

/// The hash of a record, from its canonical text before and after its `hash` member.
pub fn record_hash(before: &str, after: &str) -> Digest {
    Digest::of(&[LEAF_PREFIX, before, after])
}

/// Where a chain ends.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChainHead {
    /// The `seq` of the next record.
    pub next_seq: u64,
    /// The `hash` of the last one.
    pub hash: Digest,
}

impl Default for ChainHead {
    /// The head of an empty ledger.
    fn default() -> Self {
        Self {
            next_seq: 0,
            hash: Digest::zero(),
        }
    }
}

impl ChainHead {
    pub fn after(record: &SealedRecord) -> Self {
        Self {
            next_seq: record.seq + 1,
            hash: record.hash.clone(),
        }
    }

    /// Moves on to `record`, even if it does not follow, so that the record after it is not blamed too.
    pub fn advance(&mut self, record: &SealedRecord) -> Result<(), ChainError> {
        let expected = std::mem::replace(self, Self::after(record));
        if record.seq != expected.next_seq {
            return Err(ChainError::WrongSeq {
                found: record.seq,
                expected: expected.next_seq,
            });
        }
        if record.prev != expected.hash {
            return Err(ChainError::WrongPrev);
        }
        Ok(())
    }
}
