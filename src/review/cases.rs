//! A request as a person writes it: a test case, the question of `policy explain`, a counterexample of `policy diff`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::inventory::Inventory;
use super::trial::{self, Trial, TrialResult, TrialTarget};
use crate::core::approval::approvers::APPROVERS_FILE;
use crate::core::approval::consent::{ApprovalFacts, Consent};
use crate::core::error::{Error, Result};
use crate::core::history::amount::{Additions, Amount, NumberType, Total};
use crate::core::history::tallies::TALLIES_FILE;
use crate::core::history::totals::History;
use crate::core::json::{Json, JsonBuf, Kind, word};
use crate::core::policy::entities::{Effect, MethodFacts, Pin, Principal, SandboxFacts};
use crate::core::policy::protocol_tool::ProtocolTool;
use crate::core::timestamp::Timestamp;
use crate::policy::{Policy, Requester, Ruling, ServerFacts, Transport, scaled};
use crate::spelling::did_you_mean;
use crate::tool::Tool;
use crate::{clock, config};

pub const SOMEONE: &str = "someone";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Case {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub groups: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub scopes: BTreeSet<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_writes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transport: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub now: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The Method that is run or, beside a tool, that the call is a step of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// What the tool's hints say or, with no tool, the Method's manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destructive: Option<bool>,
    /// `changed` asks about a pinned tool whose definition has drifted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin: Option<Pin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method_effect: Option<Effect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<JsonBuf>,
    /// What the server's sandbox leaves open. With none, the server has no sandbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxFacts>,
    /// Whether the caller's user has said yes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub confirmed: bool,
    /// An enrolled approver's name or, for anyone else, `{by, groups, presence}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<JsonBuf>,
    /// What each tally stands at before the call. One that is not given stands at 0.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub history: BTreeMap<String, JsonBuf>,
    pub expect: Option<Ruling>,
    /// Policies that must be among those that decide. If it is empty, none may.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Vec<String>>,
}

/// A case's ruling, and where the definition of its tool or Method came from.
pub struct Explained {
    pub result: TrialResult,
    /// `cache`, `pin`, `manifest`, or `assumed` if only the case describes it.
    pub definition: &'static str,
}

