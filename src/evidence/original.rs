//! The bundle of the TypeScript MetaMCP 1.0. Its chain is made at export, so it says nothing about the time before.

use serde::{Deserialize, Serialize};

use super::bundle::strict;
use super::verdict::{ProblemCode, Verification};
use crate::error::{Error, Result};
use crate::json::{Json, JsonBuf};
use crate::ledger::Chain;

pub const SCHEMA: &str = "io.mentu.metamcp.evidence-bundle.v1";
/// In sorted order.
pub const MEMBERS: [&str; 7] =
    ["entries", "entryCount", "generatedAt", "genesisHash", "headHash", "schema", "sourceLedger"];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Entry {
    index: u64,
    prev_hash: String,
    entry: JsonBuf,
    /// Outside the hash, and random in the original.
    id: String,
    hash: String,
}

impl Entry {
    /// Makes `line` the next entry of `chain`.
    pub fn link(chain: &mut Chain, line: Json<'_>) -> Self {
        let (index, prev_hash) = (chain.next, chain.head.clone());
        let hashed = [("index", JsonBuf::of(&index)), ("prevHash", JsonBuf::of(&prev_hash)), ("entry", line.to_buf())];
        let hash = JsonBuf::object(hashed.iter().map(|(key, value)| (key, value.view()))).view().digest();
        *chain = Chain { next: index + 1, head: hash.clone() };
        Self { index, prev_hash, entry: line.to_buf(), id: format!("ev_{index:012}"), hash }
    }
}

#[derive(Default)]
pub struct Checker {
    chain: Chain,
    stated: Vec<(String, JsonBuf)>,
}

impl Checker {
    pub fn member(&mut self, key: &str, value: Json<'_>) {
        self.stated.push((key.to_owned(), value.canonical().json));
    }

    pub fn entry(&mut self, json: Json<'_>, found: &mut Verification) -> Result<()> {
        let entry: Entry = strict(json, &format!("entry {}", self.chain.next))?;
        let expected = Entry::link(&mut self.chain, entry.entry.view());
        if (entry.index, &entry.prev_hash, &entry.hash) != (expected.index, &expected.prev_hash, &expected.hash) {
            found.problem(
                ProblemCode::Chain,
                Some(expected.index),
                "its index or hashes are not what the entries give",
            );
            self.chain.head = entry.hash;
        }
        found.records += 1;
        Ok(())
    }

    pub fn finish(self, found: &mut Verification) -> Result<()> {
        for (key, stated) in &self.stated {
            let expected = match key.as_str() {
                "schema" if *stated != JsonBuf::of(&SCHEMA) => {
                    return Err(Error::new(format!("`schema` is not {SCHEMA}")).negative());
                }
                "entryCount" => JsonBuf::of(&self.chain.next),
                "genesisHash" => JsonBuf::of(&Chain::default().head),
                "headHash" => JsonBuf::of(&self.chain.head),
                _ => continue,
            };
            if *stated != expected {
                found.problem(ProblemCode::Manifest, None, format!("`{key}` should be {}", expected.text()));
            }
        }
        found.head = self.chain.head;
        Ok(())
    }
}
