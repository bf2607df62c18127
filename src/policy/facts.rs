//! What policy is told of a tool.

use super::load::Policy;
use crate::core::policy::entities::{Effect, MethodFacts, Target, ToolEntity, ToolFacts};
use crate::tool::{Listing, Tool};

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

    /// The facts that a definition of `tool` could give and still be allowed, the least informed first.
    /// A pinned tool has just one such definition, which comes with them.
    pub(super) fn possible_facts(&self, server: &str, tool: &str) -> Vec<(ToolFacts, Option<&Tool>)> {
        let pinned = self.folder.pinned(server, tool);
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
        server: &str,
        tool: &str,
        facts: ToolFacts,
        step_of: Option<&MethodFacts>,
    ) -> Target {
        let server_scopes = self.folder.scopes(server).clone();
        let tool = ToolEntity {
            server: server.to_owned(),
            server_scopes,
            name: tool.to_owned(),
            facts,
        };
        Target::Call {
            tool,
            step_of: step_of.cloned(),
        }
    }
}
