//! What a ledger record says. `docs/formats.md` describes the same fields.
//!
//! The gateway writes these types, and every reader reads them. A field that they do not name is hashed and kept, and is
//! not looked at.

use std::ops::Not;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::approval::statement::Approval;
use super::digest::Digest;
use super::error::Error;
use super::history::amount::Additions;
use super::json::{Json, JsonBuf, field_names};
use super::policy::snapshot::PolicySnapshot;
use super::text::cut;

/// A record holds this much of a name, and this many names in a list.
pub const RECORDED_NAME_BYTES: usize = 256;
pub const RECORDED_NAMES: usize = 256;
/// The `code` of a denial that holds its call for a person.
pub const HELD_CODE: &str = "approval_required";

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    Policy(Arc<PolicySnapshot>),
    Decision(Box<Decision>),
    Outcome(Box<Outcome>),
    Recovery(Box<Recovery>),
    Approval(Box<Approval>),
    Erasure(Box<Erasure>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordType {
    Policy,
    Decision,
    Outcome,
    Recovery,
    Approval,
    Erasure,
}

/// Why a record cannot be read. Its place in the chain may be right all the same.
#[derive(Debug, Clone, thiserror::Error)]
pub enum RecordError {
    #[error("it has no `type`")]
    NoType,
    /// A later release may have written it.
    #[error("its type, `{0}`, is not one that this version knows")]
    UnknownType(String),
    #[error("{cause}")]
    Malformed { r#type: RecordType, cause: Error },
}

/// What was asked for, and what the gateway answered.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    #[serde(rename = "decision")]
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub success: Option<bool>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child_tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// For a step of a Method: the `seq` of its run's decision, and the step's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// The gateway process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub arg_names: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args_digest: Option<Digest>,
    /// Of a call that is held or resumed. Unlike `args_digest`, it covers every digit and every lone surrogate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args_exact: Option<Digest>,
    /// With `--record-args`, the masked arguments as JSON text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<String>,
    /// Whether the digests of the arguments are [salted](super::content).
    #[serde(default, skip_serializing_if = "Not::not")]
    pub salted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_digest: Option<Digest>,
    /// Whether the tool is one of [those for resources and prompts](super::policy::protocol_tool), and not a child's own.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub protocol_tool: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method_digest: Option<Digest>,
    /// Of the profile that confines the call's server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox_digest: Option<Digest>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Digest>,
    /// The names of the deciding policies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasons: Option<Vec<String>>,
    /// What Cedar was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<JsonBuf>,

    /// The `seq` of the held record whose request this ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<u64>,
    /// The same `seq`, if the caller's client said yes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirms: Option<u64>,
    /// The `seq` of the `approval` record that this rests on, and who signed that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approver: Option<String>,

    /// What an `allow` adds to the history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tallies: Option<Additions>,
    /// What a folder that is on trial would have decided. It is no evidence, and the verifier does not look inside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow: Option<JsonBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    /// Policy denied the request, or failed on it.
    Deny,
    /// It was refused before policy decided.
    Reject,
}

/// How an allowed attempt ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// The `seq` of its decision. Only the outcome inside a [`Recovery`] has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child_tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,

    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub success: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(rename = "duration_ms", skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_digest: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_bytes: Option<u64>,
    /// How many of the server's questions were put to the caller, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub questions: Option<u32>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub salted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// A Method ran to its end, though some of its optional steps failed.
    Gaps,
    ToolError,
    Failed,
    /// It may have taken effect.
    Unknown,
}

/// A gateway found the ledger other than it should be.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recovery {
    pub reason: RecoveryReason,
    /// The last record that the gateway knew of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_hash: Option<Digest>,

    /// Where the bytes that were no record are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,

    /// An outcome whose decision is in an earlier file, and that decision's hash.
    #[serde(flatten, skip_deserializing)]
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision_hash: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecoveryReason {
    TornLine,
    OriginalLedger,
    Moved,
    Truncated,
    Replaced,
    OrphanOutcome,
    #[serde(untagged)]
    Other(String),
}

/// The kept content of some calls is deleted, and their open requests end.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Erasure {
    /// The `seq` of their decisions.
    pub calls: Vec<u64>,
    /// Who erased it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
}

