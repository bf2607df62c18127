//! What each tally stands at, and where a shadow policy differs.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use maud::{Markup, html};
use time::UtcDateTime;

use super::parts::link_to_activity;
use crate::audit::html::{Text, left_out, nothing, number};
use crate::console::activity::Activity;
use crate::core::history::amount::NumberType;
use crate::core::history::tallies::Per;
use crate::core::history::totals::History;
use crate::policy::FolderTallies;

const PRINCIPALS: usize = 10;
const DIFFERENCES: usize = 100;

pub fn totals(tallies: &FolderTallies, history: &History) -> Markup {
    html! {
        table {
            thead { tr { th scope="col" { "Tally" } th scope="col" { "Stands at" } } }
            tbody {
                @for ((name, tally), r#type) in tallies.definitions().iter().zip(tallies.types.values()) {
                    tr {
                        td {
                            code { (name) }
                            small {
                                @match &tally.sum { Some(argument) => { "The sum of " code { (Text::new(argument)) } }, None => "The calls" }
                                " in the last " (tally.window) ", where " code { (Text::new(tally.when.trim().replace('\n', " "))) }
                            }
                        }
                        td.who { (standing(history, name, tally.per, *r#type)) }
                    }
                }
            }
        }
    }
}

fn standing(history: &History, name: &str, per: Per, r#type: NumberType) -> Markup {
    let now = UtcDateTime::now();
    if per == Per::All {
        return html! { b { (r#type.plain(history.before(name, "", now))) } " for all callers" };
    }
    let principals: BTreeSet<_> = history
        .series
        .keys()
        .filter(|key| key.tally == name)
        .flat_map(|key| &key.principal)
        .collect();
    let mut totals: Vec<_> = principals
        .into_iter()
        .map(|principal| (history.before(name, principal, now), principal))
        .collect();
    totals.retain(|(total, _)| *total > 0);
    totals.sort_by_key(|(total, _)| Reverse(*total));
    html! {
        @if totals.is_empty() { b { "0" } " for each caller" }
        @for (total, principal) in totals.iter().take(PRINCIPALS) {
            div { b { (r#type.plain(*total)) } " for " a href=(link_to_activity([("principal", principal.as_str())])) { (Text::new(principal)) } }
        }
        (left_out(totals.len().saturating_sub(PRINCIPALS) as u64, "other caller"))
    }
}

pub fn shadow_differences(activity: &Activity) -> Markup {
    let mut differences = Vec::from_iter(activity.shadow_differences());
    differences.sort_by_key(|(_, count)| Reverse(*count));
    if differences.is_empty() {
        return nothing("The shadow has agreed with every decision.");
    }
    html! {
        p.lead { "A shadow policy would have decided " a href=(link_to_activity([("shadow", "any")])) { "these calls" } " otherwise." }
        table {
            thead { tr { th scope="col" { "Decided" } th scope="col" { "The shadow says" } th.count scope="col" { "Calls" } } }
            tbody {
                @for ((verdict, shadow), count) in differences.iter().take(DIFFERENCES) {
                    tr {
                        td { span class={ "outcome " (verdict) } { (verdict) } }
                        td.why { a href=(link_to_activity([("decision", verdict.as_str()), ("shadow", shadow)])) { (Text::new(shadow)) } }
                        td.count { (number(*count)) }
                    }
                }
            }
        }
        (left_out(differences.len().saturating_sub(DIFFERENCES) as u64, "other difference"))
    }
}
