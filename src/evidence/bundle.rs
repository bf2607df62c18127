//! The bundle's form, and reading one from start to end.

use std::collections::BTreeSet;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::original;
use super::progress::Progress;
use super::stream::Stream;
use crate::error::{Error, Result};
use crate::json::{Json, JsonBuf};
use crate::policy::PolicySnapshot;

pub const SCHEMA: &str = "metamcp.evidence.v1";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Manifest {
    pub schema: String,
    pub generated_at: String,
    /// The hash of the ledger's record 0.
    pub ledger: String,
    pub first: u64,
    pub count: u64,
    pub prev: String,
    pub head: String,
}

impl Manifest {
    /// What is signed.
    pub fn canonical(&self) -> JsonBuf {
        JsonBuf::of(self).view().canonical().json
    }

    /// The `seq` after the last record.
    pub fn end(&self) -> u64 {
        self.first.saturating_add(self.count)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Signature {
    pub algorithm: String,
    pub public_key: String,
    pub value: String,
}

/// One piece of a bundle. The manifest and the policies always come before the records.
pub enum Part<'a> {
    Manifest(Manifest),
    Policy(PolicySnapshot),
    Record(Json<'a>),
    Signature(Signature),
    OriginalMember(&'a str, Json<'a>),
    OriginalEntry(Json<'a>),
}

#[derive(Debug, PartialEq)]
pub enum Format {
    Ours,
    Original,
}

/// Gives each part of the bundle at `path` to `take`. A fault of form is a negative error.
pub fn read(path: &Path, mut take: impl FnMut(Part<'_>) -> Result<()>) -> Result<Format> {
    let mut postponed = false;
    let seen = members(path, |key, seen, stream| match key {
        "manifest" => take(Part::Manifest(strict(stream.value()?, key)?)),
        "signature" => take(Part::Signature(strict(stream.value()?, key)?)),
        "policies" => items(stream, |policy| take(Part::Policy(strict(policy, key)?))),
        "records" => {
            postponed = !(seen.contains("manifest") && seen.contains("policies"));
            items(stream, |record| if postponed { Ok(()) } else { take(Part::Record(record)) })
        }
        "entries" => items(stream, |entry| take(Part::OriginalEntry(entry))),
        _ if original::MEMBERS.contains(&key) => take(Part::OriginalMember(key, stream.value()?)),
        _ => {
            let error = Error::new(format!("a bundle has no member `{}`", crate::text::cut(key, 100))).negative();
            Err(if seen.is_empty() {
                error.help("if this is a ledger, `metamcp export-evidence` makes a bundle of it")
            } else {
                error
            })
        }
    })?;

    let seen: Vec<_> = seen.iter().map(String::as_str).collect();
    match seen.as_slice() {
        ["manifest", "policies", "records"] | ["manifest", "policies", "records", "signature"] => {}
        original if original == original::MEMBERS => return Ok(Format::Original),
        _ => {
            return Err(Error::new(
                "a bundle has `manifest`, `policies`, `records`, perhaps `signature`, and nothing else",
            )
            .negative());
        }
    }
    if postponed {
        members(path, |key, _, stream| match key {
            "records" => items(stream, |record| take(Part::Record(record))),
            "policies" => items(stream, |_| Ok(())),
            _ => stream.value().map(drop),
        })?;
    }
    Ok(Format::Ours)
}

/// Calls `each` with the stream standing before each member's value, and gives the keys.
fn members(
    path: &Path,
    mut each: impl FnMut(&str, &BTreeSet<String>, &mut Stream) -> Result<()>,
) -> Result<BTreeSet<String>> {
    let (mut stream, mut seen) = (Stream::open(path)?, BTreeSet::new());
    stream.expect(b'{')?;
    while stream.more(b'}', seen.is_empty())? {
        let key: String = strict(stream.value()?, "a key")?;
        if seen.contains(&key) {
            return Err(Error::new(format!("the key `{key}` appears twice")).negative());
        }
        stream.expect(b':')?;
        each(&key, &seen, &mut stream)?;
        seen.insert(key);
    }
    stream.end().map(|()| seen)
}

fn items(stream: &mut Stream, mut each: impl FnMut(Json<'_>) -> Result<()>) -> Result<()> {
    let (mut progress, mut first) = (Progress::new("verifying", stream.size), true);
    stream.expect(b'[')?;
    while stream.more(b']', std::mem::take(&mut first))? {
        each(stream.value()?)?;
        progress.at(stream.offset);
    }
    Ok(())
}

/// Reads a value that has one meaning only.
pub fn strict<T: DeserializeOwned>(json: Json<'_>, place: &str) -> Result<T> {
    let canonical = json.canonical();
    let read = match canonical.duplicate_key {
        Some(key) => Err(Error::new(format!("the key `{key}` appears twice"))),
        None if canonical.lone_surrogate => Err(Error::new("it holds a lone surrogate")),
        // serde would take an array for a struct.
        None if json.kind() == crate::json::Kind::Array => Err(Error::new("it is an array")),
        None => canonical.json.view().to(),
    };
    read.map_err(|error| error.at(place).negative())
}
