//! An approver's signed answer to a request, as an `approval` record holds it.

use serde::{Deserialize, Serialize};

use super::webauthn::Assertion;
use crate::core::digest::Digest;
use crate::core::json::JsonBuf;
use crate::core::timestamp::Timestamp;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approval {
    /// The `seq` of the held record. It only helps to find that record: the statement names it by its hash.
    pub call: u64,
    pub statement: Statement,
    pub signature: Signature,
}

/// What the approver signs. Through the held record's hash, it covers the caller, the tool and the arguments.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    pub r#type: StatementType,
    pub held: Digest,
    pub verdict: ApproverVerdict,
    pub approver: String,
    pub expires: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum StatementType {
    #[serde(rename = "metamcp.approval.v1")]
    V1,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ApproverVerdict {
    Approve,
    Refuse,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "format", rename_all = "lowercase", deny_unknown_fields)]
pub enum Signature {
    /// What `ssh-keygen -Y sign` writes.
    Sshsig {
        value: String,
    },
    Webauthn(Assertion),
}

impl Statement {
    /// The text that is signed.
    pub fn canonical(&self) -> JsonBuf {
        JsonBuf::of(self).view().canonical().json
    }
}
