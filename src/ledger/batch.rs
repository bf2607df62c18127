//! Sealing records: giving each its place in the chain, its canonical text and its hash.

use std::borrow::Cow;

use serde::Serialize;

use crate::core::chain::{ChainHead, SealedRecord, hash_member, record_hash};
use crate::core::digest::Digest;
use crate::core::json::{Json, JsonBuf, Kind};
use crate::core::limits::{LEDGER_LINE_BYTES, MIB};
use crate::core::record::{Decision, Record};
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
const RECORD_BYTES: usize = 768;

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
            hash_offset: 0,
        }
    }

    /// Adds a [`Record`], and gives its `seq` and `hash`.
    pub fn push(&mut self, record: &impl Serialize, timestamp: &Timestamp) -> Result<(u64, Digest), RecordTooLarge> {
        self.seal(record, None, timestamp)
    }

    /// [`Self::push`], for a decision of this process. The gate has made its request canonical, so that is only copied.
    pub fn push_decision(
        &mut self,
        mut decision: Box<Decision>,
        timestamp: &Timestamp,
    ) -> Result<(u64, Digest), RecordTooLarge> {
        let request = decision.request.take();
        debug_assert!(request.iter().all(|it| it.view().canonical().json == *it));
        self.seal(&Record::Decision(decision), request.as_ref(), timestamp)
    }

    /// The canonical form is made once, and is both what is hashed and, with the hash put in, what is stored.
    fn seal(
        &mut self,
        record: &impl Serialize,
        request: Option<&JsonBuf>,
        timestamp: &Timestamp,
    ) -> Result<(u64, Digest), RecordTooLarge> {
        let seq = self.end.next_seq;
        let fields = JsonBuf::with_capacity_of(
            RECORD_BYTES,
            &Unhashed {
                record,
                prev: &self.end.hash,
                seq,
                timestamp,
            },
        );
        let (text, hash_at) = canonical_record(fields.view(), request.map(JsonBuf::view));
        let (before, after) = text.split_at(hash_at);
        let hash = record_hash(before, after);
        let member = hash_member(hash.as_str());
        let line = [before, &member, after, "\n"];
        let length = line.iter().map(|part| part.len()).sum();
        if length > LEDGER_LINE_BYTES {
            return Err(RecordTooLarge);
        }
        self.hash_offset = self.lines.len() + before.len() + r#""hash":""#.len();
        self.lines.reserve(length);
        self.lines.extend(line);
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

/// The canonical text of a record that has these `fields` and this `request`, and the offset at which its `hash` belongs.
///
/// `fields` is as `serde_json` has written it, so its strings are canonical already. Its keys are ASCII, and so sort as bytes.
fn canonical_record(fields: Json<'_>, request: Option<Json<'_>>) -> (String, usize) {
    let mut members = Vec::with_capacity(32);
    members.extend(fields.pairs().map(|(key, value)| {
        let text = match value.kind() {
            Kind::Array | Kind::Object => Cow::Owned(value.canonical().json.into_text()),
            Kind::Number if value.as_u64().is_none() => Cow::Owned(value.canonical().json.into_text()),
            Kind::Number | Kind::String | Kind::Bool | Kind::Null => Cow::Borrowed(value.text()),
        };
        (key.text(), text)
    }));
    members.extend(request.map(|request| (r#""request""#, request.text().into())));
    members.sort_unstable_by(|(a, _), (b, _)| a.bytes().cmp(b.bytes()));

    let mut text = String::with_capacity(fields.text().len() + request.map_or(0, |it| it.text().len()) + 16);
    text.push('{');
    let mut hash_at = text.len();
    for (key, value) in members {
        text.push_str(key);
        text.push(':');
        text.push_str(&value);
        text.push(',');
        if key.bytes().lt(r#""hash""#.bytes()) {
            hash_at = text.len();
        }
    }
    text.pop();
    text.push('}');
    (text, hash_at)
}
