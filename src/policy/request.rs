//! A request in Cedar's own JSON, as the ledger holds it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::json::{Json, JsonBuf};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Principal {
    pub name: String,
    pub groups: BTreeSet<String>,
    pub scopes: BTreeSet<String>,
}

/// Who asks, and under what terms.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Requester {
    pub principal: Principal,
    pub allow_writes: bool,
    /// `stdio`, `http` or `cli`.
    pub transport: &'static str,
}

impl Requester {
    /// The same caller, on a gateway that was started with `--allow-writes`.
    pub fn with_writes(&self) -> Self {
        Self { allow_writes: true, ..self.clone() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Read,
    Write,
    /// Only of Methods.
    Mixed,
    /// Only of tools.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pin {
    None,
    Match,
    Changed,
}

/// What policy knows of a tool, besides its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ToolFacts {
    pub effect: Effect,
    pub destructive: bool,
    pub pin: Pin,
}

#[derive(Debug, Clone)]
pub struct MethodFacts {
    pub name: String,
    pub version: String,
    pub effect: Effect,
}

/// What is asked for.
#[derive(Debug, Clone, Copy)]
pub enum Target<'a> {
    Call {
        server: &'a str,
        scopes: &'a BTreeSet<String>,
        tool: &'a str,
        facts: ToolFacts,
        step_of: Option<&'a MethodFacts>,
    },
    Run(&'a MethodFacts),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Uid<'a> {
    #[serde(borrow)]
    pub id: Cow<'a, str>,
    #[serde(borrow)]
    pub r#type: Cow<'a, str>,
}

impl<'a> Uid<'a> {
    pub fn new(r#type: &'a str, id: impl Into<Cow<'a, str>>) -> Self {
        Self { id: id.into(), r#type: r#type.into() }
    }

    pub fn tool(server: &str, tool: &str) -> Self {
        Self::new("Tool", format!("{server}/{tool}"))
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reference<'a> {
    #[serde(borrow, rename = "__entity")]
    pub uid: Uid<'a>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entity<'a, A> {
    pub attrs: A,
    #[serde(borrow)]
    pub parents: Vec<Uid<'a>>,
    #[serde(borrow)]
    pub uid: Uid<'a>,
}

/// The attributes of any of our entities. Each type has only its own.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Attrs<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destructive: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin: Option<Pin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scopes: Option<Cow<'a, BTreeSet<String>>>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub server: Option<Reference<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Cow<'a, str>>,
}

/// A whole request, each part as JSON text.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recorded<'a> {
    #[serde(borrow)]
    pub action: Json<'a>,
    pub context: Json<'a>,
    pub entities: Json<'a>,
    pub principal: Json<'a>,
    pub resource: Json<'a>,
}

/// What a recorded request is about, in the words of a ledger record.
#[derive(Debug)]
pub struct About {
    pub principal: Principal,
    pub tool: Option<AboutTool>,
    /// The Method that is run, or that the call is a step of.
    pub method: Option<MethodFacts>,
}

#[derive(Debug)]
pub struct AboutTool {
    pub server: String,
    pub scopes: BTreeSet<String>,
    pub name: String,
    pub facts: ToolFacts,
}

impl Recorded<'_> {
    pub fn to_json(self) -> JsonBuf {
        let Self { action, context, entities, principal, resource } = self;
        let names = ["action", "context", "entities", "principal", "resource"];
        JsonBuf::object(names.into_iter().zip([action, context, entities, principal, resource]))
    }

    /// `None` unless the ids, the entities and the attributes all tell one story, as in every request of ours.
    pub fn about(&self) -> Option<About> {
        let entities: Vec<Entity<'_, Attrs<'_>>> = self.entities.to().ok()?;
        let find = |uid: &Uid<'_>| entities.iter().find(|entity| entity.uid == *uid);
        let typed = |json: Json<'_>, r#type: &str| find(&json.to().ok().filter(|uid: &Uid<'_>| uid.r#type == r#type)?);
        let scopes = |attrs: &Attrs<'_>| attrs.scopes.as_deref().cloned();
        let method = |json: Json<'_>| {
            let Entity { uid, attrs, .. } = typed(json, "Method").filter(|method| method.parents.is_empty())?;
            Some(MethodFacts {
                name: uid.id.to_string(),
                version: attrs.version.as_deref()?.to_owned(),
                effect: attrs.effect?,
            })
        };

        let user = typed(self.principal, "User")?;
        // Cedar works out every entity's ancestors, which for a long chain of parents takes quadratic time.
        let resource: Uid<'_> = self.resource.to().ok()?;
        if entities.iter().any(|entity| !entity.parents.is_empty() && entity.uid != user.uid && entity.uid != resource)
        {
            return None;
        }
        let groups = user.parents.iter().map(|group| (group.r#type == "Group").then(|| group.id.to_string()));
        let principal = Principal {
            name: user.uid.id.to_string(),
            groups: groups.collect::<Option<_>>()?,
            scopes: scopes(&user.attrs)?,
        };
        let action: Uid<'_> = self.action.to().ok()?;
        if action == Uid::new("Action", "run") {
            return Some(About { principal, tool: None, method: Some(method(self.resource)?) });
        }
        let Entity { uid, attrs, parents } =
            typed(self.resource, "Tool").filter(|_| action == Uid::new("Action", "call"))?;
        let server = find(&attrs.server.as_ref()?.uid)
            .filter(|server| server.uid.r#type == "Server" && server.parents.is_empty())?;
        let name = attrs.name.as_deref()?;
        if *uid != Uid::tool(&server.uid.id, name) || *parents != [server.uid.clone()] {
            return None;
        }
        let facts = ToolFacts { effect: attrs.effect?, destructive: attrs.destructive?, pin: attrs.pin? };
        let tool = AboutTool {
            server: server.uid.id.to_string(),
            scopes: scopes(&server.attrs)?,
            name: name.to_owned(),
            facts,
        };
        let method = match self.context.get("method") {
            Some(reference) => Some(method(reference.get("__entity")?)?),
            None => None,
        };
        Some(About { principal, tool: Some(tool), method })
    }
}

/// A request without its context: the part that stays the same from call to call.
pub struct Cast {
    action: JsonBuf,
    entities: JsonBuf,
    principal: JsonBuf,
    resource: JsonBuf,
}

impl Cast {
    pub fn new(principal: &Principal, target: Target<'_>) -> Self {
        fn scoped(scopes: &BTreeSet<String>) -> Attrs<'_> {
            Attrs { scopes: Some(Cow::Borrowed(scopes)), ..Attrs::default() }
        }
        fn method(method: &MethodFacts) -> Entity<'_, Attrs<'_>> {
            let attrs = Attrs {
                effect: Some(method.effect),
                version: Some(method.version.as_str().into()),
                ..Attrs::default()
            };
            Entity { attrs, parents: Vec::new(), uid: Uid::new("Method", &method.name) }
        }
        let user = Uid::new("User", &principal.name);
        let groups = principal.groups.iter().map(|group| Uid::new("Group", group)).collect();
        let mut entities = vec![Entity { attrs: scoped(&principal.scopes), parents: groups, uid: user.clone() }];
        let (action, resource) = match target {
            Target::Run(facts) => {
                entities.push(method(facts));
                ("run", Uid::new("Method", &facts.name))
            }
            Target::Call { server, scopes, tool, facts, step_of } => {
                let (uid, server) = (Uid::tool(server, tool), Uid::new("Server", server));
                let attrs = Attrs {
                    destructive: Some(facts.destructive),
                    effect: Some(facts.effect),
                    name: Some(tool.into()),
                    pin: Some(facts.pin),
                    server: Some(Reference { uid: server.clone() }),
                    ..Attrs::default()
                };
                entities.push(Entity { attrs: scoped(scopes), parents: Vec::new(), uid: server.clone() });
                entities.push(Entity { attrs, parents: vec![server], uid: uid.clone() });
                entities.extend(step_of.map(method));
                ("call", uid)
            }
        };
        Self {
            action: JsonBuf::of(&Uid::new("Action", action)),
            entities: JsonBuf::of(&entities),
            principal: JsonBuf::of(&user),
            resource: JsonBuf::of(&resource),
        }
    }

    pub fn with<'a>(&'a self, context: Json<'a>) -> Recorded<'a> {
        let Self { action, entities, principal, resource } = self;
        Recorded {
            action: action.view(),
            context,
            entities: entities.view(),
            principal: principal.view(),
            resource: resource.view(),
        }
    }
}

/// A request's context. `args` is already in Cedar's JSON.
pub fn context(requester: &Requester, target: Target<'_>, now: &str, args: Json<'_>) -> JsonBuf {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Context<'a> {
        allow_writes: bool,
        args: Json<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        method: Option<Reference<'a>>,
        now: Extension<'a>,
        transport: &'a str,
    }
    let method = match target {
        Target::Call { step_of: Some(method), .. } => Some(Reference { uid: Uid::new("Method", &method.name) }),
        _ => None,
    };
    let now = Extension::Call { arg: now.into(), r#fn: "datetime".into() };
    JsonBuf::of(&Context { allow_writes: requester.allow_writes, args, method, now, transport: requester.transport })
}

/// A `datetime` or `decimal` value.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Extension<'a> {
    #[serde(rename = "__extn")]
    Call {
        #[serde(borrow)]
        arg: Cow<'a, str>,
        #[serde(borrow)]
        r#fn: Cow<'a, str>,
    },
}
