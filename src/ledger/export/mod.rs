//! Exporting a range of the ledger as a bundle. It takes no turn at the store, so gateways may go on writing.

mod compare;
mod earlier;
mod range;
mod witnessed;
mod write;

use std::path::Path;
use std::sync::Arc;

use ed25519_dalek::SigningKey;
use serde::Serialize;
use time::UtcDateTime;

use self::compare::records_missing;
use self::earlier::earlier_manifest;
use self::range::{Range, is_new_policy};
use self::witnessed::Witnessed;
use self::write::{Bundle, write_original_bundle};
use super::blocks::BlockIndex;
use super::policies::{policy_record, snapshot_in};
use super::scan::Scan;
use super::store::Store;
use super::tlog::Log;
use crate::clock;
use crate::core::bundle::manifest::{Manifest, SCHEMA_V1, SCHEMA_V2};
use crate::core::digest::Digest;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::text::count;
use crate::core::tlog::trust::Trust;
use crate::policy::Policy;

pub use self::compare::check_ledger_holds;
pub use self::earlier::verified_manifest;

pub struct Export<'a> {
    pub ledger: &'a dyn Store,
    pub out: &'a Path,
    pub key: Option<&'a SigningKey>,
    pub since: Option<UtcDateTime>,
    pub until: Option<UtcDateTime>,
    /// Start where this earlier bundle ends.
    pub after: Option<&'a Path>,
    /// End at a checkpoint and, with `trust`, at one that counts under that.
    pub witnessed: bool,
    pub trust: Option<&'a Trust>,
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
    /// Of a witnessed export: how many records of the range are left out, since they come after its last checkpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unwitnessed: Option<u64>,
    pub warnings: Vec<String>,
}

