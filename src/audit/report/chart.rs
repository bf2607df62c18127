//! Attempts over time, as stacked bars.

use std::collections::BTreeMap;

use maud::{Markup, html};
use time::UtcDateTime;

use super::html::{nothing, number};
use crate::audit::row::{ShownVerdict, to_the_second};
use crate::core::text::count;

const BARS: i64 = 72;
/// Fewer slots than this would make a few attempts into slabs.
const FEWEST_BARS: i64 = 12;
const DAY: i64 = 86_400;
/// The widths of a bar, in seconds. Each divides the next, so bars merge exactly. Past the last, it doubles.
const STEPS: [i64; 11] = [1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, DAY, 2 * DAY];
/// From the bottom up. Each is also a class in the style sheet.
const SERIES: [&str; 5] = ["allowed", "held", "denied", "rejected", "recorded"];

type Bar = [u64; 5];

pub struct Timeline {
    step: i64,
    /// By the number of steps since 1970.
    bars: BTreeMap<i64, Bar>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            step: 1,
            bars: BTreeMap::new(),
        }
    }
}

impl Timeline {
    pub fn add(&mut self, time: UtcDateTime, decision: Option<ShownVerdict>) {
        use ShownVerdict::{Allow, Ask, Deny, Reject};
        let kinds = [Some(Allow), Some(Ask), Some(Deny), Some(Reject), None];
        self.pile(time.unix_timestamp(), kinds.map(|kind| u64::from(kind == decision)));
        while self.span().is_some_and(|(first, last)| last - first >= BARS) {
            let step = STEPS
                .into_iter()
                .find(|step| *step > self.step)
                .unwrap_or(2 * self.step);
            let finer = std::mem::replace(
                self,
                Self {
                    step,
                    bars: BTreeMap::new(),
                },
            );
            for (slot, bar) in finer.bars {
                self.pile(slot * finer.step, bar);
            }
        }
    }

    fn pile(&mut self, second: i64, more: Bar) {
        let bar = self.bars.entry(second.div_euclid(self.step)).or_default();
        for (count, more) in bar.iter_mut().zip(more) {
            *count += more;
        }
    }

    fn span(&self) -> Option<(i64, i64)> {
        Some((*self.bars.first_key_value()?.0, *self.bars.last_key_value()?.0))
    }

    /// When `slot` starts, as finely as the step calls for.
    fn label(&self, slot: i64) -> String {
        let mut label = UtcDateTime::from_unix_timestamp(slot * self.step)
            .map(to_the_second)
            .unwrap_or_default();
        let dropped = match self.step {
            DAY.. => " 00:00:00",
            60.. => ":00",
            _ => "",
        };
        label.truncate(label.len().saturating_sub(dropped.len()));
        label
    }

    /// Lengths are percentages, so the bars fit any page and the text keeps its size.
    pub fn html(&self) -> Markup {
        let Some((first, last)) = self.span() else {
            return nothing("There are no attempts.");
        };
        let slots = (last - first + 1).max(FEWEST_BARS);
        let top = round_up(self.bars.values().map(|bar| bar.iter().sum()).max().unwrap_or(0));
        let units = [(DAY, "day"), (3600, "hour"), (60, "minute")];
        let (unit_seconds, unit) = units
            .into_iter()
            .find(|(size, _)| self.step >= *size)
            .unwrap_or((1, "second"));
        html! {
            figure {
                figcaption {
                    @for (index, series) in SERIES.iter().enumerate() {
                        @if self.bars.values().any(|bar| bar.get(index) > Some(&0)) {
                            span class={ "key " (series) } { (series) }
                        }
                    }
                    span.per { "each bar is " (count(self.step / unit_seconds, unit)) }
                }
                div.y { span { (number(top)) } span { (number(top / 2)) } span { "0" } }
                svg role="img" aria-label="Attempts over time" {
                    line x2="100%" {}
                    line x2="100%" y1="50%" y2="50%" {}
                    @for (slot, bar) in &self.bars {
                        (stacked_bar(bar, &self.label(*slot), slot - first, slots, top))
                    }
                }
                div.x { span { (self.label(first)) } span { (self.label(first + slots)) } }
            }
        }
    }
}

/// The bar at `position` among `slots`, on an axis that ends at `top`.
fn stacked_bar(bar: &Bar, label: &str, position: i64, slots: i64, top: u64) -> Markup {
    let across = |part: f64| format!("{:.2}%", 100.0 * part / slots as f64);
    let down = |part: f64| format!("{:.2}%", 100.0 * part / top as f64);
    let mut stacked = 0;
    let mut totals = Vec::new();
    let mut parts = Vec::new();
    for (series, &count) in SERIES.iter().zip(bar).filter(|(_, count)| **count > 0) {
        stacked += count;
        totals.push(format!("{} {series}", number(count)));
        // One denial among a million calls still shows.
        let height = (count as f64).max(top as f64 / 200.0);
        parts.push(html! {
            rect class=(series) x=(across(position as f64 + 0.1)) y=(down((top - stacked) as f64))
                width=(across(0.8)) height=(down(height)) {}
        });
    }
    html! {
        g {
            title { (label) ": " (totals.join(", ")) }
            @for part in parts { (part) }
        }
    }
}

/// The top of the axis: a round number with a round half.
fn round_up(most: u64) -> u64 {
    let power = 10u64.pow(most.max(1).ilog10());
    [2, 4, 6, 8, 10]
        .into_iter()
        .map(|digit| digit * power)
        .find(|top| *top >= most)
        .unwrap_or(most)
}
