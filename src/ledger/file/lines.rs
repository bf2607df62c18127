//! Reading one file of a ledger line by line, while gateways may be appending to it.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use time::UtcDateTime;

use super::handle::is_named;
use super::line::{may_be_torn, parse, trim};
use crate::core::error::{Error, Result};
use crate::core::json::Json;
use crate::core::limits::{KIB, LEDGER_LINE_BYTES};
use crate::core::timestamp::Timestamp;
use crate::disk;
use crate::ledger::store::ReadError;

const MAX_LINE_BYTES: u64 = (LEDGER_LINE_BYTES + "\r\n".len()) as u64;

pub struct LineReader {
    path: PathBuf,
    file: BufReader<File>,
    /// The file's size when it was last looked at. No line that starts later is given.
    pub size: u64,
    /// Where the next line starts.
    pub offset: u64,
    /// The line that was given last, and where it starts. A file that has the same line in the same place is the same
    /// ledger, whatever its inode.
    line: Vec<u8>,
    line_offset: u64,
    /// How many lines have been read. It is not known after a seek.
    line_number: Option<u64>,
    /// A line is read into this, and becomes `line` once it is known to be finished.
    spare: Vec<u8>,
}

impl LineReader {
    /// `None` if no file has the name.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let Some(file) = open_if_present(path)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            path: path.to_owned(),
            size: file_size(&file),
            file,
            offset: 0,
            line: Vec::new(),
            line_offset: 0,
            line_number: Some(0),
            spare: Vec::new(),
        }))
    }

    fn unreadable(&self, cause: &io::Error) -> Error {
        Error::io("read the ledger", &self.path, cause)
    }

    /// Reads the next line that is not blank into `line`, and says whether there was one.
    ///
    /// An unfinished last line is being written, or was torn. It is not given, and is tried again after a refresh.
    fn read_line(&mut self) -> io::Result<bool> {
        while self.offset < self.size {
            let start = self.offset;
            self.spare.clear();
            let length = self
                .file
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut self.spare)?;
            if may_be_torn(&self.spare) && parse(&self.spare).is_err() {
                self.file.seek(SeekFrom::Start(start))?;
                break;
            }
            self.offset += length as u64;
            self.line_number = self.line_number.map(|number| number + 1);
            if !trim(&self.spare).is_empty() {
                std::mem::swap(&mut self.line, &mut self.spare);
                self.line_offset = start;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn go_to(&mut self, offset: u64) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(offset))?;
        self.offset = offset;
        self.line.clear();
        self.line_offset = offset;
        self.line_number = (offset == 0).then_some(0);
        Ok(())
    }

    /// A binary search for the first record that is not `is_early`. It gives where that starts, and the `seq` of the record
    /// before it. Throughout, every record that starts before `low` is early.
    fn find(&mut self, is_early: impl Fn(u64, Json<'_>) -> bool) -> io::Result<(u64, Option<u64>)> {
        let mut low = 0;
        let mut high = self.size;
        let mut last_early = None;
        while low < high {
            let middle = low.midpoint(high);
            if middle == low {
                self.go_to(low)?;
            } else {
                self.go_to(middle - 1)?;
                self.offset += self.file.skip_until(b'\n')? as u64;
            }
            match self.next_record()? {
                Some((seq, line)) if is_early(seq, line) => {
                    low = self.offset;
                    last_early = Some(seq);
                }
                _ => high = middle,
            }
        }
        Ok((low, last_early))
    }

    /// The next line with its `seq`, if it has one.
    fn next_record(&mut self) -> io::Result<Option<(u64, Json<'_>)>> {
        if !self.read_line()? {
            return Ok(None);
        }
        // An editor may have saved the number as `7.0`.
        let line = parse(&self.line).ok();
        let seq = line.and_then(|line| line.get("seq")?.canonical().json.view().as_u64());
        Ok(seq.zip(line))
    }

    /// Whether the file is still as long as what was read, and has the line that was given last in the same place.
    fn holds_what_was_read(&mut self) -> io::Result<bool> {
        self.file.seek(SeekFrom::Start(self.line_offset))?;
        let mut found = Vec::new();
        self.file
            .by_ref()
            .take(self.line.len() as u64)
            .read_to_end(&mut found)?;
        self.file.seek(SeekFrom::Start(self.offset))?;
        Ok(found == self.line && file_size(&self.file) >= self.offset)
    }

    /// Takes in what has been written to its file since, and says whether that still holds what was read.
    pub fn grow(&mut self) -> Result<bool> {
        self.size = file_size(&self.file);
        self.holds_what_was_read().map_err(|cause| self.unreadable(&cause))
    }

    /// Goes to where `other` stands, and says whether this file holds what that one has read.
    pub fn take_over(&mut self, other: &Self) -> Result<bool> {
        self.offset = other.offset;
        self.line.clone_from(&other.line);
        self.line_offset = other.line_offset;
        self.line_number = other.line_number;
        self.holds_what_was_read().map_err(|cause| self.unreadable(&cause))
    }

    /// Whether its path still leads to the file that it reads.
    pub fn has_its_name(&self) -> bool {
        is_named(self.file.get_ref(), &self.path)
    }

    /// The `seq` in the file's first line, as the file is now. The reader stays where it is.
    pub fn first_seq(&mut self) -> Result<Option<u64>> {
        let place = (self.size, self.offset, self.line_offset, self.line_number);
        let line = std::mem::take(&mut self.line);
        self.size = file_size(&self.file);
        let first = self.go_to(0).and_then(|()| Ok(self.next_record()?.map(|(seq, _)| seq)));
        (self.size, self.offset, self.line_offset, self.line_number) = place;
        self.line = line;
        let returned = self.file.seek(SeekFrom::Start(self.offset));
        returned.and(first).map_err(|cause| self.unreadable(&cause))
    }

    /// Whether its first line is that of `other`. Both must stand at their start, and `other` stays there.
    pub fn starts_as(mut self, other: &mut Self) -> Result<bool> {
        let is_the_same = self.advance()? && other.advance()? && self.line == other.line;
        other.seek(0)?;
        Ok(is_the_same)
    }

    /// Moves on to the next line, and says whether there is one.
    pub fn advance(&mut self) -> Result<bool> {
        self.read_line().map_err(|cause| self.unreadable(&cause))
    }

    pub fn line(&self) -> Result<Json<'_>, ReadError> {
        parse(&self.line).map_err(|error| ReadError::Broken(self.broken(&error)))
    }

    pub fn seek(&mut self, seq: u64) -> Result<()> {
        let found = if seq == 0 {
            Ok((0, None))
        } else {
            self.find(|found, _| found < seq)
        };
        found
            .and_then(|(offset, _)| self.go_to(offset))
            .map_err(|cause| self.unreadable(&cause))
    }

    pub fn last_before(&mut self, time: UtcDateTime) -> Result<Option<u64>> {
        let found = self.find(|_, line| {
            let stamped = line.get_str("timestamp").and_then(|text| Timestamp::parse(&text));
            stamped.is_some_and(|stamped| stamped.time() < time)
        });
        found.map(|(_, seq)| seq).map_err(|cause| self.unreadable(&cause))
    }

    pub fn sync(&self) -> Result<()> {
        // Windows syncs only a file that is open for writing.
        let synced = if cfg!(windows) {
            File::options()
                .append(true)
                .open(&self.path)
                .and_then(|file| file.sync_data())
        } else {
            self.file.get_ref().sync_data()
        };
        synced.map_err(|cause| Error::io("sync", &self.path, &cause))
    }

    pub fn broken(&self, cause: &dyn Display) -> Error {
        let place = match self.line_number {
            Some(number) => format!("line {number}"),
            None => format!("byte {}", self.line_offset),
        };
        Error::new(format!("{} is broken at {place}: {cause}", self.path.display()))
            .help("keep it as it is, and find out what changed it")
    }
}

fn open_if_present(path: &Path) -> Result<Option<BufReader<File>>> {
    let opened = disk::if_present(File::open(path)).map_err(|cause| Error::io("read the ledger", path, &cause))?;
    let Some(file) = opened else { return Ok(None) };
    // A pipe has no size, and would pass for an empty ledger.
    if !file.metadata().is_ok_and(|metadata| metadata.is_file()) {
        let error = Error::new(format!(
            "cannot read the ledger {}: it is not a regular file",
            path.display()
        ));
        return Err(error.help("name the ledger's file, or save it to one first"));
    }
    Ok(Some(BufReader::with_capacity(256 * KIB, file)))
}

fn file_size(file: &BufReader<File>) -> u64 {
    file.get_ref().metadata().map_or(0, |metadata| metadata.len())
}
