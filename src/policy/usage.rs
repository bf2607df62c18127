//! For a denial that rests on tallies: what has been used, and when there is room again.

use std::collections::BTreeSet;

use time::{Duration, UtcDateTime};

use super::consent::Posed;
use super::explain::{TallyUsage, TallyUse};
use super::tallies::Totals;
use crate::core::history::totals::{History, Millis, millis};

/// So many of the times at which a call stops counting are tried, and then the last.
const TIMES_TRIED: usize = 1_024;

impl Posed<'_> {
    /// The state of the tallies that the `deciding` policies read. `None` if they read none.
    pub(super) fn usage(&self, history: &History, deciding: &[String]) -> Option<TallyUsage> {
        let (tallies, totals) = self.policy.tallies.as_ref().zip(self.totals.as_ref())?;
        let names = tallies.read_by(deciding.iter().filter_map(|name| Some(&**self.policy.rules.get(name)?)));
        let used = names.iter().filter_map(|name| {
            let tally = tallies.definitions().get(name)?;
            Some(TallyUse {
                name: name.clone(),
                before: tallies.types.get(name)?.amount(*totals.before.get(name.as_str())?)?,
                window: tally.window,
                per: tally.per,
            })
        });
        let used: Vec<_> = used.collect();
        (!used.is_empty()).then(|| TallyUsage {
            used,
            room_at: self.room_at(history, totals, &names),
        })
    }

    /// A time from which the request would be allowed, if nothing more were added to the tallies `names`.
    fn room_at(&self, history: &History, totals: &Totals<'_>, names: &BTreeSet<String>) -> Option<UtcDateTime> {
        let now = self.now.time();
        let as_time = |time: Millis| {
            now.truncate_to_millisecond()
                .checked_add(Duration::milliseconds(time - millis(now)))
        };
        let is_allowed_at = |time: Millis| {
            let mut then = totals.clone();
            for (name, before) in then.before.iter_mut().filter(|(name, _)| names.contains(**name)) {
                *before = history.before(name, self.caller, as_time(time).unwrap_or(now));
            }
            let tallied = then.added_to(self.context.view()).ok();
            tallied.is_some_and(|it| self.slice.authorize(it.context.view()).is_ok_and(|it| it.is_allowed()))
        };
        let all_series = || {
            names
                .iter()
                .flat_map(|name| history.series_for(name, self.caller))
                .map(|(_, series)| series)
        };
        let last = all_series()
            .filter_map(|series| Some(series.additions.back()?.ends))
            .max()?;
        if !is_allowed_at(last) {
            return None;
        }
        let mut times: Vec<_> = all_series()
            .flat_map(|series| series.additions.iter().take(TIMES_TRIED))
            .map(|it| it.ends)
            .collect();
        times.sort_unstable();
        times.truncate(TIMES_TRIED);
        let first = times.partition_point(|time| !is_allowed_at(*time));
        as_time(times.get(first).copied().unwrap_or(last))
    }
}
