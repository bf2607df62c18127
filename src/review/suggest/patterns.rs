//! The `like` patterns that let the values of one path through, so that a suggestion is no wider than they were.

use std::collections::BTreeSet;

use cedar_policy::pst::{Expr, PatternElem, Var};

use crate::core::policy::rule::{Rule, path_from};
use crate::review::cedar;

/// Up to this many values that no pattern fits are listed one by one, such as the folder that a pattern is about.
const EXCEPTIONS: usize = 8;
const PATTERNS: usize = 64;

#[derive(Default)]
pub struct Patterns {
    /// Each as its pieces between the wildcards.
    fitting: BTreeSet<Vec<String>>,
    exceptions: BTreeSet<String>,
}

impl Patterns {
    /// Takes in the `value` at `place` in the context of a call which `rules` allowed.
    pub fn add<'a>(&mut self, place: &[&str], value: &str, rules: impl Iterator<Item = &'a Rule>) {
        let about_it = |expr: &Expr| match expr {
            Expr::Like { expr, pattern } if path_from(Var::Context, expr)? == place => Some(vec![pieces(pattern)]),
            _ => None,
        };
        match rules
            .flat_map(|rule| rule.gather(about_it))
            .find(|pieces| fits(pieces, value))
        {
            Some(pieces) if self.fitting.len() <= PATTERNS => drop(self.fitting.insert(pieces)),
            None if self.exceptions.len() <= EXCEPTIONS => drop(self.exceptions.insert(cedar::string(value))),
            _ => {}
        }
    }

    /// A condition on `value` that held for every call.
    pub fn condition(&self, value: &str) -> Option<String> {
        if !(1..=PATTERNS).contains(&self.fitting.len()) || self.exceptions.len() > EXCEPTIONS {
            return None;
        }
        let patterns = self
            .fitting
            .iter()
            .map(|pieces| format!("{value} like {}", cedar::pattern(pieces)));
        let exceptions = (!self.exceptions.is_empty()).then(|| cedar::one_of(value, self.exceptions.iter().cloned()));
        Some(format!(
            "({})",
            patterns.chain(exceptions).collect::<Vec<_>>().join(" || ")
        ))
    }
}

fn pieces(pattern: &[PatternElem]) -> Vec<String> {
    let character = |element: &PatternElem| match element {
        PatternElem::Char(character) => Some(*character),
        PatternElem::Wildcard => None,
    };
    let runs = pattern.split(|element| character(element).is_none());
    runs.map(|run| run.iter().filter_map(character).collect()).collect()
}

fn fits(pieces: &[String], value: &str) -> bool {
    let [first, middle @ .., last] = pieces else {
        return pieces == [value];
    };
    let inside = value
        .strip_prefix(first.as_str())
        .and_then(|rest| rest.strip_suffix(last.as_str()));
    inside.is_some_and(|inside| {
        middle
            .iter()
            .try_fold(inside, |rest, piece| Some(rest.split_once(piece.as_str())?.1))
            .is_some()
    })
}
