//! Reading a whole ledger for an export, or to hold a bundle against it.

use std::path::Path;

use super::bundle::Manifest;
use super::original;
use super::progress::Progress;
use super::verdict::{ProblemCode, Verification};
use crate::error::{Error, Result};
use crate::ledger::{Chain, FileChain, Lines, Record, is_original};

/// Where a line starts, and how many come before it.
pub type Position = (u64, u64);

/// Gives each record to `each`, checking the chain, up to the size that the ledger had at the start.
pub fn walk(lines: &mut Lines, mut each: impl FnMut(&Record<'_>, Position) -> Result<()>) -> Result<FileChain> {
    let (size, mut chain) = (lines.size(), FileChain::default());
    let mut progress = Progress::new("checking", size);
    while lines.offset < size {
        let position = (lines.offset, lines.number);
        let Some(sound) = lines.next_sound()? else { break };
        let checked = sound.record().and_then(|record| chain.follow(&record).and_then(|()| each(&record, position)));
        checked.map_err(|error| lines.broken(error))?;
        progress.at(lines.offset);
    }
    Ok(chain)
}

/// Checks that `ledger` still holds the records of a bundle that has verified, and counts the newer ones.
pub fn hold_against(ledger: &Path, found: &mut Verification) -> Result<()> {
    if found.ok {
        let first = found.manifest.as_ref().map_or(0, |manifest| manifest.first);
        let end =
            Chain { next: found.manifest.as_ref().map_or(found.records, Manifest::end), head: found.head.clone() };
        match unexported(ledger, first, &end) {
            Ok(newer) => found.unexported = Some(newer),
            Err(error) if error.negative => found.problem(ProblemCode::Ledger, None, error),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn unexported(ledger: &Path, first: u64, end: &Chain) -> Result<u64> {
    let (mut lines, mut chain) = (Lines::open(ledger)?, FileChain::default());
    let mut held = *end == chain.end;
    let is_original = lines.next_line()?.is_some_and(is_original);
    lines.rewind(0, 0)?;
    if is_original {
        while let Some(line) = lines.next_line()? {
            original::Entry::link(&mut chain.end, line);
            held |= chain.end == *end;
        }
    } else {
        chain = walk(&mut lines, |record, _| {
            held |= Chain::after(record) == *end;
            Ok(())
        })?;
    }
    if held && chain.missing() <= first { Ok(chain.end.next - end.next) } else { Err(not_held(ledger, "the bundle's")) }
}

pub fn not_held(ledger: &Path, whose: &str) -> Error {
    let error =
        Error::new(format!("{} does not hold {whose} records: it was cut, rewritten or replaced", ledger.display()));
    error.help("check that it is the right ledger, and look for a `recovery` record in it").negative()
}
