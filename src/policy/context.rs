//! Who asks, and the `context` that a request of theirs gets.

use serde::Serialize;

use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf};
use crate::core::policy::entities::{Principal, RequestEntities, SandboxFacts, Target};
use crate::core::policy::request::{Extension, Reference, Uid};
use crate::core::timestamp::Timestamp;

/// A principal, and how it reaches the gateway.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Requester {
    pub principal: Principal,
    pub allow_writes: bool,
    pub transport: Transport,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Stdio,
    Http,
    Cli,
}

impl Transport {
    pub const NAMES: [&str; 3] = ["stdio", "http", "cli"];

    pub fn parse(name: &str) -> Result<Self> {
        match name {
            "stdio" => Ok(Self::Stdio),
            "http" => Ok(Self::Http),
            "cli" => Ok(Self::Cli),
            _ => Err(Error::new(format!("`{name}` is not a transport")).help("write stdio, http or cli")),
        }
    }
}

/// The fields stand in canonical order.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Context<'a> {
    allow_writes: bool,
    args: Json<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<Reference<'a>>,
    now: Extension<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sandbox: Option<SandboxFacts>,
    transport: Transport,
}

impl Requester {
    /// Who made a recorded request of `principal` with this `context`.
    pub fn of_record(principal: &Principal, context: Json<'_>) -> Option<Self> {
        let [allow_writes, transport] = context.pick(["allowWrites", "transport"]);
        Some(Self {
            principal: principal.clone(),
            allow_writes: allow_writes?.as_bool()?,
            transport: Transport::parse(&transport?.as_str()?).ok()?,
        })
    }

    /// The same caller, on a gateway that was started with `--allow-writes`.
    pub fn with_writes(&self) -> Self {
        Self {
            allow_writes: true,
            ..self.clone()
        }
    }

    pub fn entities(&self, target: Target) -> RequestEntities {
        RequestEntities {
            principal: self.principal.clone(),
            target,
        }
    }

    /// The context of a request for `target`. `args` is already in Cedar's JSON.
    pub fn context(&self, target: &Target, now: &Timestamp, args: Json<'_>) -> JsonBuf {
        let step_of = match target {
            Target::Call { step_of, .. } => step_of.as_ref(),
            Target::Run(_) => None,
        };
        JsonBuf::of(&Context {
            allow_writes: self.allow_writes,
            args,
            method: step_of.map(|method| Reference {
                uid: Uid::new("Method", &method.name),
            }),
            now: Extension::Call {
                arg: now.as_str().into(),
                r#fn: "datetime".into(),
            },
            sandbox: target.tool().and_then(|tool| tool.sandbox),
            transport: self.transport,
        })
    }
}
