//! An index of the ledger in blocks of records, so that a job on a few records need not read the others.
//!
//! It holds nothing that the ledger does not, and whoever needs it brings it up to date. No gateway does.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use time::UtcDateTime;

use super::policies::stated_policy;
use super::scan::Scan;
use super::store::Store;
use crate::core::chain::{ChainHead, SealedRecord};
use crate::core::digest::Digest;
use crate::core::error::Result;
use crate::core::history::totals::{Millis, millis};
use crate::core::json::{Json, JsonBuf};

const FILE: &str = "index";
/// An index of another version is ignored, and made anew.
const VERSION: u32 = 1;
const BLOCK_RECORDS: u64 = 1_024;

#[derive(Serialize, Deserialize)]
pub struct BlockIndex {
    version: u32,
    /// How many records had been cut from the ledger's start.
    missing: u64,
    /// The head that the last block leads to.
    end: (u64, Digest),
    blocks: Vec<Block>,
    /// The `seq` of each policy's first record.
    policies: BTreeMap<Digest, u64>,
}

#[derive(Serialize, Deserialize)]
struct Block {
    records: Range<u64>,
    /// A clock can jump, so these need not be the times of its first and last record.
    earliest: Millis,
    latest: Millis,
    /// The first record that any of these refers to, as an outcome does to its decision.
    refers_to: u64,
}

impl BlockIndex {
    /// The index of all that `scan` can read. It checks the chain of the records that are new to it, and leaves `scan` at the end.
    pub fn current(store: &dyn Store, scan: &mut Scan) -> Result<Self> {
        let mut index = match Self::stored(store) {
            Some(index) if scan.go_on_from(&index.head())? && scan.chain.missing() == index.missing => index,
            _ => {
                scan.rewind()?;
                Self {
                    version: VERSION,
                    missing: 0,
                    end: (scan.chain.end.next_seq, scan.chain.end.hash.clone()),
                    blocks: Vec::new(),
                    policies: BTreeMap::new(),
                }
            }
        };
        index.blocks.retain(|block| block.records.end > scan.chain.pruned);
        let blocks_before = index.blocks.len().max(1);
        while let Some(record) = scan.next_record()? {
            index.take(&record);
        }
        index.missing = scan.chain.missing();
        if index.blocks.len() > blocks_before {
            index.store(store);
        }
        Ok(index)
    }

    /// It is stored as a line with its digest, and a line of JSON.
    fn stored(store: &dyn Store) -> Option<Self> {
        let text = String::from_utf8(store.read_side_file(FILE).ok()??).ok()?;
        let (digest, json) = text.split_once('\n')?;
        let index: Self = serde_json::from_str(json).ok()?;
        (index.version == VERSION && Digest::of(&[json]).as_str() == digest).then_some(index)
    }

    /// A ledger may be read where nothing can be written. That only costs time.
    fn store(&self, store: &dyn Store) {
        let json = JsonBuf::of(self);
        let text = format!("{}\n{}", Digest::of(&[json.text()]), json.text());
        if let Err(error) = store.write_side_file(FILE, text.as_bytes()) {
            tracing::info!("the ledger's index is not kept: {error}");
        }
    }

    fn head(&self) -> ChainHead {
        let (next_seq, hash) = self.end.clone();
        ChainHead { next_seq, hash }
    }

    fn take(&mut self, record: &SealedRecord) {
        let seq = record.seq;
        let time = millis(record.timestamp.time());
        let refers_to = referred_to(record.json()).min().unwrap_or(seq);
        match self.blocks.last_mut().filter(|_| !seq.is_multiple_of(BLOCK_RECORDS)) {
            Some(block) => {
                block.records.end = seq + 1;
                block.earliest = block.earliest.min(time);
                block.latest = block.latest.max(time);
                block.refers_to = block.refers_to.min(refers_to);
            }
            None => self.blocks.push(Block {
                records: seq..seq + 1,
                earliest: time,
                latest: time,
                refers_to,
            }),
        }
        if let Some(policy) = stated_policy(record) {
            self.policies.entry(policy).or_insert(seq);
        }
        self.end = (seq + 1, record.hash.clone());
    }

    /// A run of records such that all before it are stamped before `since`, and all after it are stamped after `until`.
    pub fn around(&self, since: Option<UtcDateTime>, until: Option<UtcDateTime>) -> Range<u64> {
        let is_late_enough = |block: &&Block| since.is_none_or(|since| block.latest >= millis(since));
        let is_early_enough = |block: &&Block| until.is_none_or(|until| block.earliest <= millis(until));
        let first = self.blocks.iter().find(is_late_enough);
        let last = self.blocks.iter().rfind(is_early_enough);
        first.map_or(self.end.0, |block| block.records.start)..last.map_or(0, |block| block.records.end)
    }

    /// The next run of records, from `from` on, of which one may refer to the record `seq` or an earlier one.
    pub fn next_referring_to(&self, seq: u64, from: u64) -> Option<Range<u64>> {
        let passed = self.blocks.partition_point(|block| block.records.end <= from);
        let block = self.blocks.iter().skip(passed).find(|block| block.refers_to <= seq)?;
        Some(block.records.start.max(from)..block.records.end)
    }

    /// The `seq` of the first record that states `policy`.
    pub fn policy_seq(&self, policy: &Digest) -> Option<u64> {
        self.policies.get(policy).copied()
    }
}

/// The `seq` of each earlier record that the record in `line` is about.
pub fn referred_to(line: Json<'_>) -> impl Iterator<Item = u64> {
    let [calls, single @ ..] = line.pick(["calls", "call", "held", "confirms", "run"]);
    let numbers = single
        .into_iter()
        .flatten()
        .chain(calls.into_iter().flat_map(Json::items));
    numbers.filter_map(|number| Some(number.as_number()? as u64))
}
