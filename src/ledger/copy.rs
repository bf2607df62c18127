//! Copying a ledger to another store, with all that is kept beside it.
//!
//! The source is only read. The target must be empty, or hold the start of the same chain. So a copy that was cut short can be
//! run again, and a second run adds only what is new.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;

use super::batch::Batch;
use super::pruned::{PRUNED_FILE, PRUNED_FOLDER};
use super::scan::Scan;
use super::store::{Store, StoreError, Turn};
use super::tlog::{LOG_FOLDER, LOG_HEAD_FILE};
use crate::core::chain::{ChainHead, SealedRecord};
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::json::JsonBuf;
use crate::core::limits::KIB;
use crate::core::record::RecordType;

/// A database ends a turn whose batch takes seconds to arrive, so this suits a slow link too.
const BATCH_BYTES: usize = 256 * KIB;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Copied {
    /// How many were added to the target.
    pub records: u64,
    /// The hash of the last record that both now have.
    pub head: Digest,
    /// How many calls have kept content.
    pub with_content: usize,
    /// The length of an unfinished last line, which is left out.
    pub unfinished_bytes: u64,
}

/// `open_target` is called more than once, since a store does not expect its start to move.
pub async fn copy(source: &dyn Store, open_target: impl Fn() -> Arc<dyn Store>) -> Result<Copied> {
    // A tree must never have more leaves than its ledger has records, so its head is read first and written last.
    let log_head = source.read_side_file(LOG_HEAD_FILE)?;
    let mut scan = Scan::new(source.read()?);
    check_is_whole(source, &mut scan)?;

    let target = open_target();
    let mut start = begin_turn(&*target).await?.head().clone();
    let is_new = start.next_seq == 0;
    if !is_new && !scan.go_on_from(&start)? {
        let error = Error::new(format!(
            "{target} holds other records than {source}, so nothing is copied"
        ));
        return Err(error.help("copy to an empty ledger"));
    }
    if is_new && !target.content().list()?.is_empty() {
        let error = Error::new(format!(
            "{target} has no records, but has the kept content of an earlier ledger"
        ));
        return Err(error.help("move that aside too, or copy to another place"));
    }
    if let Some(pruned) = scan.reader.pruned().filter(|_| is_new) {
        copy_side_files(source, &*target, PRUNED_FOLDER, PRUNED_FILE)?;
        target.write_side_file(PRUNED_FILE, JsonBuf::of(pruned).text().as_bytes())?;
        start = pruned.head();
    }

    let target = open_target();
    let end = copy_records(source, &mut scan, &*target, start.clone()).await?;
    let with_content = copy_content(source, &*target)?;
    copy_held_arguments(source, &*target)?;
    if let Some(log_head) = log_head {
        copy_side_files(source, &*target, LOG_FOLDER, LOG_HEAD_FILE)?;
        target.write_side_file(LOG_HEAD_FILE, &log_head)?;
    }
    Ok(Copied {
        records: end.next_seq - start.next_seq,
        head: end.hash,
        with_content,
        unfinished_bytes: scan.unfinished_bytes(),
    })
}

fn check_is_whole(source: &dyn Store, scan: &mut Scan) -> Result<()> {
    if scan.is_original()? {
        let error = Error::new("it was written by the TypeScript MetaMCP, and has no chain");
        return Err(error.at(source).help("keep it as it is, and start a new ledger"));
    }
    scan.next_record()?;
    if let Some(cut) = scan.chain.warning() {
        return Err(Error::new(cut).at(source).help("export it, and start a new ledger"));
    }
    scan.rewind()
}

async fn begin_turn(target: &dyn Store) -> Result<Box<dyn Turn>> {
    let turn = target.begin_turn().await.map_err(|cause| cause.writing_to(target))?;
    if !turn.recoveries().is_empty() {
        let error = Error::new(format!(
            "{target} is neither empty nor a sound ledger, so nothing is copied"
        ));
        return Err(error.help("move it aside, or copy to another place"));
    }
    Ok(turn)
}

/// Appends the rest of `scan` after `head`, and gives the head that this leads to.
async fn copy_records(
    source: &dyn Store,
    scan: &mut Scan,
    target: &dyn Store,
    mut head: ChainHead,
) -> Result<ChainHead> {
    let unwritten = |cause: StoreError| cause.writing_to(target);
    loop {
        let mut batch = Batch::after(head);
        let mut has_an_erasure = false;
        while batch.lines().len() < BATCH_BYTES
            && let Some(line) = scan.reader.next_line()?
        {
            let line = line.to_buf();
            let record = SealedRecord::read(line.view()).map_err(|error| scan.broken(&error))?;
            scan.chain.advance(&record).map_err(|error| scan.broken(&error))?;
            has_an_erasure |= matches!(record.record_type, Ok(RecordType::Erasure));
            batch.push_sealed(line.text(), &record);
        }
        if has_an_erasure {
            discard_erased(source, target)?;
        }
        head = batch.end().clone();
        if batch.lines().is_empty() {
            target.sync().await.map_err(unwritten)?;
            return Ok(head);
        }
        begin_turn(target).await?.append(&batch).await.map_err(unwritten)?;
    }
}

/// What an earlier run has copied, and the source has erased since, is erased from the target too.
fn discard_erased(source: &dyn Store, target: &dyn Store) -> Result<()> {
    let mut erased = target.content().list()?;
    if !erased.is_empty() {
        let kept: HashSet<_> = source.content().list()?.into_iter().collect();
        erased.retain(|call| !kept.contains(call));
    }
    let held = source.held_arguments().list()?;
    for ended in target.held_arguments().list()?.iter().filter(|it| !held.contains(it)) {
        target.held_arguments().discard(ended)?;
    }
    target.content().discard(&erased)
}

/// Content only grows, so of a call that an earlier run has copied, only the rest is added.
fn copy_content(source: &dyn Store, target: &dyn Store) -> Result<usize> {
    let (source, target) = (source.content(), target.content());
    let mut copied = 0;
    for call in source.list()? {
        let Some(text) = source.read(&call)? else { continue };
        match target.read(&call)?.map(|known| text.strip_prefix(&known)) {
            None => target.keep(&call, &text)?,
            Some(Some("")) => {}
            Some(Some(rest)) => target.add(&call, rest)?,
            // Of two lines of one kind, the later counts.
            Some(None) => target.add(&call, &text)?,
        }
        copied += 1;
    }
    Ok(copied)
}

fn copy_held_arguments(source: &dyn Store, target: &dyn Store) -> Result<()> {
    let (source, target) = (source.held_arguments(), target.held_arguments());
    for held in source.list()? {
        if let Some(text) = source.read(&held)? {
            target.keep(&held, &text)?;
        }
    }
    Ok(())
}

/// Copies those in `folder`, but for its `head`. A name that no gateway gives is left out, since it could be any path.
fn copy_side_files(source: &dyn Store, target: &dyn Store, folder: &str, head: &str) -> Result<()> {
    let is_plain = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
    };
    for name in source.side_files(folder)? {
        if name != head
            && name.split('/').all(is_plain)
            && let Some(bytes) = source.read_side_file(&name)?
        {
            target.write_side_file(&name, &bytes)?;
        }
    }
    Ok(())
}
