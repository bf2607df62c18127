//! Reading and building Cedar conditions.

use std::sync::Arc;

use cedar_policy::pst::{
    self, ActionConstraint, BinaryOp, Clause, EntityOrSlot, EntityUID, Expr, Literal, PrincipalConstraint,
    ResourceConstraint, UnaryOp, Var,
};

use crate::core::policy::rule::Rule;

pub type Condition = Arc<Expr>;

/// `text` as a Cedar string. Whatever it holds, it stays one literal on one line, with nothing hidden from a reader.
pub fn string(text: &str) -> String {
    format!("\"{}\"", text.chars().flat_map(char::escape_debug).collect::<String>())
}

/// A `like` pattern, with a wildcard between each two of its `pieces`.
pub fn pattern(pieces: &[impl AsRef<str>]) -> String {
    let escaped = |piece: &str| {
        piece
            .chars()
            .flat_map(char::escape_debug)
            .collect::<String>()
            .replace('*', "\\*")
    };
    format!(
        "\"{}\"",
        pieces
            .iter()
            .map(|piece| escaped(piece.as_ref()))
            .collect::<Vec<_>>()
            .join("*")
    )
}

pub fn entity(r#type: &str, id: &str) -> String {
    format!("{type}::{}", string(id))
}

/// The condition that `subject` is one of `literals`.
pub fn one_of(subject: &str, literals: impl IntoIterator<Item = String>) -> String {
    match literals.into_iter().collect::<Vec<_>>().as_slice() {
        [] => "false".to_owned(),
        [only] => format!("{subject} == {only}"),
        several => format!("[{}].contains({subject})", several.join(", ")),
    }
}

/// The test that `record` has the member `name`, and the way to that member.
pub fn member(record: &str, name: &str) -> (String, String) {
    if pst::Id::new(name).is_ok_and(|id| id.as_str() == name) && !name.contains("__cedar") {
        (format!("{record} has {name}"), format!("{record}.{name}"))
    } else {
        (
            format!("{record} has {}", string(name)),
            format!("{record}[{}]", string(name)),
        )
    }
}

pub fn not(expr: Condition) -> Condition {
    Arc::new(Expr::UnaryOp { op: UnaryOp::Not, expr })
}

pub fn all(conditions: &[Condition]) -> Condition {
    join(BinaryOp::And, conditions)
}

pub fn any(conditions: &[Condition]) -> Condition {
    join(BinaryOp::Or, conditions)
}

/// In order, as a balanced tree, so that a long list is not a deep one.
fn join(op: BinaryOp, conditions: &[Condition]) -> Condition {
    match conditions {
        [] => Arc::new(Expr::Literal(Literal::Bool(op == BinaryOp::And))),
        [only] => only.clone(),
        _ => {
            let (left, right) = conditions.split_at(conditions.len() / 2);
            Arc::new(Expr::BinaryOp {
                op,
                left: join(op, left),
                right: join(op, right),
            })
        }
    }
}

/// The condition that a request is in `rule`'s scope.
pub fn scope(rule: &Rule) -> Condition {
    let compare = |var, op, uid: &EntityUID| {
        let right = Arc::new(Expr::Literal(Literal::EntityUID(uid.clone())));
        Arc::new(Expr::BinaryOp {
            op,
            left: Arc::new(Expr::Var(var)),
            right,
        })
    };
    // A template is refused at load, so no scope has a slot.
    let bound = |var, op, to: &EntityOrSlot| match to {
        EntityOrSlot::Entity(uid) => compare(var, op, uid),
        EntityOrSlot::Slot(slot) => Arc::new(Expr::Slot(*slot)),
    };
    let is = |var, r#type: &pst::EntityType| {
        Arc::new(Expr::Is {
            expr: Arc::new(Expr::Var(var)),
            entity_type: r#type.clone(),
            in_expr: None,
        })
    };
    macro_rules! constraint {
        ($kind:ident, $var:expr, $constraint:expr) => {
            match $constraint {
                $kind::Any => Vec::new(),
                $kind::Eq(to) => vec![bound($var, BinaryOp::Eq, to)],
                $kind::In(to) => vec![bound($var, BinaryOp::In, to)],
                $kind::Is(r#type) => vec![is($var, r#type)],
                $kind::IsIn(r#type, to) => vec![is($var, r#type), bound($var, BinaryOp::In, to)],
            }
        };
    }
    let action = match &rule.body.action {
        ActionConstraint::Any => Vec::new(),
        ActionConstraint::Eq(uid) => vec![compare(Var::Action, BinaryOp::Eq, uid)],
        ActionConstraint::In(uids) => {
            vec![any(&uids
                .iter()
                .map(|uid| compare(Var::Action, BinaryOp::In, uid))
                .collect::<Vec<_>>())]
        }
    };
    let principal = constraint!(PrincipalConstraint, Var::Principal, &rule.body.principal);
    all(&[
        principal,
        action,
        constraint!(ResourceConstraint, Var::Resource, &rule.body.resource),
    ]
    .concat())
}

/// The condition that `rule` applies. It fails to evaluate exactly when the rule does.
pub fn applies(rule: &Rule) -> Condition {
    let clauses = rule.body.clauses().iter().map(|clause| match clause {
        Clause::When(expr) => expr.clone(),
        Clause::Unless(expr) => not(expr.clone()),
    });
    all(&[scope(rule)].into_iter().chain(clauses).collect::<Vec<_>>())
}

/// Whether some part of `rule`'s conditions passes `test`.
pub fn mentions(rule: &Rule, test: impl Fn(&Expr) -> bool) -> bool {
    !rule.gather(|expr| test(expr).then(|| vec![()])).is_empty()
}

/// The ids of the entities of one type that `rule` names.
pub fn named(rule: &Rule, r#type: &str) -> Vec<String> {
    let literals = rule.policy.entity_literals();
    let of_type = literals.iter().filter(|uid| uid.type_name().basename() == r#type);
    of_type.map(|uid| uid.id().unescaped().to_owned()).collect()
}
