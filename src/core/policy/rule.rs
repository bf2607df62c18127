//! One Cedar policy, and what its text shows before any request is at hand.

use std::sync::{Arc, OnceLock};

use cedar_policy::pst::{self, BinaryOp, Clause, Expr, Var};
use cedar_policy::{Policy, PolicyId, PolicySet};

use super::diagnostics::locate;
use crate::core::error::{Error, Result};

/// Deep enough for any policy that a person can review, and far from the end of the stack.
const DEPTH: usize = 128;

#[derive(Debug)]
pub struct Rule {
    /// Its `@id`, else `file:line`. It is also the id of `policy`.
    pub name: String,
    pub file: String,
    pub line: usize,
    pub policy: Policy,
    pub body: pst::Template,
    opening: OnceLock<Result<Policy>>,
}

/// The attributes that `expr` follows from `root`, if that is all it does: `context.args has path` gives `args, path`.
pub fn path_from(root: Var, expr: &Expr) -> Option<Vec<&str>> {
    let (inner, attrs): (_, Vec<&str>) = match expr {
        Expr::Var(var) => return (*var == root).then(Vec::new),
        Expr::GetAttr { expr, attr } => (expr, vec![attr]),
        Expr::HasAttr { expr, attrs } => (expr, attrs.iter().map(|attr| attr.as_str()).collect()),
        _ => return None,
    };
    Some([path_from(root, inner)?, attrs].concat())
}

pub fn condition(clause: &Clause) -> &Arc<Expr> {
    let (Clause::When(expr) | Clause::Unless(expr)) = clause;
    expr
}

impl Rule {
    /// The policies in one file, in order. `label` is what errors call the file.
    pub fn parse_file(file: &str, label: &str, text: &str) -> Result<Vec<Self>> {
        let set = PolicySet::from_str_with_depth_limit(text, DEPTH).map_err(|problem| locate(label, text, &problem))?;
        if set.num_of_templates() > 0 {
            let error = Error::new("a template is never linked here, so it would not be in force");
            return Err(error.at(label).help("replace ?principal and ?resource with entities"));
        }
        let mut policies: Vec<_> = set
            .policies()
            .map(|policy| (policy.as_ref().loc().map_or(0, |loc| loc.start()), policy))
            .collect();
        policies.sort_by_key(|(offset, _)| *offset);
        let line_ends: Vec<_> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let mut rules: Vec<Self> = Vec::new();
        for (offset, policy) in policies {
            let line = line_ends.partition_point(|end| *end < offset) + 1;
            let name = match policy.annotation("id").filter(|id| !id.is_empty()) {
                Some(id) => id.to_owned(),
                None if rules.last().is_some_and(|last| last.line == line) => {
                    format!("{file}:{line}#{}", rules.len() + 1)
                }
                None => format!("{file}:{line}"),
            };
            let policy = policy.new_id(PolicyId::new(&name));
            let body = policy
                .to_pst()
                .map_err(|cause| Error::new(cause).at(format!("{label}:{line}")))?
                .body()
                .clone();
            rules.push(Self {
                name,
                file: file.to_owned(),
                line,
                policy,
                body,
                opening: OnceLock::new(),
            });
        }
        Ok(rules)
    }

    /// What `find` gives for the parts of its conditions. It does not look inside a part for which it gives any.
    pub fn gather<T: Clone>(&self, find: impl Fn(&Expr) -> Option<Vec<T>>) -> Vec<T> {
        let join = |mut left: Vec<T>, right: Vec<T>| {
            left.extend(right);
            left
        };
        self.body
            .clauses()
            .iter()
            .flat_map(|clause| condition(clause).reduce(&find, &join, Vec::new()))
            .collect()
    }

    /// Whether it could see `context.now`.
    pub fn reads_time(&self) -> bool {
        let seen = |expr: &Expr| {
            Some(vec![
                path_from(Var::Context, expr)?.first().is_none_or(|name| *name == "now"),
            ])
        };
        self.gather(seen).contains(&true)
    }

    /// A policy with this one's name and scope, and the given effect and conditions.
    pub fn with_clauses(&self, effect: pst::Effect, clauses: Vec<Clause>) -> Result<Policy> {
        let body = &self.body;
        let template = pst::Template::new(
            self.name.as_str(),
            effect,
            body.principal.clone(),
            body.action.clone(),
            body.resource.clone(),
        );
        let policy = template
            .try_with_clauses(clauses)
            .map_err(Error::new)?
            .try_into()
            .map_err(Error::new)?;
        Policy::from_pst(pst::Policy::Static(policy)).map_err(Error::new)
    }

    /// A permit that is this policy cut down to its scope and opening conditions.
    pub fn opening(&self) -> Result<Policy> {
        self.opening
            .get_or_init(|| self.with_clauses(pst::Effect::Permit, self.opening_conditions()))
            .clone()
    }

    /// The conditions that Cedar evaluates before it first looks at the context. If they are false for some principal
    /// and resource, the policy neither applies nor fails for them, whatever the context.
    fn opening_conditions(&self) -> Vec<Clause> {
        fn conjuncts(expr: &Arc<Expr>) -> Vec<Clause> {
            match &**expr {
                Expr::BinaryOp {
                    op: BinaryOp::And,
                    left,
                    right,
                } => [conjuncts(left), conjuncts(right)].concat(),
                _ => vec![Clause::When(expr.clone())],
            }
        }
        let is_context = |expr: &Expr| matches!(expr, Expr::Var(Var::Context)).then_some(true);
        let in_order = self.body.clauses().iter().flat_map(|clause| match clause {
            Clause::When(expr) => conjuncts(expr),
            Clause::Unless(_) => vec![clause.clone()],
        });
        in_order
            .take_while(|clause| !condition(clause).reduce(&is_context, &|a, b| a || b, false))
            .collect()
    }
}
