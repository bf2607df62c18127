//! A bundle's `recovery` records, and which of them show that records were lost.

use std::collections::HashMap;
use std::path::Path;

use super::findings::{Findings, MAX_LISTED, ProblemCode};
use crate::core::bundle::manifest::Manifest;
use crate::core::bundle::read::{Part, read_bundle};
use crate::core::digest::Digest;
use crate::core::json::Json;
use crate::core::recovery::RecoverySummary;

#[derive(Default)]
pub struct Recoveries {
    /// The first few, and after them those that may show a loss.
    kept: Vec<RecoverySummary>,
    count: u64,
}

impl Recoveries {
    pub fn add(&mut self, recovery: RecoverySummary) {
        self.count += 1;
        if self.kept.len() < MAX_LISTED || recovery.lost_records != Some(false) {
            self.kept.push(recovery);
        }
    }

    /// Settles the recoveries that name a record in the bundle at `path`. It is read again only if there are any, which
    /// takes a second gateway that appended before the first one noticed.
    pub fn look_up(&mut self, path: &Path, manifest: &Manifest) {
        let named = self
            .kept
            .iter()
            .filter(|it| it.lost_records.is_none())
            .filter_map(|it| it.last_seq);
        // The manifest gives the hash of the record before the first.
        let named = named.filter(|seq| (manifest.first..=manifest.end_seq()).contains(&(seq + 1)));
        let mut hashes: HashMap<_, _> = named
            .map(|seq| (seq, (seq < manifest.first).then(|| manifest.prev.clone())))
            .collect();
        if hashes.values().any(Option::is_none) {
            // A record that cannot be read again counts as lost.
            let _ = read_bundle(path, |part| {
                if let Part::Record(record) = part
                    && let Some(hash) = record
                        .get("seq")
                        .and_then(Json::as_u64)
                        .and_then(|seq| hashes.get_mut(&seq))
                {
                    *hash = record.get_str("hash").map(Digest::stated);
                }
                Ok(())
            });
        }
        for recovery in self.kept.iter_mut().filter(|it| it.lost_records.is_none()) {
            let hash = recovery.last_seq.and_then(|seq| hashes.get(&seq));
            recovery.lost_records = hash.map(|hash| hash.is_none() || *hash != recovery.last_hash);
        }
    }

    /// States them. A loss that came after the end of an earlier bundle is a gap between the two.
    pub fn conclude(mut self, earlier_end: Option<u64>, findings: &mut Findings) {
        let is_new_loss =
            |it: &&RecoverySummary| it.lost_records == Some(true) && earlier_end.is_some_and(|end| it.seq >= end);
        for recovery in self.kept.iter().filter(is_new_loss) {
            let message = format!(
                "this bundle does not continue the earlier one: a `recovery` says that the ledger was {recovery}"
            );
            findings.add_problem(ProblemCode::Continuity, Some(recovery.seq), message);
        }
        // No number of harmless ones may push a loss off the list.
        self.kept.sort_by_key(|it| it.lost_records != Some(true));
        self.kept.truncate(MAX_LISTED);
        self.kept.sort_by_key(|it| it.seq);
        findings.recoveries = self.kept;
        findings.recovery_count = self.count;
    }
}
