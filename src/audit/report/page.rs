//! The page, from top to bottom.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use time::UtcDateTime;

use super::html::{Text, counted, left_out, nothing, number};
use super::summary::{Call, Counts, List, Summary};
use super::{verdict, witnesses};
use crate::audit::row::to_the_second;
use crate::core::verify::Verification;
use crate::core::verify::findings::Findings;

/// The console's pages have it too.
pub const STYLE: &str = include_str!("style.css");
/// The rows of a table that the auditor came for, and of one that only gives context.
const MANY: usize = 100;
const FEW: usize = 8;

/// `name` is that of the bundle's file.
pub fn page(name: &str, verification: &Verification, summary: &Summary) -> Markup {
    let (class, heading) = verdict::class_and_heading(verification);
    let findings = verification.findings();
    // The TypeScript MetaMCP recorded no decision or effect, and an empty section would say "none happened".
    let has_decisions = findings.manifest.is_some();
    let section = |title: &str, body: Markup| {
        html! {
            section {
                h2 { (title) @if !verification.is_ok() { " " span.unverified { "unverified" } } }
                (body)
            }
        }
    };
    html! {
        (DOCTYPE)
        html lang="en" class=(class) {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (heading) ": " (Text::new(name)) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    p.kicker { "Evidence report on " b { (Text::new(name)) } }
                    h1 { (heading) }
                    p.signer { (verdict::signer(verification)) }
                }
                main {
                    (verdict::checks_or_problems(verification))
                    (totals(summary, has_decisions))
                    @if let Some(witnessed) = &findings.witnessed {
                        (section("Witnesses", witnesses::section(witnessed, findings.records)))
                    }
                    (section("Calls over time", activity(summary)))
                    @if has_decisions {
                        (section("Denials by policy", denials(summary)))
                        @if summary.held + summary.answered.total > 0 {
                            (section("Asked a person", answers(summary, findings)))
                        }
                        @if !summary.tallies.is_empty() { (section("Tallies", summary.tallies.html(findings.history))) }
                        @if summary.shadowed > 0 { (section("A policy on trial", shadow(summary))) }
                        @if summary.sandboxed.total > 0 { (section("Sandboxes", sandboxes(summary))) }
                        (section("Writes", writes(summary)))
                        (section("Unknown outcomes", unknown(summary)))
                    }
                    @if findings.recovery_count > 0 { (section("Ledger recoveries", recoveries(findings))) }
                    @if findings.warning_count > 0 { (section("Clock warnings", warnings(findings))) }
                    @if has_decisions { (section("Policies in force", summary.policies.html())) }
                    (section("The bundle", identity(verification)))
                }
                (footer())
            }
        }
    }
}

fn footer() -> Markup {
    html! {
        footer {
            p {
                b { "What this does not prove." }
                " A bundle holds only calls that went through the gateway. Times, principals, a tool's effect, a sandbox, the "
                "arguments and the names of the deciding policies are the gateway's word. Records after the bundle's "
                "last are not covered, and no witness can show a call that was never recorded. This page is a summary that anyone can edit: the evidence is the bundle, so run "
                code { "metamcp verify" }
                " on it yourself."
            }
            p {
                "Written by metamcp " (env!("CARGO_PKG_VERSION")) " at " (to_the_second(UtcDateTime::now()))
                ". All times are UTC."
            }
        }
    }
}

fn totals(summary: &Summary, has_decisions: bool) -> Markup {
    let total = |name: &str, total: u64| html! { div { dt { (name) } dd { (number(total)) } } };
    html! {
        dl.totals {
            (total("Attempts", summary.attempts()))
            @if has_decisions {
                (total("Allowed", summary.allowed))
                @if summary.held > 0 { (total("Held", summary.held)) }
                (total("Denied", summary.denied))
                (total("Rejected", summary.rejected))
                (total("Writes", summary.writes.total))
                (total("Outcome unknown", summary.unknown.total))
            }
        }
        (left_out(summary.unreadable, "unreadable record"))
    }
}

