//! One HTML page about a bundle, for an auditor. It loads nothing, runs nothing, and has a bounded size.

mod chart;
mod html;
mod page;
mod policies;
mod summary;
mod verdict;

use std::path::Path;

use self::summary::Summary;
use super::verdict::Verification;
use crate::error::Result;
use crate::files;

pub struct Report<'a> {
    pub bundle: &'a Path,
    /// What verifying that bundle found.
    pub found: &'a Verification,
}

impl Report<'_> {
    pub fn write(&self, out: &Path) -> Result<()> {
        let summary = Summary::read(self.bundle, self.found)?;
        files::replace(out, page::page(self, &summary).as_str().as_bytes())
    }
}