/// What a decision and its outcome both name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct CallNames<'a> {
    pub tool: Option<&'a str>,
    pub server: Option<&'a str>,
    pub child_tool: Option<&'a str>,
    pub method: Option<&'a str>,
}

/// One of the three tools that a client sees.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GatewayTool {
    Discover,
    Call,
    Run,
}

impl Record {
    pub fn read(r#type: RecordType, json: Json<'_>) -> Result<Self, RecordError> {
        let record = match r#type {
            RecordType::Policy => read_policy(json).map(Self::Policy),
            RecordType::Decision => json.to().map(Self::Decision),
            RecordType::Outcome => json.to().map(Self::Outcome),
            RecordType::Recovery => read_recovery(json).map(Self::Recovery),
            RecordType::Approval => json.to().map(Self::Approval),
            RecordType::Erasure => json.to().map(Self::Erasure),
        };
        record.map_err(|cause| RecordError::Malformed { r#type, cause })
    }
}

fn read_policy(json: Json<'_>) -> Result<Arc<PolicySnapshot>, Error> {
    let fields = field_names::<PolicySnapshot>();
    JsonBuf::object(json.members().filter(|(name, _)| fields.contains(&&**name)))
        .view()
        .to()
}

fn read_recovery(json: Json<'_>) -> Result<Box<Recovery>, Error> {
    let mut recovery: Box<Recovery> = json.to()?;
    let outcome_fields = field_names::<Outcome>();
    if json.members().any(|(name, _)| outcome_fields.contains(&&*name)) {
        recovery.outcome = Some(json.to()?);
    }
    Ok(recovery)
}

impl RecordType {
    /// `stated` is a record's `type` member.
    pub fn read(stated: Option<Json<'_>>) -> Result<Self, RecordError> {
        let stated = stated.ok_or(RecordError::NoType)?;
        match (stated.as_str(), stated.to()) {
            (Some(_), Ok(known)) => Ok(known),
            (Some(name), Err(_)) => Err(RecordError::UnknownType(cut(&name, RECORDED_NAME_BYTES).into_owned())),
            (None, _) => Err(RecordError::NoType),
        }
    }
}

impl Decision {
    /// The value at `path` in its request.
    pub fn in_request(&self, path: &[&str]) -> Option<Json<'_>> {
        self.request.as_ref()?.view().follow(path)
    }

    /// The digest of its arguments, if that is salted.
    pub fn salted_args(&self) -> Option<&Digest> {
        self.args_digest.as_ref().filter(|_| self.salted)
    }

    /// Whether it is a denial that opens a request for a person.
    pub fn is_held(&self) -> bool {
        self.verdict == Verdict::Deny && self.code.as_deref() == Some(HELD_CODE)
    }

    /// Whether it ends such a request.
    pub fn ends_a_request(&self) -> bool {
        self.held.is_some() || self.confirms.is_some() || self.approval.is_some()
    }

    pub fn names(&self) -> CallNames<'_> {
        CallNames {
            tool: self.tool.as_deref(),
            server: self.server.as_deref(),
            child_tool: self.child_tool.as_deref(),
            method: self.method.as_deref(),
        }
    }
}

impl Outcome {
    pub fn names(&self) -> CallNames<'_> {
        CallNames {
            tool: self.tool.as_deref(),
            server: self.server.as_deref(),
            child_tool: self.child_tool.as_deref(),
            method: self.method.as_deref(),
        }
    }
}

impl Status {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Ok | Self::Gaps)
    }
}

impl GatewayTool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Discover => "mcp_discover",
            Self::Call => "mcp_call",
            Self::Run => "mcp_run",
        }
    }
}

/// The `reasons` of a decision that the policies `names` determined.
pub fn recorded_reasons(names: &[String]) -> Vec<String> {
    names
        .iter()
        .take(RECORDED_NAMES)
        .map(|name| cut(name, RECORDED_NAME_BYTES).into_owned())
        .collect()
}
