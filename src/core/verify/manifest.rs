//! Holding a manifest against the records that were read, its signature, and an earlier bundle's manifest.

use super::expectations::Expectations;
use super::findings::{Findings, ProblemCode, Signed};
use crate::core::bundle::manifest::Manifest;
use crate::core::bundle::signature::{Signature, key_name};
use crate::core::chain::ChainHead;
use crate::core::digest::Digest;

/// `head` is where the bundle's records really end, and `count` how many it really has.
pub fn check_end(manifest: &Manifest, head: &ChainHead, count: u64, findings: &mut Findings) {
    if count != manifest.count {
        let message = format!(
            "the manifest counts {} records, and the bundle holds {}",
            manifest.count, count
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

/// A key of a log in the trust file is a trusted signer too, though only `--key` requires a signature.
pub fn check_signature(
    manifest: &Manifest,
    signature: Option<&Signature>,
    expected: &Expectations<'_>,
    findings: &mut Findings,
) -> Signed {
    let needs_a_trusted_signer = !expected.keys.is_empty();
    let Some(signature) = signature else {
        if needs_a_trusted_signer {
            findings.add_problem(ProblemCode::Signature, None, "the bundle is not signed");
        }
        return Signed::None;
    };
    let Some(signer) = signature.signer(manifest) else {
        findings.add_problem(ProblemCode::Signature, None, "the signature does not fit the manifest");
        return Signed::Unchecked;
    };
    findings.signer = Some(key_name(&signer));
    if needs_a_trusted_signer && !expected.keys.contains(&signer) {
        let message = format!("the signer, {}, is none of the keys given", key_name(&signer));
        findings.add_problem(ProblemCode::Signature, None, message);
        return Signed::Unchecked;
    }
    let is_a_log = expected
        .trust
        .is_some_and(|trust| trust.logs.iter().any(|log| log.key == signer));
    if needs_a_trusted_signer || is_a_log {
        Signed::Trusted
    } else {
        Signed::Unchecked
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
