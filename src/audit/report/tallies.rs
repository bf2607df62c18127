//! What the calls in a bundle added to each tally, and how high it rose.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::html::{Text, counted, number};
use crate::audit::row::Row;
use crate::core::history::amount::{Amount, Total};
use crate::core::text::cut;
use crate::core::verify::findings::HistoryCounts;

const TALLIES: usize = 100;
const NAME_BYTES: usize = 200;

#[derive(Default)]
pub struct Tallies(BTreeMap<String, Tally>);

struct Tally {
    calls: u64,
    added: Total,
    /// The greatest `after` of an allowed call, with that call's principal and `seq`.
    highest: Amount,
    highest_at: Option<(String, u64)>,
}

impl Tallies {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, row: &Row) {
        let additions = row.decision.as_ref().and_then(|decision| decision.tallies.as_ref());
        for (name, reading) in &row.history {
            if name.len() > NAME_BYTES || self.0.len() == TALLIES && !self.0.contains_key(name) {
                continue;
            }
            let tally = self.0.entry(name.clone()).or_insert(Tally {
                calls: 0,
                added: 0,
                highest: Amount {
                    units: 0,
                    ..reading.after
                },
                highest_at: None,
            });
            let Some(amount) = additions.and_then(|additions| additions.get(name)) else {
                continue;
            };
            tally.calls += 1;
            tally.added += amount.total();
            if reading.after.total() > tally.highest.total() {
                let principal = cut(row.principal().unwrap_or_default(), NAME_BYTES).into_owned();
                tally.highest = reading.after;
                tally.highest_at = Some((principal, row.seq.unwrap_or_default()));
            }
        }
    }

    pub fn html(&self, counts: Option<HistoryCounts>) -> Markup {
        let unchecked = counts.map_or(0, |counts| counts.unchecked);
        html! {
            p.lead { "A tally adds up the allowed calls in a window of time, and policy reads it for limits, budgets and taint." }
            @if unchecked > 0 {
                p.lead {
                    b { "Not checked in full: " } "the history of " (counted(unchecked, "decision"))
                    " reaches back before this bundle. To check it, pass " code { "--after" } "."
                }
            }
            table {
                thead { tr { th { "Tally" } th.count { "Calls" } th.count { "Added" } th.count { "Highest" } } }
                tbody {
                    @for (name, tally) in &self.0 {
                        tr {
                            td {
                                code { (Text::new(name)) }
                                @if let Some((principal, seq)) = &tally.highest_at { small { "highest at record " (seq) ", by " (Text::new(principal)) } }
                            }
                            td.count { (number(tally.calls)) }
                            td.count { (tally.highest.r#type.plain(tally.added)) }
                            td.count { (tally.highest.plain()) }
                        }
                    }
                }
            }
        }
    }
}
