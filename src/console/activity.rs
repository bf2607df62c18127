//! An index in memory of the ledger's attempts, so that a page, a filter or a search reads no file.
//!
//! An attempt takes about 80 bytes, and as much as [`ARGS_BYTES`] for the arguments that policy read.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use time::UtcDateTime;

use crate::audit::{Entry, Row, ShownVerdict};
use crate::core::digest::Digest;
use crate::core::error::Error;
use crate::core::json::word;
use crate::core::record::Status;
use crate::core::text::cut;

/// Older attempts are left to `metamcp log`.
pub const MAX_ATTEMPTS: usize = 2_000_000;
const ARGS_BYTES: usize = 200;

#[derive(Clone, Default)]
pub struct SharedActivity(Arc<RwLock<Activity>>);

#[derive(Default)]
pub struct Activity {
    /// In the order of their `seq`.
    attempts: VecDeque<Attempt>,
    kinds: HashSet<Arc<Kind>>,
    /// The outcomes whose decisions have not been read yet, by the decision's `seq`.
    early_outcomes: HashMap<u64, (u64, Status)>,
    /// For each held record, the `seq` of its answers and of the decision that ended its request.
    sequels: HashMap<u64, Vec<u64>>,
    /// The policy that the latest decision named.
    pub last_policy: Option<Digest>,
    pub has_shadows: bool,
    /// Whether every record back to the first, or to the limit, has been read.
    pub is_complete: bool,
    pub unreadable_lines: u64,
    /// How many records the ledger has had, those that are pruned included.
    pub records: u64,
    /// Why the ledger cannot be read at present.
    pub fault: Option<Error>,
    /// It changes whenever anything else here does.
    pub version: u64,
}

pub struct Attempt {
    pub seq: u64,
    pub time: UtcDateTime,
    pub kind: Arc<Kind>,
    /// The start of the arguments that policy read.
    pub args: Box<str>,
    /// What people said, if it ends a request.
    pub answer: Option<Box<str>>,
    /// The `seq` and the status of its outcome.
    pub outcome: Option<(u64, Status)>,
}

/// What many attempts have in common.
#[derive(PartialEq, Eq, Hash)]
pub struct Kind {
    pub principal: String,
    pub server: String,
    pub target: String,
    pub verdict: ShownVerdict,
    pub decided_by: Vec<String>,
    /// What a shadow would have decided, if that differs.
    pub shadow: Option<String>,
    /// The names above, for a search.
    words: String,
}

/// An empty text asks for nothing.
#[derive(Default)]
pub struct Filter {
    pub search: String,
    pub principal: String,
    pub server: String,
    pub decision: String,
    pub outcome: String,
    /// A policy that decided it.
    pub rule: String,
    /// What a shadow would have decided instead, or `any`.
    pub shadow: String,
    pub before: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum End {
    Oldest,
    Newest,
}

impl SharedActivity {
    pub fn read(&self) -> RwLockReadGuard<'_, Activity> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn change(&self) -> RwLockWriteGuard<'_, Activity> {
        let mut activity = self.0.write().unwrap_or_else(PoisonError::into_inner);
        activity.version += 1;
        activity
    }
}

impl Activity {
    /// An empty index, whose versions do not repeat those of `earlier`.
    pub fn following(earlier: &Self) -> Self {
        Self {
            version: earlier.version,
            ..Self::default()
        }
    }

    /// Takes in the record that comes next at that `end`.
    pub fn add(&mut self, entry: Entry, end: End) {
        match entry {
            Entry::Attempt(row) => self.add_attempt(&row, end),
            Entry::Outcome(row) => {
                if let (Some(call), Some(own), Some(status)) = (row.seq, row.outcome_seq, row.status()) {
                    self.add_outcome(call, (own, status));
                }
            }
            Entry::Answer(row, approval) => self.sequels.entry(approval.call).or_default().extend(row.seq),
            Entry::Recovery { .. } | Entry::Erasure(..) | Entry::Policy(_) | Entry::Unknown(_) => {}
        }
    }

    fn add_attempt(&mut self, row: &Row, end: End) {
        let (Some(seq), Some(verdict), Some(decision)) = (row.seq, row.verdict(), &row.decision) else {
            return;
        };
        if let Some(held) = decision.held.or(decision.confirms) {
            self.sequels.entry(held).or_default().push(seq);
        }
        if decision.policy.is_some() && (matches!(end, End::Newest) || self.last_policy.is_none()) {
            self.last_policy.clone_from(&decision.policy);
        }
        self.has_shadows |= decision.shadow.is_some();
        let args = row.policy_args.as_ref().map_or("", |args| args.text());
        let attempt = Attempt {
            seq,
            time: row.timestamp.time(),
            kind: self.shared(Kind::of(row, verdict)),
            args: cut(args, ARGS_BYTES).into(),
            answer: row.answer().map(Into::into),
            outcome: self.early_outcomes.remove(&seq),
        };
        match end {
            End::Oldest => self.attempts.push_front(attempt),
            End::Newest => self.attempts.push_back(attempt),
        }
        if self.attempts.len() > MAX_ATTEMPTS {
            self.forget_oldest();
        }
    }

