//! One call: who asked for what, why policy decided as it did, who answered, and how it ended.

use maud::{Markup, html};

use super::arguments::{arguments, marked};
use super::card::{Placement, card};
use super::parts::{self, Page, badge, link_to_activity, link_to_call, not_found};
use super::view::View;
use crate::audit::html::{Text, counted};
use crate::audit::{Entry, Row, ShownVerdict};
use crate::console::calls::CallRecords;
use crate::core::approval::statement::{Approval, ApproverVerdict, Signature};
use crate::core::error::Result;
use crate::core::json::{Json, word};
use crate::core::record::Decision;

pub fn page(view: &View<'_>, seq: u64) -> Result<Page> {
    let console = view.console;
    let records = CallRecords::read(&*console.store, &console.activity, seq)?;
    let Some((CallRecords { row, request }, decision)) =
        records.as_ref().and_then(|it| Some((it, it.row.decision.as_ref()?)))
    else {
        return Ok(not_found("The ledger has no decision with this number."));
    };
    let waiting = view.waiting.iter().find(|request| request.id == seq);
    let body = html! {
        div #cards data-cards { @if let Some(held) = waiting { (card(view, held, Placement::Alone)) } }
        div #call data-live {
            (facts(view, row, decision))
            @if !request.is_empty() {
                h2 { "Asking a person" }
                ol.story { @for entry in request { (step(view, entry)) } }
            }
            h2 { "Arguments on record" }
            (recorded_arguments(row, decision))
            h2 { "Digests" }
            (digests(row, decision))
        }
    };
    Ok(Page::new("/activity", format!("Record {seq}: {}", row.target()), body))
}

fn facts(view: &View<'_>, row: &Row, decision: &Decision) -> Markup {
    let principal = row.principal().unwrap_or_default();
    html! {
        dl.facts {
            dt { "Time" } dd { (parts::time(row.timestamp.time())) }
            dt { "Caller" }
            dd {
                a.who href=(link_to_activity([("principal", principal)])) { (Text::new(principal)) }
                @if let Some(client) = &decision.client { ", with a client that calls itself " code { (Text::new(client)) } }
            }
            @if let Some(effect) = row.effect { dt { "Effect" } dd { (word(&effect)) } }
            @if let Some(sandbox) = row.sandbox_in_words() { dt { "Sandbox" } dd.why { (Text::new(sandbox)) } }
            @if let Some((step, run)) = decision.step.as_ref().zip(decision.run) {
                dt { "Step" } dd { code { (Text::new(step)) } " of the run in " a href=(link_to_call(run)) { "record " (run) } }
            }
            @if let Some(verdict) = row.verdict() {
                dt { "Decision" } dd { (badge(verdict, None)) " " span.why { (Text::new(row.decided_by().join(", "))) } }
                @if let Some(ending) = row.ending() {
                    dt { "Outcome" }
                    dd {
                        (badge(verdict, Some(&ending)))
                        @if let Some(ms) = &row.duration_ms { " after " (ms.to_string()) " ms" }
                        @if let Some(bytes) = row.outcome.as_ref().and_then(|it| it.result_bytes) { ", with a result of " (counted(bytes, "byte")) }
                    }
                }
            }
            @if !row.history.is_empty() {
                dt { "Tallies" }
                dd {
                    @for (name, reading) in &row.history {
                        div {
                            code { (Text::new(name)) } " stood at " (reading.before.plain())
                            @if reading.after != reading.before { ", and with this call at " b { (reading.after.plain()) } }
                        }
                    }
                }
            }
            @if let Some(shadow) = row.shadow() { dt { "Shadow" } dd.why { (Text::new(shadow.in_words())) } }
            @if let Ok(log) = &view.log { (super::witnesses::fact(log, row)) }
            @if let Some(error) = row.error() { dt { "Message" } dd.why { (Text::new(error)) } }
        }
    }
}

fn step(view: &View<'_>, entry: &Entry) -> Markup {
    let (row, what) = match entry {
        Entry::Attempt(row) if row.verdict() == Some(ShownVerdict::Ask) => (row, html! { "The call was held." }),
        Entry::Attempt(row) => {
            let verb = if row.verdict() == Some(ShownVerdict::Allow) {
                "allowed"
            } else {
                "refused"
            };
            (
                row,
                html! { "The call was " b { (verb) } ": " (Text::new(row.answer().unwrap_or_default())) "." },
            )
        }
        Entry::Answer(row, approval) => (row, answer(view, approval)),
        _ => return html! {},
    };
    let seq = row.seq.unwrap_or_default();
    html! {
        li {
            (what)
            small {
                (parts::time(row.timestamp.time())) ", "
                @if row.decision.is_some() { a href=(link_to_call(seq)) { "record " (seq) } } @else { "record " (seq) }
            }
        }
    }
}

fn answer(view: &View<'_>, approval: &Approval) -> Markup {
    let statement = &approval.statement;
    let verb = match statement.verdict {
        ApproverVerdict::Approve => "approved",
        ApproverVerdict::Refuse => "refused",
    };
    let key = match approval.signature {
        Signature::Sshsig { .. } => "an SSH key",
        Signature::Webauthn(_) => "a passkey",
    };
    html! {
        b.who { (Text::new(&statement.approver)) } " " (verb) " it, with " (key) "."
        @if view.policy.approvers.verify(approval, &statement.approver).is_err() {
            " " span.unverified { "no key of theirs in the policy of today" }
        }
        @if let Some(note) = &statement.note { blockquote { (marked(note)) } }
    }
}

fn recorded_arguments(row: &Row, decision: &Decision) -> Markup {
    let whole = decision.args.as_deref().and_then(|text| Json::parse(text).ok());
    html! {
        @if let Some(args) = whole {
            (arguments(args))
        } @else {
            @match decision.arg_names.as_deref() {
                None | Some([]) => p.none { "It had none, or they could not be read." },
                Some(names) => p.lead {
                    "It had " code { (Text::new(names.join(", "))) } ". The ledger has the values of only those that policy read."
                },
            }
            @if let Some(args) = &row.policy_args { (arguments(args.view())) }
            @if let Some(seq) = row.seq.filter(|_| decision.salted) {
                p.cut { "Unless they were erased, " code { "metamcp show " (seq) } " prints all its arguments and its result." }
            }
        }
    }
}

fn digests(row: &Row, decision: &Decision) -> Markup {
    let digests = [
        ("Record", row.hash.as_ref()),
        ("Policy", decision.policy.as_ref()),
        ("Tool", decision.tool_digest.as_ref()),
        ("Method", decision.method_digest.as_ref()),
        ("Arguments", decision.args_digest.as_ref()),
        (
            "Result",
            row.outcome.as_ref().and_then(|outcome| outcome.result_digest.as_ref()),
        ),
    ];
    html! {
        dl.facts {
            @for (name, digest) in digests {
                @if let Some(digest) = digest { dt { (name) } dd { code { (Text::new(digest)) } } }
            }
        }
    }
}
