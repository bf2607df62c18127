//! The history that a candidate folder would have had, as far as a ledger's records tell it.

use std::collections::{BTreeSet, HashMap};

use time::UtcDateTime;

use super::history::PastRequest;
use crate::core::error::Result;
use crate::core::history::amount::{Additions, Reading};
use crate::core::history::tallies::Per;
use crate::core::history::totals::History;
use crate::policy::{FolderTallies, Policy};

#[derive(Default)]
pub struct RebuiltHistory {
    pub history: History,
    /// By tally and principal, until when a call counts of which it cannot be told what it adds.
    in_doubt: HashMap<(String, Option<String>), UtcDateTime>,
}

impl RebuiltHistory {
    /// Whether it gives `past` the history that its record states.
    pub fn agrees_with(&self, past: &PastRequest<'_>) -> bool {
        let stated = past
            .decision
            .in_request(&["context", "history"])
            .and_then(Reading::all_of);
        let before = |name: &str| {
            self.history
                .before(name, &past.entities.principal.name, past.now.time())
        };
        stated
            .into_iter()
            .flatten()
            .all(|(name, reading)| reading.before.total() == before(&name))
    }

    /// The tallies that `candidate` could read for `past`, and whose totals are not known.
    pub fn doubts_for(&self, past: &PastRequest<'_>, candidate: &Policy) -> Result<BTreeSet<String>> {
        let Some(tallies) = candidate.tallies.as_ref().filter(|_| !self.in_doubt.is_empty()) else {
            return Ok(BTreeSet::new());
        };
        let mut names = candidate.tallies_read_for(&past.entities)?;
        names.retain(|name| {
            self.in_doubt
                .get(&key(tallies, name, past))
                .is_some_and(|until| past.now.time() < *until)
        });
        Ok(names)
    }

    /// Takes in what `past` adds under `tallies`, or `None` if that cannot be told.
    pub fn take(
        &mut self,
        past: &PastRequest<'_>,
        tallies: &FolderTallies,
        additions: Option<&Additions>,
    ) -> Result<()> {
        let now = past.now.time();
        self.history.advance(now);
        let Some(additions) = additions else {
            for name in tallies.in_reach_of(&past.entities)? {
                let window = tallies.definitions().get(&name).map(|tally| tally.window.0);
                self.in_doubt.insert(
                    key(tallies, &name, past),
                    now.saturating_add(window.unwrap_or_default()),
                );
            }
            return Ok(());
        };
        self.history
            .add(tallies.definitions(), &past.entities.principal.name, now, additions);
        Ok(())
    }
}

fn key(tallies: &FolderTallies, name: &str, past: &PastRequest<'_>) -> (String, Option<String>) {
    let is_shared = tallies
        .definitions()
        .get(name)
        .is_some_and(|tally| tally.per == Per::All);
    (
        name.to_owned(),
        (!is_shared).then(|| past.entities.principal.name.clone()),
    )
}