impl Export<'_> {
    pub fn run(&self) -> Result<Exported> {
        let log = self.witnessed.then(|| Log::open(self.ledger)).transpose()?;
        let mut scan = Scan::new(self.ledger.read()?);
        if scan.is_original()? {
            return self.export_original(&mut scan);
        }
        let earlier = self.after.map(earlier_manifest).transpose()?;
        let is_partial = earlier.is_some() || self.since.is_some() || self.until.is_some();
        let index = is_partial
            .then(|| BlockIndex::current(self.ledger, &mut scan))
            .transpose()?;
        let unfinished_after_the_index = index.as_ref().map(|_| scan.unfinished_bytes());
        let mut range = self.find_range(&mut scan, index.as_ref(), earlier.as_ref())?;
        let unfinished_bytes = unfinished_after_the_index.unwrap_or_else(|| scan.unfinished_bytes());
        let mut warnings = Vec::from_iter(scan.chain.warning());
        if earlier.is_none() && scan.chain.pruned > 0 && range.start().next_seq == scan.chain.pruned {
            warnings.push(format!("the records before {} have been pruned", scan.chain.pruned));
        }

        let ledger = scan.chain.ledger.clone().or(earlier.map(|earlier| earlier.ledger));
        let witnessed = log
            .map(|log| Witnessed::end(&mut range, log, self.trust, &mut scan))
            .transpose()?;
        let policies = self.carried_policies(&range, index.as_ref(), &mut scan, &mut warnings)?;
        let is_new = self.witnessed || range.needs_v2() || policies.iter().any(|policy| is_new_policy(policy));
        let (start, end) = (range.start(), range.end());
        let manifest = Manifest {
            schema: if is_new { SCHEMA_V2 } else { SCHEMA_V1 }.to_owned(),
            generated_at: clock::now().to_string(),
            ledger: ledger.unwrap_or_else(Digest::zero),
            first: start.next_seq,
            count: end.next_seq - start.next_seq,
            prev: start.hash,
            head: end.hash,
        };
        warnings.extend(self.range_warnings(&range, &manifest));
        let bundle = Bundle {
            manifest: &manifest,
            policies: &policies,
            witnessed: witnessed.as_ref(),
            key: self.key,
        };
        warnings.extend(bundle.write(self.out, &mut *scan.reader)?);
        Ok(Exported {
            first: manifest.first,
            records: manifest.count,
            head: manifest.head,
            signed: self.key.is_some(),
            unfinished_bytes,
            unwitnessed: witnessed.map(|witnessed| witnessed.left_out),
            warnings,
        })
    }

    /// Finds the range, and checks the chain on the way. With an `index`, it reads only the blocks that the range can touch.
    fn find_range(&self, scan: &mut Scan, index: Option<&BlockIndex>, earlier: Option<&Manifest>) -> Result<Range> {
        let not_before = earlier.map_or(0, Manifest::end_seq);
        let around = index.map_or(0..u64::MAX, |index| index.around(self.since, self.until));
        scan.rewind()?;
        let pruned = scan.reader.pruned().map(|pruned| pruned.head());
        let mut range = Range::new(self.since, self.until, not_before, pruned);
        let just_before = around.start.max(not_before).checked_sub(1);
        match just_before.map(|seq| scan.skip_to(seq)).transpose()?.flatten() {
            Some(record) => range.take(&record),
            None => scan.rewind()?,
        }
        while let Some(record) = scan.next_record()? {
            range.take(&record);
            if scan.chain.end.next_seq >= around.end {
                break;
            }
        }
        if earlier.is_some() && not_before < scan.chain.pruned {
            let error = Error::new(format!(
                "the records from {not_before} to {} have been pruned",
                scan.chain.pruned - 1
            ));
            return Err(error.help("give --after a later bundle"));
        }
        if earlier.is_some_and(|earlier| earlier.end() != range.start()) {
            return Err(records_missing(self.ledger, "the earlier bundle's").into());
        }
        Ok(range)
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
        if is_empty && !self.witnessed && (self.since.is_some() || self.until.is_some()) {
            warnings.push("no record is stamped in those dates, so the bundle is empty".to_owned());
        }
        if let Some((seq, why)) = range.unreadable.as_ref().filter(|(seq, _)| *seq < manifest.end_seq()) {
            warnings.push(format!(
                "record {seq} is exported as it is, and will fail this version's `verify`: {why}"
            ));
        }
        warnings
    }

    /// The policies that the range's decisions name before the range states them.
    fn carried_policies(
        &self,
        range: &Range,
        index: Option<&BlockIndex>,
        scan: &mut Scan,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Arc<PolicySnapshot>>> {
        let mut policies = Vec::new();
        for (digest, stated_at) in range.carried() {
            let seq = stated_at.or_else(|| index?.policy_seq(digest));
            let record = policy_record(self.ledger, scan, digest, seq)?.filter(|_| range.start().next_seq > 0);
            if let Some(record) = record {
                policies.push(snapshot_in(&record)?);
            } else if scan.chain.missing() == 0 {
                let error = Error::new(format!(
                    "no record holds the policy {digest} before a decision names it"
                ));
                return Err(error.at(self.ledger).exit_with(ExitStatus::No));
            } else if let Ok(policy) = Policy::load(self.policies)
                && policy.snapshot().digest == *digest
            {
                policies.push(policy.snapshot().clone());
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
        if self.key.is_some() || self.since.is_some() || self.until.is_some() || self.after.is_some() || self.witnessed
        {
            let error = Error::new(
                "this is the unchained ledger of the TypeScript MetaMCP, which is exported whole and never signed",
            );
            return Err(error.help("leave out --sign-key, --since, --until, --after and --witnessed"));
        }
        let head = write_original_bundle(self.out, self.ledger, &mut *scan.reader)?;
        Ok(Exported {
            first: 0,
            records: head.next_seq,
            head: head.hash,
            signed: false,
            unfinished_bytes: scan.unfinished_bytes(),
            unwitnessed: None,
            warnings: Vec::new(),
        })
    }
}
