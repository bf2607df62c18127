//! What a verification found.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Serialize;

use crate::core::bundle::manifest::Manifest;
use crate::core::record::{Status, Verdict};
use crate::core::recovery::RecoverySummary;
use crate::core::text;
use crate::core::timestamp::Timestamp;

/// Lists are cut to this length, so that a hostile bundle cannot fill memory or a terminal.
pub const MAX_LISTED: usize = 100;

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    pub records: u64,
    pub head: String,
    pub signature: Signed,
    pub replayed: u64,
    /// How many allowed calls have no outcome.
    pub open: usize,
    /// The first problems, in the bundle's order.
    pub problems: Vec<Problem>,
    /// The `seq` of the first open calls.
    pub open_calls: Vec<u64>,
    /// The first `recovery` records, and how many there are.
    pub recoveries: Vec<RecoverySummary>,
    pub recovery_count: u64,
    /// The first of what is odd and fails nothing, and how much there is.
    pub warnings: Vec<Problem>,
    pub warning_count: u64,
    /// What people said to held calls, if any was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approvals: Option<ApprovalCounts>,
    /// How far each decision's history was checked, if any had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<HistoryCounts>,
    /// What the witnesses have cosigned, if a trust file was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witnessed: Option<Witnessed>,
    /// How many checkpoints there are, if any.
    #[serde(skip_serializing_if = "is_zero")]
    pub checkpoints: u64,
    /// How many decisions the `erasure` records name, if any.
    #[serde(skip_serializing_if = "is_zero")]
    pub erased: u64,
    /// What it shows, if it is a receipt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<ReceiptFindings>,
    /// The signer's public key, if the signature is good. Of several bundles, it is the last one's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signer: Option<String>,
    /// Whether it was held against an earlier bundle, and against approved folders.
    #[serde(skip)]
    pub continued: bool,
    #[serde(skip)]
    pub approved: bool,
    /// `None` for a receipt, for a bundle of the TypeScript MetaMCP, and for one too malformed to have it. Of several
    /// bundles, it is the last one's.
    #[serde(skip)]
    pub manifest: Option<Manifest>,
    /// The `seq` of the first record.
    #[serde(skip)]
    pub first: u64,
    /// Of several bundles, the one that is being read.
    #[serde(skip)]
    pub bundle: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Witnessed {
    pub origin: Option<String>,
    /// How many of the records a quorum has cosigned.
    pub records: u64,
    /// By its name in the trust file, each witness that has cosigned a checkpoint.
    pub witnesses: BTreeMap<String, Cosignatures>,
    /// The longest time from a record to its first quorum, rounded up, and that record.
    pub max_delay_seconds: Option<u64>,
    pub max_delay_seq: Option<u64>,
    /// When a quorum last saw the log end where these records do.
    pub last_quorum: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Cosignatures {
    pub checkpoints: u64,
    /// The largest tree that it has cosigned, and the time of its last cosignature.
    pub size: u64,
    pub last: Timestamp,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReceiptFindings {
    /// Those of the decision.
    pub seq: u64,
    pub timestamp: Timestamp,
    pub principal: Option<String>,
    pub server: Option<String>,
    pub child_tool: Option<String>,
    pub method: Option<String>,
    pub decision: Verdict,
    pub code: Option<String>,
    /// That of the outcome.
    pub status: Option<Status>,
    /// The parts of the content that it holds: `args` and `result`.
    pub content: Vec<&'static str>,
    pub unchecked: Vec<Unchecked>,
}

/// What the records of one call cannot show.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unchecked {
    Policy,
    History,
    ApprovalUse,
    Run,
    Outcome,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalCounts {
    pub held: u64,
    /// The calls that were allowed on a client's unsigned word.
    pub confirmed: u64,
    /// By approver, the calls that were allowed, and those that were refused, on a signature that was checked.
    pub approved_by: BTreeMap<String, u64>,
    pub refused_by: BTreeMap<String, u64>,
    /// The decisions that end a request from before the bundle, and so could not be checked in full.
    pub unchecked: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct HistoryCounts {
    pub checked: u64,
    /// The decisions whose history reaches back before the bundle, so that only its lower bound could be checked.
    pub unchecked: u64,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Signed {
    #[default]
    None,
    /// There is a signature, and no key was given that it matches.
    Unchecked,
    Trusted,
}

#[derive(Debug, Clone, Serialize)]
pub struct Problem {
    pub code: ProblemCode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    pub message: String,
    /// Of several bundles, the one that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemCode {
    Form,
    Chain,
    Manifest,
    Signature,
    Policy,
    Replay,
    Outcome,
    Approval,
    History,
    Witness,
    Content,
    Continuity,
    UnapprovedPolicy,
    #[allow(
        dead_code,
        reason = "only `export-evidence --verify` has a ledger to hold a bundle against"
    )]
    Ledger,
    /// Times that disagree. This is the code of a warning, and never of a problem.
    Clock,
}

impl Findings {
    pub fn add_problem(&mut self, code: ProblemCode, seq: Option<u64>, message: impl Display) {
        if self.problems.len() < MAX_LISTED {
            self.problems.push(Problem {
                code,
                seq,
                message: text::cut(&message.to_string(), 1000).into_owned(),
                bundle: self.bundle.clone(),
            });
        }
    }

    pub fn add_warning(&mut self, seq: u64, message: String) {
        self.warning_count += 1;
        if self.warnings.len() < MAX_LISTED {
            self.warnings.push(Problem {
                code: ProblemCode::Clock,
                seq: Some(seq),
                message,
                bundle: self.bundle.clone(),
            });
        }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(bundle) = &self.bundle {
            write!(f, "{bundle}: ")?;
        }
        if let Some(seq) = self.seq {
            write!(f, "record {seq}: ")?;
        }
        f.write_str(&self.message)
    }
}
