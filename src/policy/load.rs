//! A folder that has been compiled and strictly validated: the only kind that the gateway decides under.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use cedar_policy::{PolicyId, PolicySet, Schema, ValidationMode, Validator};
use miette::Diagnostic;

use super::folder::Folder;
use super::partial::PartialEvaluator;
use super::reads::{ArgumentReaders, ArgumentsRead};
use super::schema::SchemaAdditions;
use super::tallies::FolderTallies;
use super::{DeclaredArguments, Type, consent_rules, undeclared};
use crate::core::approval::approvers::{APPROVERS_FILE, Approvers};
use crate::core::error::{Error, Result};
use crate::core::history::tallies::TALLIES_FILE;
use crate::core::policy::builtin;
use crate::core::policy::diagnostics::locate;
use crate::core::policy::rule::Rule;
use crate::core::policy::rules::{Rules, label, parse_rules};
use crate::core::policy::snapshot::PolicySnapshot;
use crate::workers;

#[derive(Debug)]
pub struct Policy {
    pub folder: Folder,
    /// Every policy, by name.
    pub rules: BTreeMap<String, Arc<Rule>>,
    pub declared: DeclaredArguments,
    pub readers: ArgumentReaders,
    pub approvers: Arc<Approvers>,
    /// The names of the policies that read a confirmation or an approval, themselves or through a tally.
    pub asking_rules: BTreeSet<String>,
    pub tallies: Option<FolderTallies>,
    pub schema_additions: SchemaAdditions,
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
        // Cedar builds its parser for schemas, and its parser for policies, when each is first used.
        let (declared, rules) = workers::side_by_side(
            || DeclaredArguments::of(sources, folder.path.as_deref()),
            || parse_rules(sources, folder.path.as_deref()),
        )?;
        let (declared, rules) = (declared?, rules?);
        let tallies = FolderTallies::of(sources, folder.path.as_deref(), &declared)?;
        let readers = ArgumentReaders::new(&rules, tallies.iter().flat_map(FolderTallies::each))?;
        let approvers =
            Approvers::of(sources).map_err(|error| error.at(label(folder.path.as_deref(), APPROVERS_FILE)))?;
        let matchers = || tallies.iter().flat_map(|tallies| tallies.matchers.values());
        let tallies_ask = matchers().any(|matcher| consent_rules::reads_consent(matcher));
        let asks = |rule: &&Arc<Rule>| {
            consent_rules::reads_consent(rule) || tallies_ask && consent_rules::reads(rule, "history")
        };
        let asking_rules: BTreeSet<_> = rules.values().filter(asks).map(|rule| rule.name.clone()).collect();
        let has_a_url = declared
            .fields
            .values()
            .any(|field| field.r#type.holds(&|r#type| *r#type == Type::Url));
        let reads_a_query = |rule: &Arc<Rule>| {
            let read = ArgumentsRead::by(rule);
            read.any_query
                || read
                    .queries
                    .iter()
                    .any(|place| declared.type_at(place) == Some(&Type::Url))
        };
        let schema_additions = SchemaAdditions {
            consent: !asking_rules.is_empty(),
            new_types: declared.has_new_types || folder.servers.values().any(|server| server.base.is_some()),
            url_query: has_a_url && rules.values().chain(matchers()).any(reads_a_query),
            sandbox: rules
                .values()
                .chain(matchers())
                .any(|rule| consent_rules::reads(rule, "sandbox")),
            history: tallies.as_ref().map(|tallies| tallies.types.clone()),
        };
        Ok(Self {
            compiled: Rules::new(&rules),
            partial: OnceLock::new(),
            folder: folder.with_schema(schema_additions.file()),
            approvers: Arc::new(approvers),
            asking_rules,
            tallies,
            schema_additions,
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

    pub fn schema(&self, additions: &SchemaAdditions) -> Result<Schema> {
        self.folder.schema(additions, &self.declared)
    }

    fn validate(&self) -> Result<Validation> {
        let validator = Validator::new(self.schema(&self.schema_additions)?);
        let result = validator.validate(&self.policy_set()?, ValidationMode::Strict);
        let undeclared = self.own_rules().into_iter().filter_map(|rule| {
            let place = format!("{}:{}", label(self.folder.path.as_deref(), &rule.file), rule.line);
            Some(self.silent_hole(rule)?.at(place))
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
            errors: self
                .validate_tallies(&validator)?
                .into_iter()
                .chain(undeclared)
                .chain(errors)
                .collect(),
            warnings,
        })
    }

    /// What Cedar's validator accepts in `rule`, and would then find false in every request.
    fn silent_hole(&self, rule: &Rule) -> Option<Error> {
        undeclared::undeclared_argument(rule, &self.declared)
            .or_else(|| undeclared::undefined_tally(rule, self.tallies.as_ref().map(FolderTallies::definitions)))
            .or_else(|| undeclared::unknown_sandbox_fact(rule))
            .or_else(|| consent_rules::misused_approval(rule))
    }

    /// The first error in the `when` of each tally.
    fn validate_tallies(&self, validator: &Validator) -> Result<Vec<Error>> {
        let mut errors = Vec::new();
        for (tally, matcher) in self.tallies.iter().flat_map(FolderTallies::each) {
            let place = format!(
                "{}: {}.when",
                label(self.folder.path.as_deref(), TALLIES_FILE),
                matcher.name
            );
            let policies = PolicySet::from_policies([matcher.policy.clone()]).map_err(Error::new)?;
            let result = validator.validate(&policies, ValidationMode::Strict);
            let invalid = result
                .validation_errors()
                .next()
                .map(|problem| locate(&place, &tally.matcher_text(&matcher.name), problem));
            errors.extend(self.silent_hole(matcher).map(|error| error.at(place)).or(invalid));
        }
        Ok(errors)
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
