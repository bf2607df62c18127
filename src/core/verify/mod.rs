//! Verifying bundles and receipts. `docs/formats.md` lists the same checks.

mod approvals;
mod approved;
pub mod describe;
mod expectations;
mod fields;
pub mod findings;
mod history;
mod manifest;
mod observer;
mod open_calls;
mod original;
mod pass;
pub mod quorums;
mod receipt;
mod records;
mod recoveries;
mod replay;
mod times;
mod tree;

use std::path::Path;

pub use self::expectations::Expectations;
use self::findings::{Findings, ProblemCode};
pub use self::observer::{Nobody, Observer};
use self::pass::{EarlierBundle, Pass};
use super::bundle::error::BundleError;
use super::bundle::read::{Records, read_manifest};
use super::error::{Error, Result};
use super::json::JsonBuf;

pub enum Verification {
    Verified(Verified),
    Failed(Findings),
}

/// Proof that every check was made, and that none failed. Only [`verify`] can make one.
pub struct Verified(Findings);

/// Verifies a receipt, a bundle, or several bundles as one history. An error means that it could not be done.
pub fn verify(paths: &[&Path], expected: Expectations<'_>, observer: &mut dyn Observer) -> Result<Verification> {
    let paths = in_order(paths)?;
    let (pass, is_complete) = run(&paths, expected, paths.len() > 1, observer)?;
    let findings = pass.into_findings();
    if is_complete && findings.problems.is_empty() {
        Ok(Verification::Verified(Verified(findings)))
    } else {
        Ok(Verification::Failed(findings))
    }
}

/// In the order of the ranges that they claim, which the pass then checks.
fn in_order<'a>(paths: &[&'a Path]) -> Result<Vec<&'a Path>> {
    if let [only] = paths {
        return Ok(vec![only]);
    }
    let mut ranged = Vec::new();
    for path in paths {
        let range = match read_manifest(path) {
            Ok(Some(manifest)) => (manifest.first, manifest.end_seq()),
            Ok(None) => {
                let error = Error::new("it has no manifest, so it cannot be part of a history");
                return Err(error.at(path.display()).help("verify it by itself"));
            }
            Err(BundleError::Malformed(_)) => (0, 0),
            Err(BundleError::Unreadable(error)) => return Err(error),
        };
        ranged.push((range, *path));
    }
    ranged.sort_by_key(|(range, _)| *range);
    for [((_, outer_end), outer), ((_, inner_end), inner)] in ranged.array_windows() {
        if inner_end < outer_end {
            let (outer, inner) = (outer.display(), inner.display());
            let error = Error::new(format!("the range of {inner} lies within that of {outer}"));
            return Err(error.help(format!(
                "leave it out; `verify {outer} --after {inner}` checks that the two agree"
            )));
        }
    }
    Ok(ranged.into_iter().map(|(_, path)| path).collect())
}

/// Gives the pass, and whether it could make every check.
fn run<'a>(
    paths: &[&Path],
    expected: Expectations<'a>,
    is_continued: bool,
    observer: &mut dyn Observer,
) -> Result<(Pass<'a>, bool)> {
    let mut run_with = |order| -> Result<_> {
        observer.start();
        let mut pass = Pass::new(expected, is_continued);
        pass.findings.continued |= paths.len() > 1;
        match expected.after.map(read_earlier).transpose()? {
            Some(Ok(earlier)) => pass.continue_from(earlier),
            Some(Err(why)) => {
                let message = format!("the earlier bundle cannot be continued: {why}");
                pass.findings.add_problem(ProblemCode::Continuity, None, message);
            }
            None => {}
        }
        for path in paths {
            pass.findings.bundle = (paths.len() > 1).then(|| path.display().to_string());
            if !pass.run(path, order, observer)? {
                return Ok((pass, false));
            }
        }
        Ok((pass, true))
    };
    match run_with(Records::AsSoonAsPossible)? {
        (pass, _) if pass.has_late_checkpoints => run_with(Records::Last),
        done => Ok(done),
    }
}

/// The bundle at `path` if another can continue it, and otherwise why not.
fn read_earlier(path: &Path) -> Result<Result<EarlierBundle, String>> {
    let (pass, _) = run(&[path], Expectations::default(), true, &mut Nobody)?;
    if let Some(problem) = pass.findings.problems.first() {
        return Ok(Err(problem.to_string()));
    }
    Ok(pass
        .into_earlier()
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