impl Case {
    /// A ledger's `history` takes the place of the case's own.
    pub fn ask(&self, policy: &Policy, inventory: &Inventory, history: Option<&History>) -> Result<Explained> {
        let requester = self.requester()?;
        let now = self.time()?;
        let own_history = self.history(policy, &requester.principal.name, &now)?;
        let consent = Consent {
            confirmed: self.confirmed,
            approval: self.approval(policy, &requester.principal.name)?,
        };
        let args = self.args.as_ref().map_or(Json::EMPTY_OBJECT, JsonBuf::view);
        if args.kind() != Kind::Object {
            return Err(Error::new("`args` is not an object").help(r#"write {"NAME": VALUE}"#));
        }
        let method = self
            .method
            .as_ref()
            .map(|name| self.method_facts(name, inventory))
            .transpose()?;
        let manifest = self
            .method
            .as_ref()
            .filter(|_| self.tool.is_none())
            .and_then(|name| inventory.methods.get(name));
        let filled = manifest.and_then(|manifest| manifest.input_schema.with_defaults(args));
        let args = filled.as_ref().map_or(args, JsonBuf::view);
        let trial = Trial {
            requester: &requester,
            now: &now,
            history: history.unwrap_or(&own_history),
            consent: &consent,
            args,
            already_parsed: &[],
            with_advice: true,
        };
        let explain = |subject: TrialTarget<'_>, definition| Explained {
            result: subject.decide(policy, trial),
            definition,
        };
        match (&self.server, &self.tool, &method) {
            (Some(server), Some(name), step_of) => {
                config::check_name(server)?;
                let effect = self.effect.unwrap_or(Effect::Unknown);
                let assumed = trial::stand_in(name, effect, self.destructive.unwrap_or(true), None)?;
                let (tool, definition) = self
                    .definition(server, name, policy, inventory)
                    .unwrap_or((&assumed, "assumed"));
                let pin = policy.facts(server, tool).pin;
                if self.pin.is_some_and(|wanted| wanted != pin) {
                    let error = Error::new(format!("this folder makes the tool's pin `{}`", word(&pin)));
                    return Err(error.help(format!("leave out `pin`, or see pins/{server}.json")));
                }
                Ok(explain(
                    TrialTarget::Call {
                        server: ServerFacts {
                            name: server,
                            sandbox: self.sandbox.or_else(|| inventory.sandboxes.get(server).copied()),
                        },
                        tool,
                        step_of: step_of.as_ref(),
                    },
                    definition,
                ))
            }
            (None, None, Some(_)) if self.sandbox.is_some() => {
                Err(Error::new("a Method's run has no `sandbox`").help("give it in a case for one of the steps"))
            }
            (None, None, Some(method)) => {
                let parameters = manifest.and_then(|manifest| manifest.parameters());
                let subject = TrialTarget::Run {
                    method,
                    parameters: parameters.as_deref(),
                };
                Ok(explain(subject, manifest.map_or("assumed", |_| "manifest")))
            }
            _ => Err(Error::new("it does not say what is asked for").help("give `server` and `tool`, or `method`")),
        }
    }

    fn requester(&self) -> Result<Requester> {
        let name = self.principal.as_deref().unwrap_or(SOMEONE).to_owned();
        Ok(Requester {
            principal: Principal {
                name,
                groups: self.groups.clone(),
                scopes: self.scopes.clone(),
            },
            allow_writes: self.allow_writes,
            transport: Transport::parse(self.transport.as_deref().unwrap_or("stdio"))?,
        })
    }

    /// An enrolled approver signs with a touch if any of their keys can show one.
    fn approval(&self, policy: &Policy, caller: &str) -> Result<Option<ApprovalFacts>> {
        let Some(approved_by) = self.approved_by.as_ref().map(JsonBuf::view) else {
            return Ok(None);
        };
        let Some(name) = approved_by.as_str() else {
            return approved_by
                .to_strictly()
                .map(Some)
                .map_err(|error| error.at("approvedBy"));
        };
        let enrolled = &policy.approvers.by_name;
        let approver = enrolled.get(&*name).ok_or_else(|| {
            let near = did_you_mean(&name, enrolled.keys().map(String::as_str));
            Error::new(format!("`{name}` is not in {APPROVERS_FILE}.{near}"))
                .help(r#"enrol them, or give a case's `approvedBy` as {"by": NAME, "groups": [], "presence": false}"#)
        })?;
        let presence = approver.possible_presences().any(|presence| presence);
        Ok(Some(approver.facts(&name, caller, presence)))
    }

    /// It is as if one call had added each amount at the time `now`.
    fn history(&self, policy: &Policy, caller: &str, now: &Timestamp) -> Result<History> {
        let mut history = History::default();
        for (name, before) in &self.history {
            let known = policy
                .tallies
                .as_ref()
                .and_then(|tallies| Some((tallies, *tallies.types.get(name)?)));
            let Some((tallies, r#type)) = known else {
                let names = policy.tallies.iter().flat_map(|tallies| tallies.types.keys());
                let near = did_you_mean(name, names.map(String::as_str));
                return Err(
                    Error::new(format!("`{name}` is not in {TALLIES_FILE}.{near}")).help("take it out of `history`")
                );
            };
            let amount = amount_of(r#type, before.view()).ok_or_else(|| {
                Error::new(format!("the tally `{name}` cannot stand at {}", before.text()))
                    .help("write a number of its type, from 0 up")
            })?;
            history.add(
                tallies.definitions(),
                caller,
                now.time(),
                &Additions::from([(name.clone(), amount)]),
            );
        }
        Ok(history)
    }

    fn time(&self) -> Result<Timestamp> {
        let Some(text) = &self.now else { return Ok(clock::now()) };
        let time = Some(clock::since(text)?).filter(|time| time.year() >= 0);
        time.map(Timestamp::new)
            .ok_or_else(|| Error::new(format!("`{text}` is before the year 0")))
    }

    /// The gateway decides on what the child says, so the cache comes first. A pinned tool can be allowed only as it
    /// was pinned, so the pin outranks the case's own description.
    fn definition<'a>(
        &self,
        server: &str,
        tool: &str,
        policy: &'a Policy,
        inventory: &'a Inventory,
    ) -> Option<(&'a Tool, &'static str)> {
        let asked = inventory.protocol_tools.get(server).copied().unwrap_or_default();
        let is_turned_on = policy.protocol_tools(server, asked).get(tool).is_some();
        let pinned = policy.folder.pinned(server, tool);
        let may_be_the_childs = self.effect.is_some() || pinned.is_some() || inventory.tool(server, tool).is_some();
        if let Some(protocol_tool) = ProtocolTool::named(tool).filter(|_| is_turned_on || !may_be_the_childs) {
            return protocol_tool.definition().zip(Some("gateway"));
        }
        let cached = if self.effect.is_none() && self.destructive.is_none() {
            inventory.tool(server, tool)
        } else {
            None
        };
        cached
            .zip(Some("cache"))
            .or(pinned.zip(Some("pin")))
            .filter(|_| self.pin != Some(Pin::Changed))
    }

    fn method_facts(&self, name: &str, inventory: &Inventory) -> Result<MethodFacts> {
        let manifest = inventory.methods.get(name).map(|method| &method.facts);
        let effect = self.method_effect.or(self.effect.filter(|_| self.tool.is_none()));
        if effect == Some(Effect::Unknown) {
            return Err(Error::new("only a tool's effect is `unknown`").help("write read, write or mixed"));
        }
        let version = self.method_version.as_ref().or(manifest.map(|facts| &facts.version));
        Ok(MethodFacts {
            name: name.to_owned(),
            version: version.map_or("1.0.0", String::as_str).to_owned(),
            effect: effect.or(manifest.map(|facts| facts.effect)).unwrap_or(Effect::Read),
        })
    }
}

/// A decimal may be written as a string too, as a record writes it.
fn amount_of(r#type: NumberType, json: Json<'_>) -> Option<Amount> {
    let text = json.as_str().unwrap_or(json.text().into());
    let places = match r#type {
        NumberType::Long => 0,
        NumberType::Decimal => 4,
    };
    let units = Total::try_from(scaled(Json::parse(&text).ok()?, places)?).ok()?;
    r#type.amount(units * r#type.unit())
}
