//! Cedar accepts `has` with any name, and finds it false. In a `forbid` or an `unless`, a typo there is a silent hole.

use cedar_policy::pst::{Expr, Var};

use super::{DeclaredArguments, Type};
use crate::core::error::Error;
use crate::core::history::tallies::{Definitions, TALLIES_FILE};
use crate::core::policy::folder::ARGS_FILE;
use crate::core::policy::rule::{Rule, path_from};
use crate::core::text::quoted;
use crate::spelling::did_you_mean;

/// The first argument that `rule` names and `declared` lacks.
pub fn undeclared_argument(rule: &Rule, declared: &DeclaredArguments) -> Option<Error> {
    let errors = rule.gather(|expr: &Expr| match path_from(Var::Context, expr)?.as_slice() {
        ["args", path @ ..] => Some(undeclared(path, declared).into_iter().collect()),
        _ => None,
    });
    errors.into_iter().next()
}

/// The first tally that `rule` names and the folder lacks. With no file of tallies, `context has history` is simply false.
pub fn undefined_tally(rule: &Rule, defined: Option<&Definitions>) -> Option<Error> {
    let errors = rule.gather(
        |expr: &Expr| match (path_from(Var::Context, expr)?.as_slice(), defined) {
            (["history", name, ..], Some(defined)) if !defined.contains_key(*name) => {
                let near = did_you_mean(name, defined.keys().map(String::as_str));
                Some(vec![
                    Error::new(format!("there is no tally `{name}`.{near}"))
                        .help(format!("define it in {TALLIES_FILE}")),
                ])
            }
            (["history", _, part, ..], Some(_)) if !matches!(*part, "before" | "after") => Some(vec![
                Error::new(format!("a tally has no `{part}`")).help("read its `before` or its `after`"),
            ]),
            _ => None,
        },
    );
    errors.into_iter().next()
}

/// The first attribute that `rule` asks of a sandbox, and that none has.
pub fn unknown_sandbox_fact(rule: &Rule) -> Option<Error> {
    let errors = rule.gather(|expr: &Expr| match path_from(Var::Context, expr)?.as_slice() {
        ["sandbox", fact, ..] if !matches!(*fact, "network" | "writes") => Some(vec![
            Error::new(format!("a sandbox has no `{fact}`")).help("read its `network` or its `writes`"),
        ]),
        _ => None,
    });
    errors.into_iter().next()
}

fn undeclared(path: &[&str], declared: &DeclaredArguments) -> Option<Error> {
    let mut fields = &declared.fields;
    let mut path = path.iter();
    while let Some(name) = path.next() {
        match fields.get(*name).map(|field| &field.r#type) {
            Some(Type::Record(inner)) => fields = inner,
            Some(r#type) => {
                let attributes = r#type.attributes()?;
                let unknown = path.next().filter(|attribute| !attributes.contains(attribute))?;
                return Some(
                    Error::new(format!("`{name}` has no `{unknown}`")).help(format!("it has {}", quoted(attributes))),
                );
            }
            None => {
                let near = did_you_mean(name, fields.keys().map(String::as_str));
                let error = Error::new(format!(
                    "the argument `{name}` is not declared, so no request has it.{near}"
                ));
                return Some(error.help(format!(
                    "declare it in {ARGS_FILE}, as in `type Args = {{ path?: Path }};`"
                )));
            }
        }
    }
    None
}
