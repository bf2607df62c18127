//! How far the tree and the witnesses have come.
//!
//! Guarantee: the tree only grows, and only by records that are on disk. It is stored before it is signed, so no two signed
//! checkpoints contradict each other, wherever a kill comes.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use super::checkpoints::{self, KeptCheckpoint};
use super::tiles::{StoredTree, damaged};
use crate::core::chain::ChainHead;
use crate::core::digest::Digest;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::json::JsonBuf;
use crate::core::text::count;
use crate::core::tlog::tree::TreeHash;
use crate::core::tlog::trust::Trust;
use crate::ledger::scan::Scan;
use crate::ledger::store::Store;

pub const LOG_FOLDER: &str = "tlog";
pub const LOG_HEAD_FILE: &str = "tlog/head";

pub struct Log<'a> {
    store: &'a dyn Store,
    pub head: LogHead,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogHead {
    /// Of the tree. The root is in base64.
    pub size: u64,
    pub root: String,
    /// By its key, the size that each witness has cosigned last.
    pub cosigned: BTreeMap<String, u64>,
    /// The last checkpoint that has had a quorum. While no record is added, it is cosigned again at each round.
    pub latest: Option<KeptCheckpoint>,
    /// The longest time that any record has waited for a quorum.
    pub max_delay_seconds: Option<u64>,
}

impl<'a> Log<'a> {
    /// A ledger that is read after this has all the records of the tree, unless it has lost some.
    pub fn open(store: &'a dyn Store) -> Result<Self> {
        let stored = store.read_side_file(LOG_HEAD_FILE)?;
        let head = stored.map(|bytes| serde_json::from_slice(&bytes).map_err(|_| damaged(store)));
        Ok(Self {
            store,
            head: head.transpose()?.unwrap_or_default(),
        })
    }

    pub(super) fn save(&self) -> Result<()> {
        self.store
            .write_side_file(LOG_HEAD_FILE, JsonBuf::of(&self.head).text().as_bytes())
    }

