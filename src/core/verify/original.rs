//! Verifying a bundle of the TypeScript MetaMCP 1.0, which has a chain and nothing else.

use super::expectations::Expectations;
use super::findings::{Findings, ProblemCode};
use crate::core::bundle::error::FormError;
use crate::core::bundle::original::{ORIGINAL_SCHEMA, OriginalEntry};
use crate::core::bundle::read::read_strictly;
use crate::core::chain::ChainHead;
use crate::core::digest::Digest;
use crate::core::error::Error;
use crate::core::json::{Json, JsonBuf};

#[derive(Default)]
pub struct OriginalChecker {
    head: ChainHead,
    /// The bundle's members other than its entries.
    stated: Vec<(String, JsonBuf)>,
}

impl OriginalChecker {
    pub fn take_member(&mut self, key: &str, value: Json<'_>) {
        self.stated.push((key.to_owned(), value.canonical().json));
    }

    pub fn take_entry(&mut self, json: Json<'_>, findings: &mut Findings) -> Result<(), FormError> {
        let entry: OriginalEntry = read_strictly(json, &format!("entry {}", self.head.next_seq))?;
        let expected = OriginalEntry::link(&mut self.head, entry.entry.view());
        if entry.index != expected.index || entry.prev_hash != expected.prev_hash || entry.hash != expected.hash {
            let message = "its index or hashes are not what the entries give";
            findings.add_problem(ProblemCode::Chain, Some(expected.index), message);
            self.head.hash = entry.hash;
        }
        findings.records += 1;
        Ok(())
    }

    pub fn finish(&self, expected: &Expectations<'_>, findings: &mut Findings) -> Result<(), FormError> {
        for (key, stated) in &self.stated {
            let right = match key.as_str() {
                "schema" if *stated != JsonBuf::of(&ORIGINAL_SCHEMA) => {
                    return Err(FormError::Part(Error::new(format!(
                        "`schema` is not {ORIGINAL_SCHEMA}"
                    ))));
                }
                "entryCount" => JsonBuf::of(&self.head.next_seq),
                "genesisHash" => JsonBuf::of(&Digest::zero()),
                "headHash" => JsonBuf::of(&self.head.hash),
                _ => continue,
            };
            if *stated != right {
                findings.add_problem(
                    ProblemCode::Manifest,
                    None,
                    format!("`{key}` should be {}", right.text()),
                );
            }
        }
        findings.head = self.head.hash.to_string();

        for (was_asked_for, code, lack) in [
            (!expected.keys.is_empty(), ProblemCode::Signature, "is never signed"),
            (expected.trust.is_some(), ProblemCode::Witness, "is never witnessed"),
            (findings.approved, ProblemCode::UnapprovedPolicy, "records no policy"),
            (findings.continued, ProblemCode::Continuity, "cannot continue another"),
        ] {
            if was_asked_for {
                findings.add_problem(code, None, format!("a bundle of the TypeScript MetaMCP {lack}"));
            }
        }
        Ok(())
    }
}
