//! The policies that read `context.confirmed` or `context.approval`, and what they may ask of an approver.

use cedar_policy::pst::{BinaryOp, Expr, Var};

use crate::core::error::Error;
use crate::core::policy::rule::{Rule, condition, path_from};

pub fn reads_consent(rule: &Rule) -> bool {
    reads(rule, "confirmed") || reads(rule, "approval")
}

/// Whether `rule` names this attribute of the context.
pub fn reads(rule: &Rule, attribute: &str) -> bool {
    let names_it = |expr: &Expr| Some(vec![path_from(Var::Context, expr)?.first() == Some(&attribute)]);
    rule.gather(names_it).contains(&true)
}

/// A request holds no entity for the approver. Cedar would find `by in Group::"x"` false, which in a `forbid` is a silent
/// hole. So `by` may only be compared. For the same reason, `has` must not name what an approval never has.
pub fn misused_approval(rule: &Rule) -> Option<Error> {
    let mut clauses = rule.body.clauses().iter();
    clauses.any(|clause| misuses(condition(clause))).then(|| {
        Error::new("an approval has only `by`, `groups` and `presence`, and `by` has no groups or attributes of its own").help(
            r#"compare `context.approval.by` with == or !=, and write `context.approval.groups.contains("NAME")` for a group"#,
        )
    })
}

fn misuses(expr: &Expr) -> bool {
    let judge = |expr: &Expr| match expr {
        Expr::BinaryOp {
            op: BinaryOp::Eq | BinaryOp::NotEq | BinaryOp::Contains,
            left,
            right,
        } => Some([left, right].iter().any(|side| !is_the_approver(side) && misuses(side))),
        Expr::HasAttr { .. } => match path_from(Var::Context, expr)?.as_slice() {
            ["approval"] | ["approval", "by" | "groups" | "presence"] => Some(false),
            path => Some(path.first() == Some(&"approval")),
        },
        _ => match path_from(Var::Context, expr)?.as_slice() {
            ["approval", "groups" | "presence"] => Some(false),
            path => Some(path.first() == Some(&"approval")),
        },
    };
    expr.reduce(&judge, &|a, b| a || b, false)
}

fn is_the_approver(expr: &Expr) -> bool {
    matches!(expr, Expr::GetAttr { .. }) && path_from(Var::Context, expr).is_some_and(|path| path == ["approval", "by"])
}
