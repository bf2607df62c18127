//! The types in `args.cedarschema`.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy::SchemaFragment;
use serde_json::Value;

use crate::core::error::{Error, Result};
use crate::core::policy::cedar_json::ESCAPES;

/// Named types can nest without end, or double at each level.
const MAX_DEPTH: usize = 16;
const MAX_TYPES: usize = 10_000;
pub const NEW_TYPES: [&str; 4] = ["Paths", "Emails", "Links", "Sql"];

#[derive(Debug, Default, PartialEq)]
pub struct DeclaredArguments {
    pub fields: BTreeMap<String, Field>,
    /// The names of the reviewer's own types, which win over the built-in ones that are new since 2.0.0.
    pub own_types: BTreeSet<String>,
    /// Whether the file names one of those built-in types.
    pub has_new_types: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub r#type: Type,
    pub required: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    String,
    Path,
    Url,
    Paths,
    Emails,
    Links,
    Sql,
    Long,
    Bool,
    Decimal,
    Set(Box<Type>),
    Record(BTreeMap<String, Field>),
}

impl DeclaredArguments {
    pub fn new(fragment: SchemaFragment) -> Result<Self> {
        let example = "write `type Args = { path?: Path };`";
        let json = fragment.to_json_value().map_err(Error::new)?;
        let filled = |pointer| {
            json.pointer(pointer)
                .and_then(Value::as_object)
                .is_some_and(|map| !map.is_empty())
        };
        let has_namespace = json
            .as_object()
            .is_some_and(|namespaces| namespaces.keys().any(|name| !name.is_empty()));
        if has_namespace || filled("//entityTypes") || filled("//actions") {
            return Err(Error::new("it may declare only types, not entities, actions or namespaces").help(example));
        }
        let named = json.pointer("//commonTypes").unwrap_or(&Value::Null);
        let args = named
            .get("Args")
            .map(|args| Resolver { named, seen: 0 }.resolve(args, 0))
            .transpose()?;
        let Some(Type::Record(fields)) = args else {
            return Err(Error::new("it declares no record named `Args`").help(example));
        };
        match fields.iter().find(|(_, field)| field.required) {
            Some((name, _)) => Err(
                Error::new(format!("`{name}` is declared as required, but not every call has it")).help(format!(
                    "write `{name}?:`, and test `context.args has {name}` in policies"
                )),
            ),
            None => {
                let own_types: BTreeSet<_> = named
                    .as_object()
                    .into_iter()
                    .flat_map(|types| types.keys().cloned())
                    .collect();
                let is_built_in = |name: &&str| !own_types.contains(*name);
                Ok(Self {
                    has_new_types: NEW_TYPES
                        .into_iter()
                        .filter(is_built_in)
                        .any(|name| mentions(named, name)),
                    own_types,
                    fields,
                })
            }
        }
    }

    /// The type that a policy finds at `path` in `context.args`.
    pub fn type_at(&self, path: &[impl AsRef<str>]) -> Option<&Type> {
        let (first, rest) = path.split_first()?;
        rest.iter()
            .try_fold(&self.fields.get(first.as_ref())?.r#type, |r#type, name| match r#type {
                Type::Record(fields) => Some(&fields.get(name.as_ref())?.r#type),
                _ => None,
            })
    }
}

/// Whether the JSON of a schema refers to the type `name`.
fn mentions(json: &Value, name: &str) -> bool {
    match json {
        Value::String(text) => text == name,
        Value::Object(members) => members.values().any(|member| mentions(member, name)),
        _ => false,
    }
}

impl Type {
    /// The attributes of a built-in record type.
    pub fn attributes(&self) -> Option<&'static [&'static str]> {
        match self {
            Self::Paths => Some(&["root", "names"]),
            Self::Emails => Some(&["addresses", "domains"]),
            Self::Links => Some(&["hosts"]),
            Self::Sql => Some(&["kinds", "tables", "functions"]),
            _ => None,
        }
    }

    /// Whether `test` holds for this type, or for one inside it.
    pub fn holds(&self, test: &impl Fn(&Self) -> bool) -> bool {
        match self {
            Self::Set(element) => element.holds(test),
            Self::Record(fields) => fields.values().any(|field| field.r#type.holds(test)),
            _ => test(self),
        }
    }
}

struct Resolver<'a> {
    named: &'a Value,
    seen: usize,
}

impl Resolver<'_> {
    fn resolve(&mut self, json: &Value, depth: usize) -> Result<Type> {
        self.seen += 1;
        if depth > MAX_DEPTH || self.seen > MAX_TYPES {
            let error = Error::new(format!(
                "`Args` is past the limit of {MAX_DEPTH} levels or {MAX_TYPES} types"
            ));
            return Err(error.help("simplify it, and check that no type holds itself"));
        }
        if let Some(element) = json.get("element") {
            return Ok(Type::Set(Box::new(self.resolve(element, depth + 1)?)));
        }
        if let Some(attributes) = json.get("attributes").and_then(Value::as_object) {
            let mut fields = BTreeMap::new();
            for (name, json) in attributes {
                if ESCAPES.contains(&name.as_str()) {
                    return Err(
                        Error::new(format!("`{name}` cannot be declared: Cedar's JSON reserves it")).help("remove it"),
                    );
                }
                let required = json.get("required") != Some(&Value::Bool(false));
                fields.insert(
                    name.clone(),
                    Field {
                        r#type: self.resolve(json, depth + 1)?,
                        required,
                    },
                );
            }
            return Ok(Type::Record(fields));
        }
        let name = json
            .get("name")
            .or(json.get("type"))
            .and_then(Value::as_str)
            .unwrap_or_default();
        Ok(match (self.named.get(name), name.trim_start_matches("__cedar::")) {
            (Some(named), _) => self.resolve(named, depth + 1)?,
            (_, "String") => Type::String,
            (_, "Path") => Type::Path,
            (_, "Url") => Type::Url,
            (_, "Paths") => Type::Paths,
            (_, "Emails") => Type::Emails,
            (_, "Links") => Type::Links,
            (_, "Sql") => Type::Sql,
            (_, "Long") => Type::Long,
            (_, "Bool") => Type::Bool,
            (_, "decimal") => Type::Decimal,
            _ => {
                let help = "use String, Path, Url, Paths, Emails, Links, Sql, Long, Bool, decimal, or sets and records of those";
                return Err(Error::new(format!("an argument cannot have the type `{name}`")).help(help));
            }
        })
    }
}
