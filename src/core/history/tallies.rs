//! `tallies.toml`, and what a request adds to its tallies.

use std::collections::BTreeMap;
use std::sync::Arc;

use cedar_policy::pst::{Expr, Var};
use serde::{Deserialize, Serialize};
use time::Duration;

use super::amount::{Additions, Amount};
use crate::core::duration;
use crate::core::error::{Error, Result};
use crate::core::json::Json;
use crate::core::policy::rule::{Rule, path_from};
use crate::core::policy::rules::Rules;
use crate::core::policy::slice::{Authorization, AuthorizationResult};
use crate::core::text::quoted;

pub const TALLIES_FILE: &str = "tallies.toml";
pub const MAX_WINDOW: Duration = Duration::days(31);
const MAX_TALLIES: usize = 32;
const NAME_BYTES: usize = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tally {
    /// A Cedar condition on a `call`.
    pub when: String,
    /// The argument whose value a call adds. With none, it adds 1.
    pub sum: Option<String>,
    pub window: Window,
    #[serde(default)]
    pub per: Per,
}

/// How long a call counts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Window(pub Duration);

/// Whose calls are added up together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Per {
    #[default]
    Principal,
    All,
}

/// A folder's tallies, by name.
pub type Definitions = BTreeMap<String, Tally>;

#[derive(Debug)]
pub struct Tallies {
    pub by_name: Definitions,
    /// For each tally, a permit of its name that applies to the calls which it counts.
    pub matchers: Rules,
}

#[derive(Debug, thiserror::Error)]
pub enum AdditionError {
    #[error("the `when` of the tally {} fails to evaluate", quoted(.0))]
    Unevaluable(Vec<String>),
    #[error("the tally `{tally}` adds up `{argument}`, which is missing or negative")]
    NoAmount { tally: String, argument: String },
}

/// The tallies among a policy's `sources`. `None` if it has no such file.
pub fn definitions(sources: &BTreeMap<String, String>) -> Result<Option<Definitions>> {
    let Some(text) = sources.get(TALLIES_FILE) else {
        return Ok(None);
    };
    let by_name: Definitions = toml_edit::de::from_str(text).map_err(|error| {
        Error::new(error.to_string().trim_end())
            .help("each [NAME] has `when` and `window`, and may have `sum` and `per`")
    })?;
    if by_name.len() > MAX_TALLIES {
        return Err(Error::new(format!("it is over the limit of {MAX_TALLIES} tallies")).help("remove some"));
    }
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    let is_name = |name: &String| (1..=NAME_BYTES).contains(&name.len()) && name.bytes().all(is_plain);
    match by_name.keys().find(|name| !is_name(name)) {
        Some(name) => Err(Error::new(format!("`{name}` cannot be the name of a tally"))
            .help(format!("use up to {NAME_BYTES} letters, digits, `_` and `-`"))),
        None => Ok(Some(by_name)),
    }
}

/// The permit of each tally, by name.
pub fn matchers(definitions: &Definitions) -> Result<BTreeMap<String, Arc<Rule>>> {
    definitions
        .iter()
        .map(|(name, tally)| Ok((name.clone(), Arc::new(tally.matcher(name)?))))
        .collect()
}

impl Tally {
    /// The text of its permit. The condition has lines of its own, since it may end in a comment.
    pub fn matcher_text(&self, name: &str) -> String {
        let when = &self.when;
        format!("@id(\"{name}\") permit (principal, action == Action::\"call\", resource) when {{\n{when}\n}};")
    }

    fn matcher(&self, name: &str) -> Result<Rule> {
        let label = format!("{name}.when");
        let mut rules = Rule::parse_file(TALLIES_FILE, &label, &self.matcher_text(name))?;
        let Some(rule) = rules
            .pop()
            .filter(|rule| rules.is_empty() && rule.body.clauses().len() == 1)
        else {
            return Err(Error::new("it is not one condition")
                .at(label)
                .help("remove the stray braces"));
        };
        let sees_history = |expr: &Expr| {
            let path = path_from(Var::Context, expr)?;
            Some(vec![path.first().is_none_or(|name| *name == "history")])
        };
        if rule.gather(sees_history).contains(&true) {
            return Err(Error::new("a tally cannot read `context.history`")
                .at(label)
                .help("test that in a policy"));
        }
        Ok(rule)
    }
}

impl Tallies {
    pub fn new(by_name: Definitions, matchers: &BTreeMap<String, Arc<Rule>>) -> Self {
        Self {
            by_name,
            matchers: Rules::new(matchers),
        }
    }

    /// What a request with this `context` adds, given the answer of the [matchers](Self::matchers) to it.
    pub fn additions(&self, matched: Authorization, context: Json<'_>) -> Result<Additions, AdditionError> {
        if matched.result == AuthorizationResult::Error {
            return Err(AdditionError::Unevaluable(matched.reasons));
        }
        let mut additions = Additions::new();
        for name in matched.reasons {
            let amount = match self.by_name.get(&name).and_then(|tally| tally.sum.as_deref()) {
                None => Amount::ONE,
                Some(argument) => {
                    let amount = context.follow(&["args", argument]).and_then(Amount::from_cedar);
                    amount.ok_or_else(|| AdditionError::NoAmount {
                        tally: name.clone(),
                        argument: argument.to_owned(),
                    })?
                }
            };
            additions.insert(name, amount);
        }
        Ok(additions)
    }
}

impl std::fmt::Display for Window {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let seconds = self.0.whole_seconds();
        let fits = |(_, unit): &(char, Duration)| seconds % unit.whole_seconds() == 0;
        let (letter, unit) = duration::UNITS
            .into_iter()
            .find(fits)
            .unwrap_or(('s', Duration::SECOND));
        write!(f, "{}{letter}", seconds / unit.whole_seconds())
    }
}

impl Serialize for Window {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Window {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let length = duration::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
        if length.is_zero() || length > MAX_WINDOW {
            return Err(serde::de::Error::custom("a window must be from 1s to 31d"));
        }
        Ok(Self(length))
    }
}
