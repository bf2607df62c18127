//! One attempt: its decision, joined with its outcome.

use std::sync::Arc;

use serde::Serialize;
use time::UtcDateTime;

use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf, word};
use crate::core::policy::entities::{Effect, Target};
use crate::core::policy::request::RecordedRequest;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::{CallNames, Decision, GatewayTool, Outcome, Record, RecordError, Recovery, Status, Verdict};
use crate::core::recovery::RecoverySummary;
use crate::core::timestamp::Timestamp;
use crate::ledger::is_original;

/// The members of a row in JSON, and its columns in CSV. They keep the names that they have in the ledger.
#[rustfmt::skip]
pub const COLUMNS: [&str; 27] = [
    "timestamp", "seq", "principal", "client", "tool", "server", "childTool", "method", "run", "step", "effect",
    "decision", "code", "reasons", "status", "duration_ms", "error", "policyArgs", "argNames", "args", "argsDigest",
    "resultDigest", "resultBytes", "policy", "instance", "hash", "outcomeHash",
];

#[derive(Clone)]
pub struct Row {
    /// Of the decision, as `hash` is.
    pub seq: Option<u64>,
    pub timestamp: Timestamp,
    pub hash: Option<Digest>,
    /// Without its request, of which `effect` and `policy_args` are kept.
    pub decision: Option<Box<Decision>>,
    pub effect: Option<Effect>,
    /// The arguments that policy read, in Cedar's JSON.
    pub policy_args: Option<JsonBuf>,

    pub outcome: Option<Box<Outcome>>,
    pub outcome_hash: Option<Digest>,
    /// The TypeScript MetaMCP's may have a fraction.
    pub duration_ms: Option<serde_json::Number>,

    /// Makes this the row of a `recovery` record, and not of an attempt.
    pub recovery: Option<Box<RecoverySummary>>,
}

/// What one line of a ledger gives.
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
    Policy(Arc<PolicySnapshot>),
    /// A record of this type, which a later release may have written.
    Unknown(String),
}

impl Entry {
    /// The line need not have the right hash, since a broken ledger is shown too.
    pub fn read(line: Json<'_>) -> Result<Self> {
        let [seq, timestamp, prev, hash, r#type] = line.pick(["seq", "timestamp", "prev", "hash", "type"]);
        let digest = |json: Option<Json<'_>>| Some(Digest::stated(json?.as_str()?));
        let timestamp = timestamp.and_then(|timestamp| Timestamp::parse(&timestamp.as_str()?));
        let row = Row {
            seq: seq.and_then(Json::as_u64),
            timestamp: timestamp.ok_or_else(|| Error::new("its `timestamp` is not a time"))?,
            hash: digest(hash),
            decision: None,
            effect: None,
            policy_args: None,
            outcome: None,
            outcome_hash: None,
            duration_ms: None,
            recovery: None,
        };
        if r#type.is_none() && is_original(line) {
            return row.with_original(line).map(Self::Attempt);
        }
        match Record::read(line) {
            Ok(Record::Policy(snapshot)) => Ok(Self::Policy(snapshot)),
            Ok(Record::Decision(decision)) => Ok(Self::Attempt(row.with_decision(decision))),
            Ok(Record::Outcome(outcome)) => Ok(Self::Outcome(row.into_lone_outcome(outcome, None))),
            Ok(Record::Recovery(recovery)) => {
                let seq = row.seq.ok_or_else(|| Error::new("it has no `seq`"))?;
                let summary = RecoverySummary::new(&recovery, seq, &row.timestamp, digest(prev).as_ref());
                let Recovery {
                    outcome, decision_hash, ..
                } = *recovery;
                let outcome = outcome.map(Box::new);
                let orphan = outcome
                    .clone()
                    .map(|outcome| row.clone().into_lone_outcome(outcome, decision_hash));
                let duration_ms = orphan.as_ref().and_then(|orphan| orphan.duration_ms.clone());
                let row = Row {
                    outcome,
                    duration_ms,
                    recovery: Some(Box::new(summary)),
                    ..row
                };
                Ok(Self::Recovery {
                    row,
                    orphan: orphan.map(Box::new),
                })
            }
            Err(RecordError::UnknownType(name)) => Ok(Self::Unknown(name)),
            Err(error) => Err(Error::new(error)),
        }
    }
}

