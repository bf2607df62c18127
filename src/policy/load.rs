//! A folder that has been compiled and strictly validated: the only kind that the gateway decides under.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use cedar_policy::{PolicyId, PolicySet, ValidationMode, Validator};
use miette::Diagnostic;

use super::folder::{Folder, SchemaVersion};
use super::partial::PartialEvaluator;
use super::reads::ArgumentReaders;
use super::{DeclaredArguments, consent_rules, undeclared};
use crate::core::approval::approvers::{APPROVERS_FILE, Approvers};
use crate::core::error::{Error, Result};
use crate::core::policy::builtin;
use crate::core::policy::diagnostics::locate;
use crate::core::policy::rule::Rule;
use crate::core::policy::rules::{Rules, label, parse_rules};
use crate::core::policy::snapshot::PolicySnapshot;

#[derive(Debug)]
pub struct Policy {
    pub folder: Folder,
    /// Every policy, by name.
    pub rules: BTreeMap<String, Arc<Rule>>,
    pub declared: DeclaredArguments,
    pub readers: ArgumentReaders,
    pub approvers: Arc<Approvers>,
    /// The names of the policies that read a confirmation or an approval.
    pub asking_rules: BTreeSet<String>,
    pub schema_version: SchemaVersion,
    pub(super) compiled: Rules,
    partial: OnceLock<PartialEvaluator>,
}

/// What strict validation says, in the order of the files.
struct Validation {
    errors: Vec<Error>,
    warnings: Vec<Error>,
}

impl Policy {
    /// Loads the folder at `path`, or with none, the built-in default. The error is the first problem found.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let policy = Self::compile(Folder::read(path)?)?;
        // The built-in files alone are validated by a test, which spares every start the cost.
        let first_problem = if path.is_some() {
            policy.validate()?.errors.into_iter().next()
        } else {
            None
        };
        first_problem.map_or(Ok(policy), Err)
    }

    /// [`Self::load`], giving every error that can be found at once, or else Cedar's warnings too.
    pub fn check(path: Option<&Path>) -> Result<(Self, Vec<Error>), Vec<Error>> {
        let policy = Folder::read(path)
            .and_then(Self::compile)
            .map_err(|error| vec![error])?;
        let Validation { errors, warnings } = policy.validate().map_err(|error| vec![error])?;
        if errors.is_empty() {
            Ok((policy, warnings))
        } else {
            Err(errors)
        }
    }

    /// It is not validated, which is for the caller to do.
    pub(super) fn compile(folder: Folder) -> Result<Self> {
        let sources = &folder.snapshot.sources;
        let declared = DeclaredArguments::of(sources, folder.path.as_deref())?;
        let rules = parse_rules(sources, folder.path.as_deref())?;
        let readers = ArgumentReaders::new(&rules)?;
        let approvers =
            Approvers::of(sources).map_err(|error| error.at(label(folder.path.as_deref(), APPROVERS_FILE)))?;
        let asking = rules.values().filter(|rule| consent_rules::reads_consent(rule));
        let asking_rules: BTreeSet<_> = asking.map(|rule| rule.name.clone()).collect();
        let schema_version = if asking_rules.is_empty() {
            SchemaVersion::Original
        } else {
            SchemaVersion::WithConsent
        };
        Ok(Self {
            compiled: Rules::new(&rules),
            partial: OnceLock::new(),
            folder: folder.with_schema(schema_version),
            approvers: Arc::new(approvers),
            asking_rules,
            schema_version,
            rules,
            declared,
            readers,
        })
    }

    /// It is built on first use, since a call that is allowed on a running server never needs it.
    pub(super) fn partial(&self) -> &PartialEvaluator {
        self.partial
            .get_or_init(|| PartialEvaluator::new(&self.rules, self.approvers.clone()))
    }

    fn validate(&self) -> Result<Validation> {
        let schema = self.folder.schema(self.schema_version)?;
        let result = Validator::new(schema).validate(&self.policy_set()?, ValidationMode::Strict);
        let undeclared = self.own_rules().into_iter().filter_map(|rule| {
            let place = format!("{}:{}", label(self.folder.path.as_deref(), &rule.file), rule.line);
            let error = undeclared::undeclared_argument(rule, &self.declared);
            Some(error.or_else(|| consent_rules::misused_approval(rule))?.at(place))
        });
        let errors = self.place(
            result
                .validation_errors()
                .map(|problem| (problem.policy_id(), problem as _)),
        );
        let warnings = self.place(
            result
                .validation_warnings()
                .map(|problem| (problem.policy_id(), problem as _)),
        );
        Ok(Validation {
            errors: undeclared.chain(errors).collect(),
            warnings,
        })
    }

    /// Each problem with its place, once: Cedar repeats it for each action.
    fn place<'a>(&self, problems: impl Iterator<Item = (&'a PolicyId, &'a dyn Diagnostic)>) -> Vec<Error> {
        let placed = problems.map(|(id, problem)| {
            let (file, line) = self
                .rules
                .get::<str>(id.as_ref())
                .map_or(("", 0), |rule| (&rule.file, rule.line));
            let text = self.snapshot().sources.get(file).map_or("", String::as_str);
            let error = locate(&label(self.folder.path.as_deref(), file), text, problem);
            ((file, line, error.message.clone()), error)
        });
        placed.collect::<BTreeMap<_, _>>().into_values().collect()
    }

    pub fn policy_set(&self) -> Result<PolicySet> {
        PolicySet::from_policies(self.rules.values().map(|rule| rule.policy.clone())).map_err(Error::new)
    }

    /// The policies that came from the reviewer's folder, in the order of its files.
    pub fn own_rules(&self) -> Vec<&Rule> {
        let mut rules: Vec<&Rule> = self.rules.values().map(Arc::as_ref).collect();
        rules.retain(|rule| !rule.file.starts_with(builtin::PREFIX));
        rules.sort_by_key(|rule| (&rule.file, rule.line));
        rules
    }

    pub fn snapshot(&self) -> &Arc<PolicySnapshot> {
        &self.folder.snapshot
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_built_in_files_are_valid() {
        assert_eq!(super::Policy::load(None).unwrap().validate().unwrap().errors, []);
    }
}
