//! What stands at the end of a ledger file. It is read backwards, so the cost is the same at any length.

use std::fs::File;
use std::io;

use super::read::{may_be_torn, parse, trim};
use super::record::{Chain, Sound, is_original};
use crate::limits::{KIB, LEDGER_LINE_BYTES};

/// The last record, where its hash is written, and where its text ends.
#[derive(Debug, Clone, Default)]
pub struct Head {
    pub chain: Chain,
    hash_at: u64,
    end: u64,
}

impl Head {
    /// The head that `line`, written at `offset`, makes.
    pub fn at(offset: u64, line: &[u8], chain: Chain) -> Self {
        let hash_at = offset + memchr::memmem::find(line, chain.head.as_bytes()).unwrap_or(0) as u64;
        Self { hash_at, end: offset + line.trim_ascii_end().len() as u64, chain }
    }

    /// Whether `file`, of `size` bytes, still has room for the whole record, and its hash in that place.
    pub fn stands_in(&self, file: &File, size: u64) -> bool {
        let mut found = [0; 64];
        self.chain.next == 0
            || size >= self.end
                && read_at(file, self.hash_at, &mut found).is_ok()
                && found == self.chain.head.as_bytes()
    }
}

pub enum Tail {
    /// It ends with a record, or has none. `open` if the last line end is missing.
    Whole { head: Head, open: bool },
    /// Half a line follows the last record, from the offset `from`.
    Torn { head: Head, from: u64 },
    /// The unchained ledger of the TypeScript MetaMCP.
    Original,
    /// Its last whole line is not a record, which no crash explains.
    Damaged(String),
}

pub fn inspect(file: &File, size: u64) -> io::Result<Tail> {
    let (mut end, mut torn) = (size, None);
    let (mut head, mut open) = (Head::default(), false);
    while end > 0 {
        let (start, line) = line_before(file, end)?;
        let record = parse(&line).and_then(Sound::new).and_then(|sound| Ok(Chain::after(&sound.record()?)));
        match record {
            Ok(chain) => {
                (head, open) = (Head::at(start, &line, chain), end == size && !line.ends_with(b"\n"));
                break;
            }
            Err(_) if trim(&line).is_empty() => {}
            Err(_) if starts_as_original(file, size)? => return Ok(Tail::Original),
            Err(_) if may_be_torn(&line) => torn = Some(start),
            Err(error) => return Ok(Tail::Damaged(error.message)),
        }
        end = start;
    }
    Ok(torn.map_or(Tail::Whole { head: head.clone(), open }, |from| Tail::Torn { head, from }))
}

/// The line that ends at `end`, and where it starts. A line past the limit is given in part.
fn line_before(file: &File, end: u64) -> io::Result<(u64, Vec<u8>)> {
    let mut window = 4 * KIB;
    loop {
        let start = end.saturating_sub(window as u64);
        let mut bytes = vec![0; usize::try_from(end - start).unwrap_or(window)];
        read_at(file, start, &mut bytes)?;
        match bytes.split_last().and_then(|(_, before)| memchr::memrchr(b'\n', before)) {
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
