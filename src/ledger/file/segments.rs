//! The closed segments of a ledger. Each is a file that is named for the `seq` of its first record, and never changes.
//!
//! To close a segment, the ledger's file gets that second name, and then an empty file takes its first. So the ledger's name
//! always leads to a file, and a kill between the two steps leaves only a second name, which readers pass over.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::beside::{Access, Beside};
use super::handle::is_named;
use super::lines::LineReader;
use super::tail::{self, Tail};
use crate::core::chain::ChainHead;
use crate::core::error::{Error, Result};
use crate::disk;
use crate::ledger::pruned::{PRUNED_FILE, Pruned};

const FOLDER: &str = "segments";

pub struct Segment {
    pub first: u64,
    pub bytes: u64,
    path: PathBuf,
}

/// What lies before the ledger's open file.
pub struct Segments {
    pub pruned: Option<Pruned>,
    /// Oldest first.
    pub closed: Vec<Segment>,
}

impl Segment {
    pub fn end(&self) -> Result<ChainHead> {
        let path = &self.path;
        let tail = File::open(path).and_then(|file| tail::inspect(&file, file.metadata()?.len()));
        match tail.map_err(|cause| Error::io("read", path, &cause))? {
            Tail::Whole { last, .. } if last.head.next_seq > 0 => Ok(last.head),
            _ => Err(Error::new(format!("{} does not end with a record", path.display())).help("restore it")),
        }
    }

    pub fn read(&self) -> Result<LineReader> {
        LineReader::open(&self.path)?.ok_or_else(|| {
            Error::new(format!("{} was deleted while the ledger was read", self.path.display()))
                .help("if it was pruned, try again")
        })
    }
}

impl Segments {
    /// A segment is deleted only once it counts as pruned, so reading in this order misses none.
    pub fn list(beside: &Beside) -> Result<Self> {
        let mut closed = files(beside)?;
        let pruned = read_pruned(beside)?;
        closed.retain(|segment| pruned.as_ref().is_none_or(|pruned| segment.first >= pruned.first));
        Ok(Self { pruned, closed })
    }

    pub fn is_empty(&self) -> bool {
        self.closed.is_empty() && self.pruned.is_none()
    }

    /// Leaves out all that does not come before `open`, which is the file that had the ledger's name before they were listed.
    ///
    /// That file may have been closed since, and then it is among them. Otherwise they are of another chain, and this says so.
    pub fn keep_before(&mut self, open: &mut LineReader) -> Result<bool> {
        let Some(first) = open.first_seq()? else {
            return Ok(false);
        };
        let later = self
            .closed
            .split_off(self.closed.partition_point(|segment| segment.first < first));
        let was_pruned_further = self.pruned.take_if(|pruned| pruned.first > first).is_some();
        open.grow()?;
        match later.first() {
            Some(segment) => Ok(!segment.read()?.starts_as(open)?),
            None => Ok(was_pruned_further),
        }
    }

    /// How many records have been pruned.
    pub fn pruned_records(&self) -> u64 {
        self.pruned.as_ref().map_or(0, |pruned| pruned.first)
    }

    /// The head that the open file follows.
    pub fn end(&self) -> Result<ChainHead> {
        let after_the_pruned = || Ok(self.pruned.as_ref().map(Pruned::head).unwrap_or_default());
        self.closed.last().map_or_else(after_the_pruned, Segment::end)
    }

    /// Whether the chain has passed through `head`. Of a pruned record, only the place is known.
    pub fn hold(&self, head: &ChainHead) -> Result<bool> {
        let Some(segment) = self.closed.iter().rfind(|segment| segment.first < head.next_seq) else {
            return Ok(head.next_seq <= self.pruned_records() && self.pruned.is_some());
        };
        let mut lines = segment.read()?;
        lines.seek(head.next_seq - 1)?;
        let hash = lines.advance()?.then(|| lines.line().ok()?.get_str("hash")).flatten();
        Ok(hash.as_deref() == Some(head.hash.as_str()))
    }
}

/// Closes the ledger's `file`, which is locked and synced, and gives the `seq` of its first record. `None` if it has none.
pub fn close(beside: &Beside, file: &File) -> Result<Option<u64>> {
    let lines = LineReader::open(&beside.ledger)?;
    let Some(first) = lines.map(|mut lines| lines.first_seq()).transpose()?.flatten() else {
        return Ok(None);
    };
    let segment = beside.path(&format!("{FOLDER}/{first:016}.jsonl"));
    let steps = || -> io::Result<()> {
        let ledger = fs::canonicalize(&beside.ledger)?;
        beside.create_folder(disk::parent(&segment), Access::AsTheLedger)?;
        if !is_named(file, &segment) {
            fs::hard_link(&ledger, &segment)?;
        }
        disk::sync_name(&segment)?;
        beside.replace(&ledger, b"")
    };
    match steps() {
        Ok(()) => Ok(Some(first)),
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            let error = Error::io("write", &segment, &cause);
            Err(error.help("it is of another chain, or is an old copy; move it aside"))
        }
        Err(cause) => Err(Error::io("write", &segment, &cause)),
    }
}

/// Deletes the segments that count as pruned.
pub fn delete_pruned(beside: &Beside) -> Result<()> {
    let first_kept = read_pruned(beside)?.map_or(0, |pruned| pruned.first);
    for Segment { path, .. } in files(beside)?.iter().filter(|segment| segment.first < first_kept) {
        let deleted = fs::remove_file(path).and_then(|()| disk::sync_name(path));
        deleted.map_err(|cause| Error::io("delete", path, &cause))?;
    }
    Ok(())
}

fn files(beside: &Beside) -> Result<Vec<Segment>> {
    let segment = |(name, path): (String, PathBuf)| {
        Some(Segment {
            first: name.strip_suffix(".jsonl")?.parse().ok()?,
            bytes: path.metadata().ok()?.len(),
            path,
        })
    };
    let listed = disk::list_if_present(&beside.path(FOLDER))?;
    let mut segments: Vec<_> = listed.into_iter().filter_map(segment).collect();
    segments.sort_by_key(|segment| segment.first);
    Ok(segments)
}

fn read_pruned(beside: &Beside) -> Result<Option<Pruned>> {
    let parse = |bytes: Vec<u8>| {
        Pruned::parse(&bytes).map_err(|error| error.at(beside.path(PRUNED_FILE).display()).help("restore it"))
    };
    beside.read(PRUNED_FILE)?.map(parse).transpose()
}
