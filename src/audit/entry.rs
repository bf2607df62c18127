//! Reading one line of a ledger as a row, or as the half of one.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::row::Row;
use crate::core::approval::statement::Approval;
use crate::core::chain::SealedRecord;
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::history::amount::Reading;
use crate::core::json::{Json, JsonBuf};
use crate::core::policy::entities::Target;
use crate::core::policy::request::RecordedRequest;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::{Decision, Erasure, Outcome, Record, RecordError, RecordType, Recovery, Status};
use crate::core::recovery::RecoverySummary;
use crate::core::timestamp::Timestamp;
use crate::ledger::is_original;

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
    /// An approver's answer. The row has only its place and its time.
    Answer(Row, Box<Approval>),
    /// The row has only its place and its time.
    Erasure(Row, Box<Erasure>),
    /// A record of this type, which a later release may have written.
    Unknown(String),
}

impl Entry {
    /// The line need not have the right hash, since a broken ledger is shown too.
    pub fn read(line: Json<'_>) -> Result<Self> {
        let [seq, timestamp, prev, hash, r#type] = line.pick(["seq", "timestamp", "prev", "hash", "type"]);
        let digest = |json: Option<Json<'_>>| Some(Digest::stated(json?.as_str()?));
        let timestamp = timestamp.and_then(|timestamp| Timestamp::parse(&timestamp.as_str()?));
        let timestamp = timestamp.ok_or_else(|| Error::new("its `timestamp` is not a time"))?;
        let row = Row::at(seq.and_then(Json::as_u64), timestamp, digest(hash));
        if r#type.is_none() && is_original(line) {
            return row.with_original(line).map(Self::Attempt);
        }
        match RecordType::read(r#type).and_then(|r#type| Record::read(r#type, line)) {
            Ok(record) => Self::new(row, digest(prev).as_ref(), record),
            Err(RecordError::UnknownType(name)) => Ok(Self::Unknown(name)),
            Err(error) => Err(Error::new(error)),
        }
    }

    /// For a line that has been read already, and says `record`.
    pub fn of(sealed: &SealedRecord, record: Record) -> Result<Self> {
        let row = Row::at(Some(sealed.seq), sealed.timestamp.clone(), Some(sealed.hash.clone()));
        Self::new(row, Some(&sealed.prev), record)
    }

    fn new(row: Row, prev: Option<&Digest>, record: Record) -> Result<Self> {
        match record {
            Record::Policy(snapshot) => Ok(Self::Policy(snapshot)),
            Record::Approval(approval) => Ok(Self::Answer(row, approval)),
            Record::Erasure(erasure) => Ok(Self::Erasure(row, erasure)),
            Record::Decision(decision) => Ok(Self::Attempt(row.with_decision(decision))),
            Record::Outcome(outcome) => Ok(Self::Outcome(row.into_lone_outcome(outcome, None))),
            Record::Recovery(recovery) => {
                let seq = row.seq.ok_or_else(|| Error::new("it has no `seq`"))?;
                let summary = RecoverySummary::new(&recovery, seq, &row.timestamp, prev);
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
        }
    }
}

impl Row {
    /// A row that has only its place and its time.
    fn at(seq: Option<u64>, timestamp: Timestamp, hash: Option<Digest>) -> Self {
        Self {
            seq,
            timestamp,
            hash,
            decision: None,
            effect: None,
            sandbox: None,
            policy_args: None,
            history: BTreeMap::new(),
            outcome: None,
            outcome_seq: None,
            outcome_hash: None,
            duration_ms: None,
            recovery: None,
        }
    }

    fn with_decision(mut self, mut decision: Box<Decision>) -> Self {
        if let Some(request) = decision.request.take()
            && let Ok(request) = request.view().to::<RecordedRequest<'_>>()
        {
            let target = request.read_entities().map(|entities| entities.target);
            self.sandbox = target.as_ref().and_then(|target| target.tool()?.sandbox);
            self.effect = target.map(|target| match target {
                Target::Call { tool, .. } => tool.facts.effect,
                Target::Run(method) => method.effect,
            });
            let [args, history] = request.context.pick(["args", "history"]);
            self.policy_args = args.filter(|args| args.pairs().next().is_some()).map(Json::compact);
            self.history = history.and_then(Reading::all_of).unwrap_or_default();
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
            outcome_seq: self.seq,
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
}
