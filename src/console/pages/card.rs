//! One request, with all that an approver needs in order to answer it.

use std::sync::Arc;

use maud::{Markup, html};

use super::arguments::{arguments, marked};
use super::parts::{self, link_to_call, problem};
use super::view::View;
use crate::approver::PendingRequest;
use crate::audit::html::{Text, counted};
use crate::console::sessions::Visitor;
use crate::core::approval::requests::HeldRequest;
use crate::core::digest::Digest;
use crate::core::json::word;
use crate::core::limits::KIB;
use crate::core::policy::entities::Target;
use crate::core::text::cut;
use crate::limits::NOTE_BYTES;

/// In a list, a request with more than this is only named. It can be answered where its arguments are shown whole.
const LISTED_ARGS_BYTES: usize = 16 * KIB;
const DESCRIPTION_BYTES: usize = 2 * KIB;
const LAST_CALLS: usize = 5;
/// How far back a caller's last calls are looked for.
const ATTEMPTS_SEARCHED: usize = 200_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    InList,
    Alone,
}

/// Nothing, if the request has ended.
pub fn card(view: &View<'_>, held: &Arc<HeldRequest>, placement: Placement) -> Markup {
    let id = held.id;
    let (summary, answer, last_calls) = match view.console.requests.read(held.clone(), &view.policy) {
        Ok(None) => return html! {},
        Ok(Some(pending)) => {
            let bytes = pending.args.json().text().len();
            let is_shown = placement == Placement::Alone || bytes <= LISTED_ARGS_BYTES;
            let answer = html! {
                @if is_shown {
                    (arguments(pending.args.json()))
                    (form(view, &pending))
                } @else {
                    p { "They take " (counted(bytes as u64, "byte")) ". " a href=(link_to_call(id)) { "Read them, and answer" } "." }
                }
            };
            (
                summary(view, &pending),
                html! { h3 { "Arguments" } (answer) },
                last_calls(view, &pending),
            )
        }
        Err(error) => (html! { h2 { "Request " (id) } }, problem(error), html! {}),
    };
    // A card is replaced when this changes, and keeps what has been typed in it otherwise.
    let version = Digest::of(&[&summary.0, &answer.0]);
    html! {
        article.card id={ "request-" (held.hash) } data-version=(version) aria-label={ "Request " (id) } {
            (summary)
            (answer)
            p.ended { "This request no longer waits. " a href=(link_to_call(id)) { "See what happened" } "." }
            (last_calls)
        }
    }
}

fn summary(view: &View<'_>, pending: &PendingRequest) -> Markup {
    let principal = &pending.requester.principal;
    let decision = &pending.held.decision;
    html! {
        p.kicker { a href=(link_to_call(pending.held.id)) { "Request " (pending.held.id) } " · lapses at " (parts::time(pending.held.lapses)) }
        h2 { span.who { (marked(&principal.name)) } " asks for " code { (marked(&pending.subject())) } }
        dl.facts {
            dt { "Caller" }
            dd {
                span.who { (Text::new(&principal.name)) }
                @if !principal.groups.is_empty() { ", in " (names(principal.groups.iter())) }
                ", over " (word(&pending.requester.transport))
                @if let Some(client) = &decision.client { ", with a client that calls itself " code { (Text::new(client)) } }
            }
            @match &pending.target {
                Target::Call { tool, .. } => {
                    dt { "Tool" }
                    dd {
                        "Its effect is " b { (word(&tool.facts.effect)) }
                        @if tool.facts.destructive { ", and it may be destructive" } ". "
                        @if pending.description.is_empty() { "Its server gives no description." } @else { "Its server says:" (description(pending)) }
                    }
                }
                Target::Run(method) => {
                    dt { "Method" }
                    dd { "Its effects are " b { (word(&method.effect)) } ", in version " (Text::new(&method.version)) "." (description(pending)) }
                }
            }
            @for rule in pending.policies.iter().filter_map(|name| view.policy.rules.get(name)) {
                dt { "Rule" }
                dd {
                    details {
                        summary {
                            code { (Text::new(&rule.name)) }
                            @if let Some(reason) = rule.policy.annotation("reason") { " " (Text::new(reason)) }
                        }
                        pre { (Text::lines(&rule.policy.to_string())) }
                    }
                }
            }
            @if !pending.approvers.is_empty() {
                dt { "Approvers" }
                dd { (names(pending.approvers.iter())) @if pending.needs_confirmation { ". The caller must confirm as well." } }
            }
        }
    }
}

fn description(pending: &PendingRequest) -> Markup {
    html! { blockquote { (marked(&cut(&pending.description, DESCRIPTION_BYTES))) } }
}

fn names<'a>(names: impl Iterator<Item = &'a String>) -> Markup {
    html! { span.who { (Text::new(names.map(String::as_str).collect::<Vec<_>>().join(", "))) } }
}

fn form(view: &View<'_>, pending: &PendingRequest) -> Markup {
    let has_a_passkey = |name: &&String| {
        let approver = view.policy.approvers.by_name.get(*name);
        approver.is_some_and(|approver| view.console.site.passkeys(approver).next().is_some())
    };
    let mut signers: Vec<_> = pending.approvers.iter().filter(has_a_passkey).collect();
    if let Visitor::Approver { name, .. } = view.visitor {
        signers.retain(|signer| *signer == name);
    }
    let id = pending.held.id;
    html! {
        @if let Some(name) = &pending.approved_by {
            p.approved { span.who { (Text::new(name)) } " has approved it. It runs when the caller sends it again, unless it is refused first." }
        }
        @match (pending.approvers.is_empty(), signers.as_slice(), view.visitor) {
            (true, ..) => p.hint { "Under the policy in force, nobody can approve it." },
            (_, [], Visitor::Approver { .. }) => p.hint { "Policy does not let you answer this request." },
            (_, [], Visitor::WithLink) => p.hint {
                "None of its approvers has a passkey for this address. " a href="/enrol" { "Enrol one" } ", or run "
                code { "metamcp approve " (id) " --key FILE" } "."
            },
            (_, signers, _) => form.answer data-action="answer" {
                input type="hidden" name="id" value=(id);
                input type="hidden" name="held" value=(pending.held.hash);
                label { "Answer as" select name="approver" { @for name in signers { option value=(name) { (Text::new(name)) } } } }
                // In a text area, Enter cannot approve by accident.
                label.note { "Note (optional)" textarea name="note" rows="1" maxlength=(NOTE_BYTES) {} }
                div.buttons {
                    @if pending.approved_by.is_none() { button.primary name="verdict" value="approve" { "Approve" } }
                    button.danger name="verdict" value="refuse" { "Refuse" }
                }
                p.status role="status" {}
            },
        }
    }
}

fn last_calls(view: &View<'_>, pending: &PendingRequest) -> Markup {
    let activity = view.console.activity.read();
    let caller = &pending.requester.principal.name;
    let recent = activity.newest_first().take(ATTEMPTS_SEARCHED);
    let theirs = recent.filter(|attempt| attempt.kind.principal == *caller && attempt.seq != pending.held.id);
    let theirs: Vec<_> = theirs.take(LAST_CALLS).collect();
    html! {
        section id={ "last-calls-" (pending.held.hash) } data-live {
            h3 { "This caller's last calls" }
            @if theirs.is_empty() { p.none { "There are no recent ones." } } @else { (parts::attempts(theirs)) }
        }
    }
}
