//! Deciding a ledger's requests again, under a candidate folder.
//!
//! A record does not hold all that another policy might look at. Each request is therefore put in every form that its
//! record leaves possible, and the answer counts only if they all agree.

use std::collections::BTreeMap;

use serde::Serialize;

use super::history::{self, Argument, PastRequest, Range};
use super::inventory::Inventory;
use super::trial::{self, Ruling, TrialTarget};
use crate::core::error::Result;
use crate::core::json::JsonBuf;
use crate::core::policy::entities::{Effect, Pin, Target, ToolEntity};
use crate::core::policy::folder::SERVERS_FILE;
use crate::core::text::quoted;
use crate::ledger::Store;
use crate::policy::Policy;
use crate::tool::Tool;

/// How many records of each group are named.
const EXAMPLES: usize = 5;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replayed {
    pub replayed: u64,
    pub unchanged: u64,
    pub newly_denied: u64,
    pub newly_allowed: u64,
    /// It is left out if there are none.
    #[serde(skip_serializing_if = "is_zero")]
    pub newly_held: u64,
    pub cannot_tell: u64,
    /// Attempts that were refused before policy decided them. They have no request to replay.
    pub skipped: u64,
    pub groups: Vec<Group>,
}

#[derive(Serialize)]
pub struct Group {
    /// `server/tool`, or `Method NAME`.
    pub subject: String,
    pub change: Change,
    pub why: String,
    /// What its calls got at the time.
    #[serde(skip)]
    pub was: Ruling,
    pub count: u64,
    /// The first few of its records.
    pub seq: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    NewlyDenied,
    NewlyAllowed,
    NewlyHeld,
    CannotTell,
}

pub fn replay(ledger: &dyn Store, range: &Range, candidate: &Policy, inventory: &Inventory) -> Result<Replayed> {
    let mut summary = Replayed::default();
    let mut groups = BTreeMap::<_, (u64, Vec<u64>)>::new();
    summary.skipped = history::each_request(ledger, range, |past| {
        let change = Replayer {
            past,
            candidate,
            inventory,
        }
        .change()?;
        summary.replayed += 1;
        *match change {
            None => &mut summary.unchanged,
            Some((Change::NewlyDenied, _)) => &mut summary.newly_denied,
            Some((Change::NewlyAllowed, _)) => &mut summary.newly_allowed,
            Some((Change::NewlyHeld, _)) => &mut summary.newly_held,
            Some((Change::CannotTell, _)) => &mut summary.cannot_tell,
        } += 1;
        if let Some((change, why)) = change {
            let (count, seq) = groups.entry((past.subject(), change, why, past.ruling)).or_default();
            *count += 1;
            if seq.len() < EXAMPLES {
                seq.push(past.seq);
            }
        }
        Ok(())
    })?;
    let groups = groups
        .into_iter()
        .map(|((subject, change, why, was), (count, seq))| Group {
            subject,
            change,
            why,
            was,
            count,
            seq,
        });
    Ok(Replayed {
        groups: groups.collect(),
        ..summary
    })
}

struct Replayer<'a> {
    past: &'a PastRequest<'a>,
    candidate: &'a Policy,
    inventory: &'a Inventory,
}

