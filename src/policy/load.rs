//! A folder that has been compiled and strictly validated: the only kind that the gateway decides under.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use cedar_policy::{PolicyId, PolicySet, Schema, SchemaFragment, ValidationMode, Validator};
use miette::Diagnostic;

use super::diagnostics::locate;
use super::folder::{ARGS_FILE, Folder, PolicySnapshot};
use super::partial::PartialEvaluator;
use super::rule::Rule;
use super::rules::{Rules, label};
use super::{DeclaredArguments, builtin, spelling};
use crate::error::{Error, Result};

#[derive(Debug)]
pub struct Policy {
    pub folder: Folder,
    pub rules: Rules,
    pub declared: DeclaredArguments,
    /// Built on first use.
    pub(super) partial: OnceLock<PartialEvaluator>,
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
        let first_problem = if path.is_some() { policy.validate()?.errors.into_iter().next() } else { None };
        first_problem.map_or(Ok(policy), Err)
    }

    /// [`Self::load`], giving every error that can be found at once, or else Cedar's warnings too.
    pub fn check(path: Option<&Path>) -> Result<(Self, Vec<Error>), Vec<Error>> {
        let policy = Folder::read(path).and_then(Self::compile).map_err(|error| vec![error])?;
        let Validation { errors, warnings } = policy.validate().map_err(|error| vec![error])?;
        if errors.is_empty() { Ok((policy, warnings)) } else { Err(errors) }
    }

    fn compile(folder: Folder) -> Result<Self> {
        let (sources, path) = (&folder.snapshot.sources, folder.path.as_deref());
        let declared = DeclaredArguments::of(sources, path)?;
        Ok(Self { rules: Rules::compile(sources, path)?, declared, partial: OnceLock::new(), folder })
    }

    fn validate(&self) -> Result<Validation> {
        let result = Validator::new(self.folder.schema()?).validate(&self.policy_set()?, ValidationMode::Strict);
        let undeclared = self.own_rules().into_iter().filter_map(|rule| {
            let place = format!("{}:{}", label(self.folder.path.as_deref(), &rule.file), rule.line);
            Some(spelling::undeclared_argument(rule, &self.declared)?.at(place))
        });
        let errors = self.place(result.validation_errors().map(|problem| (problem.policy_id(), problem as _)));
        let warnings = self.place(result.validation_warnings().map(|problem| (problem.policy_id(), problem as _)));
        Ok(Validation { errors: undeclared.chain(errors).collect(), warnings })
    }

    /// Each problem with its place, once: Cedar repeats it for each action.
    fn place<'a>(&self, problems: impl Iterator<Item = (&'a PolicyId, &'a dyn Diagnostic)>) -> Vec<Error> {
        let placed = problems.map(|(id, problem)| {
            let (file, line) =
                self.rules.by_name.get::<str>(id.as_ref()).map_or(("", 0), |rule| (&rule.file, rule.line));
            let text = self.snapshot().sources.get(file).map_or("", String::as_str);
            let error = locate(&label(self.folder.path.as_deref(), file), text, problem);
            ((file, line, error.message.clone()), error)
        });
        placed.collect::<BTreeMap<_, _>>().into_values().collect()
    }

    pub fn policy_set(&self) -> Result<PolicySet> {
        PolicySet::from_policies(self.rules.by_name.values().map(|rule| rule.policy.clone())).map_err(Error::new)
    }

    /// The policies that came from the reviewer's folder, in the order of its files.
    pub fn own_rules(&self) -> Vec<&Rule> {
        let mut rules: Vec<&Rule> = self.rules.by_name.values().map(Arc::as_ref).collect();
        rules.retain(|rule| !rule.file.starts_with(builtin::PREFIX));
        rules.sort_by_key(|rule| (&rule.file, rule.line));
        rules
    }

    pub fn snapshot(&self) -> &Arc<PolicySnapshot> {
        &self.folder.snapshot
    }
}

impl Folder {
    /// The built-in schema, merged with the folder's arguments.
    pub fn schema(&self) -> Result<Schema> {
        let (file, text) = self.args_source();
        let fragments = [fragment(builtin::SCHEMA.0, builtin::SCHEMA.1)?, fragment(&file, text)?];
        Schema::from_schema_fragments(fragments).map_err(|problem| Error::new(problem).at(file))
    }

    /// [`Self::schema`], in the form that can be printed.
    pub fn schema_document(&self) -> Result<SchemaFragment> {
        DeclaredArguments::of(&self.snapshot.sources, self.path.as_deref())?;
        self.schema()?;
        let (file, text) = self.args_source();
        fragment(&file, &[builtin::SCHEMA.1, text].concat())
    }

    fn args_source(&self) -> (String, &str) {
        let (file, text) = self.snapshot.sources.get(ARGS_FILE).map_or(builtin::NO_ARGS, |text| (ARGS_FILE, text));
        (label(self.path.as_deref(), file), text)
    }
}

impl DeclaredArguments {
    /// The arguments that a [`PolicySnapshot`]'s `sources` declare.
    pub fn of(sources: &BTreeMap<String, String>, folder: Option<&Path>) -> Result<Self> {
        let Some(text) = sources.get(ARGS_FILE) else { return Ok(Self::default()) };
        let file = label(folder, ARGS_FILE);
        Self::new(fragment(&file, text)?).map_err(|error| error.at(file))
    }
}

fn fragment(label: &str, text: &str) -> Result<SchemaFragment> {
    SchemaFragment::from_cedarschema_str(text)
        .map(|(fragment, _)| fragment)
        .map_err(|problem| locate(label, text, &problem))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_built_in_files_are_valid() {
        assert_eq!(super::Policy::load(None).unwrap().validate().unwrap().errors, []);
    }
}
