//! Holding a manifest against the records that were read, and against an earlier bundle's manifest.

use super::findings::{Findings, ProblemCode};
use crate::core::bundle::manifest::Manifest;
use crate::core::chain::ChainHead;
use crate::core::digest::Digest;

/// `head` is where the bundle's records really end.
pub fn check_end(manifest: &Manifest, head: &ChainHead, findings: &mut Findings) {
    if findings.records != manifest.count {
        let message = format!(
            "the manifest counts {} records, and the bundle holds {}",
            manifest.count, findings.records
        );
        findings.add_problem(
            ProblemCode::Manifest,
            Some(head.next_seq.min(manifest.end_seq())),
            message,
        );
    } else if head.hash != manifest.head {
        let message = "the manifest's `head` is not the last record's hash";
        findings.add_problem(ProblemCode::Manifest, head.next_seq.checked_sub(1), message);
    }
}

/// Why one bundle does not continue another.
#[derive(Debug, thiserror::Error)]
pub enum Discontinuity {
    #[error("it is from another ledger")]
    OtherLedger,
    #[error("records {first} to {last} are in neither")]
    Gap { first: u64, last: u64 },
    #[error("it ends before that one does")]
    EndsEarlier,
    #[error("the records that both cover have been rewritten")]
    Rewritten,
}

/// `has_joined` says whether the later bundle's chain starts at the earlier one's head, or passes through it.
pub fn check_continuity(earlier: &Manifest, later: &Manifest, has_joined: bool) -> Result<(), Discontinuity> {
    // Zeros stand for a ledger that has no record 0, as yet or any longer.
    let both_name_a_ledger = earlier.ledger != Digest::zero() && later.ledger != Digest::zero();
    if both_name_a_ledger && earlier.ledger != later.ledger {
        Err(Discontinuity::OtherLedger)
    } else if has_joined {
        Ok(())
    } else if later.first > earlier.end_seq() {
        Err(Discontinuity::Gap {
            first: earlier.end_seq(),
            last: later.first - 1,
        })
    } else if later.end_seq() < earlier.end_seq() {
        Err(Discontinuity::EndsEarlier)
    } else {
        Err(Discontinuity::Rewritten)
    }
}
