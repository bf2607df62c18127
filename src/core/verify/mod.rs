//! Verifying a bundle. `docs/formats.md` lists the same checks.

mod approvals;
mod approved;
pub mod describe;
mod fields;
pub mod findings;
mod history;
mod manifest;
mod open_calls;
mod original;
mod pass;
mod recoveries;
mod replay;
mod times;

use std::path::Path;

use ed25519_dalek::VerifyingKey;

use self::findings::{Findings, ProblemCode};
use self::pass::{EarlierBundle, Pass};
use super::error::Result;
use super::json::JsonBuf;
use super::policy::folder::PolicyFolder;

/// What the auditor brings besides the bundle.
#[derive(Default)]
pub struct Expectations<'a> {
    pub keys: &'a [VerifyingKey],
    /// An earlier bundle that this one must continue or contain.
    pub after: Option<&'a Path>,
    /// If there are any, every decision must have been made under one of them.
    pub approved: &'a [PolicyFolder],
}

pub enum Verification {
    Verified(Verified),
    Failed(Findings),
}

/// Proof that every check was made on a bundle, and that none failed. Only [`verify`] can make one.
pub struct Verified(Findings);

/// Verifies the bundle at `path`. An error means that it could not be done.
pub fn verify(path: &Path, expected: &Expectations<'_>) -> Result<Verification> {
    let mut pass = Pass::new(expected.keys, expected.approved, expected.after.is_some());
    if let Some(earlier) = expected.after {
        match read_earlier(earlier)? {
            Ok(earlier) => pass.continue_from(earlier),
            Err(why) => {
                let message = format!("the earlier bundle cannot be continued: {why}");
                pass.findings.add_problem(ProblemCode::Continuity, None, message);
            }
        }
    }
    let is_complete = pass.run(path)?;
    let findings = pass.into_findings(path, expected.after);
    if is_complete && findings.problems.is_empty() {
        Ok(Verification::Verified(Verified(findings)))
    } else {
        Ok(Verification::Failed(findings))
    }
}

/// The bundle at `path` if another can continue it, and otherwise why not.
fn read_earlier(path: &Path) -> Result<Result<EarlierBundle, String>> {
    let mut pass = Pass::new(&[], &[], false);
    pass.run(path)?;
    if let Some(problem) = pass.findings.problems.first() {
        return Ok(Err(problem.to_string()));
    }
    Ok(pass
        .into_earlier(path)
        .ok_or_else(|| "it is in the TypeScript MetaMCP's form".to_owned()))
}

impl Verification {
    pub fn is_ok(&self) -> bool {
        matches!(self, Self::Verified(_))
    }

    pub fn findings(&self) -> &Findings {
        match self {
            Self::Verified(Verified(findings)) | Self::Failed(findings) => findings,
        }
    }

    pub fn to_json(&self) -> JsonBuf {
        let ok = JsonBuf::of(&self.is_ok());
        let findings = JsonBuf::of(self.findings());
        JsonBuf::object([("ok".into(), ok.view())].into_iter().chain(findings.view().members()))
    }
}
