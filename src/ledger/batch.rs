//! Sealing records: giving each its place in the chain, its canonical text and its hash.

use serde::Serialize;

use crate::core::chain::{ChainHead, SealedRecord, hash_member, record_hash, split_at_hash};
use crate::core::digest::Digest;
use crate::core::json::JsonBuf;
use crate::core::limits::{LEDGER_LINE_BYTES, MIB};
use crate::core::timestamp::Timestamp;

/// Lines that follow a known head, and are appended together.
pub struct Batch {
    start: ChainHead,
    end: ChainHead,
    lines: String,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("the record is over the limit of {} MiB", LEDGER_LINE_BYTES / MIB)]
pub struct RecordTooLarge;

/// A record without its `hash`.
#[derive(Serialize)]
struct Unhashed<'a, R> {
    #[serde(flatten)]
    record: &'a R,
    prev: &'a Digest,
    seq: u64,
    timestamp: &'a Timestamp,
}

impl Batch {
    pub fn after(head: ChainHead) -> Self {
        Self {
            start: head.clone(),
            end: head,
            lines: String::new(),
        }
    }

    /// Adds a [`Record`](crate::core::record::Record), and gives its `seq` and `hash`. The canonical form is made once,
    /// and is both what is hashed and, with the hash put in, what is stored.
    pub fn push(&mut self, record: &impl Serialize, timestamp: &Timestamp) -> Result<(u64, Digest), RecordTooLarge> {
        let seq = self.end.next_seq;
        let canonical = JsonBuf::of(&Unhashed {
            record,
            prev: &self.end.hash,
            seq,
            timestamp,
        })
        .view()
        .canonical()
        .json;
        let (before, after) = split_at_hash(canonical.view());
        let hash = record_hash(before, after);
        let line = [before, &hash_member(hash.as_str()), after, "\n"];
        if line.iter().map(|part| part.len()).sum::<usize>() > LEDGER_LINE_BYTES {
            return Err(RecordTooLarge);
        }
        self.lines.extend(line);
        self.end = ChainHead {
            next_seq: seq + 1,
            hash: hash.clone(),
        };
        Ok((seq, hash))
    }

    /// Adds a `record` that follows, with the very `line` in which another store has it.
    pub fn push_sealed(&mut self, line: &str, record: &SealedRecord) {
        self.lines.extend([line, "\n"]);
        self.end = ChainHead::after(record);
    }

    /// Adds the records of `next`, which follows this batch.
    pub fn extend(&mut self, next: &Self) {
        self.lines += &next.lines;
        self.end = next.end.clone();
    }

    /// The head that the batch follows.
    pub fn start(&self) -> &ChainHead {
        &self.start
    }

    /// The head that it leads to.
    pub fn end(&self) -> &ChainHead {
        &self.end
    }

    /// One record to a line.
    pub fn lines(&self) -> &str {
        &self.lines
    }
}