impl Row {
    fn with_decision(mut self, mut decision: Box<Decision>) -> Self {
        if let Some(request) = decision.request.take()
            && let Ok(request) = request.view().to::<RecordedRequest<'_>>()
        {
            self.effect = request.read_entities().map(|entities| match entities.target {
                Target::Call { tool, .. } => tool.facts.effect,
                Target::Run(method) => method.effect,
            });
            let args = request.context.get("args").filter(|args| args.pairs().next().is_some());
            self.policy_args = args.map(Json::compact);
        }
        Self {
            decision: Some(decision),
            ..self
        }
    }

    /// This row, which was read from an outcome's own line, as the row of that outcome's decision.
    fn into_lone_outcome(self, outcome: Box<Outcome>, decision_hash: Option<Digest>) -> Self {
        Self {
            seq: outcome.call,
            outcome_hash: self.hash,
            hash: decision_hash,
            duration_ms: outcome.duration_ms.map(Into::into),
            outcome: Some(outcome),
            ..self
        }
    }

    /// A line of the TypeScript MetaMCP is an outcome with no decision and no `status`.
    fn with_original(self, line: Json<'_>) -> Result<Self> {
        let [success, duration_ms] = line.pick(["success", "duration_ms"]);
        let status = if success.and_then(Json::as_bool) == Some(true) {
            Status::Ok
        } else {
            Status::Failed
        };
        let status = JsonBuf::of(&status);
        let kept = line
            .members()
            .filter(|(name, _)| !matches!(&**name, "success" | "duration_ms" | "status"));
        let outcome = JsonBuf::object(kept.chain([("status".into(), status.view())]));
        Ok(Self {
            outcome: Some(outcome.view().to_lossy()?),
            duration_ms: duration_ms.unwrap_or(Json::NULL).to()?,
            ..self
        })
    }

    pub(super) fn end_with(&mut self, outcome: Self) {
        self.outcome = outcome.outcome;
        self.outcome_hash = outcome.outcome_hash;
        self.duration_ms = outcome.duration_ms;
    }

