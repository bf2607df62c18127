//! Matching each outcome, and each step of a Method, with the `allow` that it belongs to.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::core::record::{CallNames, Decision, GatewayTool, Outcome};

#[derive(Default)]
pub struct OpenCalls {
    /// The `seq` of the bundle's first record.
    pub first_seq: u64,
    pub earlier: Option<EarlierCalls>,
    /// The allowed decisions that have no outcome yet, by `seq`.
    open: BTreeMap<u64, Fingerprint>,
    /// The decisions from before the bundle that have had their outcome in it.
    closed_from_before: HashSet<u64>,
}

/// The calls as they stood at the end of an earlier bundle.
pub struct EarlierCalls {
    calls: Box<OpenCalls>,
    end_seq: u64,
}

impl OpenCalls {
    pub fn open(&mut self, seq: u64, decision: &Decision) {
        self.open
            .insert(seq, Fingerprint::new(decision.names(), decision.principal.as_deref()));
    }

    /// Ends the decision `call` with the `outcome` at `seq`. It is false if that is not an open `allow` of the same names.
    pub fn close(&mut self, call: u64, outcome: &Outcome, seq: u64) -> bool {
        if !self.is_open(call, Fingerprint::new(outcome.names(), None), seq) {
            return false;
        }
        if self.open.remove(&call).is_none() {
            self.closed_from_before.insert(call);
        }
        true
    }

    /// Whether the decision `run` is an open run of the Method and the principal that the `step` at `seq` names.
    pub fn is_step_of(&self, run: u64, step: &Decision, seq: u64) -> bool {
        let names = CallNames {
            tool: Some(GatewayTool::Run.name()),
            method: step.method.as_deref(),
            ..CallNames::default()
        };
        self.is_open(run, Fingerprint::new(names, step.principal.as_deref()), seq)
    }

    /// Whether the decision `call` is open when the record `now` is reached, as far as the bundles show.
    fn is_open(&self, call: u64, wanted: Fingerprint, now: u64) -> bool {
        if call >= self.first_seq {
            return self.open.get(&call).is_some_and(|allowed| allowed.covers(wanted));
        }
        if self.closed_from_before.contains(&call) {
            return false;
        }
        match &self.earlier {
            Some(earlier) if now >= earlier.end_seq => earlier.calls.is_open(call, wanted, now),
            _ => true,
        }
    }

    pub fn seqs(&self) -> impl ExactSizeIterator<Item = u64> {
        self.open.keys().copied()
    }

    pub fn into_earlier(self, end_seq: u64) -> EarlierCalls {
        EarlierCalls {
            calls: Box::new(self),
            end_seq,
        }
    }
}

/// Hashes in place of a call's names, to save memory. The key is random, so no bundle can be made to collide.
#[derive(Clone, Copy)]
struct Fingerprint {
    names: u64,
    /// An outcome names none.
    principal: Option<u64>,
}

impl Fingerprint {
    fn new(names: CallNames<'_>, principal: Option<&str>) -> Self {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self {
            names: KEY.hash_one(names),
            principal: principal.map(|name| KEY.hash_one(name)),
        }
    }

    fn covers(self, later: Self) -> bool {
        self.names == later.names && (later.principal.is_none() || later.principal == self.principal)
    }
}
