//! What policy is told of a tool and its server.

use std::fmt::{self, Display};

use super::load::Policy;
use crate::config::{Profile, Server};
use crate::core::error::Error;
use crate::core::policy::entities::{Effect, MethodFacts, SandboxFacts, Target, ToolEntity, ToolFacts};
use crate::core::policy::protocol_tool::ProtocolTools;
use crate::tool::{Listing, Tool};

/// What the config tells policy of a server.
#[derive(Debug, Clone, Copy)]
pub struct ServerFacts<'a> {
    pub name: &'a str,
    pub sandbox: Option<SandboxFacts>,
}

impl<'a> From<&'a Server> for ServerFacts<'a> {
    fn from(server: &'a Server) -> Self {
        Self {
            name: &server.name,
            sandbox: server.sandbox().map(Profile::facts),
        }
    }
}

impl Policy {
    pub fn effect(&self, server: &str, tool: &Tool) -> Effect {
        let hinted = match (tool.read_only_hint, tool.destructive_hint) {
            (Some(true), _) => Effect::Read,
            (Some(false), _) | (_, Some(true)) => Effect::Write,
            (None, _) => Effect::Unknown,
        };
        self.folder.stated_effect(server, &tool.name).unwrap_or(hinted)
    }

    pub fn facts(&self, server: &str, tool: &Tool) -> ToolFacts {
        let effect = self.effect(server, tool);
        let destructive = effect != Effect::Read && tool.destructive_hint != Some(false);
        ToolFacts {
            effect,
            destructive,
            pin: self.folder.pin_of(server, tool),
        }
    }

    /// The tools that may write and that nobody has been asked about: they give no hint, and there is no policy folder.
    pub fn unguarded(&self, server: &str, listing: &Listing) -> Vec<String> {
        let is_unguarded =
            |tool: &&Tool| self.folder.path.is_none() && self.facts(server, tool).effect == Effect::Unknown;
        listing
            .tools()
            .iter()
            .filter(is_unguarded)
            .map(|tool| tool.name.clone())
            .collect()
    }

    /// Those that `server` has, whose config entry has `asked` for some. With a policy folder only that counts, so that no
    /// config can widen what a reviewer has permitted.
    pub fn protocol_tools(&self, server: &str, asked: ProtocolTools) -> ProtocolTools {
        match self.folder.path {
            Some(_) => self.folder.protocol_tools(server),
            None => asked,
        }
    }

    /// A warning if the config entry of `server` has `asked` for protocol tools that the policy folder does not give it.
    pub fn ignores(&self, server: &str, asked: ProtocolTools) -> Option<Error> {
        let key = asked.each().find(|tool| self.folder.lacks(server, *tool))?.key();
        let warning = Error::new(format!(
            "server `{server}`: its entry's `{key}` does nothing, since there is a policy folder"
        ));
        Some(warning.help(format!(
            r#"write "{server}": {{"{key}": true}} in that folder's servers.json"#
        )))
    }

    /// The facts that a definition of `tool` could give and still be allowed, the least informed first.
    /// A pinned tool or a protocol tool has just one such definition, which comes with them.
    pub(super) fn possible_facts(&self, server: &str, tool: &str) -> Vec<(ToolFacts, Option<&Tool>)> {
        let pinned = self.folder.fixed_definition(server, tool);
        if let Some(pinned) = pinned.filter(|pinned| !pinned.may_hide_hints()) {
            return vec![(self.facts(server, pinned), Some(pinned))];
        }
        let pin = self.folder.pin(server, tool, pinned.map(|pinned| &pinned.digest));
        let stated = self.folder.stated_effect(server, tool);
        let all = [
            (Effect::Unknown, true),
            (Effect::Read, false),
            (Effect::Write, true),
            (Effect::Write, false),
            (Effect::Unknown, false),
        ];
        let possible = all
            .into_iter()
            .filter(|(effect, _)| stated.is_none_or(|stated| stated == *effect));
        possible
            .map(|(effect, destructive)| {
                (
                    ToolFacts {
                        effect,
                        destructive,
                        pin,
                    },
                    pinned,
                )
            })
            .collect()
    }

    pub(super) fn call_target(
        &self,
        server: ServerFacts<'_>,
        tool: &str,
        facts: ToolFacts,
        step_of: Option<&MethodFacts>,
    ) -> Target {
        let server_scopes = self.folder.scopes(server.name).clone();
        let tool = ToolEntity {
            server: server.name.to_owned(),
            server_scopes,
            sandbox: server.sandbox,
            name: tool.to_owned(),
            facts,
        };
        Target::Call {
            tool,
            step_of: step_of.cloned(),
        }
    }
}

/// What it leaves open, for people.
impl Display for SandboxFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.network, self.writes) {
            (false, false) => "no network and no writes",
            (true, false) => "network and no writes",
            (false, true) => "writes and no network",
            (true, true) => "network and writes",
        })
    }
}
