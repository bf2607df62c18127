//! What stands at the end of a ledger file. It is read backwards, so the cost is the same at any length.

use std::fs::File;
use std::io;

use super::line::{may_be_torn, parse, trim};
use crate::core::chain::{ChainHead, SealedRecord};
use crate::core::limits::{KIB, LEDGER_LINE_BYTES};
use crate::ledger::batch::Batch;
use crate::ledger::original::is_original;

/// The last record: the head that it makes, where its hash is written, and where its text ends.
#[derive(Debug, Clone, Default)]
pub struct LastRecord {
    pub head: ChainHead,
    hash_offset: u64,
    end_offset: u64,
}

impl LastRecord {
    /// The last record of a `batch` that has been written at `offset`.
    pub fn of_batch(offset: u64, batch: &Batch) -> Self {
        Self::ending(
            offset,
            batch.lines().as_bytes(),
            batch.hash_offset(),
            batch.end().clone(),
        )
    }

    /// The record in a `line` that starts at `offset`, and leads to `head`.
    fn of_line(offset: u64, line: &[u8], head: ChainHead) -> Self {
        let hash_at = memchr::memmem::rfind(line, head.hash.as_str().as_bytes()).unwrap_or(0);
        Self::ending(offset, line, hash_at, head)
    }

    fn ending(offset: u64, lines: &[u8], hash_at: usize, head: ChainHead) -> Self {
        Self {
            hash_offset: offset + hash_at as u64,
            end_offset: offset + lines.trim_ascii_end().len() as u64,
            head,
        }
    }

    /// The record that leads to `head`, in the segment before this file.
    pub fn before_the_file(head: ChainHead) -> Self {
        Self {
            head,
            ..Self::default()
        }
    }

    /// Whether `file`, of `size` bytes, is still long enough for the whole record, and has its hash in that place.
    pub fn is_still_in(&self, file: &File, size: u64) -> bool {
        if self.end_offset == 0 {
            return true;
        }
        let mut found = [0; 64];
        size >= self.end_offset
            && read_at(file, self.hash_offset, &mut found).is_ok()
            && found == self.head.hash.as_str().as_bytes()
    }
}

pub enum Tail {
    /// It ends with a record, or has none.
    Whole { last: LastRecord, lacks_line_end: bool },
    /// Half a line follows the last record, from `offset`.
    Torn { last: LastRecord, offset: u64 },
    /// The unchained ledger of the TypeScript MetaMCP.
    Original,
    /// Its last whole line is not a record, which no crash explains.
    Damaged(String),
}

pub fn inspect(file: &File, size: u64) -> io::Result<Tail> {
    let mut end = size;
    let mut torn_offset = None;
    let mut last = LastRecord::default();
    let mut lacks_line_end = false;
    while end > 0 {
        let (start, line) = line_before(file, end)?;
        match head_after(&line) {
            Ok(head) => {
                last = LastRecord::of_line(start, &line, head);
                lacks_line_end = end == size && !line.ends_with(b"\n");
                break;
            }
            Err(_) if trim(&line).is_empty() => {}
            Err(_) if starts_as_original(file, size)? => return Ok(Tail::Original),
            Err(_) if may_be_torn(&line) => torn_offset = Some(start),
            Err(why) => return Ok(Tail::Damaged(why)),
        }
        end = start;
    }
    Ok(match torn_offset {
        Some(offset) => Tail::Torn { last, offset },
        None => Tail::Whole { last, lacks_line_end },
    })
}

/// The record's type is not looked at, so that a gateway can append after the records of a later release.
fn head_after(line: &[u8]) -> Result<ChainHead, String> {
    let json = parse(line).map_err(|error| error.to_string())?;
    let record = SealedRecord::read(json).map_err(|error| error.to_string())?;
    Ok(ChainHead::after(&record))
}

/// The line that ends at `end`, and where it starts. A line past the limit is given in part.
fn line_before(file: &File, end: u64) -> io::Result<(u64, Vec<u8>)> {
    let mut window = 4 * KIB;
    loop {
        let start = end.saturating_sub(window as u64);
        let mut bytes = vec![0; usize::try_from(end - start).unwrap_or(window)];
        read_at(file, start, &mut bytes)?;
        match bytes
            .split_last()
            .and_then(|(_, before)| memchr::memrchr(b'\n', before))
        {
            Some(line_end) => return Ok((start + line_end as u64 + 1, bytes.split_off(line_end + 1))),
            None if start == 0 || window > LEDGER_LINE_BYTES => return Ok((start, bytes)),
            None => window = (window * 8).min(LEDGER_LINE_BYTES + KIB),
        }
    }
}

fn starts_as_original(file: &File, size: u64) -> io::Result<bool> {
    let mut start = vec![0; usize::try_from(size).unwrap_or(usize::MAX).min(1024 * KIB)];
    read_at(file, 0, &mut start)?;
    let first = start.split(|byte| *byte == b'\n').find(|line| !trim(line).is_empty());
    Ok(first.is_some_and(|line| parse(line).is_ok_and(is_original)))
}

#[cfg(unix)]
fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Read::read_exact(&mut file, bytes)
}
