//! A verification in words, for a terminal.

use std::path::Path;

use super::Verification;
use super::findings::{ApprovalCounts, Findings, HistoryCounts, Signed};
use crate::core::text::{count, printable};

const OPEN_CALLS_NAMED: usize = 10;

pub fn describe(bundle: &Path, verification: &Verification) -> String {
    let (heading, details) = match verification {
        Verification::Verified(_) => ("VERIFIED", what_was_verified(verification.findings())),
        Verification::Failed(findings) => ("FAILED", findings.problems.iter().map(ToString::to_string).collect()),
    };
    let mut text = format!("{heading}: {}", bundle.display());
    for line in details {
        text.extend(["\n  ", &printable(&line)]);
    }
    text
}

fn what_was_verified(findings: &Findings) -> Vec<String> {
    let records = count(findings.records, "record");
    let from = match &findings.manifest {
        Some(manifest) if manifest.first > 0 => format!(" from record {}", manifest.first),
        _ => String::new(),
    };
    let mut lines = vec![format!("{records}{from}, head {}", findings.head)];
    lines.push(match findings.manifest {
        Some(_) => format!(
            "{} replayed, each with the recorded result",
            count(findings.replayed, "decision")
        ),
        None => "a bundle of the TypeScript MetaMCP, which has no decisions to replay".to_owned(),
    });
    if findings.approved {
        lines.push("each was made under an approved policy folder".to_owned());
    }
    lines.extend(findings.approvals.iter().flat_map(approvals));
    lines.extend(findings.history.iter().flat_map(history));
    if findings.continued {
        lines.push("it continues the earlier bundle, with no gap and no rewrite".to_owned());
    }
    if findings.open > 0 {
        lines.push(open_calls(findings));
    }
    for recovery in &findings.recoveries {
        lines.push(format!("recovery at record {}: {recovery}", recovery.seq));
    }
    lines.extend(left_out(findings.recovery_count, findings.recoveries.len()));
    for warning in &findings.warnings {
        lines.push(format!("warning: {warning}"));
    }
    lines.extend(left_out(findings.warning_count, findings.warnings.len()));

    let signer = findings.signer.as_deref().unwrap_or_default();
    lines.push(match findings.signature {
        Signed::Trusted => format!("signed by the trusted key {signer}"),
        Signed::Unchecked => format!("signed by {signer}, but the signer was not checked: pass --key"),
        Signed::None => "not signed, so the signer was not checked: anyone could have made this bundle".to_owned(),
    });
    lines
}

fn approvals(counts: &ApprovalCounts) -> Vec<String> {
    let mut lines = vec![format!("{} held for a person", count(counts.held, "call"))];
    for (verb, by_approver) in [("approved", &counts.approved_by), ("refused", &counts.refused_by)] {
        for (approver, calls) in by_approver {
            let calls = count(calls, "call");
            lines.push(format!(
                "{calls} {verb} by {approver}, with a signature by an enrolled key"
            ));
        }
    }
    if counts.confirmed > 0 {
        let calls = count(counts.confirmed, "call");
        lines.push(format!(
            "{calls} confirmed, which is the client's word and is not signed"
        ));
    }
    if counts.unchecked > 0 {
        lines.push(format!(
            "unchecked: the match and the one use of {} to requests from before the bundles at hand; --after takes the bundle that has them",
            count(counts.unchecked, "answer")
        ));
    }
    lines
}

fn history(counts: &HistoryCounts) -> Vec<String> {
    let mut lines = vec![format!(
        "the history of {} was worked out again",
        count(counts.checked, "decision")
    )];
    if counts.unchecked > 0 {
        lines.push(format!(
            "unchecked: the history of {} reaches back before the bundles at hand, so only its lower bound is checked; \
             --after takes the bundle before",
            count(counts.unchecked, "decision")
        ));
    }
    lines
}

fn open_calls(findings: &Findings) -> String {
    let named: Vec<_> = findings
        .open_calls
        .iter()
        .take(OPEN_CALLS_NAMED)
        .map(u64::to_string)
        .collect();
    let more = if findings.open > named.len() { ", …" } else { "" };
    let calls = count(findings.open, "allowed call");
    format!("{calls} open, with no outcome here: record {}{more}", named.join(", "))
}

fn left_out(total: u64, listed: usize) -> Option<String> {
    let more = total - listed as u64;
    (more > 0).then(|| format!("and {more} more"))
}
