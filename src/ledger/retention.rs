//! Closing a segment, and pruning the oldest ones.
//!
//! A prune stores all that must outlive the records before it writes [`Pruned`], and deletes nothing until then. So after a kill
//! the ledger is whole, with those records or without them.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use time::UtcDateTime;

use super::content::Kept;
use super::export::verified_manifest;
use super::history::Fold;
use super::policies::stated_policy;
use super::pruned::{PRUNED_FILE, Pruned};
use super::requests::Requests;
use super::scan::Scan;
use super::sequencer::Sequencer;
use super::store::{Lock, Store, StoreError};
use super::tlog::{Log, StoredTree};
use crate::core::bundle::manifest::Manifest;
use crate::core::chain::SealedRecord;
use crate::core::digest::Digest;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::json::{Json, JsonBuf};

/// Closes the present segment, and gives its records' numbers. `None` if it has none.
pub async fn rotate(store: Arc<dyn Store>) -> Result<Option<Range<u64>>> {
    store.read()?;
    let unwritten = |cause: StoreError| cause.writing_to(&*store);
    Sequencer::new(store.clone()).check().await.map_err(unwritten)?;
    store.begin_turn().await.map_err(unwritten)?.close_segment()
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Prune {
    /// How many were deleted.
    pub segments: u64,
    pub records: u64,
    /// The `seq` of the first record that is left.
    pub first: u64,
    /// Why the next segment stays.
    pub kept_because: Need,
    /// How many of the deleted decisions have salted digests, and so may still have content.
    pub with_content: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    #[default]
    NotClosed,
    NotExported,
    TooRecent,
    OpenRequest,
    TallyWindow,
}

/// What must be kept of one segment.
#[derive(Default)]
struct Remains {
    policies: Vec<(Digest, SealedRecord)>,
    /// The `seq` of each decision that has salted digests, and the name of its content.
    content: Vec<(u64, Digest)>,
}

impl Prune {
    /// Deletes the oldest segments that are wholly stamped `before` that time, that the `exported` bundles hold, and that
    /// nothing needs.
    pub async fn run(store: Arc<dyn Store>, before: UtcDateTime, exported: &[&Path]) -> Result<Self> {
        store.read()?;
        let oldest_request = Requests::of(store.clone())
            .open()
            .await?
            .first()
            .map(|request| request.id);
        let store = &*store;
        let bundles = exported.iter().map(|path| Ok((*path, verified_manifest(path)?)));
        let bundles = bundles.collect::<Result<Vec<_>>>()?;
        let _lock = store.lock(Lock::Prune)?;
        let segments = store.closed_segments()?;
        // The tree is built even for a ledger with no witness as yet, since it cannot be once the records are gone.
        let tree_lock = store.lock(Lock::Tree)?;
        let mut log = Log::open(store)?;
        let tree = log.grow()?;
        drop(tree_lock);

        let mut scan = Scan::new(store.read()?);
        let exported_to = exported_to(scan.chain.pruned, bundles, &tree)?;
        let mut fold = Fold::at_the_start(store, &*scan.reader)?;
        let mut policies = scan.reader.pruned().map(|it| it.policies.clone()).unwrap_or_default();
        let mut prune = Self {
            first: scan.chain.pruned,
            ..Self::default()
        };
        for segment in segments {
            let remains = if segment.end > exported_to {
                Err(Need::NotExported)
            } else if oldest_request.is_some_and(|id| id < segment.end) {
                Err(Need::OpenRequest)
            } else {
                Remains::of(segment.end, &mut scan, &mut fold, before)?
            };
            let remains = match remains {
                Ok(remains) => remains,
                Err(need) => {
                    prune.kept_because = need;
                    break;
                }
            };
            if scan.chain.end != tree.head_at(segment.end)? {
                return Err(log.contradiction(segment.end));
            }
            remains.keep(store, &mut policies)?;
            let pruned = Pruned {
                ledger: tree.head_at(1)?.hash,
                first: segment.end,
                prev: scan.chain.end.hash.clone(),
                policies: policies.clone(),
            };
            store.write_side_file(PRUNED_FILE, JsonBuf::of(&pruned).text().as_bytes())?;
            prune.segments += 1;
            prune.records += segment.end - segment.start;
            prune.first = segment.end;
            prune.with_content += remains.content.len() as u64;
        }
        store.delete_pruned()?;
        Ok(prune)
    }
}

impl Remains {
    /// Reads up to the record `end_seq`. It gives why those records are needed, if they are.
    fn of(end_seq: u64, scan: &mut Scan, fold: &mut Fold, before: UtcDateTime) -> Result<Result<Self, Need>> {
        let mut remains = Self::default();
        while scan.chain.end.next_seq < end_seq
            && let Some(record) = scan.next_record()?
        {
            if record.timestamp.time() >= before {
                return Ok(Err(Need::TooRecent));
            }
            fold.take(record.json());
            if let [Some(_), Some(call)] = record.json().pick(["salted", "argsDigest"]) {
                remains
                    .content
                    .extend(Json::as_str(call).map(|call| (record.seq, Digest::stated(call))));
            }
            remains
                .policies
                .extend(stated_policy(&record).map(|policy| (policy, record)));
        }
        if fold.counts_any_call(UtcDateTime::now()) {
            return Ok(Err(Need::TallyWindow));
        }
        Ok(Ok(remains))
    }

    /// `kept` are the policies that have been kept so far.
    fn keep(&self, store: &dyn Store, kept: &mut Vec<Digest>) -> Result<()> {
        for (policy, record) in &self.policies {
            if !kept.contains(policy) {
                store.write_side_file(&Pruned::policy_file(policy), record.json().text().as_bytes())?;
                kept.push(policy.clone());
            }
        }
        self.content
            .iter()
            .try_for_each(|(seq, call)| Kept::note_pruned(store, call, *seq))
    }
}

/// How far the `bundles` hold the ledger's records with no gap, from the record `first` on.
fn exported_to(first: u64, mut bundles: Vec<(&Path, Manifest)>, tree: &StoredTree<'_>) -> Result<u64> {
    bundles.sort_by_key(|(_, manifest)| manifest.first);
    let mut end = first;
    for (path, manifest) in bundles {
        if manifest.end_seq() > tree.size() || tree.head_at(manifest.end_seq())? != manifest.end() {
            let error = Error::new("its records are not this ledger's, so nothing is pruned").at(path.display());
            return Err(error.help("name only bundles of this ledger").exit_with(ExitStatus::No));
        }
        if manifest.first <= end {
            end = end.max(manifest.end_seq());
        }
    }
    Ok(end)
}
