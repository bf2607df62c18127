//! Holding a bundle against the ledger that it was exported from.

use crate::core::bundle::manifest::Manifest;
use crate::core::bundle::original::OriginalEntry;
use crate::core::chain::ChainHead;
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::verify::Verification;
use crate::core::verify::findings::{Findings, ProblemCode};
use crate::ledger::scan::Scan;
use crate::ledger::store::{ReadError, Store};
use crate::ledger::tlog::Log;

/// How a ledger stands to a bundle that is of its chain.
pub struct Comparison {
    /// How many records come after the bundle's.
    pub newer: u64,
    pub has_pruned_some: bool,
}

/// Fails `verification` unless `store` still holds that bundle's records, or has pruned those very records.
pub fn check_ledger_holds(store: &dyn Store, verification: &mut Verification) -> Result<Option<Comparison>> {
    if !verification.is_ok() {
        return Ok(None);
    }
    match compare(store, verification.findings()) {
        Ok(comparison) => Ok(Some(comparison)),
        Err(ReadError::Unreadable(error)) => Err(error),
        Err(ReadError::Broken(error)) => {
            let mut findings = verification.findings().clone();
            findings.add_problem(ProblemCode::Ledger, None, error);
            *verification = Verification::Failed(findings);
            Ok(None)
        }
    }
}

fn compare(store: &dyn Store, bundle: &Findings) -> Result<Comparison, ReadError> {
    let first_seq = bundle.manifest.as_ref().map_or(0, |manifest| manifest.first);
    let end_seq = bundle.manifest.as_ref().map_or(bundle.records, Manifest::end_seq);
    let bundle_end = ChainHead {
        next_seq: end_seq,
        hash: Digest::stated(&bundle.head),
    };

    let mut scan = Scan::new(store.read().map_err(ReadError::Unreadable)?);
    let mut has_passed_it = bundle_end == scan.chain.end;
    if end_seq < scan.chain.pruned {
        has_passed_it = Log::open(store)
            .and_then(|log| log.tree()?.head_at(end_seq))
            .map_err(ReadError::Unreadable)?
            == bundle_end;
    }
    if scan.is_original()? {
        while let Some(line) = scan.reader.next_line()? {
            OriginalEntry::link(&mut scan.chain.end, line);
            has_passed_it |= scan.chain.end == bundle_end;
        }
    } else {
        while scan.next_record()?.is_some() {
            has_passed_it |= scan.chain.end == bundle_end;
        }
    }
    if !has_passed_it || scan.chain.missing() > first_seq {
        return Err(records_missing(store, "the bundle's"));
    }
    Ok(Comparison {
        newer: scan.chain.end.next_seq.saturating_sub(end_seq),
        has_pruned_some: first_seq < scan.chain.pruned,
    })
}

pub fn records_missing(store: &dyn Store, whose: &str) -> ReadError {
    let error = Error::new(format!(
        "{store} does not hold {whose} records: it was cut, rewritten or replaced"
    ));
    ReadError::Broken(error.help("check that it is the right ledger, and look for a `recovery` record in it"))
}