impl Replayer<'_> {
    fn change(&self) -> Result<Option<(Change, String)>> {
        let Self {
            past,
            candidate,
            inventory,
        } = self;
        if past.snapshot.digest == candidate.snapshot().digest {
            return Ok(None);
        }
        let vetted = self.vetted();
        match &past.entities.target {
            Target::Call { tool: entity, step_of } => {
                let step_of = step_of.as_ref();
                let call = |tool| TrialTarget::Call {
                    server: &entity.server,
                    tool,
                    step_of,
                };
                let pinned = candidate.folder.pinned(&entity.server, &entity.name);
                let digest = past.decision.tool_digest.as_ref();
                let mut known = pinned.into_iter().chain(inventory.tool(&entity.server, &entity.name));
                if let Some(tool) = known.find(|tool| Some(&tool.digest) == digest) {
                    return self.judge(&[call(tool)]);
                }
                let stand_ins = self.stand_ins(entity, &vetted)?;
                self.judge(
                    &stand_ins
                        .iter()
                        .chain(pinned.filter(|_| digest.is_none()))
                        .map(call)
                        .collect::<Vec<_>>(),
                )
            }
            Target::Run(method) => {
                let run = |parameters| TrialTarget::Run { method, parameters };
                match inventory
                    .methods
                    .get(&method.name)
                    .filter(|known| Some(&known.digest) == past.decision.method_digest.as_ref())
                {
                    Some(known) => self.judge(&[run(known.parameters().as_deref())]),
                    None => self.judge(&[run(None), run(Some(&vetted))]),
                }
            }
        }
    }

    /// The arguments that the gateway has already found to be no decoys.
    fn vetted(&self) -> Vec<String> {
        let was_checked = self
            .past
            .entities
            .target
            .tool()
            .is_none_or(|tool| self.past.decision.tool_digest.is_some() && tool.facts.pin != Pin::Changed);
        self.past
            .seen
            .members()
            .filter(|_| was_checked)
            .map(|(name, _)| name.into_owned())
            .collect()
    }

    /// Every kind of definition that could have given the recorded facts.
    fn stand_ins(&self, entity: &ToolEntity, vetted: &[String]) -> Result<Vec<Tool>> {
        // Of the servers.json then in force the record has only a digest, and that file outranks the hints.
        let was_stated = match self.past.snapshot.data.get(SERVERS_FILE) {
            None => false,
            then if then == self.candidate.snapshot().data.get(SERVERS_FILE) => self
                .candidate
                .folder
                .stated_effect(&entity.server, &entity.name)
                .is_some(),
            Some(_) => entity.facts.effect != Effect::Unknown,
        };
        let fits = |&(effect, destructive): &(Effect, bool)| {
            let facts = entity.facts;
            self.past.decision.tool_digest.is_none()
                || (was_stated || effect == facts.effect)
                    && (facts.effect == Effect::Read || destructive == facts.destructive)
        };
        let hints = [Effect::Read, Effect::Write, Effect::Unknown]
            .into_iter()
            .flat_map(|effect| [(effect, true), (effect, false)]);
        let with_parameters = |(effect, destructive)| {
            [None, Some(vetted)].map(|parameters| trial::stand_in(&entity.name, effect, destructive, parameters))
        };
        hints.filter(fits).flat_map(with_parameters).collect()
    }

    /// The arguments that the candidate reads, or else the names of those that the record lacks.
    fn arguments(&self) -> Result<Result<JsonBuf, Vec<&String>>> {
        if let Some(whole) = self.past.whole() {
            return Ok(Ok(whole.to_buf()));
        }
        let read = self.candidate.readers.read_for(&self.past.entities)?;
        let mut given = Vec::new();
        let mut unknown = Vec::new();
        for (name, field) in self
            .candidate
            .declared
            .fields
            .iter()
            .filter(|(name, _)| read.includes(name))
        {
            match self.past.argument(name, &field.r#type) {
                Argument::Absent => {}
                Argument::Given(value) => given.push((name, value)),
                Argument::Unknown => unknown.push(name),
            }
        }
        let given = JsonBuf::object(given.iter().map(|(name, value)| (name, value.view())));
        Ok(if unknown.is_empty() { Ok(given) } else { Err(unknown) })
    }

    fn judge(&self, possible: &[TrialTarget<'_>]) -> Result<Option<(Change, String)>> {
        let Self { past, candidate, .. } = self;
        let cannot_tell = |why: String| Ok(Some((Change::CannotTell, why)));
        let (ruling, why) = match self.arguments()? {
            Ok(args) => {
                let results: Vec<_> = possible
                    .iter()
                    .map(|subject| subject.decide(candidate, &past.requester, &past.now, args.view(), &past.consent))
                    .collect();
                match results.split_first() {
                    Some((first, rest)) if rest.iter().all(|other| other.ruling() == first.ruling()) => {
                        (first.ruling(), first.in_words())
                    }
                    _ => {
                        return cannot_tell(
                            "it depends on the definition at the time, which is not at hand".to_owned(),
                        );
                    }
                }
            }
            Err(_)
                if possible
                    .iter()
                    .all(|subject| subject.is_always_denied(candidate, &past.requester)) =>
            {
                (Ruling::Deny, "denied whatever its arguments".to_owned())
            }
            Err(unknown) => {
                return cannot_tell(format!(
                    "the candidate reads {}, which the record lacks",
                    quoted(unknown)
                ));
            }
        };
        let change = match ruling {
            Ruling::Allow => Change::NewlyAllowed,
            Ruling::Ask => Change::NewlyHeld,
            Ruling::Deny => Change::NewlyDenied,
        };
        Ok((ruling != past.ruling).then_some((change, why)))
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
