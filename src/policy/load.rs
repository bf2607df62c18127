//! A folder that has been compiled and strictly validated: the only kind that the gateway decides under.

use std::path::Path;
use std::sync::Arc;

use cedar_policy::{PolicySet, Schema, SchemaFragment, ValidationMode, Validator};

use super::args::Declared;
use super::diagnostics::locate;
use super::folder::ARGS_FILE;
use super::outlook::BestCases;
use super::rules::label;
use super::{Folder, Rules, Statement, builtin};
use crate::error::{Error, Result};

#[derive(Debug)]
pub struct Policy {
    pub folder: Folder,
    pub(super) rules: Rules,
    pub(super) declared: Declared,
    pub(super) best_cases: BestCases,
}

impl Policy {
    /// Loads the folder at `path`, or with none, the built-in default. The error is the first problem found.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let policy = Self::compile(Folder::read(path)?)?;
        // The built-in files alone are validated by a test, which spares every start the cost.
        let first_problem = if path.is_some() { policy.validate()?.into_iter().next() } else { None };
        first_problem.map_or(Ok(policy), Err)
    }

    fn compile(folder: Folder) -> Result<Self> {
        let path = folder.path.as_deref();
        let declared = match folder.statement.sources.get(ARGS_FILE) {
            Some(text) => Declared::new(fragment(&label(path, ARGS_FILE), text)?)
                .map_err(|error| error.at(label(path, ARGS_FILE)))?,
            None => Declared::default(),
        };
        Ok(Self {
            rules: Rules::compile(&folder.statement.sources, path)?,
            declared,
            best_cases: BestCases::default(),
            folder,
        })
    }

    /// Every way in which the policies do not fit the schema.
    fn validate(&self) -> Result<Vec<Error>> {
        let result = Validator::new(self.schema()?).validate(&self.policy_set()?, ValidationMode::Strict);
        let located = result.validation_errors().map(|problem| {
            let file = self.rules.by_name.get::<str>(problem.policy_id().as_ref()).map_or("", |rule| &rule.file);
            let text = self.statement().sources.get(file).map_or("", String::as_str);
            let error = locate(&label(self.folder.path.as_deref(), file), text, problem);
            match error.message.contains("`args.") && !self.statement().sources.contains_key(ARGS_FILE) {
                true => error.help("declare the argument in args.cedarschema, as in `type Args = { path?: Path };`"),
                false => error,
            }
        });
        Ok(located.collect())
    }

    /// The built-in schema, merged with the folder's arguments.
    fn schema(&self) -> Result<Schema> {
        let (file, text) = self.args_source();
        let file = label(self.folder.path.as_deref(), file);
        let fragments = [fragment(builtin::SCHEMA.0, builtin::SCHEMA.1)?, fragment(&file, text)?];
        Schema::from_schema_fragments(fragments).map_err(|problem| Error::new(problem).at(file))
    }

    fn args_source(&self) -> (&str, &str) {
        self.statement().sources.get(ARGS_FILE).map_or(builtin::NO_ARGS, |text| (ARGS_FILE, text))
    }

    fn policy_set(&self) -> Result<PolicySet> {
        PolicySet::from_policies(self.rules.by_name.values().map(|rule| rule.policy.clone())).map_err(Error::new)
    }

    pub fn statement(&self) -> &Arc<Statement> {
        &self.folder.statement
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
        assert_eq!(super::Policy::load(None).unwrap().validate().unwrap(), []);
    }
}
