//! Definitions to replay a call with, when the one that its tool had at the time is not at hand.

use std::collections::HashSet;
use std::sync::Arc;

use super::history::PastRequest;
use super::trial;
use crate::core::error::Result;
use crate::core::policy::cache::Cache;
use crate::core::policy::entities::{Effect, ToolEntity};
use crate::core::policy::folder::SERVERS_FILE;
use crate::policy::Policy;
use crate::tool::Tool;

/// Most calls of a tool need the same ones, so they are kept.
pub struct StandIns<'a> {
    candidate: &'a Policy,
    made: Cache<Clues, Vec<Tool>>,
}

/// What a record tells of its tool's definition.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Clues {
    tool: ToolEntity,
    /// If not, policy decided with no definition, and the recorded facts tell nothing.
    had_a_definition: bool,
    /// Whether the recorded effect may have come from the policy folder, and not from the hints.
    was_stated: bool,
    vetted: Option<Vec<String>>,
}

impl<'a> StandIns<'a> {
    pub fn new(candidate: &'a Policy) -> Self {
        Self {
            candidate,
            made: Cache::default(),
        }
    }

    /// One of each kind of definition that could have given the recorded facts of `tool`, and that the candidate could tell
    /// apart. With `vetted`, each comes a second time, with just those parameters.
    pub fn of(&self, past: &PastRequest<'_>, tool: &ToolEntity, vetted: Option<Vec<String>>) -> Result<Arc<Vec<Tool>>> {
        // Of the servers.json then in force the record has only a digest, and that file outranks the hints.
        let was_stated = match past.snapshot.data.get(SERVERS_FILE) {
            None => false,
            then if then == self.candidate.snapshot().data.get(SERVERS_FILE) => {
                self.candidate.folder.stated_effect(&tool.server, &tool.name).is_some()
            }
            Some(_) => tool.facts.effect != Effect::Unknown,
        };
        let clues = Clues {
            tool: tool.clone(),
            had_a_definition: past.decision.tool_digest.is_some(),
            was_stated,
            vetted,
        };
        self.made.get(&clues, || {
            let tools = self.make(&clues)?;
            let weight = tools.len();
            Ok((tools, weight))
        })
    }

    fn make(&self, clues: &Clues) -> Result<Vec<Tool>> {
        let ToolEntity { server, name, .. } = &clues.tool;
        let hints = [Effect::Read, Effect::Write, Effect::Unknown]
            .into_iter()
            .flat_map(|effect| [(effect, true), (effect, false)]);
        let mut seen = HashSet::new();
        let mut tools = Vec::new();
        for (effect, destructive) in hints.filter(|(effect, destructive)| clues.fit(*effect, *destructive)) {
            let tool = trial::stand_in(name, effect, destructive, None)?;
            if seen.insert(self.candidate.facts(server, &tool)) {
                tools.push(tool);
                if let Some(vetted) = &clues.vetted {
                    tools.push(trial::stand_in(name, effect, destructive, Some(vetted))?);
                }
            }
        }
        Ok(tools)
    }
}

impl Clues {
    /// Whether a definition with these hints could have given the recorded facts.
    fn fit(&self, effect: Effect, destructive: bool) -> bool {
        let facts = self.tool.facts;
        !self.had_a_definition
            || (self.was_stated || effect == facts.effect)
                && (facts.effect == Effect::Read || destructive == facts.destructive)
    }
}
