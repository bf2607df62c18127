//! One HTML page about a bundle, for an auditor. It loads nothing, runs nothing, and has a bounded size.

mod chart;
pub mod html;
mod page;
mod policies;
mod summary;
mod tallies;
mod verdict;
mod witnesses;

use std::path::Path;

pub use self::page::STYLE;
use self::summary::Summary;
use crate::core::error::Result;
use crate::core::verify::Verification;
use crate::disk;

/// Writes the page to `out`. `verification` is what verifying that same `bundle` gave.
pub fn write_report(bundle: &Path, verification: &Verification, out: &Path) -> Result<()> {
    let summary = Summary::read(bundle, verification)?;
    let name = bundle.file_name().unwrap_or_default().to_string_lossy();
    disk::replace(out, page::page(&name, verification, &summary).into_string().as_bytes())
}
