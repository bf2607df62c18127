//! Sealing records: giving each its place in the chain, its canonical text and its hash.

use serde::Serialize;

use super::canonical::{Link, write_decision, write_outcome};
use crate::core::chain::{ChainHead, SealedRecord, hash_member, record_hash, split_at_hash};
use crate::core::digest::Digest;
use crate::core::json::JsonBuf;
use crate::core::limits::{LEDGER_LINE_BYTES, MIB};
use crate::core::record::Record;
use crate::core::timestamp::Timestamp;

/// Lines that follow a known head, and are appended together.
pub struct Batch {
    start: ChainHead,
    end: ChainHead,
    lines: String,
    /// Where the hash of the last record is written in `lines`.
    hash_offset: usize,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("the record is over the limit of {} MiB", LEDGER_LINE_BYTES / MIB)]
pub struct RecordTooLarge;

/// Enough for most records, so that the text is not moved as it grows.
const RECORD_BYTES: usize = 1536;

impl Batch {
    pub fn after(head: ChainHead) -> Self {
        Self {
            start: head.clone(),
            end: head,
            lines: String::new(),
            hash_offset: 0,
        }
    }

    /// Makes room for so many `records` of the usual size.
    pub fn reserve(&mut self, records: usize) {
        self.lines.reserve(records * RECORD_BYTES);
    }

    /// Adds a [`Record`], and gives its `seq` and `hash`.
    pub fn push(&mut self, record: &impl Serialize, timestamp: &Timestamp) -> Result<(u64, Digest), RecordTooLarge> {
        self.seal(timestamp, |out, link| write_any(out, record, link))
    }

    /// [`Self::push`], at less cost, for a record that this process has made.
    pub fn push_own(&mut self, record: &Record, timestamp: &Timestamp) -> Result<(u64, Digest), RecordTooLarge> {
        self.seal(timestamp, |out, link| {
            let start = out.len();
            let hash_at = match record {
                Record::Decision(decision) => write_decision(out, decision, link),
                Record::Outcome(outcome) => write_outcome(out, outcome, link),
                _ => return write_any(out, record, link),
            };
            debug_assert_eq!(out.get(start..), Some(unhashed(record, link).text()));
            hash_at
        })
    }

    /// `write` appends a record's canonical form, and says where its `hash` belongs. That text is both what is hashed and,
    /// with the hash put in, what is stored.
    fn seal(
        &mut self,
        timestamp: &Timestamp,
        write: impl FnOnce(&mut String, &Link<'_>) -> usize,
    ) -> Result<(u64, Digest), RecordTooLarge> {
        let seq = self.end.next_seq;
        let link = Link {
            prev: &self.end.hash,
            seq,
            timestamp,
        };
        let start = self.lines.len();
        let hash_at = write(&mut self.lines, &link);
        let (before, after) = self.lines.split_at(hash_at);
        let hash = record_hash(before.split_at(start).1, after);
        self.lines.insert_str(hash_at, &hash_member(hash.as_str()));
        self.lines.push('\n');
        if self.lines.len() - start > LEDGER_LINE_BYTES {
            self.lines.truncate(start);
            return Err(RecordTooLarge);
        }
        self.hash_offset = hash_at + r#""hash":""#.len();
        self.end = ChainHead {
            next_seq: seq + 1,
            hash: hash.clone(),
        };
        Ok((seq, hash))
    }

    /// Adds a `record` that follows, with the very `line` in which another store has it.
    pub fn push_sealed(&mut self, line: &str, record: &SealedRecord) {
        self.hash_offset = self.lines.len() + line.rfind(record.hash.as_str()).unwrap_or(0);
        self.lines.extend([line, "\n"]);
        self.end = ChainHead::after(record);
    }

    /// Adds the records of `next`, which follows this batch.
    pub fn extend(&mut self, next: &Self) {
        if !next.lines.is_empty() {
            self.hash_offset = self.lines.len() + next.hash_offset;
        }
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

    /// Where that head's hash is written in the lines.
    pub fn hash_offset(&self) -> usize {
        self.hash_offset
    }

    /// One record to a line.
    pub fn lines(&self) -> &str {
        &self.lines
    }
}

/// Appends a record of any type to `out`, and gives the offset at which its `hash` belongs.
fn write_any(out: &mut String, record: &impl Serialize, link: &Link<'_>) -> usize {
    let text = unhashed(record, link);
    let hash_at = out.len() + split_at_hash(text.view()).0.len();
    out.push_str(text.text());
    hash_at
}

/// The canonical form of a record without its `hash`.
fn unhashed(record: &impl Serialize, link: &Link<'_>) -> JsonBuf {
    #[derive(Serialize)]
    struct Unhashed<'a, R> {
        #[serde(flatten)]
        record: &'a R,
        #[serde(flatten)]
        link: &'a Link<'a>,
    }
    JsonBuf::of(&Unhashed { record, link }).view().canonical().json
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value, json};

    use super::*;
    use crate::core::json::field_names;
    use crate::core::record::{Decision, Outcome, RecordType};

    fn any_value(field: &str, random: &mut fastrand::Rng) -> Value {
        let mut text = || {
            let letters = ['a', 'é', '😀', '"', '\\', '/', '\n', '\0', '\u{1f}', '\u{7f}'];
            String::from_iter((0..random.usize(..4)).map(|_| random.choice(letters).unwrap()))
        };
        match field {
            "decision" => json!("deny"),
            "status" => json!("tool_error"),
            "argNames" | "reasons" => json!([text(), text()]),
            "request" => json!({"a": text(), "b": [1]}),
            "shadow" => json!({"b": text(), "a": 1.0}),
            "tallies" => json!({"b": 2, "a": 1}),
            "success" | "salted" | "protocolTool" => json!(random.bool()),
            "run" | "held" | "confirms" | "approval" | "call" | "duration_ms" | "resultBytes" | "questions" => {
                json!(random.u32(..))
            }
            _ => json!(text()),
        }
    }

    #[test]
    fn any_decision_or_outcome_is_written_as_the_general_way_writes_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let [mut direct, mut general] = [(); 2].map(|()| Batch::after(ChainHead::default()));
        let kinds = [
            (RecordType::Decision, field_names::<Decision>()),
            (RecordType::Outcome, field_names::<Outcome>()),
        ];
        for (r#type, fields) in kinds.into_iter().cycle().take(1_000) {
            let mut members = Map::new();
            for field in fields {
                if ["decision", "status"].contains(field) || random.bool() {
                    members.insert(field.to_string(), any_value(field, &mut random));
                }
            }
            let record = Record::read(r#type, JsonBuf::of(&members).view()).unwrap();
            let now = crate::clock::now();
            assert_eq!(
                direct.push_own(&record, &now).unwrap(),
                general.push(&record, &now).unwrap()
            );
        }
        assert_eq!(direct.lines(), general.lines());
    }
}
