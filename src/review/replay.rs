//! Deciding a ledger's requests again, under a candidate folder.
//!
//! A record does not hold all that another policy might look at. Each request is therefore put in every form that its
//! record leaves possible, and the answer counts only if they all agree.

use std::collections::BTreeMap;

use serde::Serialize;

use super::history::{self, Argument, PastRequest, Range};
use super::inventory::Inventory;
use super::rebuilt::RebuiltHistory;
use super::stand_ins::StandIns;
use super::trial::{Trial, TrialTarget};
use crate::core::approval::consent::Consent;
use crate::core::error::Result;
use crate::core::history::amount::Additions;
use crate::core::json::JsonBuf;
use crate::core::policy::entities::{Pin, Target};
use crate::core::policy::protocol_tool::ProtocolTool;
use crate::core::text::quoted;
use crate::ledger::Store;
use crate::policy::{Policy, Ruling, ServerFacts};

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
    let mut rebuilt = RebuiltHistory::default();
    let stand_ins = StandIns::new(candidate);
    summary.skipped = history::each_request(ledger, range, candidate.tallies.is_some(), |past| {
        let replayer = Replayer {
            past,
            candidate,
            inventory,
            rebuilt: &rebuilt,
            stand_ins: &stand_ins,
        };
        let Judgement { change, additions } = replayer.judgement()?;
        if let Some(tallies) = &candidate.tallies {
            rebuilt.take(past, tallies, additions.as_ref())?;
        }
        // The calls before the range are replayed for their history alone.
        if !range.includes(past.stamped) {
            return Ok(());
        }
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
    rebuilt: &'a RebuiltHistory,
    stand_ins: &'a StandIns<'a>,
}

struct Judgement {
    /// How the decision would change, and why.
    change: Option<(Change, String)>,
    /// What the call would add to the history. `None` if that cannot be told.
    additions: Option<Additions>,
}

/// The arguments that the candidate reads, and the names of those that are given as the record shows them.
struct KnownArguments {
    json: JsonBuf,
    already_parsed: Vec<String>,
}

impl Replayer<'_> {
    fn judgement(&self) -> Result<Judgement> {
        let Self {
            past,
            candidate,
            inventory,
            rebuilt,
            stand_ins,
        } = self;
        if past.snapshot.digest == candidate.snapshot().digest && rebuilt.agrees_with(past) {
            return Ok(Judgement {
                change: None,
                additions: Some(past.decision.tallies.clone().unwrap_or_default()),
            });
        }
        let args = self.arguments()?;
        let judge = |possible: &[TrialTarget<'_>]| self.judge(possible, args.as_ref());
        let vetted = self.vetted();
        match &past.entities.target {
            Target::Call { tool: entity, step_of } => {
                let step_of = step_of.as_ref();
                let call = |tool| TrialTarget::Call {
                    server: ServerFacts {
                        name: &entity.server,
                        sandbox: entity.sandbox,
                    },
                    tool,
                    step_of,
                };
                let protocol_tool = ProtocolTool::named(&entity.name).filter(|_| past.decision.protocol_tool);
                if let Some(tool) = protocol_tool.and_then(ProtocolTool::definition) {
                    return judge(&[call(tool)]);
                }
                let pinned = candidate.folder.fixed_definition(&entity.server, &entity.name);
                let digest = past.decision.tool_digest.as_ref();
                let mut known = pinned.into_iter().chain(inventory.tool(&entity.server, &entity.name));
                if let Some(tool) = known.find(|tool| Some(&tool.digest) == digest) {
                    return judge(&[call(tool)]);
                }
                // Which parameters the tool has can matter only for an argument that has not been vetted.
                let is_unvetted =
                    |name: &str| candidate.declared.fields.contains_key(name) && !vetted.iter().any(|it| it == name);
                let may_have_decoys = args
                    .as_ref()
                    .ok()
                    .is_none_or(|args| args.json.view().members().any(|(name, _)| is_unvetted(&name)));
                let stand_ins = stand_ins.of(past, entity, may_have_decoys.then_some(vetted))?;
                judge(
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
                    Some(known) => judge(&[run(known.parameters().as_deref())]),
                    None => judge(&[run(None), run(Some(&vetted))]),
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

    /// The arguments that the candidate reads, or else the names of those that the record lacks.
    fn arguments(&self) -> Result<Result<KnownArguments, Vec<&String>>> {
        let mut already_parsed = Vec::new();
        if let Some(whole) = self.past.whole() {
            return Ok(Ok(KnownArguments {
                json: whole.to_buf(),
                already_parsed,
            }));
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
            match self.past.argument(name, &field.r#type, self.candidate, &read) {
                Argument::Absent => {}
                Argument::Given(value) => given.push((name, value)),
                Argument::Parsed(value) => {
                    given.push((name, value));
                    already_parsed.push(name.clone());
                }
                Argument::Unknown => unknown.push(name),
            }
        }
        let json = JsonBuf::object(given.iter().map(|(name, value)| (name, value.view())));
        Ok(if unknown.is_empty() {
            Ok(KnownArguments { json, already_parsed })
        } else {
            Err(unknown)
        })
    }

    fn judge(&self, possible: &[TrialTarget<'_>], args: Result<&KnownArguments, &Vec<&String>>) -> Result<Judgement> {
        let Self {
            past,
            candidate,
            rebuilt,
            ..
        } = self;
        let doubts = rebuilt.doubts_for(past, candidate)?;
        let why_not_known = match args {
            Ok(args) if doubts.is_empty() => return Ok(self.judge_with(possible, args)),
            Ok(_) => format!(
                "the candidate reads the tally {}, and what earlier calls add to that is not known",
                quoted(doubts)
            ),
            Err(unknown) => format!("the candidate reads {}, which the record lacks", quoted(unknown)),
        };
        if possible
            .iter()
            .all(|subject| subject.is_always_denied(candidate, &past.requester))
        {
            return Ok(self.ruled(
                Ruling::Deny,
                "denied whatever its arguments".to_owned(),
                Some(Additions::new()),
            ));
        }
        Ok(cannot_tell(why_not_known))
    }

    fn judge_with(&self, possible: &[TrialTarget<'_>], args: &KnownArguments) -> Judgement {
        let Self {
            past,
            candidate,
            rebuilt,
            ..
        } = self;
        let trial = Trial {
            requester: &past.requester,
            now: &past.now,
            history: &rebuilt.history,
            consent: &past.consent,
            args: args.json.view(),
            already_parsed: &args.already_parsed,
            with_advice: false,
        };
        let results: Vec<_> = possible
            .iter()
            .map(|subject| subject.decide(candidate, trial))
            .collect();
        let Some((first, rest)) = results
            .split_first()
            .filter(|(first, rest)| rest.iter().all(|it| it.ruling() == first.ruling()))
        else {
            return cannot_tell("it depends on the definition at the time, which is not at hand".to_owned());
        };
        // If the candidate needs no yes, it has counted the call at the record that held it.
        let unasked = Trial {
            consent: &Consent::default(),
            ..trial
        };
        let was_counted =
            past.consent != Consent::default() && possible.iter().all(|it| it.decide(candidate, unasked).allowed());
        let additions = if was_counted {
            Some(Additions::new())
        } else {
            rest.iter()
                .all(|it| it.additions == first.additions)
                .then(|| first.additions.clone())
        };
        self.ruled(first.ruling(), first.in_words(), additions)
    }

    fn ruled(&self, ruling: Ruling, why: String, additions: Option<Additions>) -> Judgement {
        let change = match ruling {
            Ruling::Allow => Change::NewlyAllowed,
            Ruling::Ask => Change::NewlyHeld,
            Ruling::Deny => Change::NewlyDenied,
        };
        Judgement {
            change: (ruling != self.past.ruling).then_some((change, why)),
            additions,
        }
    }
}

fn cannot_tell(why: String) -> Judgement {
    Judgement {
        change: Some((Change::CannotTell, why)),
        additions: None,
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
