//! Cedar accepts `has` with any name, and finds it false. In a `forbid` or an `unless`, a typo there is a silent hole.

use cedar_policy::pst::{Expr, Var};

use super::{DeclaredArguments, Type};
use crate::core::error::Error;
use crate::core::policy::folder::ARGS_FILE;
use crate::core::policy::rule::{Rule, path_from};
use crate::spelling::did_you_mean;

/// The first argument that `rule` names and `declared` lacks.
pub fn undeclared_argument(rule: &Rule, declared: &DeclaredArguments) -> Option<Error> {
    let errors = rule.gather(|expr: &Expr| match path_from(Var::Context, expr)?.as_slice() {
        ["args", path @ ..] => Some(undeclared(path, declared).into_iter().collect()),
        _ => None,
    });
    errors.into_iter().next()
}

fn undeclared(path: &[&str], declared: &DeclaredArguments) -> Option<Error> {
    let mut fields = &declared.fields;
    for name in path {
        match fields.get(*name).map(|field| &field.r#type) {
            Some(Type::Record(inner)) => fields = inner,
            Some(_) => return None,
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
