//! The policy in force, who may approve, and what each rule has denied.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::activity::coverage;
use super::parts::{Page, link_to_activity, problem};
use super::tallies;
use super::view::View;
use crate::audit::html::{Text, counted, left_out, nothing, number};
use crate::console::activity::Activity;
use crate::core::limits::KIB;
use crate::core::policy::builtin;
use crate::core::text::cut;
use crate::policy::Policy;

const RULES: usize = 100;
const FILES: usize = 50;
const FILE_BYTES: usize = 64 * KIB;

pub fn page(view: &View<'_>) -> Page {
    let (policy, fault) = view.console.policy.with_fault();
    let digest = &policy.snapshot().digest;
    let totals = policy
        .tallies
        .as_ref()
        .map(|tallies| match view.console.requests.history(&policy) {
            Ok(follower) => tallies::totals(tallies, follower.history()),
            Err(error) => problem(error),
        });
    let activity = view.console.activity.read();
    let body = html! {
        div #state data-live {
            @if let Some(fault) = fault {
                (problem(format!("The folder is not valid now, so its last valid state is shown: {fault}")))
            }
            dl.facts {
                dt { "Folder" }
                dd {
                    @match &policy.folder.path {
                        Some(path) => code { (Text::new(path.display())) },
                        None => "There is none, so the built-in default permits all that the guards leave.",
                    }
                }
                dt { "Digest" } dd { code { (digest) } }
                dt { "In use" }
                dd {
                    @match &activity.last_policy {
                        None => "The ledger has no decision yet.",
                        Some(last) if last == digest => "The ledger's latest decision was made under it.",
                        Some(last) => { b { "The latest decision was made under another policy" } ", " code { (Text::new(last)) } "." }
                    }
                }
            }
            @if let Some(totals) = totals { h2 { "Tallies" } (totals) }
            @if activity.has_shadows { h2 { "A policy on trial" } (tallies::shadow_differences(&activity)) }
            h2 { "Denials by rule" }
            (denials(&activity))
            (coverage(&activity))
            h2 { "Approvers" }
            (approvers(&policy))
        }
        h2 { "Files" }
        div #files data-live data-version=(digest) { (files(&policy)) }
    };
    Page::new("/policy", "Policy", body)
}

fn denials(activity: &Activity) -> Markup {
    let mut denials = Vec::from_iter(activity.denials());
    denials.sort_by_key(|(_, count)| Reverse(*count));
    let Some(&(_, highest)) = denials.first() else {
        return nothing("Policy has denied nothing.");
    };
    html! {
        table.tally.denial {
            thead { tr { th scope="col" { "Rule" } th.count scope="col" colspan="2" { "Denials" } } }
            tbody {
                @for (name, count) in denials.iter().take(RULES) {
                    tr {
                        td { a href=(link_to_activity([("decision", "deny"), ("rule", name)])) { code { (Text::new(name)) } } }
                        td.bar { svg aria-hidden="true" { rect width={ ((100 * count).div_ceil(highest.max(1))) "%" } height="100%" rx="2" {} } }
                        td.count { (number(*count)) }
                    }
                }
            }
        }
        (left_out(denials.len().saturating_sub(RULES) as u64, "other rule"))
    }
}

fn approvers(policy: &Policy) -> Markup {
    if policy.approvers.by_name.is_empty() {
        return html! { p.none { "Nobody is enrolled. " a href="/enrol" { "Enrol a passkey" } "." } };
    }
    html! {
        table {
            thead { tr { @for heading in ["Name", "Groups", "Signs with"] { th scope="col" { (heading) } } } }
            tbody {
                @for (name, approver) in &policy.approvers.by_name {
                    tr {
                        td.who { (Text::new(name)) }
                        td.who { (Text::new(Vec::from_iter(approver.groups.iter().cloned()).join(", "))) }
                        td { (counted(approver.passkeys.len() as u64, "passkey")) ", " (counted(approver.keys.len() as u64, "SSH key")) }
                    }
                }
            }
        }
    }
}

fn files(policy: &Policy) -> Markup {
    let snapshot = policy.snapshot();
    let is_builtin = |name: &String| name.starts_with(builtin::PREFIX);
    let builtin = snapshot.sources.iter().filter(|(name, _)| is_builtin(name));
    html! {
        @for (name, text) in snapshot.own_sources().chain(builtin).take(FILES) {
            details open[!is_builtin(name) && name.ends_with(".cedar")] {
                summary { code { (Text::new(name)) } }
                pre { (Text::lines(&cut(text, FILE_BYTES))) }
                @if text.len() > FILE_BYTES { p.cut { "This text is cut. The file has " (counted(text.len() as u64, "byte")) "." } }
            }
        }
        (left_out(snapshot.sources.len().saturating_sub(FILES) as u64, "more file"))
        @for (name, digest) in snapshot.data.iter().take(FILES) {
            p.file { code { (Text::new(name)) } " has the digest " code { (digest) } }
        }
    }
}
