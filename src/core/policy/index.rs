//! Finding the policies that can matter to a request, without looking at the others.
//!
//! Most policies name the principals or the resources that they are about. Each is filed under those names, and a
//! request looks up only its own. Cedar still evaluates whatever is found, so the index may give too much, never too little.

use std::collections::HashMap;

use cedar_policy::pst::{
    ActionConstraint, BinaryOp, Clause, EntityOrSlot, EntityUID, Expr, Literal, PrincipalConstraint,
    ResourceConstraint, Var,
};

use super::entities::{Principal, Target};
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

/// What is asked for. A tool's name may be left open.
#[derive(Clone, Copy)]
pub enum Resource<'a> {
    Tool { server: &'a str, name: Option<&'a str> },
    Method(&'a str),
}

impl<'a> Resource<'a> {
    pub fn of(target: &'a Target) -> Self {
        match target {
            Target::Call { tool, .. } => Self::Tool {
                server: &tool.server,
                name: Some(&tool.name),
            },
            Target::Run(method) => Self::Method(&method.name),
        }
    }
}

/// Items by principal, then by resource, then by the tool's name. [`ANY`] stands for no requirement.
#[derive(Debug)]
pub struct Index<T> {
    items: Vec<T>,
    places: HashMap<String, HashMap<String, HashMap<String, Vec<usize>>>>,
}

/// No entity's key is empty, and no tool's name.
const ANY: &str = "";

impl<T> Index<T> {
    pub fn new(filed: impl Iterator<Item = (Requirements, T)>) -> Self {
        let mut index = Self {
            items: Vec::new(),
            places: HashMap::new(),
        };
        for (requirements, item) in filed {
            let [principals, resources, names] = requirements.keys();
            for principal in &principals {
                for resource in &resources {
                    let by_name = index
                        .places
                        .entry(principal.clone())
                        .or_default()
                        .entry(resource.clone())
                        .or_default();
                    for name in names.iter() {
                        by_name.entry(name.clone()).or_default().push(index.items.len());
                    }
                }
            }
            index.items.push(item);
        }
        index
    }

    /// The items whose requirements a request of `principal` for `resource` may meet.
    pub fn find(&self, principal: &Principal, resource: Resource<'_>) -> Vec<&T> {
        let groups = principal.groups.iter().map(|group| key("Group", group));
        let principals = [ANY.to_owned(), key("User", &principal.name)].into_iter().chain(groups);
        let (resources, name) = match resource {
            Resource::Tool { server, name } => (
                vec![
                    key("Server", server),
                    key("Tool", &format!("{server}/{}", name.unwrap_or_default())),
                ],
                name,
            ),
            Resource::Method(method) => (vec![key("Method", method)], Some(ANY)),
        };
        let mut found = Vec::new();
        for by_resource in principals.filter_map(|principal| self.places.get(&principal)) {
            for by_name in resources
                .iter()
                .map(String::as_str)
                .chain([ANY])
                .filter_map(|key| by_resource.get(key))
            {
                match name {
                    Some(name) => found.extend([name, ANY].iter().filter_map(|name| by_name.get(*name)).flatten()),
                    None => found.extend(by_name.values().flatten()),
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        found
            .into_iter()
            .filter_map(|place: &usize| self.items.get(*place))
            .collect()
    }
}

fn key(r#type: &str, id: &str) -> String {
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
    fn keys(self) -> [Vec<String>; 3] {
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
