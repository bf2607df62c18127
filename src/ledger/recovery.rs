//! A `recovery` record, as readers see it.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::record::NAME_BYTES;
use crate::error::Result;
use crate::json::Json;
use crate::text::cut;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recovery {
    pub seq: u64,
    pub timestamp: String,
    pub reason: String,
    /// The last record that the gateway knew of when it found the file moved, cut or replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_hash: Option<String>,
    /// Where the bytes that were no record are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// Whether that last record is not in this chain. `None` if the records at hand do not show that.
    #[serde(skip_deserializing)]
    pub lost_records: Option<bool>,
}

impl Recovery {
    /// The `reason` of an outcome whose decision is in an earlier file.
    pub const ORPHAN: &str = "orphan_outcome";

    pub fn read(record: Json<'_>) -> Result<Self> {
        let mut recovery: Self = record.to_lossy()?;
        for text in
            [Some(&mut recovery.reason), recovery.last_hash.as_mut(), recovery.file.as_mut()].into_iter().flatten()
        {
            *text = cut(text, NAME_BYTES).into_owned();
        }
        recovery.lost_records = match recovery.last_seq {
            None => Some(false),
            Some(last) if last >= recovery.seq => Some(true),
            Some(last) if last + 1 == recovery.seq => {
                Some(record.get_str("prev").as_deref() != recovery.last_hash.as_deref())
            }
            Some(_) => None,
        };
        Ok(recovery)
    }
}

impl Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        match (self.last_seq, self.lost_records, &self.file) {
            (Some(last), Some(true), _) => {
                write!(f, ", and records were lost: the gateway had seen a record {last} that this chain lacks")
            }
            (Some(last), Some(false), _) => {
                write!(f, ", and the last record that the gateway had seen, {last}, is in this chain")
            }
            (Some(last), None, _) => write!(f, ", when the last record that the gateway had seen was {last}"),
            (None, _, Some(file)) => write!(f, ", and what was there is set aside in {file}"),
            (None, _, None) => Ok(()),
        }
    }
}
