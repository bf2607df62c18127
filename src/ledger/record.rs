//! One record: how it is hashed and linked, and its fields as readers see them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::clock;
use crate::error::{Error, Result};
use crate::json::{Json, JsonBuf, sha256_hex};
use crate::limits::EXACT_INTEGER;
use crate::policy::PolicySnapshot;
use crate::text;

/// The `prev` of a ledger's first record.
pub const GENESIS: &str = "0000000000000000000000000000000000000000000000000000000000000000";
/// The RFC 6962 leaf prefix, so that a Merkle tree can be built on the same hashes.
const LEAF: &str = "\0";
/// A record holds this much of a name, and this many names in a list.
pub const NAME_BYTES: usize = 256;
pub const NAMES: usize = 256;

/// The `reasons` of a decision that the policies `names` determined.
pub fn recorded_reasons(names: &[String]) -> Vec<Cow<'_, str>> {
    names.iter().take(NAMES).map(|name| text::cut(name, NAME_BYTES)).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordType {
    Policy,
    Decision,
    Outcome,
    Recovery,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    /// Policy denied the request, or failed on it.
    Deny,
    /// Refused on other grounds.
    Reject,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Gaps,
    ToolError,
    Failed,
    Unknown,
}

/// The fields that readers use. Others are hashed and kept, but not looked at.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record<'a> {
    pub seq: u64,
    #[serde(borrow)]
    pub timestamp: Cow<'a, str>,
    pub r#type: RecordType,
    #[serde(borrow)]
    pub prev: Cow<'a, str>,
    #[serde(borrow)]
    pub hash: Cow<'a, str>,

    pub tool: Option<String>,
    pub server: Option<String>,
    pub child_tool: Option<String>,
    pub method: Option<String>,

    pub run: Option<u64>,
    pub principal: Option<String>,
    pub tool_digest: Option<String>,
    pub decision: Option<Verdict>,
    pub policy: Option<String>,
    pub request: Option<Json<'a>>,

    pub call: Option<u64>,
    pub status: Option<Status>,

    digest: Option<String>,
    sources: Option<Json<'a>>,
    data: Option<Json<'a>>,
}

impl Record<'_> {
    /// What a `policy` record states.
    pub fn snapshot(&self) -> Result<PolicySnapshot> {
        match (&self.digest, self.sources, self.data) {
            (Some(digest), Some(sources), Some(data)) => {
                Ok(PolicySnapshot { digest: digest.clone(), sources: sources.to()?, data: data.to()? })
            }
            _ => Err(Error::new("a policy record needs `digest`, `sources` and `data`")),
        }
    }
}

/// A record in canonical form, which can be read in one way only.
pub struct Sound {
    json: JsonBuf,
    /// The hash that its content gives.
    hash: String,
}

impl Sound {
    pub fn new(json: Json<'_>) -> Result<Self> {
        let canonical = json.canonical();
        if let Some(key) = canonical.duplicate_key {
            return Err(Error::new(format!("the key `{key}` appears twice")));
        }
        if canonical.lone_surrogate {
            return Err(Error::new("it holds a lone surrogate"));
        }
        let (before, from_hash) = split_at_hash(canonical.json.view());
        let member = r#""hash":"","#.len() + GENESIS.len();
        let after = from_hash.get(member..).filter(|_| from_hash.starts_with(r#""hash":"#));
        let hash = sha256_hex(&[LEAF, before, after.ok_or_else(|| Error::new("it is not a record with a `hash`"))?]);
        Ok(Self { json: canonical.json, hash })
    }

    pub fn json(&self) -> Json<'_> {
        self.json.view()
    }

    /// Its fields, if its `hash` is that of its content.
    pub fn record(&self) -> Result<Record<'_>> {
        let record: Record<'_> = self.json.view().to()?;
        if record.hash != self.hash {
            return Err(Error::new("its content does not give its `hash`, so it was changed"));
        }
        if record.seq >= EXACT_INTEGER || clock::parse(&record.timestamp).is_none() {
            return Err(Error::new("its `seq` or `timestamp` is out of range"));
        }
        Ok(record)
    }
}

/// A canonical record's text, split where its `hash` member stands or belongs. `prev` always comes after that.
fn split_at_hash(record: Json<'_>) -> (&str, &str) {
    let earlier = record.pairs().take_while(|(key, _)| key.as_str().is_some_and(|key| &*key < "hash"));
    let offset = 1 + earlier.map(|(key, value)| key.text().len() + value.text().len() + ":,".len()).sum::<usize>();
    record.text().split_at_checked(offset).unwrap_or((record.text(), ""))
}

/// Where a chain has got to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chain {
    /// The `seq` of the next record.
    pub next: u64,
    /// The `hash` of the last one.
    pub head: String,
}

impl Default for Chain {
    fn default() -> Self {
        Self { next: 0, head: GENESIS.to_owned() }
    }
}

impl Chain {
    pub fn after(record: &Record<'_>) -> Self {
        Self { next: record.seq + 1, head: record.hash.to_string() }
    }

    pub fn before(record: &Record<'_>) -> Self {
        Self { next: record.seq, head: record.prev.to_string() }
    }

    /// Moves on to `record`, and says if it did not follow.
    pub fn follow(&mut self, record: &Record<'_>) -> Result<()> {
        let expected = std::mem::replace(self, Self::after(record));
        if record.seq != expected.next {
            return Err(Error::new(format!("record {} stands where record {} should", record.seq, expected.next)));
        }
        if record.prev != expected.head {
            return Err(Error::new("its `prev` is not the hash of the record before it"));
        }
        Ok(())
    }

    /// Makes the object `body` the next record, and gives its line.
    pub fn seal(&mut self, r#type: RecordType, body: Json<'_>) -> String {
        #[derive(Serialize)]
        struct Link<'a> {
            prev: &'a str,
            seq: u64,
            timestamp: String,
            r#type: RecordType,
        }
        let link = JsonBuf::of(&Link { prev: &self.head, seq: self.next, timestamp: clock::now(), r#type });
        let canonical = body.joined(link.view()).view().canonical().json;
        *self = Self { next: self.next + 1, head: sha256_hex(&[LEAF, canonical.text()]) };
        let (before, after) = split_at_hash(canonical.view());
        [before, r#""hash":""#, &self.head, r#"","#, after, "\n"].concat()
    }
}

/// The chain in one ledger file. It may start at any record: a tool that empties the file in place, as logrotate's
/// `copytruncate` does, can do so just before a gateway appends.
#[derive(Default)]
pub struct FileChain {
    /// Where the file's first record stands.
    pub start: Option<Chain>,
    pub end: Chain,
}

impl FileChain {
    pub fn follow(&mut self, record: &Record<'_>) -> Result<()> {
        if self.start.is_none() {
            self.end = if record.seq == 0 { Chain::default() } else { Chain::before(record) };
            self.start = Some(self.end.clone());
        }
        self.end.follow(record)
    }

    /// How many records came before the file's first.
    pub fn missing(&self) -> u64 {
        self.start.as_ref().map_or(0, |start| start.next)
    }

    /// What a reader should be told if there were any.
    pub fn warning(&self) -> Option<String> {
        let first = Some(self.missing()).filter(|first| *first > 0)?;
        Some(format!("the ledger starts at record {first}, so the records before that were cut from it"))
    }
}

/// Whether `line` is from the unchained ledger of the TypeScript MetaMCP.
pub fn is_original(line: Json<'_>) -> bool {
    matches!(
        line.pick(["timestamp", "tool", "success", "seq", "hash", "prev"]),
        [Some(_), Some(_), Some(_), None, None, None]
    )
}
