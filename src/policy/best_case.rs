//! A policy with each condition that depends on something unknown replaced by the answer that suits the caller: true
//! where it helps a permit, false where it helps a forbid. What such policies still deny, the real ones deny whatever
//! the unknowns are.

use std::sync::Arc;

use cedar_policy::pst::{self, BinaryOp, Clause, Expr, Literal, UnaryOp, Var};

use super::reads::ArgumentsRead;
use crate::core::error::Result;
use crate::core::policy::rule::{Rule, path_from};

#[derive(Clone, Copy, PartialEq)]
pub enum Unknown {
    /// The arguments, the time and the history.
    Arguments,
    /// Those, and the tool's name.
    Name,
}

pub fn of(rule: &Rule, unknown: Unknown) -> Result<cedar_policy::Policy> {
    let wanted = rule.body.effect == pst::Effect::Permit;
    let clauses = rule.body.clauses().iter().map(|clause| match clause {
        Clause::When(expr) => Clause::When(assume(expr, wanted, unknown)),
        Clause::Unless(expr) => Clause::Unless(assume(expr, !wanted, unknown)),
    });
    rule.with_clauses(rule.body.effect, clauses.collect())
}

/// A condition without unknowns that gives `wanted` whenever `expr` could.
fn assume(expr: &Arc<Expr>, wanted: bool, unknown: Unknown) -> Arc<Expr> {
    if !depends(expr, unknown) {
        return expr.clone();
    }
    let same = |expr| assume(expr, wanted, unknown);
    Arc::new(match &**expr {
        Expr::BinaryOp {
            op: op @ (BinaryOp::And | BinaryOp::Or),
            left,
            right,
        } => Expr::BinaryOp {
            op: *op,
            left: same(left),
            right: same(right),
        },
        Expr::UnaryOp { op: UnaryOp::Not, expr } => Expr::UnaryOp {
            op: UnaryOp::Not,
            expr: assume(expr, !wanted, unknown),
        },
        Expr::IfThenElse {
            cond,
            then_expr,
            else_expr,
        } if !depends(cond, unknown) => Expr::IfThenElse {
            cond: cond.clone(),
            then_expr: same(then_expr),
            else_expr: same(else_expr),
        },
        Expr::IfThenElse {
            then_expr, else_expr, ..
        } => Expr::BinaryOp {
            op: if wanted { BinaryOp::Or } else { BinaryOp::And },
            left: same(then_expr),
            right: same(else_expr),
        },
        _ => Expr::Literal(Literal::Bool(wanted)),
    })
}

fn depends(expr: &Expr, unknown: Unknown) -> bool {
    let is_unknown = |expr: &Expr| {
        let changes_with_time =
            path_from(Var::Context, expr).is_some_and(|path| matches!(*path, ["now"] | ["history", ..]));
        // Only tools have a `name`, however the policy gets to one.
        let is_name = unknown == Unknown::Name && matches!(expr, Expr::GetAttr { attr, .. } if attr == "name");
        (changes_with_time || is_name).then_some(true)
    };
    ArgumentsRead::of(expr).any() || expr.reduce(&is_unknown, &|a, b| a || b, false)
}
