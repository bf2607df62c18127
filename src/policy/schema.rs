//! The built-in schema. A folder gets only the additions that it uses, so that its policies mean what they meant in 2.0.0, and
//! that release's verifier goes on accepting its bundles.

use std::collections::BTreeMap;

use super::args::{DeclaredArguments, NEW_TYPES};
use crate::core::history::amount::NumberType;
use crate::core::policy::builtin;
use crate::core::policy::snapshot::PolicySnapshot;

const WITH_CONSENT: &str = include_str!("../../policies/builtin/schema-with-consent.cedarschema");
const EXTENDED: &str = include_str!("../../policies/builtin/schema-extended.cedarschema");
const WITH_SANDBOX: &str = include_str!("../../policies/builtin/schema-with-sandbox.cedarschema");

#[derive(Debug, Clone)]
pub struct SchemaAdditions {
    pub consent: bool,
    /// Whether an argument has one of the new types, or a server has a `base`.
    pub new_types: bool,
    pub url_query: bool,
    pub sandbox: bool,
    /// The type of each tally. `None` with no file of tallies.
    pub history: Option<BTreeMap<String, NumberType>>,
}

/// Whether `snapshot` may be of a folder in which a server has a `base`. It holds only the digest of that file.
pub fn may_have_a_base(snapshot: &PolicySnapshot) -> bool {
    let (name, original) = builtin::SCHEMA;
    snapshot
        .sources
        .get(name)
        .is_some_and(|text| text != original && text != WITH_CONSENT)
}

impl SchemaAdditions {
    /// Those of both. Where a tally has two types, it keeps that of `self`.
    pub fn union(&self, other: &Self) -> Self {
        let histories = [&other.history, &self.history];
        Self {
            consent: self.consent || other.consent,
            new_types: self.new_types || other.new_types,
            url_query: self.url_query || other.url_query,
            sandbox: self.sandbox || other.sandbox,
            history: histories
                .into_iter()
                .flatten()
                .cloned()
                .reduce(|all, more| all.into_iter().chain(more).collect()),
        }
    }

    /// The shipped file that goes on record.
    pub(super) fn file(&self) -> &'static str {
        if self.sandbox {
            WITH_SANDBOX
        } else if self.is_extended() {
            EXTENDED
        } else if self.consent {
            WITH_CONSENT
        } else {
            builtin::SCHEMA.1
        }
    }

    fn is_extended(&self) -> bool {
        self.new_types || self.url_query || self.sandbox || self.history.is_some()
    }

    /// That file, made to fit the folder as its opening comment says.
    pub(super) fn text(&self, declared: &DeclaredArguments) -> String {
        let mut text = self.file().to_owned();
        if !self.is_extended() {
            return text;
        }
        for name in NEW_TYPES.into_iter().filter(|name| declared.own_types.contains(*name)) {
            text = text.replace(&format!("type {name} ="), "//");
        }
        if !self.url_query {
            text = text.replace(", query?: String", "");
        }
        let history = self.history.as_ref().map(|types| {
            let tallies = types.iter().map(|(name, r#type)| match r#type {
                NumberType::Long => format!("\"{name}\": {{ before: Long, after: Long }}"),
                NumberType::Decimal => format!("\"{name}\": {{ before: decimal, after: decimal }}"),
            });
            format!(", history: {{ {} }}", tallies.collect::<Vec<_>>().join(", "))
        });
        text.replace(", history: History", &history.unwrap_or_default())
    }
}
