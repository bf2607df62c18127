//! A bundle's `recovery` records, and which of them show that records were lost.

use std::collections::HashMap;
use std::path::Path;

use super::bundle::{self, Manifest, Part};
use super::verdict::{LISTED, ProblemCode, Verification};
use crate::json::Json;
use crate::ledger::Recovery;

#[derive(Default)]
pub struct Recoveries {
    /// The first few, and after them those that may show a loss.
    kept: Vec<Recovery>,
    count: u64,
}

impl Recoveries {
    pub fn add(&mut self, recovery: Recovery) {
        self.count += 1;
        if self.kept.len() < LISTED || recovery.lost_records != Some(false) {
            self.kept.push(recovery);
        }
    }

    /// Settles the recoveries that name a record in the bundle at `path`. It is read again only if there are any, which
    /// takes a second gateway that appended before the first one noticed.
    pub fn look_up(&mut self, path: &Path, manifest: &Manifest) {
        let named = self.kept.iter().filter(|it| it.lost_records.is_none()).filter_map(|it| it.last_seq);
        // The manifest gives the hash of the record before the first.
        let named = named.filter(|seq| (manifest.first..=manifest.end()).contains(&(seq + 1)));
        let mut hashes: HashMap<_, _> =
            named.map(|seq| (seq, (seq < manifest.first).then(|| manifest.prev.clone()))).collect();
        if hashes.values().any(Option::is_none) {
            // A record that cannot be read again counts as lost.
            let _ = bundle::read(path, |part| {
                if let Part::Record(record) = part
                    && let Some(hash) = record.get("seq").and_then(Json::as_u64).and_then(|seq| hashes.get_mut(&seq))
                {
                    *hash = record.get_str("hash").map(Into::into);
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
    pub fn conclude(mut self, earlier_end: Option<u64>, found: &mut Verification) {
        let is_new_loss =
            |it: &&Recovery| it.lost_records == Some(true) && earlier_end.is_some_and(|end| it.seq >= end);
        for recovery in self.kept.iter().filter(is_new_loss) {
            let message = format!(
                "this bundle does not continue the earlier one: a `recovery` says that the ledger was {recovery}"
            );
            found.problem(ProblemCode::Continuity, Some(recovery.seq), message);
        }
        // No number of harmless ones may push a loss off the list.
        self.kept.sort_by_key(|it| it.lost_records != Some(true));
        self.kept.truncate(LISTED);
        self.kept.sort_by_key(|it| it.seq);
        (found.recoveries, found.recovery_count) = (self.kept, self.count);
    }
}
