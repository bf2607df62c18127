//! What a bundle's records add up to. Totals count every record; lists stop at a limit.

use std::collections::BTreeMap;

use time::UtcDateTime;

use super::chart::Timeline;
use super::policies::Policies;
use super::tallies::Tallies;
use crate::audit::row::{Row, to_the_second};
use crate::core::json::{JsonBuf, word};
use crate::core::policy::entities::{Effect, SandboxFacts};
use crate::core::record::{Status, Verdict};
use crate::core::text::cut;

const LISTED: usize = 250;
/// Distinct names in one table.
const NAMES: usize = 10_000;
const NAME_BYTES: usize = 200;

#[derive(Default)]
pub struct Summary {
    pub allowed: u64,
    pub held: u64,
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
    /// The allowed calls of tools: by tool and profile for those in a sandbox, and by tool for the others.
    pub sandboxed: Counts,
    pub unconfined: Counts,
    pub unknown: List<Call>,
    /// The decisions that rest on what a person said.
    pub answered: List<Call>,
    pub tallies: Tallies,
    /// How many decisions have a shadow, and the ways in which that differs.
    pub shadowed: u64,
    pub shadow_differences: Counts,
    pub policies: Policies,
}

/// A row, cut down to what the page shows.
pub struct Call {
    pub seq: Option<u64>,
    pub time: String,
    pub principal: String,
    pub target: String,
    pub detail: String,
    pub decided_by: String,
    pub answer: String,
    pub ending: String,
    pub sandbox: Option<SandboxFacts>,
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
    pub fn add(&mut self, row: &Row) {
        if row.is_open() || row.status() == Some(Status::Unknown) {
            self.unknown.add(|| Call::new(row));
        }
        if row.is_outcome_alone() {
            return;
        }
        let time = row.timestamp.time();
        let target = row.target();
        let principal = row.principal().unwrap_or("(not recorded)");
        let (first, last) = self.period.unwrap_or((time, time));
        self.period = Some((first.min(time), last.max(time)));
        self.timeline.add(time, row.verdict());
        self.principals.add(principal, "");
        self.targets.add(&target, "");

        let Some(decision) = &row.decision else {
            self.undecided += 1;
            return;
        };
        if let Some(digest) = &decision.policy {
            self.policies.count_decision(digest, time);
        }
        if decision.ends_a_request() {
            self.answered.add(|| Call::new(row));
        }
        let example = || format!("{target} by {principal}, record {}", row.seq.unwrap_or_default());
        self.tallies.add(row);
        self.shadowed += u64::from(decision.shadow.is_some());
        if let Some((verdict, shadow)) = row.verdict().zip(row.shadow_difference()) {
            let difference = format!("{}, where the shadow says {}", word(&verdict), shadow.in_words());
            self.shadow_differences.add(&difference, &example());
        }
        match decision.verdict {
            Verdict::Allow => {
                self.allowed += 1;
                match row.sandbox_in_words() {
                    Some(sandbox) => self.sandboxed.add(&format!("{target} with {sandbox}"), &example()),
                    None if decision.child_tool.is_some() => self.unconfined.add(&target, &example()),
                    None => {}
                }
                match row.effect.filter(|_| decision.child_tool.is_some()) {
                    Some(Effect::Write | Effect::Mixed) => self.writes.add(|| Call::new(row)),
                    Some(Effect::Unknown) => self.possible_writes.add(&target, &example()),
                    Some(Effect::Read) | None => {}
                }
            }
            Verdict::Deny if decision.is_held() => self.held += 1,
            Verdict::Deny => {
                self.denied += 1;
                let example = example();
                for policy in row.decided_by() {
                    self.denials.add(&policy, &example);
                }
            }
            Verdict::Reject => {
                self.rejected += 1;
                self.rejections
                    .add(decision.code.as_deref().unwrap_or_default(), &example());
            }
        }
    }

    pub fn attempts(&self) -> u64 {
        self.allowed + self.held + self.denied + self.rejected + self.undecided
    }
}

impl Call {
    fn new(row: &Row) -> Self {
        let step = row
            .decision
            .as_ref()
            .and_then(|decision| decision.step.as_ref().zip(decision.method.as_ref()));
        let step = step.map(|(step, method)| format!("step {step} of {method}"));
        let detail = step
            .as_deref()
            .into_iter()
            .chain(row.policy_args.as_ref().map(JsonBuf::text));
        Self {
            seq: row.seq,
            time: to_the_second(row.timestamp.time()),
            principal: short(row.principal().unwrap_or("(before this bundle)")),
            target: short(&row.target()),
            detail: short(&detail.collect::<Vec<_>>().join(" ")),
            decided_by: if row.ending().is_some() {
                short(&row.decided_by().join(", "))
            } else {
                String::new()
            },
            answer: short(&row.answer().unwrap_or_default()),
            ending: row.ending().unwrap_or_else(|| "refused".to_owned()),
            sandbox: row.sandbox,
        }
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self {
            first: Vec::new(),
            total: 0,
        }
    }
}

impl<T> List<T> {
    fn add(&mut self, item: impl FnOnce() -> T) {
        self.total += 1;
        if self.first.len() < LISTED {
            self.first.push(item());
        }
    }
}

impl Counts {
    fn add(&mut self, name: &str, example: &str) {
        self.total += 1;
        let name = cut(name, NAME_BYTES);
        if let Some((count, latest)) = self.names.get_mut(&*name) {
            *count += 1;
            (*cut(example, NAME_BYTES)).clone_into(latest);
        } else if self.names.len() < NAMES {
            self.names.insert(name.into_owned(), (1, short(example)));
        }
    }

    /// The commonest names, each with its count and example.
    pub fn top(&self, most: usize) -> Vec<(&str, u64, &str)> {
        let mut all: Vec<_> = self
            .names
            .iter()
            .map(|(name, (count, example))| (&**name, *count, &**example))
            .collect();
        all.sort_by_key(|(_, count, _)| std::cmp::Reverse(*count));
        all.truncate(most);
        all
    }
}

fn short(text: &str) -> String {
    cut(text, NAME_BYTES).into_owned()
}
