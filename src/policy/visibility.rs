//! What a caller could ever be allowed, going by [partial evaluation](super::partial).

use std::collections::BTreeSet;
use std::sync::Arc;

use super::best_case::Unknown;
use super::consent::NotHeld;
use super::context::Requester;
use super::explain::Explanation;
use super::facts::ServerFacts;
use super::load::Policy;
use crate::core::error::Result;
use crate::core::policy::entities::{Effect, MethodFacts, Pin, RequestEntities, Target, ToolFacts};
use crate::core::policy::slice::{AuthorizationResult, PolicySlice};
use crate::tool::Tool;

/// Whether a caller is shown a tool and, if only a guard hides it, which.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Visibility {
    Shown,
    NeedsAllowWrites,
    ChangedSincePinned,
    Hidden,
}

impl Policy {
    /// A tool is shown if some arguments, at some time, may let `requester` call it directly.
    pub fn visibility(&self, requester: &Requester, server: ServerFacts<'_>, tool: &Tool) -> Visibility {
        if !tool.is_for_a_model() {
            return Visibility::Hidden;
        }
        let facts = self.facts(server.name, tool);
        let may_call = |requester: &Requester, facts| {
            self.partial().may_allow(
                requester,
                self.call_target(server, &tool.name, facts, None),
                Unknown::Arguments,
            )
        };
        // The guard says the same. But a best case that fails shows the tool, and unreviewed text must never be shown.
        if facts.pin == Pin::Changed {
            let would_be_shown = may_call(
                requester,
                ToolFacts {
                    pin: Pin::Match,
                    ..facts
                },
            );
            return if would_be_shown {
                Visibility::ChangedSincePinned
            } else {
                Visibility::Hidden
            };
        }
        if may_call(requester, facts) {
            Visibility::Shown
        } else if facts.effect == Effect::Write && !requester.allow_writes && may_call(&requester.with_writes(), facts)
        {
            Visibility::NeedsAllowWrites
        } else {
            Visibility::Hidden
        }
    }

    /// The tallies that can have a say in a request about `entities`.
    pub fn tallies_read_for(&self, entities: &RequestEntities) -> Result<BTreeSet<String>> {
        let slice = self.compiled.slice(entities)?;
        let rules = slice.rules.iter().map(Arc::as_ref);
        Ok(self
            .tallies
            .as_ref()
            .map(|tallies| tallies.read_by(rules))
            .unwrap_or_default())
    }

    pub fn may_run(&self, requester: &Requester, method: &MethodFacts) -> bool {
        self.partial()
            .may_allow(requester, Target::Run(method.clone()), Unknown::Arguments)
    }

    /// Whether `server` could have a tool that `requester` may call, directly or as a step of `step_of`.
    pub fn may_use(&self, requester: &Requester, server: ServerFacts<'_>, step_of: Option<&MethodFacts>) -> bool {
        let may_call = |tool: &str, unknown| {
            self.possible_facts(server.name, tool).into_iter().any(|(facts, _)| {
                self.partial()
                    .may_allow(requester, self.call_target(server, tool, facts, step_of), unknown)
            })
        };
        // Policy cannot tell apart the tools that it never names, so the empty name stands for them all.
        if may_call("", Unknown::Name) {
            return true;
        }
        let in_policies = self.partial().named_tools(&self.rules, server.name);
        let in_settings = self
            .folder
            .servers
            .get(server.name)
            .into_iter()
            .flat_map(|settings| settings.effects.keys());
        let pinned = self
            .folder
            .pins
            .get(server.name)
            .into_iter()
            .flat_map(|pins| pins.keys());
        let protocol_tools = self.folder.protocol_tools(server.name).each();
        in_policies
            .chain(in_settings)
            .chain(pinned)
            .map(String::as_str)
            .chain(protocol_tools.map(|tool| tool.name()))
            .any(|tool| may_call(tool, Unknown::Arguments))
    }

    /// Why a call is denied, if no arguments could get it allowed. With no `definition`, that must hold for every
    /// definition that the tool could have.
    pub fn certain_denial(
        &self,
        requester: &Requester,
        server: ServerFacts<'_>,
        tool: &str,
        definition: Option<&Tool>,
        step_of: Option<&MethodFacts>,
    ) -> Option<Explanation> {
        let possible = match definition {
            Some(definition) => vec![(self.facts(server.name, definition), None)],
            None => self.possible_facts(server.name, tool),
        };
        let mut first_denial = None;
        for (facts, _) in possible {
            let entities = requester.entities(self.call_target(server, tool, facts, step_of));
            let slice = self.compiled.slice(&entities).ok()?;
            let best_case = self.partial().best_case_in(&slice, requester, &entities.target)?;
            if best_case.result != AuthorizationResult::Deny {
                return None;
            }
            first_denial.get_or_insert((entities.target, slice, best_case));
        }
        let (target, slice, denial) = first_denial?;
        let not_held = (step_of.is_some() && self.would_ask_if_called_directly(requester, &target, &slice))
            .then_some(NotHeld::IsStep);
        Some(Explanation {
            not_held,
            ..self.explain(requester, target, &slice, denial, None)
        })
    }

    /// Whether a person's yes could get the step `target` allowed, if only a step could wait for one.
    fn would_ask_if_called_directly(&self, requester: &Requester, target: &Target, slice: &PolicySlice) -> bool {
        let Some(tool) = target.tool() else { return false };
        let direct = Target::Call {
            tool: tool.clone(),
            step_of: None,
        };
        slice.rules.iter().any(|rule| self.asking_rules.contains(&rule.name))
            && self.partial().may_allow(requester, direct, Unknown::Arguments)
    }
}
