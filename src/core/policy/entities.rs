//! Who and what a request is about: all of it that stays the same from call to call.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The part of a request that stays the same from call to call. It is the key under which a policy slice is cached.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RequestEntities {
    pub principal: Principal,
    pub target: Target,
}

/// What is asked for. It gives the request's action and resource.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Target {
    Call {
        tool: ToolEntity,
        step_of: Option<MethodFacts>,
    },
    Run(MethodFacts),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ToolEntity {
    pub server: String,
    /// The scopes that a caller needs for that server.
    pub server_scopes: BTreeSet<String>,
    /// A request has this in its context.
    pub sandbox: Option<SandboxFacts>,
    pub name: String,
    pub facts: ToolFacts,
}

/// What a server's sandbox leaves open.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SandboxFacts {
    /// It may connect to some domain.
    pub network: bool,
    /// It may write somewhere outside its private folders.
    pub writes: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Principal {
    pub name: String,
    pub groups: BTreeSet<String>,
    pub scopes: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Read,
    Write,
    /// A Method that both reads and writes. No tool has this effect.
    Mixed,
    /// A tool that gives no hint. No Method has this effect.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pin {
    None,
    Match,
    Changed,
}

/// What policy knows of a tool, besides its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ToolFacts {
    pub effect: Effect,
    pub destructive: bool,
    pub pin: Pin,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct MethodFacts {
    pub name: String,
    pub version: String,
    pub effect: Effect,
}

impl Target {
    pub fn tool(&self) -> Option<&ToolEntity> {
        match self {
            Self::Call { tool, .. } => Some(tool),
            Self::Run(_) => None,
        }
    }

    /// The Method that is run, or that the call is a step of.
    pub fn method(&self) -> Option<&MethodFacts> {
        match self {
            Self::Call { step_of, .. } => step_of.as_ref(),
            Self::Run(method) => Some(method),
        }
    }
}
