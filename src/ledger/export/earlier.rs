//! What a bundle that was exported earlier holds.

use std::path::Path;

use crate::core::bundle::manifest::Manifest;
use crate::core::bundle::read::read_manifest;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::limits::MIB;
use crate::core::verify::{Expectations, Nobody, verify};

/// A larger bundle would take longer to verify than most exports take. `verify --after` checks it in any case.
const VERIFIED_BYTES: u64 = 4 * MIB as u64;

/// The manifest of the bundle that an export continues. The export holds it against the ledger.
pub fn earlier_manifest(path: &Path) -> Result<Manifest> {
    if path.metadata().is_ok_and(|file| file.len() > VERIFIED_BYTES)
        && let Ok(Some(manifest)) = read_manifest(path)
        && manifest.check_form().is_ok()
    {
        return Ok(manifest);
    }
    verified_manifest(path)
}

/// The manifest of the bundle at `path`, if that verifies.
pub fn verified_manifest(path: &Path) -> Result<Manifest> {
    let verification =
        verify(&[path], Expectations::default(), &mut Nobody).map_err(|error| error.help("name a bundle"))?;
    let findings = verification.findings();
    if let Some(problem) = findings.problems.first() {
        let error = Error::new(format!("it does not verify: {problem}"));
        return Err(error.at(path.display()).exit_with(ExitStatus::No));
    }
    let manifest = findings.manifest.clone();
    manifest.ok_or_else(|| Error::new("a bundle of the TypeScript MetaMCP cannot be continued").at(path.display()))
}
