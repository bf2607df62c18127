//! The additions that still count.
//!
//! A call counts from its `allow` until the first decision whose `now` is a whole window after its own. It keeps the window and
//! the `per` of the policy that allowed it. Memory grows with the calls that count, and with nothing else.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use time::UtcDateTime;

use super::amount::{Additions, NumberType, Total};
use super::tallies::{Definitions, Per};

/// A time, in milliseconds since 1970.
pub type Millis = i64;

#[derive(Debug, Default)]
pub struct History {
    pub series: BTreeMap<SeriesKey, Series>,
    /// Each series, by the time at which its first addition ends.
    due: BTreeSet<(Millis, SeriesKey)>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SeriesKey {
    pub tally: String,
    /// `None` for the additions that count for everybody.
    pub principal: Option<String>,
    pub r#type: NumberType,
}

#[derive(Debug, Default)]
pub struct Series {
    /// In the order in which they end.
    pub additions: VecDeque<Addition>,
    units: u128,
}

#[derive(Debug, Clone, Copy)]
pub struct Addition {
    pub ends: Millis,
    pub units: u64,
}

pub fn millis(time: UtcDateTime) -> Millis {
    time.unix_timestamp() * 1000 + i64::from(time.millisecond())
}

impl History {
    /// What the tally `name` stands at, for a decision on a call of `principal` at the time `now`.
    pub fn before(&self, name: &str, principal: &str, now: UtcDateTime) -> Total {
        self.series_for(name, principal)
            .map(|(r#type, series)| series.units_at(millis(now)) * r#type.unit())
            .sum()
    }

    /// The series that count for `principal`. There are several only after a change to the tally's `per` or type.
    pub fn series_for(&self, name: &str, principal: &str) -> impl Iterator<Item = (NumberType, &Series)> {
        [None, Some(principal)].into_iter().flat_map(move |principal| {
            let mut key = SeriesKey {
                tally: name.to_owned(),
                principal: principal.map(str::to_owned),
                r#type: NumberType::Long,
            };
            [NumberType::Long, NumberType::Decimal]
                .into_iter()
                .filter_map(move |r#type| {
                    key.r#type = r#type;
                    Some((r#type, self.series.get(&key)?))
                })
        })
    }

    /// Takes in a decision that was made at the time `now`, whatever its verdict.
    pub fn advance(&mut self, now: UtcDateTime) {
        let now = millis(now);
        while self.due.first().is_some_and(|(ends, _)| *ends <= now)
            && let Some((_, key)) = self.due.pop_first()
        {
            match self.series.get_mut(&key).and_then(|series| series.drop_ended(now)) {
                Some(next) => drop(self.due.insert((next, key))),
                None => drop(self.series.remove(&key)),
            }
        }
    }

    /// Takes in what an `allow` has added, under the `definitions` of its policy.
    pub fn add(&mut self, definitions: &Definitions, principal: &str, now: UtcDateTime, additions: &Additions) {
        for (name, amount) in additions.iter().filter(|(_, amount)| amount.units > 0) {
            let Some(tally) = definitions.get(name) else { continue };
            let key = SeriesKey {
                tally: name.clone(),
                principal: (tally.per == Per::Principal).then(|| principal.to_owned()),
                r#type: amount.r#type,
            };
            let addition = Addition {
                ends: millis(now) + tally.window.0.whole_seconds() * 1000,
                units: amount.units,
            };
            self.extend(key, [addition]);
        }
    }

    pub fn extend(&mut self, key: SeriesKey, additions: impl IntoIterator<Item = Addition>) {
        let series = self.series.entry(key.clone()).or_default();
        let was_due = series.first_end();
        additions.into_iter().for_each(|addition| series.insert(addition));
        let is_due = series.first_end();
        if is_due != was_due {
            if let Some(ends) = was_due {
                self.due.remove(&(ends, key.clone()));
            }
            self.due.extend(is_due.map(|ends| (ends, key)));
        }
    }
}

impl Series {
    pub fn units_at(&self, now: Millis) -> u128 {
        if self.additions.back().is_none_or(|last| last.ends <= now) {
            return 0;
        }
        let ended = self.additions.iter().take_while(|addition| addition.ends <= now);
        self.units - ended.map(|addition| u128::from(addition.units)).sum::<u128>()
    }

    fn first_end(&self) -> Option<Millis> {
        self.additions.front().map(|addition| addition.ends)
    }

    /// It goes at the end, unless the window has been shortened or the clock has gone back.
    fn insert(&mut self, addition: Addition) {
        self.units += u128::from(addition.units);
        if self.additions.back().is_none_or(|last| last.ends <= addition.ends) {
            self.additions.push_back(addition);
        } else {
            let place = self.additions.partition_point(|other| other.ends <= addition.ends);
            self.additions.insert(place, addition);
        }
    }

    /// It gives the time at which the next addition ends, if one is left.
    fn drop_ended(&mut self, now: Millis) -> Option<Millis> {
        while let Some(ended) = self.additions.pop_front_if(|addition| addition.ends <= now) {
            self.units -= u128::from(ended.units);
        }
        if self.additions.len() < self.additions.capacity() / 4 {
            self.additions.shrink_to(2 * self.additions.len());
        }
        self.first_end()
    }
}
