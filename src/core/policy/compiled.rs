//! Keeping the policies of a ledger or a bundle compiled. Compiled, a policy takes many times the memory of its text.

use std::collections::HashMap;

use super::snapshot::PolicySnapshot;
use crate::core::digest::Digest;
use crate::core::limits::MIB;

/// How much policy text stays compiled at first, and at most.
const LEAST_BYTES: usize = 4 * MIB;
const MOST_BYTES: usize = 32 * MIB;
/// So many stay compiled whatever their size.
const AT_LEAST: usize = 4;

/// Gateways that share a ledger take turns in it, and their policies must not be compiled anew at each turn. So the
/// budget doubles whenever a policy that was dropped is wanted again.
pub struct CompileCache<T> {
    /// By digest. `None` once dropped.
    policies: HashMap<Digest, Option<T>>,
    count: usize,
    bytes: usize,
    budget: usize,
}

impl<T> Default for CompileCache<T> {
    fn default() -> Self {
        Self {
            policies: HashMap::new(),
            count: 0,
            bytes: 0,
            budget: LEAST_BYTES,
        }
    }
}

impl<T> CompileCache<T> {
    pub fn get(&mut self, snapshot: &PolicySnapshot, compile: impl FnOnce() -> T) -> &T {
        let known = self.policies.get(&snapshot.digest).map(Option::is_some);
        if known == Some(false) {
            self.budget = MOST_BYTES.min(2 * self.budget);
        }
        if known != Some(true) {
            let bytes: usize = snapshot.sources.values().map(String::len).sum();
            if self.bytes + bytes > self.budget && self.count >= AT_LEAST {
                for policy in self.policies.values_mut() {
                    *policy = None;
                }
                self.count = 0;
                self.bytes = 0;
            }
            self.count += 1;
            self.bytes += bytes;
        }
        self.policies
            .entry(snapshot.digest.clone())
            .or_default()
            .get_or_insert_with(compile)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many times a policy is compiled when `policies` of `bytes` each take turns.
    fn compilations(policies: usize, bytes: usize) -> usize {
        let sources = std::collections::BTreeMap::from([("a.cedar".to_owned(), " ".repeat(bytes))]);
        let snapshot = |n: usize| PolicySnapshot {
            digest: Digest::stated(n.to_string()),
            sources: sources.clone(),
            data: Default::default(),
        };
        let statements = Vec::from_iter((0..policies).map(snapshot));
        let mut compiled = CompileCache::default();
        let mut count = 0;
        for snapshot in statements.iter().cycle().take(100 * policies) {
            compiled.get(snapshot, || count += 1);
        }
        count
    }

    #[test]
    fn policies_that_take_turns_are_not_compiled_at_each_turn() {
        assert_eq!(compilations(9, 10_000), 9);
        assert_eq!(compilations(200, 10_000), 200);
        assert!(compilations(9, MIB) <= 2 * 9);
    }
}
