//! What a `recovery` record means for a reader: whether records were lost.

use std::fmt::{self, Display};

use serde::Serialize;

use super::digest::Digest;
use super::json::word;
use super::record::{RECORDED_NAME_BYTES, Recovery, RecoveryReason};
use super::text::cut;
use super::timestamp::Timestamp;

/// A [`Recovery`] with its place in the chain. Its texts are cut, so that many can be kept.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RecoverySummary {
    pub seq: u64,
    pub timestamp: Timestamp,
    pub reason: RecoveryReason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_hash: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// Whether the record `last_seq` is missing from this chain. `None` if the records at hand do not show that.
    pub lost_records: Option<bool>,
}

impl RecoverySummary {
    /// `seq`, `timestamp` and `prev` are those of the record that holds `recovery`.
    pub fn new(recovery: &Recovery, seq: u64, timestamp: &Timestamp, prev: Option<&Digest>) -> Self {
        let short = |text: &str| cut(text, RECORDED_NAME_BYTES).into_owned();
        Self {
            seq,
            timestamp: timestamp.clone(),
            reason: match &recovery.reason {
                RecoveryReason::Other(reason) => RecoveryReason::Other(short(reason)),
                known => known.clone(),
            },
            last_seq: recovery.last_seq,
            last_hash: recovery
                .last_hash
                .as_ref()
                .map(|hash| Digest::stated(short(hash.as_str()))),
            file: recovery.file.as_deref().map(short),
            bytes: recovery.bytes,
            lost_records: match recovery.last_seq {
                None if recovery.reason == RecoveryReason::Moved => None,
                None => Some(false),
                Some(last) if last >= seq => Some(true),
                Some(last) if last + 1 == seq => Some(prev != recovery.last_hash.as_ref()),
                Some(_) => None,
            },
        }
    }
}

impl Display for RecoverySummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&word(&self.reason))?;
        match (self.last_seq, self.lost_records, &self.file) {
            (Some(last), Some(true), _) => {
                write!(
                    f,
                    ", and records were lost: the gateway had seen a record {last} that this chain lacks"
                )
            }
            (Some(last), Some(false), _) => {
                write!(
                    f,
                    ", and the last record that the gateway had seen, {last}, is in this chain"
                )
            }
            (Some(last), None, _) => write!(f, ", when the last record that the gateway had seen was {last}"),
            (None, None, _) => f.write_str(", and any records after the last closed segment went with it"),
            (None, _, Some(file)) => write!(f, ", and what was there is set aside in {file}"),
            (None, _, None) => Ok(()),
        }
    }
}
