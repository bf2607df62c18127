//! Which arguments the policies read. Only those enter a request, and so the ledger.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use cedar_policy::pst::{self, Expr, Var};

use crate::core::error::Result;
use crate::core::history::tallies::Tally;
use crate::core::policy::cache::Cache;
use crate::core::policy::entities::RequestEntities;
use crate::core::policy::index::{Index, Resource};
use crate::core::policy::request::EntitiesJson;
use crate::core::policy::requirements::Requirements;
use crate::core::policy::rule::{Rule, condition, path_from};
use crate::core::policy::slice::ParsedEntities;

/// The arguments that policies read.
#[derive(Debug, Clone, Default)]
pub struct ArgumentsRead {
    /// `context.args` is used whole, as in a comparison with a record.
    all: bool,
    names: BTreeSet<String>,
    /// The places in `context.args` whose `query` is read.
    pub queries: BTreeSet<Vec<String>>,
    /// A `query` is read of a value that is worked out, as by `if`, so it could be that of any URL.
    pub any_query: bool,
}

impl ArgumentsRead {
    pub fn includes(&self, name: &str) -> bool {
        self.all || self.names.contains(name)
    }

    pub fn includes_query_of(&self, place: &[&str]) -> bool {
        self.any_query || self.queries.iter().any(|read| read == place)
    }

    pub fn any(&self) -> bool {
        self.all || !self.names.is_empty()
    }

    pub fn union(mut self, other: Self) -> Self {
        self.all |= other.all;
        self.any_query |= other.any_query;
        self.names.extend(other.names);
        self.queries.extend(other.queries);
        self
    }

    /// What a tally reads: all that its `matcher` does, and the argument that it adds up.
    pub fn by_tally(tally: &Tally, matcher: &Rule) -> Self {
        let mut read = Self::by(matcher);
        read.names.extend(tally.sum.clone());
        read
    }

    pub fn by(rule: &Rule) -> Self {
        rule.body
            .clauses()
            .iter()
            .map(|clause| Self::of(condition(clause)))
            .fold(Self::default(), Self::union)
    }

    pub fn of(expr: &Expr) -> Self {
        let found = |expr: &Expr| match path_from(Var::Context, expr)?.as_slice() {
            ["args", place @ ..] if let Some(name) = place.first() => Some(Self {
                queries: place
                    .strip_suffix(&["query"])
                    .into_iter()
                    .map(|url| url.iter().map(ToString::to_string).collect())
                    .collect(),
                names: BTreeSet::from([name.to_string()]),
                ..Self::default()
            }),
            ["args"] => Some(Self {
                all: !matches!(expr, Expr::HasAttr { .. }),
                ..Self::default()
            }),
            path => Some(Self {
                all: path.is_empty(),
                ..Self::default()
            }),
        };
        let is_another_query = |expr: &Expr| {
            let names_query = match expr {
                Expr::GetAttr { attr, .. } => attr == "query",
                Expr::HasAttr { attrs, .. } => attrs.iter().any(|attr| attr == "query"),
                _ => false,
            };
            (names_query && path_from(Var::Context, expr).is_none()).then_some(true)
        };
        Self {
            any_query: expr.reduce(&is_another_query, &|a, b| a || b, false),
            ..expr.reduce(&found, &Self::union, Self::default())
        }
    }
}

/// The policies that read arguments, found by their scopes.
#[derive(Debug)]
pub struct ArgumentReaders {
    /// Each distinct scope as a permit, with all that the policies of that scope read.
    scopes: Index<(cedar_policy::Policy, ArgumentsRead)>,
    /// A tally has no scope, so the conditions that come before it looks at the context stand for one.
    tallies: Vec<(cedar_policy::Policy, ArgumentsRead)>,
    cache: Cache<RequestEntities, ArgumentsRead>,
}

impl ArgumentReaders {
    /// `tallies` has each tally with its matcher.
    pub fn new<'a>(
        rules: &BTreeMap<String, Arc<Rule>>,
        tallies: impl Iterator<Item = (&'a Tally, &'a Arc<Rule>)>,
    ) -> Result<Self> {
        let mut by_scope = HashMap::<_, (&Rule, ArgumentsRead)>::new();
        for rule in rules.values() {
            let read = ArgumentsRead::by(rule);
            if read.any() {
                // Cedar's constraints cannot be hashed.
                let scope = format!("{:?}", (&rule.body.principal, &rule.body.action, &rule.body.resource));
                let (_, together) = by_scope.entry(scope).or_insert((rule, ArgumentsRead::default()));
                *together = std::mem::take(together).union(read);
            }
        }
        let mut scopes = Vec::new();
        for (rule, read) in by_scope.into_values() {
            scopes.push((
                Requirements::of_scope(rule),
                (rule.with_clauses(pst::Effect::Permit, Vec::new())?, read),
            ));
        }
        let tallies = tallies.map(|(tally, matcher)| Ok((matcher.opening()?, ArgumentsRead::by_tally(tally, matcher))));
        Ok(Self {
            tallies: tallies.collect::<Result<_>>()?,
            scopes: Index::new(scopes.into_iter()),
            cache: Cache::default(),
        })
    }

    /// The arguments that some policy or tally reads whose scope matches `entities`.
    pub fn read_for(&self, entities: &RequestEntities) -> Result<Arc<ArgumentsRead>> {
        self.cache.get(entities, || {
            let json = EntitiesJson::new(entities);
            let candidates = self.scopes.find(&entities.principal, Resource::of(&entities.target));
            let parsed = ParsedEntities::new(&json)?;
            let mut matching = parsed.not_ruled_out(candidates, |(scope, _)| Ok(scope.clone()))?;
            if !self.tallies.is_empty() {
                matching
                    .extend(parsed.not_ruled_out(self.tallies.iter().collect(), |(opening, _)| Ok(opening.clone()))?);
            }
            let read = matching
                .into_iter()
                .map(|(_, read)| read.clone())
                .fold(ArgumentsRead::default(), ArgumentsRead::union);
            let weight = (json.entities.text().len() + 32 * read.names.len()) / 100;
            Ok((read, weight))
        })
    }
}
