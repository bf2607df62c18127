//! Closing a segment, and pruning the oldest records: by segments in a file, and one by one in a database.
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
use crate::core::chain::{ChainHead, SealedRecord};
use crate::core::digest::Digest;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::json::{Json, JsonBuf};

/// Where there are no segments, what must be kept of so many records is stored in one step.
const RECORDS_IN_A_STEP: u64 = 10_000;

/// Closes the present segment, and gives its records' numbers. `None` if it has none.
pub async fn rotate(store: Arc<dyn Store>) -> Result<Option<Range<u64>>> {
    if !store.has_segments() {
        let error = Error::new(format!("{store} is a database, which has no segments"));
        return Err(error.help("`metamcp ledger prune` works on it as it is"));
    }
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
    /// Why that record, or its segment, stays.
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

/// What must be kept of a run of records that nothing needs.
struct Remains {
    /// The head after the last of them.
    end: ChainHead,
    /// Why the next record is needed, if that is where the run ends.
    need: Option<Need>,
    policies: Vec<(Digest, SealedRecord)>,
    /// The `seq` of each decision that has salted digests, and the name of its content.
    content: Vec<(u64, Digest)>,
}

impl Prune {
    /// Deletes the oldest records that are stamped `before` that time, that the `exported` bundles hold, and that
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
        let mut steps = store.closed_segments()?;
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
        if !store.has_segments() {
            steps = steps_between(prune.first, exported_to.min(oldest_request.unwrap_or(u64::MAX)));
        }
        for step in steps {
            if step.end > exported_to {
                prune.kept_because = Need::NotExported;
                break;
            }
            if oldest_request.is_some_and(|id| id < step.end) {
                prune.kept_because = Need::OpenRequest;
                break;
            }
            let remains = Remains::of(step.end, &mut scan, &mut fold, before)?;
            let end = if remains.need.is_some() {
                remains.end.next_seq
            } else {
                step.end
            };
            // A segment goes whole or not at all.
            if remains.need.is_none() || !store.has_segments() && end > step.start {
                if remains.end != tree.head_at(end)? {
                    return Err(log.contradiction(end));
                }
                remains.keep(store, &mut policies)?;
                let pruned = Pruned {
                    ledger: tree.head_at(1)?.hash,
                    first: end,
                    prev: remains.end.hash.clone(),
                    policies: policies.clone(),
                };
                store.write_side_file(PRUNED_FILE, JsonBuf::of(&pruned).text().as_bytes())?;
                prune.segments += u64::from(store.has_segments());
                prune.records += end - step.start;
                prune.first = end;
                prune.with_content += remains.content.len() as u64;
            }
            if let Some(need) = remains.need {
                prune.kept_because = need;
                break;
            }
        }
        store.delete_pruned()?;
        Ok(prune)
    }
}

impl Remains {
    /// Reads up to the record `end_seq`, or to an earlier one that is needed.
    fn of(end_seq: u64, scan: &mut Scan, fold: &mut Fold, before: UtcDateTime) -> Result<Self> {
        let now = UtcDateTime::now();
        let mut remains = Self {
            end: scan.chain.end.clone(),
            need: None,
            policies: Vec::new(),
            content: Vec::new(),
        };
        while remains.end.next_seq < end_seq
            && let Some(record) = scan.next_record()?
        {
            fold.take(record.json());
            if record.timestamp.time() >= before {
                remains.need = Some(Need::TooRecent);
                break;
            }
            if fold.drain_counts_any_call(now) {
                remains.need = Some(Need::TallyWindow);
                break;
            }
            remains.end = ChainHead::after(&record);
            if let [Some(_), Some(call)] = record.json().pick(["salted", "argsDigest"]) {
                remains
                    .content
                    .extend(Json::as_str(call).map(|call| (record.seq, Digest::stated(call))));
            }
            remains
                .policies
                .extend(stated_policy(&record).map(|policy| (policy, record)));
        }
        Ok(remains)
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

/// The records from `first` up to `limit` in steps, and then the one at `limit`, which shows why no more can go.
fn steps_between(first: u64, limit: u64) -> Vec<Range<u64>> {
    let starts = (first..limit).step_by(RECORDS_IN_A_STEP as usize);
    let steps = starts.map(|start| start..limit.min(start + RECORDS_IN_A_STEP));
    steps.chain(std::iter::once(limit..limit + 1)).collect()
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
