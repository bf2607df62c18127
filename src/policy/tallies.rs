//! A folder's tallies, and the `context.history` that they give a request.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use cedar_policy::pst::{Expr, Var};
use serde::Serialize;
use time::UtcDateTime;

use super::args::{DeclaredArguments, Type};
use crate::core::error::{Error, Result};
use crate::core::history::amount::{Additions, Amount, NumberType, Total};
use crate::core::history::tallies::{self, AdditionError, Definitions, TALLIES_FILE, Tallies, Tally};
use crate::core::history::totals::History;
use crate::core::json::{Json, JsonBuf};
use crate::core::policy::entities::RequestEntities;
use crate::core::policy::folder::ARGS_FILE;
use crate::core::policy::request::Extension;
use crate::core::policy::rule::{Rule, path_from};
use crate::core::policy::rules::label;
use crate::core::policy::slice::PolicySlice;

#[derive(Debug)]
pub struct FolderTallies {
    compiled: Tallies,
    pub matchers: BTreeMap<String, Arc<Rule>>,
    pub types: BTreeMap<String, NumberType>,
}

/// The tallies as they stand for one caller, with the matchers that can apply to that caller's request.
#[derive(Clone)]
pub struct Totals<'a> {
    tallies: &'a FolderTallies,
    matchers: Arc<PolicySlice>,
    pub before: BTreeMap<&'a str, Total>,
}

/// A context that has its `history`, and what its request adds if it is allowed.
pub struct Tallied {
    pub context: JsonBuf,
    pub additions: Additions,
}

#[derive(Debug, thiserror::Error)]
pub enum TallyError {
    #[error(transparent)]
    Addition(#[from] AdditionError),
    #[error("the tally `{0}` would pass the greatest number that a policy can compare")]
    Overflow(String),
    #[error("{0}")]
    Unevaluable(Error),
}

impl FolderTallies {
    /// `None` if `sources` has no file of tallies.
    pub fn of(
        sources: &BTreeMap<String, String>,
        folder: Option<&Path>,
        declared: &DeclaredArguments,
    ) -> Result<Option<Self>> {
        let compile = |by_name: Definitions| {
            let matchers = tallies::matchers(&by_name)?;
            let types = by_name
                .iter()
                .map(|(name, tally)| Ok((name.clone(), type_of(name, tally, declared)?)));
            Ok(Self {
                types: types.collect::<Result<_>>()?,
                compiled: Tallies::new(by_name, &matchers),
                matchers,
            })
        };
        let compiled = tallies::definitions(sources).and_then(|found| found.map(compile).transpose());
        compiled.map_err(|error| error.at(label(folder, TALLIES_FILE)))
    }

    pub fn definitions(&self) -> &Definitions {
        &self.compiled.by_name
    }

    /// Each tally with its matcher.
    pub fn each(&self) -> impl Iterator<Item = (&Tally, &Arc<Rule>)> {
        self.definitions().values().zip(self.matchers.values())
    }

    /// The names of those that a request about `entities` could add to.
    pub fn in_reach_of(&self, entities: &RequestEntities) -> Result<Vec<String>> {
        let matchers = self.compiled.matchers.slice(entities)?;
        Ok(matchers.rules.iter().map(|rule| rule.name.clone()).collect())
    }

    /// The names of those that `rules` read.
    pub fn read_by<'a>(&self, rules: impl IntoIterator<Item = &'a Rule>) -> BTreeSet<String> {
        let named = |expr: &Expr| match path_from(Var::Context, expr)?.as_slice() {
            ["history", name, ..] => Some(vec![name.to_string()]),
            ["history"] | [] => Some(self.types.keys().cloned().collect()),
            _ => Some(Vec::new()),
        };
        rules.into_iter().flat_map(|rule| rule.gather(named)).collect()
    }

    pub(super) fn totals(&self, entities: &RequestEntities, history: &History, now: UtcDateTime) -> Result<Totals<'_>> {
        let caller = &entities.principal.name;
        Ok(Totals {
            tallies: self,
            matchers: self.compiled.matchers.slice(entities)?,
            before: self
                .types
                .keys()
                .map(|name| (name.as_str(), history.before(name, caller, now)))
                .collect(),
        })
    }
}

fn type_of(name: &str, tally: &Tally, declared: &DeclaredArguments) -> Result<NumberType> {
    let Some(argument) = &tally.sum else {
        return Ok(NumberType::Long);
    };
    match declared.type_at(&[argument]) {
        Some(Type::Long) => Ok(NumberType::Long),
        Some(Type::Decimal) => Ok(NumberType::Decimal),
        _ => Err(Error::new(format!(
            "`{name}` adds up `{argument}`, which is not declared as a Long or a decimal"
        ))
        .help(format!(
            "declare it in {ARGS_FILE}, as in `type Args = {{ amount?: decimal }};`"
        ))),
    }
}

impl Totals<'_> {
    pub fn added_to(&self, context: Json<'_>) -> Result<Tallied, TallyError> {
        /// The fields stand in canonical order.
        #[derive(Serialize)]
        struct CedarReading {
            after: CedarAmount,
            before: CedarAmount,
        }

        let additions = if self.matchers.rules.is_empty() {
            Additions::new()
        } else {
            let matched = self.matchers.authorize(context).map_err(TallyError::Unevaluable)?;
            self.tallies.compiled.additions(matched, context)?
        };
        let mut history = BTreeMap::new();
        for ((name, before), r#type) in self.before.iter().zip(self.tallies.types.values()) {
            let amount = |total| {
                r#type
                    .amount(total)
                    .map(CedarAmount)
                    .ok_or_else(|| TallyError::Overflow(name.to_string()))
            };
            let added = additions.get(*name).map_or(0, |amount| amount.total());
            history.insert(
                name,
                CedarReading {
                    after: amount(before + added)?,
                    before: amount(*before)?,
                },
            );
        }
        Ok(Tallied {
            context: context.with("history", Some(JsonBuf::of(&history).view())),
            additions,
        })
    }
}

/// An amount as a request writes it.
struct CedarAmount(Amount);

impl Serialize for CedarAmount {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.r#type {
            NumberType::Long => self.0.serialize(serializer),
            NumberType::Decimal => Extension::Call {
                arg: self.0.to_string().into(),
                r#fn: "decimal".into(),
            }
            .serialize(serializer),
        }
    }
}

impl NumberType {
    /// `total`, for people.
    pub fn plain(self, total: Total) -> String {
        self.amount(total).map_or("too much to show".to_owned(), Amount::plain)
    }
}

impl Amount {
    /// For people: a decimal has no zeros at its end.
    pub fn plain(self) -> String {
        let text = self.to_string();
        match self.r#type {
            NumberType::Long => text,
            NumberType::Decimal => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        }
    }
}
