//! Reading a ledger line by line, while gateways may be appending to it.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::record::Sound;
use crate::error::{Error, Result};
use crate::files::BOM;
use crate::json::Json;
use crate::limits::{KIB, LEDGER_LINE_BYTES, MIB};

pub struct Lines {
    path: PathBuf,
    reader: BufReader<File>,
    line: Vec<u8>,
    /// The number of the line last given, from 1.
    pub number: u64,
    /// Where the next line starts.
    pub offset: u64,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => Error::new(format!("there is no ledger at {}", path.display()))
                .help("a gateway makes it at its first call; name another with --config or --ledger"),
            _ => Error::io("read the ledger", path, &cause),
        })?;
        Ok(Self {
            path: path.to_owned(),
            reader: BufReader::with_capacity(256 * KIB, file),
            line: Vec::new(),
            number: 0,
            offset: 0,
        })
    }

    /// The file's size now.
    pub fn size(&self) -> u64 {
        self.reader.get_ref().metadata().map_or(0, |metadata| metadata.len())
    }

    /// Goes back to a line that started at `offset`, after `number` others.
    pub fn rewind(&mut self, offset: u64, number: u64) -> Result<()> {
        (self.offset, self.number) = (offset, number);
        self.reader
            .seek(SeekFrom::Start(offset))
            .map(drop)
            .map_err(|cause| Error::io("read the ledger", &self.path, &cause))
    }

    /// The next line that is not blank. One that is not JSON is a negative error that names it.
    ///
    /// An unfinished last line is being written, or was torn. It is not given, and a later call tries it again.
    pub fn next_line(&mut self) -> Result<Option<Json<'_>>> {
        loop {
            self.line.clear();
            let mut bounded = self.reader.by_ref().take(LEDGER_LINE_BYTES as u64 + "\r\n".len() as u64);
            let length = bounded
                .read_until(b'\n', &mut self.line)
                .map_err(|cause| Error::io("read the ledger", &self.path, &cause))?;
            if may_be_torn(&self.line) && parse(&self.line).is_err() {
                return self.rewind(self.offset, self.number).map(|()| None);
            }
            self.offset += length as u64;
            self.number += 1;
            if !trim(&self.line).is_empty() {
                return parse(&self.line).map(Some).map_err(|error| self.broken(error));
            }
        }
    }

    /// The next record, if it is sound by itself. Whether it follows the one before is for a [`Chain`](super::Chain).
    pub fn next_sound(&mut self) -> Result<Option<Sound>> {
        self.next_line()?.map(Sound::new).transpose().map_err(|error| self.broken(error))
    }

    /// `error`, as a fault of the line last given.
    pub fn broken(&self, error: Error) -> Error {
        let place = format!("{} is broken at line {}", self.path.display(), self.number);
        error.at(place).help("keep it as it is, and find out what changed it").negative()
    }
}

pub(super) fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM.as_bytes()).unwrap_or(line).trim_ascii()
}

/// Whether `line` could be the start of one that a gateway writes. Those never hold a CR.
pub(super) fn may_be_torn(line: &[u8]) -> bool {
    !line.ends_with(b"\n") && line.len() <= LEDGER_LINE_BYTES && !trim(line).contains(&b'\r')
}

pub(super) fn parse(line: &[u8]) -> Result<Json<'_>> {
    if trim(line).len() > LEDGER_LINE_BYTES {
        return Err(Error::new(format!("the line is over the limit of {} MiB", LEDGER_LINE_BYTES / MIB)));
    }
    let text = str::from_utf8(trim(line)).map_err(|_| Error::new("the line is not UTF-8 text"))?;
    Json::parse(text).map_err(|invalid| match text.contains('\r') {
        true => Error::new("a line ends in CR alone, not in LF or CRLF"),
        false => Error::new(invalid),
    })
}
