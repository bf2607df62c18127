//! The checkpoints that have had a quorum. For each size, the first is kept for good, since it shows how soon that came.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::tiles::damaged;
use crate::core::error::Result;
use crate::core::json::JsonBuf;
use crate::core::timestamp::Timestamp;
use crate::core::tlog::checkpoint::Checkpoint;
use crate::core::tlog::trust::Trust;
use crate::ledger::store::Store;

/// One side file holds the checkpoints of so many sizes, one to a line.
const SIZES_IN_A_FILE: u64 = 1_024;

/// Beside the note stands what `checkpoint` found in it, for the views that have no trust file.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptCheckpoint {
    pub size: u64,
    pub witnesses: Vec<String>,
    /// `None` if the trust file asked for no quorum.
    pub quorum_at: Option<Timestamp>,
    pub note: String,
}

impl KeptCheckpoint {
    /// With no `trust`, any does.
    pub fn counts_for(&self, trust: Option<&Trust>) -> bool {
        trust.is_none_or(|trust| {
            let cosigned = Checkpoint::parse(&self.note).and_then(|it| trust.check(&it).ok());
            cosigned.is_some_and(|cosigned| cosigned.quorum.is_some())
        })
    }
}

fn file_name(number: u64) -> String {
    format!("tlog/checkpoints/{number}.jsonl")
}

fn read_file(store: &dyn Store, number: u64) -> Result<Vec<KeptCheckpoint>> {
    let bytes = store.read_side_file(&file_name(number))?.unwrap_or_default();
    let checkpoints = serde_json::Deserializer::from_slice(&bytes).into_iter();
    checkpoints.map(|read| read.map_err(|_| damaged(store))).collect()
}

/// Keeps `checkpoint`, unless one of its size is kept.
pub fn keep(store: &dyn Store, checkpoint: &KeptCheckpoint) -> Result<()> {
    let number = checkpoint.size / SIZES_IN_A_FILE;
    let mut kept = read_file(store, number)?;
    let Err(place) = kept.binary_search_by_key(&checkpoint.size, |it| it.size) else {
        return Ok(());
    };
    kept.insert(place, checkpoint.clone());
    let lines: String = kept.iter().map(|it| JsonBuf::of(it).into_text() + "\n").collect();
    store.write_side_file(&file_name(number), lines.as_bytes())
}

/// Those with one of these `sizes`, smallest first. A file is read only when it is reached.
pub fn with_sizes(
    store: &dyn Store,
    sizes: RangeInclusive<u64>,
) -> impl DoubleEndedIterator<Item = Result<KeptCheckpoint>> {
    let numbers = sizes.start() / SIZES_IN_A_FILE..=sizes.end() / SIZES_IN_A_FILE;
    numbers.flat_map(move |number| match read_file(store, number) {
        Ok(kept) => kept.into_iter().filter(|it| sizes.contains(&it.size)).map(Ok).collect(),
        Err(error) => vec![Err(error)],
    })
}
