//! Reading a bundle, or a receipt, from start to end, one part at a time.

use std::collections::BTreeSet;
use std::path::Path;

use serde::de::DeserializeOwned;

use super::error::{BundleError, FormError};
use super::manifest::Manifest;
use super::original::ORIGINAL_MEMBERS;
use super::signature::Signature;
use super::stream::Stream;
use crate::core::content::Content;
use crate::core::error::Error;
use crate::core::json::{Ambiguity, Json};
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::progress::Progress;
use crate::core::text::cut;

pub const RECEIPT_SCHEMA: &str = "metamcp.receipt.v1";

/// One piece of a bundle. The manifest and the policies always come before the records.
pub enum Part<'a> {
    Manifest(Manifest),
    Policy(PolicySnapshot),
    Frontier(Vec<String>),
    /// A signed note.
    Checkpoint(String),
    Record(Json<'a>),
    Signature(Signature),
    /// A member of the TypeScript MetaMCP's bundle other than its entries. A receipt has a `schema` too.
    OriginalMember(&'a str, Json<'a>),
    OriginalEntry(Json<'a>),
    /// Of a receipt.
    Proof(String),
    Content(Content),
}

#[derive(Debug, PartialEq)]
pub enum BundleFormat {
    Evidence,
    Original,
    Receipt,
}

/// When the records are given.
#[derive(Clone, Copy, PartialEq)]
pub enum Records {
    AsSoonAsPossible,
    /// After all else, which takes a second pass.
    Last,
}

/// Gives each part of the bundle at `path` to `take`.
pub fn read_bundle(
    path: &Path,
    take: impl FnMut(Part<'_>) -> Result<(), FormError>,
) -> Result<BundleFormat, BundleError> {
    read_in_order(path, Records::AsSoonAsPossible, take)
}

pub fn read_in_order(
    path: &Path,
    order: Records,
    mut take: impl FnMut(Part<'_>) -> Result<(), FormError>,
) -> Result<BundleFormat, BundleError> {
    let mut records_come_too_early = false;
    let may_give_records = |earlier_keys: &BTreeSet<String>| {
        order == Records::AsSoonAsPossible && earlier_keys.contains("manifest") && earlier_keys.contains("policies")
    };
    let keys = each_member(path, |key, earlier_keys, stream| match key {
        "manifest" => Ok(take(Part::Manifest(read_strictly(stream.value()?, key)?))?),
        "signature" => Ok(take(Part::Signature(read_strictly(stream.value()?, key)?))?),
        "policies" => each_item(stream, |policy| take(Part::Policy(read_strictly(policy, key)?))),
        "frontier" => Ok(take(Part::Frontier(read_strictly(stream.value()?, key)?))?),
        "checkpoints" => each_item(stream, |note| take(Part::Checkpoint(read_strictly(note, key)?))),
        "records" if may_give_records(earlier_keys) => each_item(stream, |record| take(Part::Record(record))),
        "records" => {
            records_come_too_early = true;
            each_item(stream, |_| Ok(()))
        }
        "proofs" => each_item(stream, |proof| take(Part::Proof(read_strictly(proof, key)?))),
        "content" => Ok(take(Part::Content(read_strictly(stream.value()?, key)?))?),
        "entries" => each_item(stream, |entry| take(Part::OriginalEntry(entry))),
        _ if ORIGINAL_MEMBERS.contains(&key) => Ok(take(Part::OriginalMember(key, stream.value()?))?),
        _ if earlier_keys.is_empty() => Err(FormError::UnknownFirstMember(cut(key, 100).into_owned()).into()),
        _ => Err(FormError::UnknownMember(cut(key, 100).into_owned()).into()),
    })?;

    let keys: Vec<_> = keys.iter().map(String::as_str).collect();
    match keys.strip_prefix(&["checkpoints", "frontier"]).unwrap_or(&keys) {
        ["manifest", "policies", "records"] | ["manifest", "policies", "records", "signature"] => {}
        _ if keys == ORIGINAL_MEMBERS => return Ok(BundleFormat::Original),
        _ if keys == ["proofs", "schema"] || keys == ["content", "proofs", "schema"] => {
            return Ok(BundleFormat::Receipt);
        }
        _ => return Err(FormError::WrongMembers.into()),
    }
    if records_come_too_early {
        each_member(path, |key, _, stream| match key {
            "records" => each_item(stream, |record| take(Part::Record(record))),
            _ => skip(stream),
        })?;
    }
    Ok(BundleFormat::Evidence)
}

/// What the bundle at `path` says of itself. Nothing after the manifest is read, and nothing is checked.
pub fn read_manifest(path: &Path) -> Result<Option<Manifest>, BundleError> {
    let mut stream = Stream::open(path)?;
    let mut is_first = true;
    stream.expect(b'{')?;
    while stream.has_more(b'}', std::mem::take(&mut is_first))? {
        let key: String = read_strictly(stream.value()?, "a key")?;
        stream.expect(b':')?;
        if key == "manifest" {
            return Ok(Some(read_strictly(stream.value()?, &key)?));
        }
        skip(&mut stream)?;
    }
    Ok(None)
}

/// Passes over a member's value. An array may be of any length.
fn skip(stream: &mut Stream) -> Result<(), BundleError> {
    if stream.peek()? == Some(b'[') {
        each_item(stream, |_| Ok(()))
    } else {
        stream.value().map(drop)
    }
}

/// Calls `visit` with each key, the keys before it, and the stream standing before its value. It gives all the keys.
fn each_member(
    path: &Path,
    mut visit: impl FnMut(&str, &BTreeSet<String>, &mut Stream) -> Result<(), BundleError>,
) -> Result<BTreeSet<String>, BundleError> {
    let mut stream = Stream::open(path)?;
    let mut keys = BTreeSet::new();
    stream.expect(b'{')?;
    while stream.has_more(b'}', keys.is_empty())? {
        let key: String = read_strictly(stream.value()?, "a key")?;
        if keys.contains(&key) {
            return Err(FormError::Ambiguous(Ambiguity::DuplicateKey(key)).into());
        }
        stream.expect(b':')?;
        visit(&key, &keys, &mut stream)?;
        keys.insert(key);
    }
    stream.expect_end()?;
    Ok(keys)
}

fn each_item(stream: &mut Stream, mut visit: impl FnMut(Json<'_>) -> Result<(), FormError>) -> Result<(), BundleError> {
    let mut progress = Progress::new("verifying", stream.size);
    let mut is_first = true;
    stream.expect(b'[')?;
    while stream.has_more(b']', is_first)? {
        visit(stream.value()?)?;
        progress.update(stream.offset);
        is_first = false;
    }
    Ok(())
}

/// Reads a value that has one meaning only. `place` is what an error calls it.
pub fn read_strictly<T: DeserializeOwned>(json: Json<'_>, place: &str) -> Result<T, FormError> {
    let value = match json.unambiguous() {
        Err(ambiguity) => Err(Error::new(ambiguity)),
        Ok(canonical) => canonical.view().to_strictly(),
    };
    value.map_err(|error| FormError::Part(error.at(place)))
}