    pub fn tree(&self) -> Result<StoredTree<'a>> {
        let tree = StoredTree::open(self.store, self.head.size)?;
        if tree.size() > 0 && tree.root(0..tree.size())?.to_base64() != self.head.root {
            return Err(damaged(self.store));
        }
        Ok(tree)
    }

    /// Fails unless the chain of `scan` passes through the last leaf of `tree`. It leaves `scan` there.
    pub fn check_ledger(&self, tree: &StoredTree<'_>, scan: &mut Scan) -> Result<()> {
        if scan.go_on_from(&tree.head_at(tree.size())?)? {
            return Ok(());
        }
        if scan.chain.pruned > tree.size() {
            return Err(damaged(self.store));
        }
        Err(self.contradiction(tree.size()))
    }

    /// The error for a ledger whose first `size` records are not the leaves of the tree.
    pub fn contradiction(&self, size: u64) -> Error {
        let records = count(size, "record");
        Error::new(format!(
            "THE LEDGER CONTRADICTS AN EARLIER CHECKPOINT: {} no longer has the {records} that it had, \
             so it was cut, rewritten or replaced",
            self.store
        ))
        .help("treat this as an incident: keep every file as it is, and find out what changed the ledger")
        .exit_with(ExitStatus::No)
    }

    /// Adds the ledger's new records to the tree. The caller must hold [`Lock::Tree`](crate::ledger::store::Lock::Tree).
    pub fn grow(&mut self) -> Result<StoredTree<'a>> {
        let mut tree = self.tree()?;
        let segments = self.store.closed_segments()?;
        let reader = self.store.try_read()?;
        let mut scan = Scan::new(reader.ok_or_else(|| self.contradiction(tree.size()))?);
        if scan.is_original()? {
            let error = Error::new("it was written by the TypeScript MetaMCP, and has no chain");
            return Err(error.at(self.store).help("the gateway sets it aside at its first call"));
        }
        if tree.size() > 0 && !has_every_segment(&segments, tree.size(), &mut scan)? {
            return Err(self.contradiction(tree.size()));
        }
        self.check_ledger(&tree, &mut scan)?;
        while let Some(record) = scan.next_record()? {
            if let Some(cut) = scan.chain.warning() {
                let help = "a tree needs every record, so start a new ledger, under a new origin";
                return Err(Error::new(cut).help(help));
            }
            tree.push(TreeHash::leaf(&record.hash).ok_or_else(|| damaged(self.store))?)?;
        }
        // If a crash took a record that a witness has cosigned, that witness would refuse this log for good.
        scan.reader.sync()?;
        if tree.size() > self.head.size {
            tree.save()?;
            self.head.size = tree.size();
            self.head.root = tree.root(0..tree.size())?.to_base64();
            self.save()?;
        }
        Ok(tree)
    }

    /// How many records have had a quorum.
    pub fn witnessed_size(&self) -> u64 {
        self.head.latest.as_ref().map_or(0, |latest| latest.size)
    }

    /// The checkpoints with one of these `sizes`, oldest first.
    pub fn checkpoints(&self, sizes: RangeInclusive<u64>) -> impl DoubleEndedIterator<Item = Result<KeptCheckpoint>> {
        let latest = self.head.latest.clone().filter(|latest| sizes.contains(&latest.size));
        let sizes = *sizes.start()..=self.witnessed_size().min(*sizes.end());
        let is_the_latest = |kept: &KeptCheckpoint| self.head.latest.as_ref().is_some_and(|it| it.note == kept.note);
        let earlier = checkpoints::with_sizes(self.store, sizes);
        earlier
            .filter(move |kept| !kept.as_ref().is_ok_and(is_the_latest))
            .chain(latest.map(Ok))
    }

    /// The first checkpoint whose tree holds the record `seq`. With `trust`, it is one that counts under that.
    pub fn first_to_hold(&self, seq: u64, trust: Option<&Trust>) -> Result<Option<KeptCheckpoint>> {
        first_that_counts(self.checkpoints(seq.saturating_add(1)..=u64::MAX), trust)
    }

    /// The last such checkpoint with one of these `sizes`.
    pub fn last_of(&self, sizes: RangeInclusive<u64>, trust: Option<&Trust>) -> Result<Option<KeptCheckpoint>> {
        first_that_counts(self.checkpoints(sizes).rev(), trust)
    }
}

impl StoredTree<'_> {
    /// The head of the chain after the first `size` records.
    pub fn head_at(&self, size: u64) -> Result<ChainHead> {
        let Some(last) = size.checked_sub(1) else {
            return Ok(ChainHead::default());
        };
        Ok(ChainHead {
            next_seq: size,
            hash: Digest::stated(hex::encode(self.root(last..size)?.0)),
        })
    }
}

/// Whether no segment is missing from the first `size` records, but for those that are pruned. The `closed` ones were listed
/// before `scan` began.
fn has_every_segment(closed: &[Range<u64>], size: u64, scan: &mut Scan) -> Result<bool> {
    scan.next_record()?;
    let last_end = closed.last().map(|last| last.end);
    let has_what_follows = match last_end.filter(|end| (scan.chain.pruned..size).contains(end)) {
        Some(end) => scan.skip_to(end)?.is_some(),
        None => true,
    };
    let have_no_gap = closed.array_windows().all(|[one, next]| one.end == next.start);
    Ok(scan.chain.missing() == 0 && have_no_gap && has_what_follows)
}

fn first_that_counts(
    mut checkpoints: impl Iterator<Item = Result<KeptCheckpoint>>,
    trust: Option<&Trust>,
) -> Result<Option<KeptCheckpoint>> {
    let found = checkpoints.find(|kept| kept.as_ref().map_or(true, |kept| kept.counts_for(trust)));
    found.transpose()
}
