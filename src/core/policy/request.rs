//! A request in Cedar's own JSON, as the ledger holds it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use time::UtcDateTime;

use super::entities::{
    Effect, MethodFacts, Pin, Principal, RequestEntities, SandboxFacts, Target, ToolEntity, ToolFacts,
};
use crate::core::json::{Json, JsonBuf};
use crate::core::timestamp::Timestamp;

/// A whole request, each part as JSON text.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedRequest<'a> {
    #[serde(borrow)]
    pub action: Json<'a>,
    pub context: Json<'a>,
    pub entities: Json<'a>,
    pub principal: Json<'a>,
    pub resource: Json<'a>,
}

/// The text of a request without its context.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct EntitiesJson {
    pub action: JsonBuf,
    pub entities: JsonBuf,
    pub principal: JsonBuf,
    pub resource: JsonBuf,
}

impl EntitiesJson {
    /// The text that the gateway writes for `request`.
    pub fn new(request: &RequestEntities) -> Self {
        let principal = &request.principal;
        let user = Uid::new("User", &principal.name);
        let groups = principal.groups.iter().map(|group| Uid::new("Group", group)).collect();
        let mut entities = vec![Entity {
            attrs: Attrs::scoped(&principal.scopes),
            parents: groups,
            uid: user.clone(),
        }];
        let (action, resource) = match &request.target {
            Target::Run(method) => ("run", Uid::new("Method", &method.name)),
            Target::Call { tool, .. } => {
                entities.extend(server_and_tool(tool));
                ("call", Uid::tool(&tool.server, &tool.name))
            }
        };
        entities.extend(request.target.method().map(method_entity));
        Self {
            action: JsonBuf::of(&Uid::new("Action", action)),
            entities: JsonBuf::of(&entities),
            principal: JsonBuf::of(&user),
            resource: JsonBuf::of(&resource),
        }
    }

    /// The text that `request` has.
    pub fn copied_from(request: &RecordedRequest<'_>) -> Self {
        Self {
            action: request.action.to_buf(),
            entities: request.entities.to_buf(),
            principal: request.principal.to_buf(),
            resource: request.resource.to_buf(),
        }
    }

    pub fn is_text_of(&self, request: &RecordedRequest<'_>) -> bool {
        self.action.view() == request.action
            && self.entities.view() == request.entities
            && self.principal.view() == request.principal
            && self.resource.view() == request.resource
    }
}

fn server_and_tool(tool: &ToolEntity) -> [Entity<'_, Attrs<'_>>; 2] {
    let server = Uid::new("Server", &tool.server);
    let attrs = Attrs {
        destructive: Some(tool.facts.destructive),
        effect: Some(tool.facts.effect),
        name: Some(tool.name.as_str().into()),
        pin: Some(tool.facts.pin),
        server: Some(Reference { uid: server.clone() }),
        ..Attrs::default()
    };
    [
        Entity {
            attrs: Attrs::scoped(&tool.server_scopes),
            parents: Vec::new(),
            uid: server.clone(),
        },
        Entity {
            attrs,
            parents: vec![server],
            uid: Uid::tool(&tool.server, &tool.name),
        },
    ]
}

fn method_entity(method: &MethodFacts) -> Entity<'_, Attrs<'_>> {
    let attrs = Attrs {
        effect: Some(method.effect),
        version: Some(method.version.as_str().into()),
        ..Attrs::default()
    };
    Entity {
        attrs,
        parents: Vec::new(),
        uid: Uid::new("Method", &method.name),
    }
}

