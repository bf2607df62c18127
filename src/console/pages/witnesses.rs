//! How much of the ledger is witnessed, as `metamcp checkpoint` has found it. `verify --trust` is the proof.

use maud::{Markup, html};

use super::parts::{self, problem};
use super::view::View;
use crate::audit::html::{Text, counted, number};
use crate::audit::{Row, how_it_was_witnessed};
use crate::core::duration::in_words;
use crate::core::text::quoted;
use crate::ledger::tlog::Log;

/// One sentence about the whole ledger, which has so many `records`.
pub fn summary(view: &View<'_>, records: u64) -> Markup {
    let head = match &view.log {
        Ok(log) => &log.head,
        Err(error) => return problem(error),
    };
    let latest = head
        .latest
        .as_ref()
        .and_then(|latest| Some((latest, latest.quorum_at.as_ref()?)));
    html! {
        @if let Some((latest, quorum_at)) = latest {
            p.cut #witnessed {
                (number(latest.size)) " of " (counted(records, "record")) " witnessed. The last quorum was of "
                (Text::new(quoted(&latest.witnesses))) ", at " (parts::time(quorum_at.time())) "."
                @if let Some(seconds) = head.max_delay_seconds { " The longest wait for one was " (in_words(seconds)) "." }
            }
            @if latest.size > records { (problem("The ledger has fewer records than were witnessed. Run `metamcp checkpoint`.")) }
        } @else if records > 0 {
            p.cut #witnessed { "No record is witnessed. " code { "metamcp checkpoint" } " has witnesses cosign the ledger." }
        }
    }
}

/// The same about one call, as a term and its description. There is nothing if the ledger has never had a checkpoint.
pub fn fact(log: &Log<'_>, row: &Row) -> Markup {
    let checkpoint = row.seq.map(|seq| log.first_to_hold(seq, None));
    html! {
        @if log.head.size > 0 {
            dt { "Witnessed" }
            dd {
                @match checkpoint {
                    Some(Ok(Some(checkpoint))) => (Text::new(how_it_was_witnessed(&checkpoint, &row.timestamp))),
                    Some(Err(error)) => (Text::new(error)),
                    _ => "not yet",
                }
            }
        }
    }
}
