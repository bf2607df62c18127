//! One HTML page about a bundle, for an auditor. It loads nothing, runs nothing, and has a bounded size.

mod chart;
pub mod html;
mod page;
mod policies;
mod summary;
mod tallies;
mod verdict;
mod witnesses;

use std::path::Path;

pub use self::page::STYLE;
use self::summary::Summary;
use super::entry::Entry;
use super::join::Join;
use crate::core::bundle::error::BundleError;
use crate::core::bundle::read::{Part, read_bundle};
use crate::core::chain::SealedRecord;
use crate::core::error::Result;
use crate::core::json::Json;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::Record;
use crate::core::verify::{Observer, Verification};
use crate::disk;

/// It adds up a bundle while the verifier reads it, so under a good verdict the page shows the very records that were checked.
#[derive(Default)]
pub struct Report {
    summary: Summary,
    join: Join,
}

impl Report {
    /// Writes the page to `out`. `verification` is the one that this report has observed.
    pub fn write(mut self, bundle: &Path, verification: &Verification, out: &Path) -> Result<()> {
        if !verification.is_ok() {
            self = Self::of_all_that_can_be_read(bundle)?;
        }
        self.join.end();
        self.add_joined();
        let name = bundle.file_name().unwrap_or_default().to_string_lossy();
        disk::replace(
            out,
            page::page(&name, verification, &self.summary).into_string().as_bytes(),
        )
    }

    /// The verifier stops where a bundle is malformed, and whoever looks into that needs the rest too.
    fn of_all_that_can_be_read(bundle: &Path) -> Result<Self> {
        let mut report = Self::default();
        let read = read_bundle(bundle, |part| {
            match part {
                Part::Policy(snapshot) => report.policy(&snapshot),
                Part::Record(json) => match json.unambiguous() {
                    Ok(line) => report.take(Entry::read(line.view()), line.text().len()),
                    Err(_) => report.summary.unreadable += 1,
                },
                Part::OriginalEntry(json) => report.original_entry(json.get("entry").unwrap_or(Json::NULL)),
                _ => {}
            }
            Ok(())
        });
        match read {
            Ok(_) | Err(BundleError::Malformed(_)) => Ok(report),
            Err(BundleError::Unreadable(error)) => Err(error),
        }
    }

    /// Takes in what a line of `bytes` gave.
    fn take(&mut self, entry: Result<Entry>, bytes: usize) {
        match entry {
            Ok(Entry::Attempt(row)) => self.join.attempt(row, bytes),
            Ok(Entry::Outcome(row)) => self.join.outcome(row),
            Ok(Entry::Recovery { orphan: Some(row), .. }) => self.join.outcome(*row),
            Ok(Entry::Recovery { orphan: None, .. } | Entry::Answer(..) | Entry::Erasure(..)) => {}
            Ok(Entry::Policy(snapshot)) => self.policy(&snapshot),
            Ok(Entry::Unknown(_)) | Err(_) => self.summary.unreadable += 1,
        }
        self.add_joined();
    }

    fn add_joined(&mut self) {
        for row in self.join.rows() {
            self.summary.add(&row);
        }
    }
}

impl Observer for Report {
    fn start(&mut self) {
        *self = Self::default();
    }

    fn policy(&mut self, snapshot: &PolicySnapshot) {
        self.summary.policies.add(snapshot);
    }

    fn record(&mut self, sealed: &SealedRecord, record: Record) {
        self.take(Entry::of(sealed, record), sealed.json().text().len());
    }

    fn original_entry(&mut self, line: Json<'_>) {
        self.take(Entry::read(line), line.text().len());
    }
}
