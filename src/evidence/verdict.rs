//! What a verification found.

use std::fmt::Display;

use serde::Serialize;

use super::bundle::Manifest;
use crate::ledger::Recovery;
use crate::text;

/// Lists are cut to this length, so that a hostile bundle cannot fill memory or a terminal.
pub const LISTED: usize = 100;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub ok: bool,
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
    pub recoveries: Vec<Recovery>,
    pub recovery_count: u64,
    /// The first of what is odd and fails nothing, and how much there is.
    pub warnings: Vec<Problem>,
    pub warning_count: u64,
    /// The signer's public key, if the signature is good.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signer: Option<String>,
    /// How many records the ledger has after the bundle's, if it was looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unexported: Option<u64>,
    /// Whether it was held against an earlier bundle, and against approved folders.
    #[serde(skip)]
    pub continued: bool,
    #[serde(skip)]
    pub approved: bool,
    /// `None` for a bundle of the TypeScript MetaMCP, and for one too malformed to have it.
    #[serde(skip)]
    pub manifest: Option<Manifest>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Signed {
    #[default]
    None,
    /// There is a signature, and no key was given that it matches.
    Unchecked,
    Trusted,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub code: ProblemCode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    pub message: String,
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
    Continuity,
    UnapprovedPolicy,
    Ledger,
    /// Only of warnings.
    Clock,
}

impl Verification {
    pub fn problem(&mut self, code: ProblemCode, seq: Option<u64>, message: impl Display) {
        self.ok = false;
        if self.problems.len() < LISTED {
            self.problems.push(Problem { code, seq, message: text::cut(&message.to_string(), 1000).into_owned() });
        }
    }

    pub fn warn(&mut self, seq: u64, message: String) {
        self.warning_count += 1;
        if self.warnings.len() < LISTED {
            self.warnings.push(Problem { code: ProblemCode::Clock, seq: Some(seq), message });
        }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.seq.iter().try_for_each(|seq| write!(f, "record {seq}: "))?;
        f.write_str(&self.message)
    }
}
