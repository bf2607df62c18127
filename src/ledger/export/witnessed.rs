//! Ending an export at a checkpoint, and what the bundle gains by that.

use std::ops::RangeInclusive;

use super::range::Range;
use crate::core::error::{Error, Result};
use crate::core::tlog::checkpoint::Checkpoint;
use crate::core::tlog::tree::{Frontier, TreeHash};
use crate::core::tlog::trust::Trust;
use crate::ledger::scan::Scan;
use crate::ledger::tlog::{KeptCheckpoint, Log};

pub struct Witnessed<'a> {
    log: Log<'a>,
    /// The roots of the full subtrees before the range.
    pub frontier: Vec<TreeHash>,
    sizes: RangeInclusive<u64>,
    last: KeptCheckpoint,
    /// How many records the range has lost at its end.
    pub left_out: u64,
}

impl<'a> Witnessed<'a> {
    /// Shortens `range` to its last checkpoint. `log` must have been opened before the ledger of `scan`.
    pub fn end(range: &mut Range, log: Log<'a>, trust: Option<&Trust>, scan: &mut Scan) -> Result<Self> {
        let tree = log.tree()?;
        if tree.size() > 0 {
            log.check_ledger(&tree, scan)?;
        }
        let first = range.start().next_seq;
        let end = range.end().next_seq;
        let last = log.last_of(first..=end, trust)?.ok_or_else(|| {
            let error = Error::new(format!("no checkpoint with a quorum has a size from {first} to {end}"));
            error.help("run `metamcp checkpoint`, or widen the range")
        })?;
        let head = tree.head_at(last.size)?;
        if !scan.go_on_from(&head)? {
            return Err(log.contradiction(last.size));
        }
        range.end_at(head);
        Ok(Self {
            frontier: tree.full_subtrees(0..first)?,
            // An empty range has the checkpoint that it stands at, which shows that the log has not grown.
            sizes: last.size.min(first + 1)..=last.size,
            left_out: end - last.size,
            last,
            log,
        })
    }

    pub fn checkpoints(&self) -> impl Iterator<Item = Result<KeptCheckpoint>> {
        self.log.checkpoints(self.sizes.clone())
    }

    /// Fails unless `tree`, which was built from the frontier and the records, is that of the last checkpoint.
    pub fn check(&self, tree: Option<Frontier>) -> Result<()> {
        match Checkpoint::parse(&self.last.note) {
            Some(checkpoint) if tree.and_then(|tree| tree.root()) == Some(checkpoint.root) => Ok(()),
            _ => Err(self.log.contradiction(self.last.size)),
        }
    }
}
