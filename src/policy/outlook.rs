//! What policy says before the arguments are known. It hides tools and words refusals, and never allows a call.
//!
//! Each condition that depends on something unknown is replaced by the answer that suits the caller: true where it
//! helps a permit, false where it helps a forbid. What those policies still deny, the real ones deny whatever the
//! unknowns are.

use std::sync::{Arc, OnceLock};

use cedar_policy::PolicySet;
use cedar_policy::pst::{self, BinaryOp, Clause, Expr, Literal, UnaryOp, Var};

use super::cedar_json;
use super::request::{self, Cast, Target};
use super::rule::{Reads, path_from};
use super::rules::{Rules, Stage, Verdict};
use super::{Asker, MethodFacts, Pin, Policy};
use crate::json::Json;
use crate::refusal::Refusal;
use crate::tool::Tool;

/// The best-case policies, built on first use.
#[derive(Debug, Default)]
pub struct BestCases {
    any_arguments: OnceLock<Option<PolicySet>>,
    any_name: OnceLock<Option<PolicySet>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Unknown {
    /// The arguments and the time.
    Arguments,
    /// Those, and the tool's name.
    Name,
}

impl Policy {
    /// Whether some arguments, at some time, may let `asker` call `tool` directly.
    pub fn may_call(&self, asker: &Asker, server: &str, tool: &Tool) -> bool {
        // The guard says the same. But a best case that fails shows the tool, and unreviewed text must never be shown.
        self.facts(server, tool).pin != Pin::Changed
            && self.certain_refusal(asker, server, &tool.name, Some(tool), None).is_none()
    }

    pub fn may_run(&self, asker: &Asker, method: &MethodFacts) -> bool {
        self.certain_denial(asker, Target::Run(method), Unknown::Arguments).is_none()
    }

    /// Whether `server` could have a tool that `asker` may call, directly or as a step of `step_of`.
    pub fn may_use(&self, asker: &Asker, server: &str, step_of: Option<&MethodFacts>) -> bool {
        // Policy cannot tell apart the tools that it never names, so the empty name stands for them all.
        let literals: Vec<_> = self.rules.by_name.values().flat_map(|rule| rule.policy.entity_literals()).collect();
        let in_policies =
            literals.iter().filter_map(|uid| uid.id().unescaped().strip_prefix(server)?.strip_prefix('/'));
        let in_terms = self.folder.servers.get(server).into_iter().flat_map(|terms| terms.effects.keys());
        let pinned = self.folder.pins.get(server).into_iter().flat_map(|pins| pins.keys());
        [""].into_iter().chain(in_policies).chain(in_terms.chain(pinned).map(String::as_str)).any(|tool| {
            let unknown = if tool.is_empty() { Unknown::Name } else { Unknown::Arguments };
            let mut possible = self.possible_facts(server, tool).into_iter();
            possible.any(|(facts, _)| {
                self.certain_denial(asker, self.target(server, tool, facts, step_of), unknown).is_none()
            })
        })
    }

    /// The refusal that a call gets whatever its arguments; and with no `known` definition, whatever that is too.
    pub fn certain_refusal(
        &self,
        asker: &Asker,
        server: &str,
        tool: &str,
        known: Option<&Tool>,
        step_of: Option<&MethodFacts>,
    ) -> Option<Refusal> {
        let possible =
            known.map_or_else(|| self.possible_facts(server, tool), |known| vec![(self.facts(server, known), None)]);
        let denials = possible.into_iter().map(|(facts, _)| {
            let target = self.target(server, tool, facts, step_of);
            Some((target, self.certain_denial(asker, target, Unknown::Arguments)?))
        });
        let (target, verdict) = denials.collect::<Option<Vec<_>>>()?.into_iter().next()?;
        Some(self.refusal(asker, target, &verdict))
    }

