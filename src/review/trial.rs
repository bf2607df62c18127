//! Putting a request to the gateway's own gate, with no child and no ledger behind it.

use std::sync::Arc;

use serde_json::{Map, json};

use crate::core::approval::consent::Consent;
use crate::core::error::{Error, Result};
use crate::core::history::amount::Additions;
use crate::core::history::totals::History;
use crate::core::json::{Json, JsonBuf};
use crate::core::limits::NAME_BYTES;
use crate::core::policy::entities::{Effect, MethodFacts};
use crate::core::timestamp::Timestamp;
use crate::gateway::UnrecordedRefusal;
use crate::policy::{
    Answers, Arguments, Call, DecisionInputs, Denial, Evaluation, Needs, Policy, Requester, Ruling, ServerFacts,
};
use crate::refusal::{Code, Refusal};
use crate::secrets::Masker;
use crate::tool::Tool;

#[derive(Clone, Copy)]
pub enum TrialTarget<'a> {
    Call {
        server: ServerFacts<'a>,
        tool: &'a Tool,
        step_of: Option<&'a MethodFacts>,
    },
    Run {
        method: &'a MethodFacts,
        parameters: Option<&'a [String]>,
    },
}

/// All of a request but what it is for.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub requester: &'a Requester,
    pub now: &'a Timestamp,
    pub history: &'a History,
    /// What people are taken to have said.
    pub consent: &'a Consent,
    pub args: Json<'a>,
    /// Those of `args` that are given as a record shows them.
    pub already_parsed: &'a [String],
    /// Whether a denial says what would help.
    pub with_advice: bool,
}

/// What the gate said.
pub struct TrialResult {
    /// `None` if it allowed.
    pub refusal: Option<Refusal>,
    /// The deciding policies.
    pub by: Vec<String>,
    /// `None` if the arguments were refused before Cedar was asked.
    pub request: Option<JsonBuf>,
    /// What it takes, if the call is held.
    pub needs: Option<Needs>,
    /// What it adds to the history.
    pub additions: Additions,
}

impl TrialTarget<'_> {
    /// The caller's client is taken to be one that can ask its user.
    pub fn decide(self, policy: &Policy, trial: Trial<'_>) -> TrialResult {
        let consent = trial.consent;
        let inputs = DecisionInputs {
            requester: trial.requester,
            now: trial.now,
            history: trial.history,
            masker: &Masker::default(),
            can_confirm: true,
            answers: if *consent == Consent::default() {
                Answers::None
            } else {
                Answers::Assumed(consent)
            },
            with_advice: trial.with_advice,
            sandbox: match self {
                Self::Call { server, .. } => server.sandbox,
                Self::Run { .. } => None,
            },
            sandbox_digest: None,
        };
        self.try_decide(policy, inputs, trial).unwrap_or_else(|denial| {
            let needs = match &denial {
                Denial::Held(hold) => Some(hold.needs.clone()),
                _ => None,
            };
            let UnrecordedRefusal { refusal, evaluation } = denial.into();
            let result = TrialResult::new(Some(refusal), evaluation.as_deref());
            TrialResult {
                by: needs.as_ref().map_or(result.by, |needs| needs.policies.clone()),
                needs,
                ..result
            }
        })
    }

    fn try_decide(self, policy: &Policy, inputs: DecisionInputs<'_>, trial: Trial<'_>) -> Result<TrialResult, Denial> {
        let mut args = Arguments::new(trial.args.to_buf())?;
        args.already_parsed = trial.already_parsed.to_vec();
        match self {
            Self::Call { server, tool, step_of } => {
                let step_of = step_of.cloned().map(Arc::new);
                let call = Arc::new(Call {
                    server: server.name.to_owned(),
                    tool: tool.name.clone(),
                    args,
                    step_of,
                });
                Ok(TrialResult::new(
                    None,
                    Some(policy.permit(inputs, &call, tool)?.evaluation()),
                ))
            }
            Self::Run { method, parameters } => Ok(TrialResult::new(
                None,
                Some(&policy.permit_run(inputs, method, &args, parameters)?),
            )),
        }
    }

    /// Whether it is denied with any arguments.
    pub fn is_always_denied(self, policy: &Policy, requester: &Requester) -> bool {
        match self {
            Self::Call { server, tool, step_of } => policy
                .certain_denial(requester, server, &tool.name, Some(tool), step_of)
                .is_some(),
            Self::Run { method, .. } => !policy.may_run(requester, method),
        }
    }
}

impl TrialResult {
    fn new(refusal: Option<Refusal>, evaluation: Option<&Evaluation>) -> Self {
        Self {
            additions: evaluation
                .filter(|_| refusal.is_none())
                .map(|it| it.additions.clone())
                .unwrap_or_default(),
            refusal,
            by: evaluation
                .map(|evaluation| evaluation.reasons.clone())
                .unwrap_or_default(),
            request: evaluation.map(|evaluation| evaluation.request.clone()),
            needs: None,
        }
    }

    pub fn allowed(&self) -> bool {
        self.refusal.is_none()
    }

    pub fn ruling(&self) -> Ruling {
        match (&self.refusal, &self.needs) {
            (None, _) => Ruling::Allow,
            (Some(_), Some(_)) => Ruling::Ask,
            (Some(_), None) => Ruling::Deny,
        }
    }

    /// "allowed by `a`", or why not. It quotes nothing of the request.
    pub fn in_words(&self) -> String {
        let by = crate::core::text::quoted(&self.by);
        match &self.refusal {
            None => format!("allowed by {by}"),
            Some(_) if let Some(needs) = &self.needs => match (needs.confirmation, needs.approvers.is_empty()) {
                (_, true) => format!("held by {by} for a confirmation"),
                (false, false) => format!("held by {by} for an approval"),
                (true, false) => format!("held by {by} for a confirmation and an approval"),
            },
            Some(refusal) if refusal.code == Code::PolicyError && self.request.is_none() => {
                "denied, since a tally cannot be worked out".to_owned()
            }
            Some(refusal) if refusal.code == Code::PolicyError => format!("denied, since {by} fails to evaluate"),
            Some(_) if self.request.is_none() => "denied, since its arguments are refused".to_owned(),
            Some(_) if self.by.is_empty() => "denied, since no permit applies".to_owned(),
            Some(_) => format!("denied by {by}"),
        }
    }
}

/// A definition that has just these hints and parameters, for a tool whose own is not at hand. No pin matches it.
pub fn stand_in(name: &str, effect: Effect, destructive: bool, parameters: Option<&[String]>) -> Result<Tool> {
    let read_only = match effect {
        Effect::Read => Some(true),
        Effect::Write => Some(false),
        Effect::Unknown => None,
        Effect::Mixed => return Err(Error::new("only a Method is `mixed`").help("write read, write or unknown")),
    };
    let properties = parameters.map(|names| {
        names
            .iter()
            .map(|name| (name.clone(), json!({})))
            .collect::<Map<_, _>>()
    });
    let hints = json!({"readOnlyHint": read_only, "destructiveHint": (!destructive).then_some(false)});
    let definition = json!({"name": name, "annotations": hints, "inputSchema": {"properties": properties}});
    Tool::new(JsonBuf::of(&definition).view())
        .ok_or_else(|| Error::new(format!("a tool's name must be 1 to {NAME_BYTES} bytes")))
}
