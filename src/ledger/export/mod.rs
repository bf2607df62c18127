//! Exporting a range of the ledger as a bundle. It only reads, so gateways may go on writing.

mod compare;
mod range;
mod write;

use std::path::Path;

use ed25519_dalek::SigningKey;
use serde::Serialize;
use time::UtcDateTime;

use self::compare::records_missing;
use self::range::Range;
use self::write::{CarriedPolicy, write_bundle, write_original_bundle};
use super::scan::Scan;
use super::store::Store;
use crate::clock;
use crate::core::bundle::manifest::{Manifest, SCHEMA_V1, SCHEMA_V2};
use crate::core::digest::Digest;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::text::count;
use crate::core::verify::{Expectations, verify};
use crate::policy::Policy;

pub use self::compare::check_ledger_holds;

pub struct Export<'a> {
    pub ledger: &'a dyn Store,
    pub out: &'a Path,
    pub key: Option<&'a SigningKey>,
    pub since: Option<UtcDateTime>,
    pub until: Option<UtcDateTime>,
    /// Start where this earlier bundle ends.
    pub after: Option<&'a Path>,
    /// The policy folder, which is read only if the ledger has lost the record of a policy.
    pub policies: Option<&'a Path>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exported {
    pub first: u64,
    pub records: u64,
    pub head: Digest,
    pub signed: bool,
    /// The bytes of an unfinished last line, which is left out.
    pub unfinished_bytes: u64,
    pub warnings: Vec<String>,
}

impl Export<'_> {
    pub fn run(&self) -> Result<Exported> {
        let mut scan = Scan::new(self.ledger.read()?);
        if scan.is_original()? {
            return self.export_original(&mut scan);
        }
        let (manifest, range) = self.find_range(&mut scan)?;
        let unfinished_bytes = scan.unfinished_bytes();
        let mut warnings = Vec::from_iter(scan.chain.warning());
        warnings.extend(self.range_warnings(&range, &manifest));
        let policies = self.carried_policies(&range, &manifest, scan.chain.missing() > 0, &mut warnings)?;
        warnings.extend(write_bundle(
            self.out,
            &mut *scan.reader,
            &manifest,
            policies,
            self.key,
        )?);
        Ok(Exported {
            first: manifest.first,
            records: manifest.count,
            head: manifest.head,
            signed: self.key.is_some(),
            unfinished_bytes,
            warnings,
        })
    }

    /// Checks the whole chain, and finds the range in it.
    fn find_range(&self, scan: &mut Scan) -> Result<(Manifest, Range)> {
        let earlier = self.after.map(earlier_manifest).transpose()?;
        let mut range = Range::new(self.since, self.until, earlier.as_ref().map_or(0, Manifest::end_seq));
        let mut first_hash = earlier
            .as_ref()
            .map_or_else(Digest::zero, |earlier| earlier.ledger.clone());
        while let Some(record) = scan.next_record()? {
            match record.seq {
                0 => first_hash = record.hash.clone(),
                1 => first_hash = record.prev.clone(),
                _ => {}
            }
            range.take(&record);
        }
        let (start, end) = range.ends.clone().unwrap_or_default();
        if earlier.is_some_and(|earlier| earlier.end() != start) {
            return Err(records_missing(self.ledger, "the earlier bundle's").into());
        }
        let manifest = Manifest {
            schema: if range.needs_v2() { SCHEMA_V2 } else { SCHEMA_V1 }.to_owned(),
            generated_at: clock::now().to_string(),
            ledger: first_hash,
            first: start.next_seq,
            count: end.next_seq - start.next_seq,
            prev: start.hash,
            head: end.hash,
        };
        Ok((manifest, range))
    }

    fn range_warnings(&self, range: &Range, manifest: &Manifest) -> Vec<String> {
        let mut warnings = Vec::new();
        let is_empty = manifest.count == 0;
        if range.outside_dates > 0 {
            let outside = count(range.outside_dates, "record");
            warnings.push(format!(
                "a clock has jumped, so the range also holds {outside} stamped outside those dates"
            ));
        } else if let Some(seq) = range.out_of_order
            && !is_empty
        {
            warnings.push(format!(
                "a clock has jumped: record {seq} is left out, and its `timestamp` is out of order"
            ));
        }
        if is_empty && (self.since.is_some() || self.until.is_some()) {
            warnings.push("no record is stamped in those dates, so the bundle is empty".to_owned());
        }
        if let Some((seq, why)) = range.unreadable.as_ref().filter(|(seq, _)| *seq < manifest.end_seq()) {
            warnings.push(format!(
                "record {seq} is exported as it is, and will fail this version's `verify`: {why}"
            ));
        }
        warnings
    }

    /// `lacks_its_start` says whether the ledger's first records have been cut from it.
    fn carried_policies(
        &self,
        range: &Range,
        manifest: &Manifest,
        lacks_its_start: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<CarriedPolicy>> {
        let mut policies = Vec::new();
        for (digest, stated_at) in range.carried() {
            if let Some(seq) = stated_at
                && manifest.first > 0
            {
                policies.push(CarriedPolicy::InLedger(seq));
            } else if !lacks_its_start {
                let error = Error::new(format!(
                    "no record holds the policy {digest} before a decision names it"
                ));
                return Err(error.at(self.ledger).exit_with(ExitStatus::No));
            } else if let Ok(policy) = Policy::load(self.policies)
                && policy.snapshot().digest == *digest
            {
                policies.push(CarriedPolicy::InFolder(policy.snapshot().clone()));
            } else {
                warnings.push(format!(
                    "the policy {digest} was cut from the ledger too, so its decisions will not verify; \
                     name its folder with --policies"
                ));
            }
        }
        Ok(policies)
    }

    fn export_original(&self, scan: &mut Scan) -> Result<Exported> {
        if self.key.is_some() || self.since.is_some() || self.until.is_some() || self.after.is_some() {
            let error = Error::new(
                "this is the unchained ledger of the TypeScript MetaMCP, which is exported whole and never signed",
            );
            return Err(error.help("leave out --sign-key, --since, --until and --after"));
        }
        let head = write_original_bundle(self.out, self.ledger, &mut *scan.reader)?;
        Ok(Exported {
            first: 0,
            records: head.next_seq,
            head: head.hash,
            signed: false,
            unfinished_bytes: scan.unfinished_bytes(),
            warnings: Vec::new(),
        })
    }
}

fn earlier_manifest(path: &Path) -> Result<Manifest> {
    let verification = verify(path, &Expectations::default())?;
    let findings = verification.findings();
    if let Some(problem) = findings.problems.first() {
        let error = Error::new(format!("it does not verify: {problem}"));
        return Err(error.at(path.display()).exit_with(ExitStatus::No));
    }
    let manifest = findings.manifest.clone();
    manifest.ok_or_else(|| Error::new("a bundle of the TypeScript MetaMCP cannot be continued").at(path.display()))
}
