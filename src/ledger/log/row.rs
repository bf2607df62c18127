//! One attempt, and what each line of a ledger says of one.

use serde::{Deserialize, Serialize};
use time::UtcDateTime;

use crate::clock;
use crate::error::{Error, Result};
use crate::json::{Json, JsonBuf, word};
use crate::ledger::record::{RecordType, Status, Verdict, is_original};
use crate::ledger::recovery::Recovery;
use crate::policy::{Effect, RecordedRequest};

/// The fields keep the names that they have in the ledger.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// Of the decision, as are `timestamp` and `hash`.
    pub seq: Option<u64>,
    pub timestamp: String,
    #[serde(skip, default = "epoch")]
    pub time: UtcDateTime,
    pub principal: Option<String>,
    pub client: Option<String>,
    pub tool: Option<String>,
    pub server: Option<String>,
    pub child_tool: Option<String>,
    pub method: Option<String>,
    pub run: Option<u64>,
    pub step: Option<String>,
    #[serde(skip_deserializing)]
    pub effect: Option<Effect>,
    pub decision: Option<Verdict>,
    pub code: Option<String>,
    pub reasons: Option<Vec<String>>,
    pub status: Option<Status>,
    #[serde(rename = "duration_ms")]
    pub duration_ms: Option<serde_json::Number>,
    pub error: Option<String>,
    /// The arguments that policy read, in Cedar's JSON.
    #[serde(skip_deserializing)]
    pub policy_args: Option<JsonBuf>,
    pub arg_names: Option<Vec<String>>,
    pub args: Option<String>,
    pub args_digest: Option<String>,
    pub result_digest: Option<String>,
    pub result_bytes: Option<u64>,
    pub policy: Option<String>,
    pub instance: Option<String>,
    pub hash: Option<String>,
    #[serde(skip_deserializing)]
    pub outcome_hash: Option<String>,
    /// Makes this the row of a `recovery` record, and not of an attempt.
    #[serde(skip)]
    pub recovery: Option<Box<Recovery>>,
}

fn epoch() -> UtcDateTime {
    UtcDateTime::UNIX_EPOCH
}

/// One line of a ledger, as far as attempts are concerned.
pub enum Entry {
    /// A decision, or a line of the TypeScript MetaMCP's ledger.
    Attempt(Row),
    /// An outcome, with the `seq` of its decision.
    Outcome(Row),
    Recovery {
        row: Row,
        /// The outcome that it holds, with the `hash` of a decision in an earlier file.
        orphan: Option<Box<Row>>,
    },
    Policy,
}

impl Entry {
    pub fn read(line: Json<'_>) -> Result<Self> {
        let mut row: Row = line.to_lossy()?;
        row.time = clock::parse(&row.timestamp).ok_or_else(|| Error::new("its `timestamp` is not a time"))?;
        let [r#type, request, call, decision_hash, success] =
            line.pick(["type", "request", "call", "decisionHash", "success"]);
        if r#type.is_none() && is_original(line) {
            let succeeded = success.and_then(Json::as_bool) == Some(true);
            return Ok(Self::Attempt(Row { status: Some(if succeeded { Status::Ok } else { Status::Failed }), ..row }));
        }
        let as_outcome = |row: Row| Row {
            seq: call.and_then(Json::as_u64),
            outcome_hash: row.hash,
            hash: decision_hash.and_then(Json::as_str).map(Into::into),
            decision: Some(Verdict::Allow),
            ..row
        };
        Ok(match r#type.ok_or_else(|| Error::new("it has no `type`"))?.to()? {
            RecordType::Policy => Self::Policy,
            RecordType::Decision => {
                if let Some(request) = request.and_then(|request| request.to::<RecordedRequest<'_>>().ok()) {
                    row.effect = request.about().and_then(|about| {
                        about.tool.map(|tool| tool.facts.effect).or(about.method.map(|method| method.effect))
                    });
                    let args = request.context.get("args").filter(|args| args.pairs().next().is_some());
                    row.policy_args = args.map(Json::compact);
                }
                Self::Attempt(row)
            }
            RecordType::Outcome => Self::Outcome(as_outcome(row)),
            RecordType::Recovery => {
                let recovery = Recovery::read(line)?;
                let orphan = (recovery.reason == Recovery::ORPHAN).then(|| as_outcome(row.clone()).into());
                let (code, error) = (Some(recovery.reason.clone()), Some(recovery.to_string()));
                let row = Row { code, error, decision: None, status: None, recovery: Some(recovery.into()), ..row };
                Self::Recovery { row, orphan }
            }
        })
    }
}

impl Row {
    /// Whether it was allowed and has no outcome: it is running, or its gateway died.
    pub fn is_open(&self) -> bool {
        self.decision == Some(Verdict::Allow) && self.status.is_none()
    }

    /// Whether it is an outcome whose decision was not at hand.
    pub fn is_outcome_alone(&self) -> bool {
        self.outcome_hash.is_some() && self.principal.is_none()
    }

    pub(super) fn end_with(&mut self, outcome: Self) {
        (self.status, self.duration_ms, self.error) = (outcome.status, outcome.duration_ms, outcome.error);
        (self.result_digest, self.result_bytes) = (outcome.result_digest, outcome.result_bytes);
        self.outcome_hash = outcome.outcome_hash;
    }

    /// Its status, or `open`. A refused attempt has none.
    pub fn outcome(&self) -> Option<String> {
        if self.is_open() { Some("open".to_owned()) } else { self.status.as_ref().map(word) }
    }

    /// What was asked for, in a few words.
    pub fn target(&self) -> String {
        match (&self.server, &self.child_tool, &self.method) {
            _ if self.recovery.is_some() => "recovery".to_owned(),
            (server, Some(tool), _) => format!("{}/{tool}", server.as_deref().unwrap_or_default()),
            (_, None, Some(method)) => format!("run {method}"),
            (Some(server), None, None) if self.tool.as_deref() == Some("mcp_discover") => format!("refresh {server}"),
            _ => self.tool.clone().unwrap_or_default(),
        }
    }

    /// The policies that decided it or, if none did, why it was refused.
    pub fn evaluation(&self) -> Vec<String> {
        match (self.reasons.as_deref().unwrap_or_default(), self.decision) {
            _ if self.recovery.is_some() => Vec::new(),
            ([], Some(Verdict::Deny)) => vec!["(no permit matched)".to_owned()],
            ([], _) => self.code.iter().map(|code| format!("({code})")).collect(),
            (names, _) => names.to_vec(),
        }
    }

    /// Its members that have a value.
    pub fn to_json(&self) -> JsonBuf {
        let json = match &self.recovery {
            Some(recovery) => {
                let record = JsonBuf::of(&serde_json::json!({"type": RecordType::Recovery, "hash": self.hash}));
                JsonBuf::of(recovery).view().joined(record.view())
            }
            None => JsonBuf::of(self),
        };
        JsonBuf::object(json.view().members().filter(|(_, value)| value.present().is_some()))
    }
}