    /// For a request that no permit matched: a sentence on what would change that.
    pub(super) fn nearest_permits(&self, asker: &Asker, target: Target<'_>) -> String {
        let allowed =
            |asker: &Asker| self.best_case(asker, target, Unknown::Arguments).filter(|verdict| verdict.allowed);
        if let Some(verdict) = allowed(asker) {
            let rules = verdict.reasons.iter().take(3).filter_map(|name| self.rules.by_name.get(name));
            let told = rules.map(|rule| match rule.policy.annotation("reason") {
                Some(reason) => format!("`{}` ({})", rule.name, reason.trim_end_matches('.')),
                None => format!("`{}`", rule.name),
            });
            return format!(
                "With other arguments or at another time, it may be permitted by {}.",
                told.collect::<Vec<_>>().join(" or ")
            );
        }
        match allowed(&Asker { allow_writes: true, ..asker.clone() }) {
            Some(_) => "It needs a gateway that was started with --allow-writes.".to_owned(),
            None => "A reviewer would have to add a permit to the policy folder.".to_owned(),
        }
    }

    fn certain_denial(&self, asker: &Asker, target: Target<'_>, unknown: Unknown) -> Option<Verdict> {
        self.best_case(asker, target, unknown).filter(|verdict| !verdict.allowed && !verdict.failed)
    }

    fn best_case(&self, asker: &Asker, target: Target<'_>, unknown: Unknown) -> Option<Verdict> {
        let cell = if unknown == Unknown::Name { &self.best_cases.any_name } else { &self.best_cases.any_arguments };
        let policies = cell.get_or_init(|| best_case_policies(&self.rules, unknown)).as_ref()?;
        let context = request::context(asker, target, "1970-01-01T00:00:00.000Z", Json::EMPTY_OBJECT);
        let stage = Stage::new(&Cast::new(&asker.principal, target).with(Json::NULL)).ok()?;
        stage.decide(policies, cedar_json::context(context.view(), false).ok()?).ok()
    }
}

fn best_case_policies(rules: &Rules, unknown: Unknown) -> Option<PolicySet> {
    let policies = rules.by_name.values().map(|rule| {
        let wanted = rule.body.effect == pst::Effect::Permit;
        let clauses = rule.body.clauses().iter().map(|clause| match clause {
            Clause::When(expr) => Clause::When(lean(expr, wanted, unknown)),
            Clause::Unless(expr) => Clause::Unless(lean(expr, !wanted, unknown)),
        });
        rule.recast(rule.body.effect, clauses.collect()).ok()
    });
    PolicySet::from_policies(policies.collect::<Option<Vec<_>>>()?).ok()
}

/// A condition without unknowns that gives `wanted` whenever `expr` could.
fn lean(expr: &Arc<Expr>, wanted: bool, unknown: Unknown) -> Arc<Expr> {
    if !depends(expr, unknown) {
        return expr.clone();
    }
    let same = |expr| lean(expr, wanted, unknown);
    Arc::new(match &**expr {
        Expr::BinaryOp { op: op @ (BinaryOp::And | BinaryOp::Or), left, right } => {
            Expr::BinaryOp { op: *op, left: same(left), right: same(right) }
        }
        Expr::UnaryOp { op: UnaryOp::Not, expr } => {
            Expr::UnaryOp { op: UnaryOp::Not, expr: lean(expr, !wanted, unknown) }
        }
        Expr::IfThenElse { cond, then_expr, else_expr } if !depends(cond, unknown) => {
            Expr::IfThenElse { cond: cond.clone(), then_expr: same(then_expr), else_expr: same(else_expr) }
        }
        Expr::IfThenElse { then_expr, else_expr, .. } => Expr::BinaryOp {
            op: if wanted { BinaryOp::Or } else { BinaryOp::And },
            left: same(then_expr),
            right: same(else_expr),
        },
        _ => Expr::Literal(Literal::Bool(wanted)),
    })
}

fn depends(expr: &Expr, unknown: Unknown) -> bool {
    let is_unknown = |expr: &Expr| {
        let is_time = path_from(Var::Context, expr).is_some_and(|path| path == ["now"]);
        // Only tools have a `name`, however the policy gets to one.
        let is_name = unknown == Unknown::Name && matches!(expr, Expr::GetAttr { attr, .. } if attr == "name");
        (is_time || is_name).then_some(true)
    };
    Reads::of(expr).any() || expr.reduce(&is_unknown, &|a, b| a || b, false)
}
