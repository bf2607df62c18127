//! Putting a request to the gateway's own gate, with no child and no ledger behind it.

use std::sync::Arc;

use serde_json::{Map, json};

use crate::error::{Error, Result};
use crate::json::{Json, JsonBuf};
use crate::limits::NAME_BYTES;
use crate::method::Method;
use crate::policy::{Arguments, Call, DecisionInputs, Denial, Effect, Evaluation, MethodFacts, Policy, Requester};
use crate::refusal::{Code, Refusal};
use crate::secrets::Masker;
use crate::tool::Tool;

pub const TRANSPORTS: [&str; 3] = ["stdio", "http", "cli"];

#[derive(Clone, Copy)]
pub enum TrialTarget<'a> {
    Call { server: &'a str, tool: &'a Tool, step_of: Option<&'a MethodFacts> },
    Run { method: &'a MethodFacts, parameters: Option<&'a [String]> },
}

/// What the gate said.
pub struct TrialResult {
    /// `None` if it allowed.
    pub refusal: Option<Refusal>,
    /// The deciding policies.
    pub by: Vec<String>,
    /// `None` if the arguments were refused before Cedar was asked.
    pub request: Option<JsonBuf>,
}

impl TrialTarget<'_> {
    pub fn put(self, policy: &Policy, requester: &Requester, now: &str, args: Json<'_>) -> TrialResult {
        let inputs = DecisionInputs { requester, now, masker: &Masker::default() };
        let ruled = Arguments::new(args.to_buf()).map_err(Denial::from).and_then(|args| match self {
            Self::Call { server, tool, step_of } => {
                let step_of = step_of.cloned().map(Arc::new);
                let call = Arc::new(Call { server: server.to_owned(), tool: tool.name.clone(), args, step_of });
                policy.permit(inputs, &call, tool).map(|permit| TrialResult::new(None, Some(permit.evaluation())))
            }
            Self::Run { method, parameters } => policy
                .permit_run(inputs, method, &args, parameters)
                .map(|evaluation| TrialResult::new(None, Some(&evaluation))),
        });
        ruled.unwrap_or_else(|denial| TrialResult::new(Some(denial.refusal), denial.evaluation.as_deref()))
    }

    /// Whether it is denied with any arguments.
    pub fn is_always_denied(self, policy: &Policy, requester: &Requester) -> bool {
        match self {
            Self::Call { server, tool, step_of } => {
                policy.certain_refusal(requester, server, &tool.name, Some(tool), step_of).is_some()
            }
            Self::Run { method, .. } => !policy.may_run(requester, method),
        }
    }
}

impl TrialResult {
    fn new(refusal: Option<Refusal>, evaluation: Option<&Evaluation>) -> Self {
        Self {
            refusal,
            by: evaluation.map(|evaluation| evaluation.reasons.clone()).unwrap_or_default(),
            request: evaluation.map(|evaluation| evaluation.request.clone()),
        }
    }

    pub fn allowed(&self) -> bool {
        self.refusal.is_none()
    }

    /// "allowed by `a`", or why not. It quotes nothing of the request.
    pub fn in_words(&self) -> String {
        let by = crate::text::quoted(&self.by);
        match &self.refusal {
            None => format!("allowed by {by}"),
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
    let properties = parameters.map(|names| names.iter().map(|name| (name.clone(), json!({}))).collect::<Map<_, _>>());
    let hints = json!({"readOnlyHint": read_only, "destructiveHint": (!destructive).then_some(false)});
    let definition = json!({"name": name, "annotations": hints, "inputSchema": {"properties": properties}});
    Tool::new(JsonBuf::of(&definition).view())
        .ok_or_else(|| Error::new(format!("a tool's name must be 1 to {NAME_BYTES} bytes")))
}

/// The names that a Method's input may have, if its schema says.
pub fn parameters(method: &Method) -> Option<Vec<String>> {
    Some(method.input_schema.properties()?.into_iter().map(|(name, _)| name).collect())
}

pub fn transport(word: &str) -> Result<&'static str> {
    let known = TRANSPORTS.into_iter().find(|known| *known == word);
    known.ok_or_else(|| Error::new(format!("`{word}` is not a transport")).help("write stdio, http or cli"))
}
