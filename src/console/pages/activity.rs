//! The ledger's attempts, newest first, with filters and a search.

use maud::{Markup, html};

use super::parts::{self, Page, empty, link_to_activity, problem};
use super::view::View;
use crate::audit::html::{Text, counted};
use crate::console::activity::{Activity, Filter, MAX_ATTEMPTS};

const ROWS: usize = 50;
const PARAMETERS: [&str; 7] = ["q", "principal", "server", "decision", "outcome", "rule", "shadow"];
const DECISIONS: [&str; 4] = ["allow", "ask", "deny", "reject"];
const OUTCOMES: [&str; 6] = ["ok", "gaps", "tool_error", "failed", "unknown", "open"];

pub fn page(view: &View<'_>) -> Page {
    let [search, principal, server, decision, outcome, rule, shadow] =
        PARAMETERS.map(|name| view.parameter(name).to_owned());
    let filter = Filter {
        search,
        principal,
        server,
        decision,
        outcome,
        rule,
        shadow,
        before: view.parameter("before").parse().ok(),
    };
    let given = PARAMETERS.map(|name| (name, view.parameter(name)));
    let activity = view.console.activity.read();
    let mut matching = activity.matching(&filter);
    let shown: Vec<_> = matching.by_ref().take(ROWS).collect();
    let older = matching.next().and(shown.last()).map(|last| last.seq.to_string());
    let body = html! {
        (form(&filter))
        div #attempts data-live {
            (coverage(&activity))
            @if activity.is_complete || activity.records > 0 { (super::witnesses::summary(view, activity.records)) }
            @if !shown.is_empty() {
                (parts::attempts(shown))
            } @else if activity.count() > 0 {
                (empty("No attempt matches.", html! { "A search covers names, and the start of the arguments that policy read." }))
            } @else {
                (empty("Nothing has been recorded yet.", html! { "Each call through a gateway appears here at once." }))
            }
            p.paging {
                @if filter.before.is_some() { a href=(link_to_activity(given)) { "Newest" } }
                @if let Some(before) = &older { a rel="next" href=(link_to_activity(given.into_iter().chain([("before", &**before)]))) { "Older" } }
            }
        }
    };
    Page::new("/activity", "Activity", body)
}

fn form(filter: &Filter) -> Markup {
    let choice = |label: &str, name: &str, options: &[&str], chosen: &str| {
        html! {
            label {
                (label)
                select name=(name) {
                    option value="" { "any" }
                    @for option in options { option selected[*option == chosen] { (option) } }
                }
            }
        }
    };
    html! {
        form.filters role="search" action="/activity" {
            label.search { "Search" input type="search" name="q" value=(filter.search) autocapitalize="none"; }
            label { "Principal" input name="principal" value=(filter.principal) autocapitalize="none"; }
            label { "Server" input name="server" value=(filter.server) autocapitalize="none"; }
            (choice("Decision", "decision", &DECISIONS, &filter.decision))
            (choice("Outcome", "outcome", &OUTCOMES, &filter.outcome))
            @if !filter.rule.is_empty() { input type="hidden" name="rule" value=(filter.rule); }
            @if !filter.shadow.is_empty() { input type="hidden" name="shadow" value=(filter.shadow); }
            button { "Filter" }
        }
        @if !filter.shadow.is_empty() {
            p.lead { "Only those that the shadow would have decided otherwise. " a href="/activity" { "Show all" } "." }
        }
        @if !filter.rule.is_empty() {
            p.lead { "Only those that " code { (Text::new(&filter.rule)) } " decided. " a href="/activity" { "Show all" } "." }
        }
    }
}

/// Says how much of the ledger the page speaks for.
pub fn coverage(activity: &Activity) -> Markup {
    let attempts = counted(activity.count() as u64, "attempt");
    html! {
        @if let Some(fault) = &activity.fault { (problem(fault)) }
        @if activity.unreadable_lines > 0 {
            (problem(format!("{} of the ledger cannot be read. `metamcp log` names them.", counted(activity.unreadable_lines, "line"))))
        }
        @if !activity.is_complete {
            p.cut { "This covers the latest " (attempts) ". Older records are still being read." }
        } @else if activity.count() == MAX_ATTEMPTS {
            p.cut { "This covers the latest " (attempts) ". " code { "metamcp log" } " reads the older ones." }
        } @else if activity.count() > 0 {
            p.cut { "The ledger has " (attempts) "." }
        }
    }
}