    fn add_outcome(&mut self, call: u64, outcome: (u64, Status)) {
        let index = self.index_of(call);
        match index.and_then(|index| self.attempts.get_mut(index)) {
            Some(attempt) => attempt.outcome = Some(outcome),
            None if self.is_complete => {}
            None => drop(self.early_outcomes.insert(call, outcome)),
        }
    }

    fn shared(&mut self, kind: Kind) -> Arc<Kind> {
        if let Some(known) = self.kinds.get(&kind) {
            return known.clone();
        }
        let kind = Arc::new(kind);
        self.kinds.insert(kind.clone());
        kind
    }

    fn forget_oldest(&mut self) {
        let Some(oldest) = self.attempts.pop_front() else {
            return;
        };
        self.sequels.remove(&oldest.seq);
        let is_the_last_of_its_kind = Arc::strong_count(&oldest.kind) == 2;
        if is_the_last_of_its_kind {
            self.kinds.remove(&oldest.kind);
        }
    }

    pub fn count(&self) -> usize {
        self.attempts.len()
    }

    fn index_of(&self, seq: u64) -> Option<usize> {
        self.attempts.binary_search_by_key(&seq, |attempt| attempt.seq).ok()
    }

    pub fn get(&self, seq: u64) -> Option<&Attempt> {
        self.attempts.get(self.index_of(seq)?)
    }

    /// The `seq` of each answer to the request `id`, and of the decision that ended it.
    pub fn sequels_of(&self, id: u64) -> Vec<u64> {
        let mut sequels = self.sequels.get(&id).cloned().unwrap_or_default();
        sequels.sort_unstable();
        sequels
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().rev()
    }

    /// Newest first. A search ignores letter case, and wants each of its words somewhere.
    pub fn matching<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = &'a Attempt> {
        let end = self
            .attempts
            .partition_point(|it| filter.before.is_none_or(|before| it.seq < before));
        let words: Vec<_> = filter.search.split_whitespace().map(str::to_lowercase).collect();
        let verdict = ShownVerdict::ALL
            .into_iter()
            .find(|verdict| word(verdict) == filter.decision);
        let mut lowered = String::new();
        self.attempts.range(..end).rev().filter(move |attempt| {
            let kind = &attempt.kind;
            let is = |wanted: &str, found: &str| wanted.is_empty() || wanted == found;
            let fits = is(&filter.principal, &kind.principal)
                && is(&filter.server, &kind.server)
                && is(&filter.outcome, attempt.ending().unwrap_or_default())
                && (filter.decision.is_empty() || verdict == Some(kind.verdict))
                && (filter.shadow.is_empty()
                    || kind
                        .shadow
                        .as_ref()
                        .is_some_and(|it| filter.shadow == "any" || *it == filter.shadow))
                && (filter.rule.is_empty() || kind.decided_by.contains(&filter.rule));
            fits && words
                .iter()
                .all(|word| kind.words.contains(word) || attempt.mentions(word, &mut lowered))
        })
    }

    /// For each policy, how many attempts it has denied.
    pub fn denials(&self) -> BTreeMap<&str, u64> {
        let mut denials = BTreeMap::new();
        for kind in self.kinds.iter().filter(|kind| kind.verdict == ShownVerdict::Deny) {
            for name in &kind.decided_by {
                *denials.entry(name.as_str()).or_default() += attempts_of(kind);
            }
        }
        denials
    }

    /// By what was decided and what a shadow would have decided instead, how many attempts there were.
    pub fn shadow_differences(&self) -> BTreeMap<(String, &str), u64> {
        let mut differences = BTreeMap::new();
        for kind in &self.kinds {
            if let Some(shadow) = &kind.shadow {
                *differences.entry((word(&kind.verdict), shadow.as_str())).or_default() += attempts_of(kind);
            }
        }
        differences
    }
}

/// Each attempt holds one reference to its kind, and the set of kinds holds one more.
fn attempts_of(kind: &Arc<Kind>) -> u64 {
    Arc::strong_count(kind) as u64 - 1
}

impl Attempt {
    /// Its status, or `open`. An attempt that was not allowed has none.
    pub fn ending(&self) -> Option<&'static str> {
        match self.outcome {
            Some((_, status)) => Some(status.name()),
            None => (self.kind.verdict == ShownVerdict::Allow).then_some("open"),
        }
    }

    /// `lowered` is a buffer, which spares a search an allocation for each attempt.
    fn mentions(&self, word: &str, lowered: &mut String) -> bool {
        [&*self.args, self.answer.as_deref().unwrap_or_default()]
            .into_iter()
            .any(|text| {
                if !text.is_ascii() {
                    return text.to_lowercase().contains(word);
                }
                text.clone_into(lowered);
                lowered.make_ascii_lowercase();
                lowered.contains(word)
            })
    }
}

impl Kind {
    fn of(row: &Row, verdict: ShownVerdict) -> Self {
        let principal = row.principal().unwrap_or_default().to_owned();
        let target = row.target();
        let decided_by = row.decided_by();
        let code = row.code().unwrap_or_default();
        Self {
            words: format!("{principal} {target} {code} {}", decided_by.join(" ")).to_lowercase(),
            shadow: row.shadow_difference().map(|shadow| shadow.in_words()),
            server: row.names().server.unwrap_or_default().to_owned(),
            principal,
            target,
            verdict,
            decided_by,
        }
    }
}