fn activity(summary: &Summary) -> Markup {
    let Some((first, last)) = summary.period else {
        return nothing("There are no attempts.");
    };
    html! {
        p.lead {
            "From " (to_the_second(first)) " to " (to_the_second(last))
            ". A run of a Method and each of its steps count as one attempt each."
        }
        (summary.timeline.html())
        div.pair {
            div { (counts(&summary.principals, FEW, "Principal", "attempt")) }
            div { (counts(&summary.targets, FEW, "Call", "attempt")) }
        }
    }
}

fn denials(summary: &Summary) -> Markup {
    html! {
        @if summary.denied == 0 {
            (nothing("Policy denied nothing."))
        } @else {
            p.lead { "Nothing was sent for these. A call that two policies forbid counts under both." }
            (counts(&summary.denials, MANY, "Policy", "denial"))
        }
        @if summary.rejected > 0 {
            h3 { "Rejected on other grounds" }
            (counts(&summary.rejections, MANY, "Code", "rejection"))
        }
    }
}

fn answers(summary: &Summary, findings: &Findings) -> Markup {
    let unchecked = findings.approvals.as_ref().map_or(0, |counts| counts.unchecked);
    html! {
        p.lead {
            "Policy held " (counted(summary.held, "call")) " for a person. An " b { "approval" }
            " is signed with a key that the policy enrols, and serves one call. A " b { "confirmation" }
            " is only the word of the caller's client."
        }
        @if unchecked > 0 {
            p.lead {
                b { "Not checked in full: " } (counted(unchecked, "answer"))
                " to requests that were held before this bundle. To check them, pass " code { "--after" } "."
            }
        }
        @if summary.answered.total == 0 { (nothing("No call rests on an answer.")) } @else { (calls(&summary.answered)) }
    }
}

fn shadow(summary: &Summary) -> Markup {
    html! {
        p.lead {
            "A shadow policy was asked about " (counted(summary.shadowed, "call")) " too. Its answers had no effect, and "
            code { "verify" } " does not check them."
        }
        @if summary.shadow_differences.total == 0 {
            (nothing("It agreed on every one."))
        } @else {
            (counts(&summary.shadow_differences, MANY, "Difference", "call"))
        }
    }
}

fn sandboxes(summary: &Summary) -> Markup {
    let all = summary.sandboxed.total + summary.unconfined.total;
    html! {
        p.lead {
            (number(summary.sandboxed.total)) " of " (counted(all, "allowed call")) " ran in a sandbox. "
            code { "metamcp doctor" } " gives the digest of each profile in a config."
        }
        (counts(&summary.sandboxed, MANY, "In a sandbox", "call"))
        @if summary.unconfined.total > 0 { (counts(&summary.unconfined, MANY, "Unconfined or remote", "call")) }
    }
}

fn writes(summary: &Summary) -> Markup {
    html! {
        @if summary.writes.total == 0 {
            (nothing("No call of a tool that is known to write was allowed."))
        } @else {
            p.lead { "Allowed calls of tools that write." }
            (calls(&summary.writes))
        }
        @if summary.possible_writes.total > 0 {
            h3 { "Tools of unknown effect" }
            p.lead { "These do not say whether they write, so they may have." }
            (counts(&summary.possible_writes, MANY, "Tool", "call"))
        }
    }
}

fn unknown(summary: &Summary) -> Markup {
    if summary.unknown.total == 0 {
        return nothing("Every allowed call has a known outcome.");
    }
    html! {
        p.lead {
            "Each of these may have taken effect. "
            b { "unknown" } ": it was sent, and no usable answer came. "
            b { "open" } ": the bundle has no outcome for it, so it was still running or its gateway died."
        }
        (calls(&summary.unknown))
    }
}