impl RecordedRequest<'_> {
    /// `None` unless the ids, the entities and the attributes all agree, as in every request of the gateway's.
    pub fn read_entities(&self) -> Option<RequestEntities> {
        let entities = EntityList(self.entities.to().ok()?);
        let principal: Uid<'_> = self.principal.to().ok()?;
        let action: Uid<'_> = self.action.to().ok()?;
        let resource: Uid<'_> = self.resource.to().ok()?;

        // Cedar works out every entity's ancestors, which for a long chain of parents takes quadratic time.
        let mut with_parents = entities.0.iter().filter(|entity| !entity.parents.is_empty());
        if with_parents.any(|entity| entity.uid != principal && entity.uid != resource) {
            return None;
        }
        let [method, sandbox] = self.context.pick(["method", "sandbox"]);
        let sandbox = sandbox.map(Json::to_strictly).transpose().ok()?;
        let target = match (&*action.r#type, &*action.id) {
            ("Action", "run") if sandbox.is_none() => Target::Run(entities.method(&resource)?),
            ("Action", "call") => {
                let step_of = match method {
                    Some(reference) => Some(entities.method(&reference.get("__entity")?.to().ok()?)?),
                    None => None,
                };
                Target::Call {
                    tool: entities.tool(&resource, sandbox)?,
                    step_of,
                }
            }
            _ => return None,
        };
        Some(RequestEntities {
            principal: entities.principal(&principal)?,
            target,
        })
    }
}

/// The `now` of a request's `context`.
pub fn time_of(context: Json<'_>) -> Option<UtcDateTime> {
    Some(Timestamp::parse(&context.follow(&["now", "__extn", "arg"])?.as_str()?)?.time())
}

struct EntityList<'a>(Vec<Entity<'a, Attrs<'a>>>);

impl<'a> EntityList<'a> {
    fn find(&self, r#type: &str, uid: &Uid<'_>) -> Option<&Entity<'a, Attrs<'a>>> {
        self.0.iter().find(|entity| entity.uid == *uid && uid.r#type == r#type)
    }

    fn principal(&self, uid: &Uid<'_>) -> Option<Principal> {
        let user = self.find("User", uid)?;
        if user.parents.iter().any(|parent| parent.r#type != "Group") {
            return None;
        }
        Some(Principal {
            name: uid.id.to_string(),
            groups: user.parents.iter().map(|group| group.id.to_string()).collect(),
            scopes: user.attrs.scopes.as_deref()?.clone(),
        })
    }

    fn method(&self, uid: &Uid<'_>) -> Option<MethodFacts> {
        let method = self.find("Method", uid).filter(|method| method.parents.is_empty())?;
        Some(MethodFacts {
            name: uid.id.to_string(),
            version: method.attrs.version.as_deref()?.to_owned(),
            effect: method.attrs.effect?,
        })
    }

    fn tool(&self, uid: &Uid<'_>, sandbox: Option<SandboxFacts>) -> Option<ToolEntity> {
        let Entity { attrs, parents, .. } = self.find("Tool", uid)?;
        let server = self
            .find("Server", &attrs.server.as_ref()?.uid)
            .filter(|server| server.parents.is_empty())?;
        let name = attrs.name.as_deref()?;
        if *uid != Uid::tool(&server.uid.id, name) || *parents != [server.uid.clone()] {
            return None;
        }
        Some(ToolEntity {
            server: server.uid.id.to_string(),
            server_scopes: server.attrs.scopes.as_deref()?.clone(),
            sandbox,
            name: name.to_owned(),
            facts: ToolFacts {
                effect: attrs.effect?,
                destructive: attrs.destructive?,
                pin: attrs.pin?,
            },
        })
    }
}

// The fields of these types stand in canonical order, so that a request is recorded as the very text that was decided.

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
        Self {
            id: id.into(),
            r#type: r#type.into(),
        }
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
struct Attrs<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    destructive: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effect: Option<Effect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pin: Option<Pin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scopes: Option<Cow<'a, BTreeSet<String>>>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    server: Option<Reference<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<Cow<'a, str>>,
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

impl<'a> Attrs<'a> {
    fn scoped(scopes: &'a BTreeSet<String>) -> Self {
        Self {
            scopes: Some(Cow::Borrowed(scopes)),
            ..Self::default()
        }
    }
}
