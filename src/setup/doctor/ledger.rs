//! Whether the ledger can be written to, and whether its chain holds.

use std::fs::File;
use std::path::Path;

use super::{Doctor, Level, Report};
use crate::error::{Error, Result};
use crate::ledger::{self, FileChain, Lines};
use crate::text::count;

impl Doctor<'_> {
    pub(super) fn ledger(&self, report: &mut Report<'_>) {
        let path = &self.places.ledger;
        let refused = |error: Error| error.at("with no ledger, every call is refused");
        if report.unless(Level::Error, check_writable(path).map_err(refused)).is_none() {
            return;
        }
        if !path.exists() {
            return report.ok(format!("{} will be created by the first call", path.display()));
        }
        if Lines::open(path)
            .is_ok_and(|mut lines| matches!(lines.next_line(), Ok(Some(line)) if ledger::is_original(line)))
        {
            let message = format!("{} is the TypeScript MetaMCP's, which has no chain", path.display());
            return report.add(Level::Note, message, "the gateway sets it aside whole, and starts a new one");
        }
        let Some((chain, torn)) = report.unless(Level::Error, follow_chain(path)) else { return };
        let records = chain.end.next - chain.missing();
        report.ok(format!("{}: an unbroken chain of {}", path.display(), count(records, "record")));
        if let Some(warning) = chain.warning() {
            report.add(
                Level::Warning,
                warning,
                "find out what cut it; a tool must never empty it in place, as `copytruncate` does",
            );
        }
        if torn {
            report.add(
                Level::Note,
                "its last line is unfinished",
                "the next gateway sets that line aside, on the record",
            );
        }
        #[cfg(unix)]
        if path.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o026 != 0) {
            let remedy = format!("run `chmod 600 {}`", path.display());
            report.add(Level::Warning, "other users can read or change the ledger", remedy);
        }
    }
}

fn check_writable(path: &Path) -> Result<()> {
    let nearest = path.ancestors().find(|place| place.exists()).unwrap_or(path);
    // A file with no name leaves nothing behind.
    let tried = if nearest == path { File::options().append(true).open(path) } else { tempfile::tempfile_in(nearest) };
    tried.map(drop).map_err(|cause| Error::io("write", path, &cause).help("mend that, or name another with --ledger"))
}

/// The chain, and whether an unfinished line follows it.
fn follow_chain(path: &Path) -> Result<(FileChain, bool)> {
    let (mut lines, mut chain) = (Lines::open(path)?, FileChain::default());
    while let Some(sound) = lines.next_sound()? {
        sound.record().and_then(|record| chain.follow(&record)).map_err(|error| lines.broken(error))?;
    }
    Ok((chain, lines.offset < lines.size()))
}