    pub fn names(&self) -> CallNames<'_> {
        match (&self.decision, &self.outcome) {
            (Some(decision), _) => decision.names(),
            (None, Some(outcome)) => outcome.names(),
            (None, None) => CallNames::default(),
        }
    }

    pub fn principal(&self) -> Option<&str> {
        self.decision.as_ref()?.principal.as_deref()
    }

    pub fn verdict(&self) -> Option<Verdict> {
        match &self.decision {
            Some(decision) => Some(decision.verdict),
            None => self.is_outcome_alone().then_some(Verdict::Allow),
        }
    }

    pub fn status(&self) -> Option<Status> {
        self.outcome
            .as_ref()
            .filter(|_| self.recovery.is_none())
            .map(|outcome| outcome.status)
    }

    /// A refusal's code, or a recovery's reason.
    pub fn code(&self) -> Option<String> {
        match &self.recovery {
            Some(recovery) => Some(word(&recovery.reason)),
            None => self.decision.as_ref()?.code.clone(),
        }
    }

    pub fn error(&self) -> Option<String> {
        match (&self.recovery, &self.outcome) {
            (Some(recovery), _) => Some(recovery.to_string()),
            (None, Some(outcome)) => outcome.error.clone(),
            (None, None) => self.decision.as_ref()?.error.clone(),
        }
    }

    /// Whether it was allowed and has no outcome: it is running, or its gateway died.
    pub fn is_open(&self) -> bool {
        self.verdict() == Some(Verdict::Allow) && self.outcome.is_none()
    }

    /// Whether it is an outcome whose decision was not at hand.
    pub fn is_outcome_alone(&self) -> bool {
        self.outcome_hash.is_some() && self.decision.is_none()
    }

    /// Its status, or `open`. A refused attempt has none.
    pub fn ending(&self) -> Option<String> {
        if self.is_open() {
            Some("open".to_owned())
        } else {
            self.status().as_ref().map(word)
        }
    }

    /// What was asked for, in a few words.
    pub fn target(&self) -> String {
        let names = self.names();
        match (names.server, names.child_tool, names.method) {
            _ if self.recovery.is_some() => "recovery".to_owned(),
            (server, Some(tool), _) => format!("{}/{tool}", server.unwrap_or_default()),
            (_, None, Some(method)) => format!("run {method}"),
            (Some(server), None, None) if names.tool == Some(GatewayTool::Discover.name()) => {
                format!("refresh {server}")
            }
            _ => names.tool.unwrap_or_default().to_owned(),
        }
    }

    /// The policies that decided it or, if none did, why it was refused.
    pub fn decided_by(&self) -> Vec<String> {
        let Some(decision) = &self.decision else {
            return Vec::new();
        };
        match decision.reasons.as_deref().unwrap_or_default() {
            [] if decision.verdict == Verdict::Deny => vec!["(no permit matched)".to_owned()],
            [] => decision.code.iter().map(|code| format!("({code})")).collect(),
            names => names.to_vec(),
        }
    }

    /// An object that has each of the [`COLUMNS`], among other members. Of two with one name, the later counts.
    pub fn columns(&self) -> JsonBuf {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Columns<'a> {
            #[serde(flatten)]
            outcome: Option<&'a Outcome>,
            #[serde(flatten)]
            record: Option<&'a Decision>,
            timestamp: &'a Timestamp,
            seq: Option<u64>,
            effect: Option<Effect>,
            decision: Option<Verdict>,
            code: Option<String>,
            status: Option<Status>,
            #[serde(rename = "duration_ms")]
            duration_ms: Option<&'a serde_json::Number>,
            error: Option<String>,
            policy_args: Option<&'a JsonBuf>,
            hash: Option<&'a Digest>,
            outcome_hash: Option<&'a Digest>,
        }
        JsonBuf::of(&Columns {
            outcome: self.outcome.as_deref(),
            record: self.decision.as_deref(),
            timestamp: &self.timestamp,
            seq: self.seq,
            effect: self.effect,
            decision: self.verdict(),
            code: self.code(),
            status: self.status(),
            duration_ms: self.duration_ms.as_ref(),
            error: self.error(),
            policy_args: self.policy_args.as_ref(),
            hash: self.hash.as_ref(),
            outcome_hash: self.outcome_hash.as_ref(),
        })
    }

    /// Its members that have a value.
    pub fn to_json(&self) -> JsonBuf {
        if let Some(recovery) = &self.recovery {
            let record = JsonBuf::of(&serde_json::json!({"type": "recovery", "hash": self.hash}));
            let recovery = JsonBuf::of(recovery);
            let members = recovery.view().members().chain(record.view().members());
            return JsonBuf::object(members.filter(|(_, value)| value.present().is_some()));
        }
        // JSON starts with `seq`, and CSV with the time.
        let mut names = COLUMNS;
        names.swap(0, 1);
        let columns = self.columns();
        let members = names.into_iter().zip(columns.view().pick(names));
        JsonBuf::object(members.filter_map(|(name, value)| Some((name, value?.present()?))))
    }
}

/// `2026-03-31 09:00:00`.
pub fn to_the_second(time: UtcDateTime) -> String {
    format!(
        "{} {:02}:{:02}:{:02}",
        time.date(),
        time.hour(),
        time.minute(),
        time.second()
    )
}
