//! The ways in which NEW could allow a call that OLD does not, one question each.
//!
//! The gateway allows a call if no argument that an in-scope policy reads is refused, no policy fails to evaluate, no
//! forbid applies, and some permit does. So if NEW allows a call and OLD does not, then under OLD:
//!
//! 1. an argument is refused. With the same types, some argument is then read by OLD and not by NEW; or
//! 2. a policy fails or a forbid applies. NEW cannot have that same policy, or it would deny too; or
//! 3. no permit applies. Then OLD cannot have the permit of NEW that does.
//!
//! A policy sees only the arguments that it reads, so it gives the same answer whichever others are in the context.

use cedar_policy::pst::{BinaryOp, Effect, Expr, UnaryOp};

use crate::core::policy::rule::Rule;
use crate::policy::{ArgumentsRead, Policy};
use crate::review::cedar::{self, Condition, all as all_of, any, not};

/// Is there a request for which `premise` is true, and none of `excuses` is? One that fails to evaluate is not true.
pub struct Question {
    /// The change that it is about, in words.
    pub about: String,
    pub premise: Condition,
    pub excuses: Vec<Condition>,
    /// The argument that OLD would refuse.
    pub unread: Option<String>,
}

struct Side<'a> {
    rules: Vec<(&'a Rule, Condition)>,
}

impl<'a> Side<'a> {
    fn new(policy: &'a Policy) -> Self {
        Self {
            rules: policy
                .rules
                .values()
                .map(|rule| (&**rule, cedar::applies(rule)))
                .collect(),
        }
    }

    fn conditions(&self, effect: Effect) -> Vec<Condition> {
        self.rules
            .iter()
            .filter(|(rule, _)| rule.body.effect == effect)
            .map(|(_, applies)| applies.clone())
            .collect()
    }

    /// The policies that `other` lacks, under any name.
    fn beyond(&self, other: &Self) -> Vec<&(&'a Rule, Condition)> {
        let is_shared = |(rule, applies): &(&Rule, Condition)| {
            other
                .rules
                .iter()
                .any(|(twin, its)| twin.body.effect == rule.body.effect && its == applies)
        };
        self.rules.iter().filter(|rule| !is_shared(rule)).collect()
    }

    fn scopes_that_read(&self, argument: &str) -> Vec<Condition> {
        self.rules
            .iter()
            .filter(|(rule, _)| ArgumentsRead::by(rule).includes(argument))
            .map(|(rule, _)| cedar::scope(rule))
            .collect()
    }
}

pub fn all(old_policy: &Policy, new_policy: &Policy) -> Vec<Question> {
    let old = Side::new(old_policy);
    let new = Side::new(new_policy);
    let evaluates = |applies: &Condition| vec![applies.clone(), not(applies.clone())];
    let fallible = new.rules.iter().filter(|(rule, _)| cedar::mentions(rule, can_fail));
    let none_fails: Vec<_> = fallible.map(|(_, applies)| any(&evaluates(applies))).collect();
    let unopposed = all_of(&[all_of(&none_fails), not(any(&new.conditions(Effect::Forbid)))]);
    let allowed = all_of(&[unopposed.clone(), any(&new.conditions(Effect::Permit))]);

    let mut questions = Vec::new();
    for (rule, applies) in new
        .beyond(&old)
        .into_iter()
        .filter(|(rule, _)| rule.body.effect == Effect::Permit)
    {
        questions.push(Question {
            about: format!("the permit `{}` of NEW", rule.name),
            premise: all_of(&[unopposed.clone(), applies.clone()]),
            excuses: old.conditions(Effect::Permit),
            unread: None,
        });
    }
    for (rule, applies) in old.beyond(&new) {
        let excuses = match rule.body.effect {
            Effect::Forbid => vec![not(applies.clone())],
            Effect::Permit if cedar::mentions(rule, can_fail) => evaluates(applies),
            Effect::Permit => continue,
        };
        let about = format!("losing the policy `{}` of OLD", rule.name);
        questions.push(Question {
            about,
            premise: allowed.clone(),
            excuses,
            unread: None,
        });
    }
    for name in old_policy.declared.fields.keys() {
        let mut read = old.scopes_that_read(name);
        let still_read = new.scopes_that_read(name);
        read.retain(|scope| !still_read.contains(scope));
        if !read.is_empty() {
            questions.push(Question {
                about: format!("no longer reading the argument `{name}`"),
                premise: all_of(&[allowed.clone(), any(&read)]),
                excuses: still_read,
                unread: Some(name.clone()),
            });
        }
    }
    questions
}

/// Strict validation leaves two ways to fail: these overflows, and a missing entity, which is reported as a doubt.
fn can_fail(expr: &Expr) -> bool {
    use BinaryOp::{Add, DurationSince, Mul, Offset, Sub};
    matches!(
        expr,
        Expr::BinaryOp {
            op: Add | Sub | Mul | Offset | DurationSince,
            ..
        } | Expr::UnaryOp {
            op: UnaryOp::Neg | UnaryOp::ToDate,
            ..
        }
    )
}
