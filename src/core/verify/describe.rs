//! A verification in words, for a terminal.

use std::path::Path;

use super::Verification;
use super::findings::{ApprovalCounts, Findings, HistoryCounts, ReceiptFindings, Signed, Unchecked, Witnessed};
use crate::core::duration::in_words;
use crate::core::json::word;
use crate::core::text::{count, printable, quoted};

const OPEN_CALLS_NAMED: usize = 10;

pub fn describe(paths: &[&Path], verification: &Verification) -> String {
    let findings = verification.findings();
    let (heading, details) = match (verification, &findings.receipt) {
        (Verification::Verified(_), Some(receipt)) => ("VERIFIED", what_a_receipt_shows(receipt, findings)),
        (Verification::Verified(_), None) => ("VERIFIED", what_was_verified(findings, paths.len())),
        (Verification::Failed(_), _) => ("FAILED", findings.problems.iter().map(ToString::to_string).collect()),
    };
    let mut text = match paths {
        [path] => format!("{heading}: {}", path.display()),
        several => format!("{heading}: {} bundles, as one history", several.len()),
    };
    for line in details {
        text.extend(["\n  ", &printable(&line)]);
    }
    text
}

fn what_was_verified(findings: &Findings, bundles: usize) -> Vec<String> {
    let records = count(findings.records, "record");
    let from = match findings.first {
        0 => String::new(),
        first => format!(" from record {first}"),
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
    if bundles > 1 {
        lines.push("each bundle continues the one before, with no gap and no rewrite".to_owned());
    } else if findings.continued {
        lines.push("it continues the earlier bundle, with no gap and no rewrite".to_owned());
    }
    match &findings.witnessed {
        Some(witnessed) => lines.extend(witnesses(witnessed)),
        None if findings.checkpoints > 0 => {
            let checkpoints = count(findings.checkpoints, "checkpoint");
            lines.push(format!(
                "it has {checkpoints}, but the witnesses were not checked: pass --trust"
            ));
        }
        None => {}
    }
    if findings.erased > 0 {
        lines.push(format!(
            "the kept content of {} was erased",
            count(findings.erased, "attempt")
        ));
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
        Signed::Trusted if bundles > 1 => format!("each is signed by a trusted key, and the last by {signer}"),
        Signed::Trusted => format!("signed by the trusted key {signer}"),
        Signed::Unchecked => format!("signed by {signer}, but the signer was not checked: pass --key"),
        Signed::None if findings.witnessed.is_some() => {
            "the log's key has signed the checkpoints, and not the manifest".to_owned()
        }
        Signed::None if bundles > 1 => "not all are signed, so the signer was not checked".to_owned(),
        Signed::None => "not signed, so the signer was not checked: anyone could have made this bundle".to_owned(),
    });
    lines
}

fn witnesses(witnessed: &Witnessed) -> Vec<String> {
    let origin = witnessed.origin.as_deref().unwrap_or_default();
    let Some(last) = &witnessed.last_quorum else {
        return vec![format!(
            "in checkpoints of `{origin}`, but not witnessed: the trust file asks for no quorum, so the log's key could rewrite them"
        )];
    };
    let names = quoted(witnessed.witnesses.keys());
    let mut lines = vec![format!(
        "witnessed in the log `{origin}` by {names}; the last quorum is of {last}"
    )];
    if let Some((seconds, seq)) = witnessed.max_delay_seconds.zip(witnessed.max_delay_seq) {
        lines.push(format!(
            "the longest wait for a quorum was {}, by record {seq}",
            in_words(seconds)
        ));
    }
    lines
}

fn what_a_receipt_shows(receipt: &ReceiptFindings, findings: &Findings) -> Vec<String> {
    let ReceiptFindings { seq, timestamp, .. } = receipt;
    let principal = receipt.principal.as_deref().unwrap_or_default();
    let target = match (&receipt.server, &receipt.child_tool, &receipt.method) {
        (Some(server), Some(tool), _) => format!("{server}/{tool}"),
        (server, _, method) => method.clone().or(server.clone()).unwrap_or_default(),
    };
    let ending = receipt.status.as_ref().map(word).or(receipt.code.clone());
    let ending = ending.map(|ending| format!(" ({ending})")).unwrap_or_default();
    let verdict = word(&receipt.decision);
    let mut lines = vec![
        format!("a receipt of record {seq}: at {timestamp}, `{principal}` asked for `{target}`: {verdict}{ending}"),
        format!("{} proven to be in the log", count(findings.records, "record")),
    ];
    if findings.replayed > 0 {
        let decisions = count(findings.replayed, "decision");
        let under = if findings.approved {
            " under an approved policy folder"
        } else {
            ""
        };
        lines.push(format!("{decisions} replayed{under}, each with the recorded result"));
    }
    lines.extend(findings.approvals.iter().flat_map(approvals));
    if !receipt.content.is_empty() {
        lines.push(format!(
            "its content ({}) has the recorded digests",
            quoted(&receipt.content)
        ));
    }
    lines.extend(findings.witnessed.iter().flat_map(witnesses));
    lines.extend(
        receipt
            .unchecked
            .iter()
            .map(|it| format!("unchecked: {}", not_shown(*it))),
    );
    lines
}

fn not_shown(unchecked: Unchecked) -> &'static str {
    match unchecked {
        Unchecked::Policy => {
            "the receipt has no policy, so the decision was not replayed, and no approver's signature was checked"
        }
        Unchecked::History => "the history that policy saw is made of other calls, which a receipt does not show",
        Unchecked::ApprovalUse => {
            "one call cannot show that its approval or confirmation was used only once, or that nobody refused"
        }
        Unchecked::Run => "it is a step of a Method, whose run is another call",
        Unchecked::Outcome => "it shows no end of the call, and cannot show that the log has none",
    }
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
