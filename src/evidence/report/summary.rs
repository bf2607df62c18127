//! What a bundle's records add up to. Totals count every record; lists stop at a limit.

use std::collections::BTreeMap;
use std::path::Path;

use time::UtcDateTime;

use super::chart::Timeline;
use super::policies::Policies;
use crate::error::{Error, Result};
use crate::evidence::bundle::{self, Part};
use crate::evidence::original;
use crate::evidence::verdict::Verification;
use crate::json::Json;
use crate::ledger::log::{Entry, Join, Row, to_the_second};
use crate::ledger::{Chain, Sound, Status, Verdict};
use crate::policy::Effect;
use crate::text::cut;

const LISTED: usize = 250;
/// Distinct names in one tally.
const NAMES: usize = 10_000;
const NAME_BYTES: usize = 200;

#[derive(Default)]
pub struct Summary {
    pub allowed: u64,
    pub denied: u64,
    pub rejected: u64,
    /// The TypeScript MetaMCP's entries, which have no decision.
    pub undecided: u64,
    /// Records whose fields do not have the types that the gateway writes.
    pub unreadable: u64,
    pub period: Option<(UtcDateTime, UtcDateTime)>,
    pub timeline: Timeline,
    pub principals: Counts,
    pub targets: Counts,
    pub denials: Counts,
    pub rejections: Counts,
    pub writes: List<Call>,
    /// Allowed calls of tools that do not say whether they write.
    pub possible_writes: Counts,
    pub unknown: List<Call>,
    pub policies: Policies,
}

/// A row, cut down to what the page shows.
pub struct Call {
    pub seq: Option<u64>,
    pub time: String,
    pub principal: String,
    pub target: String,
    pub detail: String,
    pub evaluation: String,
    pub outcome: String,
}

/// The first items, and how many there were.
pub struct List<T> {
    pub first: Vec<T>,
    pub total: u64,
}

#[derive(Default)]
pub struct Counts {
    /// How often each name came, and its latest example.
    pub names: BTreeMap<String, (u64, String)>,
    pub total: u64,
}

impl Summary {
    /// Reads as much of the bundle as can be read.
    ///
    /// This is a second pass over the file, so its records are hashed again: under a good verdict, the page shows only
    /// records that lead to the verified head.
    pub fn read(path: &Path, found: &Verification) -> Result<Self> {
        let (mut summary, mut join, mut chain, mut intact) = (Self::default(), Join::default(), Chain::default(), true);
        let read = bundle::read(path, |part| {
            match part {
                Part::Manifest(manifest) => chain = Chain { next: manifest.first, head: manifest.prev },
                Part::Policy(snapshot) => summary.policies.learn(snapshot),
                Part::Record(json) => match Sound::new(json) {
                    Ok(sound) => {
                        intact &= sound.record().and_then(|record| chain.follow(&record)).is_ok();
                        summary.take(&mut join, sound.json());
                    }
                    Err(_) => intact = false,
                },
                Part::OriginalEntry(json) => {
                    let line = json.get("entry").unwrap_or(Json::NULL);
                    original::Entry::link(&mut chain, line);
                    summary.take(&mut join, line);
                }
                Part::Signature(_) | Part::OriginalMember(..) => {}
            }
            Ok(())
        });
        join.end();
        join.rows().for_each(|row| summary.add(&row));
        match read {
            Err(error) if !error.negative => Err(error),
            _ if found.ok && !(read.is_ok() && intact && chain.head == found.head) => {
                Err(Error::new(format!("{} changed while it was read", path.display()))
                    .help("report on a file that nothing is writing to"))
            }
            _ => Ok(summary),
        }
    }

    fn take(&mut self, join: &mut Join, line: Json<'_>) {
        match Entry::read(line) {
            Ok(Entry::Attempt(row)) => join.attempt(row, line.text().len()),
            Ok(Entry::Outcome(row)) => join.outcome(row),
            Ok(Entry::Recovery { orphan, .. }) => orphan.into_iter().for_each(|row| join.outcome(*row)),
            Ok(Entry::Policy) => self.policies.learn_from(line),
            Err(_) => self.unreadable += 1,
        }
        join.rows().for_each(|row| self.add(&row));
    }

    fn add(&mut self, row: &Row) {
        if row.is_open() || row.status == Some(Status::Unknown) {
            self.unknown.add(|| Call::new(row));
        }
        if row.is_outcome_alone() {
            return;
        }
        let (target, principal) = (row.target(), row.principal.as_deref().unwrap_or("(not recorded)"));
        let (first, last) = self.period.unwrap_or((row.time, row.time));
        self.period = Some((first.min(row.time), last.max(row.time)));
        self.timeline.add(row.time, row.decision);
        self.principals.add(principal, "");
        self.targets.add(&target, "");
        self.policies.decided(row);
        let example = || format!("{target} by {principal}, record {}", row.seq.unwrap_or_default());
        match row.decision {
            Some(Verdict::Allow) => {
                self.allowed += 1;
                match row.effect.filter(|_| row.child_tool.is_some()) {
                    Some(Effect::Write | Effect::Mixed) => self.writes.add(|| Call::new(row)),
                    Some(Effect::Unknown) => self.possible_writes.add(&target, &example()),
                    Some(Effect::Read) | None => {}
                }
            }
            Some(Verdict::Deny) => {
                self.denied += 1;
                let example = example();
                row.evaluation().iter().for_each(|policy| self.denials.add(policy, &example));
            }
            Some(Verdict::Reject) => {
                self.rejected += 1;
                self.rejections.add(row.code.as_deref().unwrap_or_default(), &example());
            }
            None => self.undecided += 1,
        }
    }

    pub fn attempts(&self) -> u64 {
        self.allowed + self.denied + self.rejected + self.undecided
    }
}

impl Call {
    fn new(row: &Row) -> Self {
        let step = row.step.as_ref().zip(row.method.as_ref()).map(|(step, method)| format!("step {step} of {method}"));
        let detail = step.as_deref().into_iter().chain(row.policy_args.as_ref().map(|args| args.text()));
        Self {
            seq: row.seq,
            time: to_the_second(row.time),
            principal: short(row.principal.as_deref().unwrap_or("(before this bundle)")),
            target: short(&row.target()),
            detail: short(&detail.collect::<Vec<_>>().join(" ")),
            evaluation: short(&row.evaluation().join(", ")),
            outcome: row.outcome().unwrap_or_default(),
        }
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { first: Vec::new(), total: 0 }
    }
}

impl<T> List<T> {
    fn add(&mut self, item: impl FnOnce() -> T) {
        self.total += 1;
        self.first.extend((self.first.len() < LISTED).then(item));
    }
}

impl Counts {
    fn add(&mut self, name: &str, example: &str) {
        self.total += 1;
        let name = short(name);
        if self.names.len() < NAMES || self.names.contains_key(&name) {
            let entry = self.names.entry(name).or_default();
            *entry = (entry.0 + 1, short(example));
        }
    }

    /// The commonest names, each with its count and example.
    pub fn top(&self, most: usize) -> Vec<(&str, u64, &str)> {
        let mut all: Vec<_> = self.names.iter().map(|(name, (count, example))| (&**name, *count, &**example)).collect();
        all.sort_by_key(|(_, count, _)| std::cmp::Reverse(*count));
        all.truncate(most);
        all
    }
}

fn short(text: &str) -> String {
    cut(text, NAME_BYTES).into_owned()
}