fn warnings(findings: &Findings) -> Markup {
    html! {
        p.lead { "Times are by the gateway's own clock, and these disagree." }
        ul {
            @for warning in &findings.warnings {
                li { (Text::new(warning)) }
            }
        }
        (left_out(findings.warning_count - findings.warnings.len() as u64, "later warning"))
    }
}

fn recoveries(findings: &Findings) -> Markup {
    html! {
        p.lead { "A gateway found the ledger torn, moved, cut short or replaced. Ask the operator about each." }
        table {
            thead { tr { th { "Record" } th { "Time" } th { "Reason" } } }
            tbody {
                @for recovery in &findings.recoveries {
                    tr {
                        td { (recovery.seq) }
                        td.time { (to_the_second(recovery.timestamp.time())) }
                        td { (Text::new(recovery)) }
                    }
                }
            }
        }
        (left_out(findings.recovery_count - findings.recoveries.len() as u64, "later record"))
    }
}

fn identity(verification: &Verification) -> Markup {
    let fact = |name: &str, value: &str| html! { dt { (name) } dd { code { (Text::new(value)) } } };
    let findings = verification.findings();
    html! {
        @if let Some(manifest) = &findings.manifest {
            dl.facts {
                (fact("Exported", &manifest.generated_at))
                (fact("Records", &format!("{}, from record {}", number(manifest.count), manifest.first)))
                (fact("Ledger", manifest.ledger.as_str()))
                (fact("Follows", manifest.prev.as_str()))
                (fact("Head", manifest.head.as_str()))
                @if findings.erased > 0 { dt { "Erased" } dd { "the kept content of " (counted(findings.erased, "attempt")) } }
            }
        } @else if verification.is_ok() {
            dl.facts {
                (fact("Form", "the TypeScript MetaMCP's, chained at export"))
                (fact("Head", &findings.head))
            }
        } @else {
            (nothing("It has no manifest that can be read."))
        }
    }
}

fn calls(list: &List<Call>) -> Markup {
    html! {
        table.calls {
            thead {
                tr {
                    @for heading in ["Record", "Time", "Principal", "Call", "Permitted by", "Outcome"] {
                        th { (heading) }
                    }
                }
            }
            tbody {
                @for call in &list.first {
                    tr {
                        td.seq { @if let Some(seq) = call.seq { (seq) } }
                        td.time { (call.time) }
                        td.who { (Text::new(&call.principal)) }
                        td.what {
                            code { (Text::new(&call.target)) } small { (Text::new(&call.detail)) }
                            @if let Some(sandbox) = call.sandbox { small { "in a sandbox with " (sandbox) } }
                            @if !call.answer.is_empty() { small.answer { (Text::new(&call.answer)) } }
                        }
                        td.why { (Text::new(&call.decided_by)) }
                        td.end { span class={ "outcome " (call.ending) } { (call.ending) } }
                    }
                }
            }
        }
        (left_out(list.total - list.first.len() as u64, "more call"))
    }
}

/// A table of the `most` commonest names. `noun` is what is counted.
fn counts(counts: &Counts, most: usize, heading: &str, noun: &str) -> Markup {
    let top = counts.top(most);
    let highest = top.first().map_or(1, |(_, count, _)| *count);
    let shown: u64 = top.iter().map(|(_, count, _)| count).sum();
    html! {
        table class={ "tally " (noun) } {
            thead { tr { th { (heading) } th.count colspan="2" { (noun) "s" } } }
            tbody {
                @for (name, count, example) in top {
                    tr {
                        td {
                            code { (Text::new(name)) }
                            @if !example.is_empty() { small { "last: " (Text::new(example)) } }
                        }
                        td.bar {
                            svg aria-hidden="true" {
                                rect width={ ((100 * count).div_ceil(highest)) "%" } height="100%" rx="2" {}
                            }
                        }
                        td.count { (number(count)) }
                    }
                }
            }
        }
        (left_out(counts.total - shown, &format!("other {noun}")))
    }
}
