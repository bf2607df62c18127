//! The requests that wait for an approver.

use maud::html;

use super::card::{Placement, card};
use super::parts::{Page, empty};
use super::view::View;
use crate::audit::html::counted;

const CARDS: usize = 25;

/// The oldest come first, so that a new request never moves the button that someone is about to press.
pub fn page(view: &View<'_>) -> Page {
    let after = view.parameter("after").parse().ok();
    let mut rest = view
        .waiting
        .iter()
        .filter(|request| after.is_none_or(|after| request.id > after));
    let shown: Vec<_> = rest.by_ref().take(CARDS).collect();
    let later = rest.count();
    let body = html! {
        div #summary.summary data-live role="status" {
            @if !view.waiting.is_empty() {
                p.lead { (counted(view.waiting.len() as u64, "request")) ", oldest first. An approval lets that one call run once." }
            } @else {
                p.lead { "New requests appear here as they come." }
            }
        }
        div #cards data-cards { @for request in &shown { (card(view, request, Placement::InList)) } }
        div #more data-live {
            @if let Some(last) = shown.last().filter(|_| later > 0) {
                p { a href={ "/?after=" (last.id) } { "Show the later ones: " (counted(later as u64, "request")) } }
            } @else if view.waiting.is_empty() {
                (empty("No call is waiting.", html! {
                    @if view.policy.asking_rules.is_empty() {
                        "No policy asks for a person yet. One that requires " code { "context has approval" } " sends its calls here."
                    } @else {
                        "A call waits here when policy would allow it only with an approval."
                    }
                }))
            }
        }
    };
    Page::new("/", "Waiting", body)
}
