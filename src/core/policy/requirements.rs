//! What a policy's text requires of a request, so that the [index](super::index) can file it.

use cedar_policy::pst::{
    ActionConstraint, BinaryOp, Clause, EntityOrSlot, EntityUID, Expr, Literal, PrincipalConstraint,
    ResourceConstraint, Var,
};

use super::rule::{Rule, path_from};

/// What a request must have for a policy to apply. An empty list asks for nothing.
#[derive(Default)]
pub struct Requirements {
    /// The principal is one of these entities, or is in one.
    principals: Vec<String>,
    /// The same, for the resource.
    resources: Vec<String>,
    /// The tool has one of these names.
    names: Vec<String>,
}

/// The key of a policy that requires nothing. No entity's key is empty, and no tool's name.
pub const ANY: &str = "";

pub fn key(r#type: &str, id: &str) -> String {
    [r#type, "::", id].concat()
}

fn key_of(uid: &EntityUID) -> String {
    key(&uid.ty.to_string(), &uid.eid)
}

impl Requirements {
    /// A request that does not meet these is outside the policy's scope.
    pub fn of_scope(rule: &Rule) -> Self {
        let named = |entity: &EntityOrSlot| match entity {
            EntityOrSlot::Entity(uid) => vec![key_of(uid)],
            EntityOrSlot::Slot(_) => Vec::new(),
        };
        let mut found = Self::default();
        if let PrincipalConstraint::Eq(to) | PrincipalConstraint::In(to) | PrincipalConstraint::IsIn(_, to) =
            &rule.body.principal
        {
            found.principals = named(to);
        }
        if let ResourceConstraint::Eq(to) | ResourceConstraint::In(to) | ResourceConstraint::IsIn(_, to) =
            &rule.body.resource
        {
            found.resources = named(to);
        }
        found
    }

    /// The policy does not apply to a request that does not meet these. If `errors_matter`, it does not fail to evaluate
    /// on such a request either. A decision needs that, since any error denies.
    pub fn of(rule: &Rule, errors_matter: bool) -> Self {
        let mut found = Self::of_scope(rule);
        let is_call =
            matches!(&rule.body.action, ActionConstraint::Eq(action) if key_of(action) == key("Action", "call"));
        let is_on_a_server = found.resources.iter().any(|key| key.starts_with("Server::"));
        let reader = ConditionReader {
            errors_matter,
            is_tool: is_call || is_on_a_server,
        };
        for clause in rule.body.clauses() {
            let (more, can_fail) = match clause {
                Clause::When(condition) => reader.read(condition),
                Clause::Unless(condition) => (Self::default(), reader.read(condition).1),
            };
            found = found.and(more);
            if can_fail {
                break;
            }
        }
        found
    }

    fn and(self, other: Self) -> Self {
        // The later list is often the narrower: a tool, after its server.
        let either = |ours: Vec<String>, theirs: Vec<String>| if theirs.is_empty() { ours } else { theirs };
        self.combine(other, either)
    }

    fn or(self, other: Self) -> Self {
        let both = |mut ours: Vec<String>, theirs: Vec<String>| {
            if ours.is_empty() || theirs.is_empty() {
                return Vec::new();
            }
            ours.extend(theirs);
            ours
        };
        self.combine(other, both)
    }

    fn combine(self, other: Self, lists: impl Fn(Vec<String>, Vec<String>) -> Vec<String>) -> Self {
        Self {
            principals: lists(self.principals, other.principals),
            resources: lists(self.resources, other.resources),
            names: lists(self.names, other.names),
        }
    }

    /// The keys to file under. Only one list of several keys is used, so that the index grows as the policies do.
    pub fn keys(self) -> [Vec<String>; 3] {
        let mut has_several = false;
        [self.principals, self.resources, self.names].map(|list| {
            let is_second = list.len() > 1 && std::mem::replace(&mut has_several, true);
            if list.is_empty() || is_second {
                vec![ANY.to_owned()]
            } else {
                list
            }
        })
    }
}

/// Reads the conditions of one policy.
struct ConditionReader {
    errors_matter: bool,
    /// Whether the scope leaves only tools. On a Method, reading `name` or `server` fails.
    is_tool: bool,
}

impl ConditionReader {
    /// What `condition` requires, and whether it could fail, in which case the conditions after it require nothing.
    fn read(&self, condition: &Expr) -> (Requirements, bool) {
        let unknown = || (Requirements::default(), self.errors_matter);
        let Expr::BinaryOp { op, left, right } = condition else {
            return unknown();
        };
        let requirements = match op {
            BinaryOp::And | BinaryOp::Or => {
                let (first, first_can_fail) = self.read(left);
                let (second, second_can_fail) = self.read(right);
                let requirements = match op {
                    BinaryOp::And if first_can_fail => first,
                    BinaryOp::And => first.and(second),
                    _ => first.or(second),
                };
                return (requirements, first_can_fail || second_can_fail);
            }
            BinaryOp::Eq => self.one_of(left, &[right]).or_else(|| self.one_of(right, &[left])),
            BinaryOp::In if matches!(**left, Expr::Var(_)) => match &**right {
                Expr::Set(items) => self.one_of(left, &items.iter().map(|item| &**item).collect::<Vec<_>>()),
                single => self.one_of(left, &[single]),
            },
            BinaryOp::Contains if let Expr::Set(items) = &**left => {
                self.one_of(right, &items.iter().map(|item| &**item).collect::<Vec<_>>())
            }
            _ => None,
        };
        requirements.map_or_else(unknown, |requirements| (requirements, false))
    }

    /// The requirement that `subject` is one of `literals`, if the index goes by that subject.
    fn one_of(&self, subject: &Expr, literals: &[&Expr]) -> Option<Requirements> {
        let entity = |literal: &&Expr| {
            if let Expr::Literal(Literal::EntityUID(uid)) = literal {
                Some(key_of(uid))
            } else {
                None
            }
        };
        let text = |literal: &&Expr| {
            if let Expr::Literal(Literal::String(text)) = literal {
                Some(text.to_string())
            } else {
                None
            }
        };
        let entities = || literals.iter().map(entity).collect::<Option<_>>();
        if matches!(subject, Expr::Var(Var::Principal)) {
            return Some(Requirements {
                principals: entities()?,
                ..Requirements::default()
            });
        }
        let can_read = !matches!(subject, Expr::HasAttr { .. }) && (self.is_tool || !self.errors_matter);
        match path_from(Var::Resource, subject)?.as_slice() {
            [] => Some(Requirements {
                resources: entities()?,
                ..Requirements::default()
            }),
            ["server"] if can_read => Some(Requirements {
                resources: entities()?,
                ..Requirements::default()
            }),
            ["name"] if can_read => Some(Requirements {
                names: literals.iter().map(text).collect::<Option<_>>()?,
                ..Requirements::default()
            }),
            _ => None,
        }
    }
}
