//! Reading a ledger's rows to its end, and following it from there.

use std::path::Path;
use std::time::Duration;

use time::UtcDateTime;

use super::join::Join;
use super::row::{Entry, Row};
use crate::error::{Error, Result};
use crate::json::{Json, sha256_hex};
use crate::ledger::read::Lines;
use crate::ledger::record::{Chain, FileChain, Sound, is_original};

const POLL: Duration = Duration::from_millis(200);
/// A file that is no ledger has a fault on every line.
const FAULTS_TOLD: u64 = 10;

pub trait Sink {
    fn row(&mut self, row: &Row) -> Result<()>;
    /// Something that the reader should know, and that is no attempt.
    fn remark(&mut self, remark: &str);
    /// Nothing more is at hand for now.
    fn flush(&mut self) -> Result<()>;
}

/// It reads on past a broken line, since the log is where someone looks after a fault.
pub struct Reader<'a> {
    path: &'a Path,
    sink: &'a mut dyn Sink,
    join: Join,
    chain: FileChain,
    last: Option<LastLine>,
    faults: u64,
}

/// The line last read. A file that has the same line in the same place is the same ledger, whatever its inode.
struct LastLine {
    offset: u64,
    digest: String,
}

impl<'a> Reader<'a> {
    pub fn new(path: &'a Path, sink: &'a mut dyn Sink) -> Self {
        Self { path, sink, join: Join::default(), chain: FileChain::default(), last: None, faults: 0 }
    }

    /// Gives every row, and says how many lines were broken.
    pub fn read(mut self) -> Result<u64> {
        self.drain(&mut Lines::open(self.path)?)?;
        self.join.end();
        self.deliver()?;
        self.sink.flush().map(|()| self.faults)
    }

    /// Gives rows as they are written, from whatever file has the ledger's name. Only an error ends it.
    pub fn follow(mut self) -> Result<std::convert::Infallible> {
        let mut current = self.open()?;
        if current.is_none() {
            self.sink.remark(&format!("note: waiting for {}", self.path.display()));
        }
        loop {
            // The name is looked up first, so that all which was written before a move is read from the old file.
            let named = self.open()?;
            if let Some(lines) = &mut current {
                let (offset, number) = (lines.offset, lines.number);
                if self.resume(lines, offset, number)? {
                    self.drain(lines)?;
                }
            }
            if let Some(mut named) = named {
                if let Some(old) = &current
                    && !self.resume(&mut named, old.offset, old.number)?
                {
                    self.start_again(&mut named)?;
                }
                self.drain(current.insert(named))?;
            }
            self.join.announce(UtcDateTime::now());
            self.deliver()?;
            self.sink.flush()?;
            std::thread::sleep(POLL);
        }
    }

    /// `None` while no file has the name.
    fn open(&self) -> Result<Option<Lines>> {
        let is_absent = || self.path.try_exists().is_ok_and(|exists| !exists);
        // The second try is for a file that was made just after the first.
        Lines::open(self.path).map(Some).or_else(|_| (!is_absent()).then(|| Lines::open(self.path)).transpose())
    }

    /// Goes to `offset`, and says whether the file still holds what was read up to there.
    fn resume(&self, lines: &mut Lines, offset: u64, number: u64) -> Result<bool> {
        let mut holds = lines.size() >= offset;
        if let Some(last) = &self.last {
            lines.rewind(last.offset, 0)?;
            holds &= matches!(lines.next_line(), Ok(Some(line)) if sha256_hex(&[line.text()]) == last.digest);
        }
        lines.rewind(offset, number).map(|()| holds)
    }

    fn start_again(&mut self, lines: &mut Lines) -> Result<()> {
        self.join.end();
        self.deliver()?;
        self.sink.flush()?;
        self.sink.remark("note: the ledger was moved, replaced or cut short, so it is read from its start");
        (self.chain, self.last) = (FileChain::default(), None);
        lines.rewind(0, 0)
    }

    fn drain(&mut self, lines: &mut Lines) -> Result<()> {
        loop {
            let offset = lines.offset;
            let fault = match lines.next_line() {
                Ok(None) => return Ok(()),
                Ok(Some(line)) => {
                    self.last = Some(LastLine { offset, digest: sha256_hex(&[line.text()]) });
                    // The canonical form, in which a number that was saved again as `1.0` is 1.
                    let sound = Sound::new(line);
                    let (linked, taken) =
                        (self.link(line, &sound), self.take(sound.as_ref().map_or(line, Sound::json)));
                    linked.and(taken).err().map(|error| lines.broken(error))
                }
                Err(error) if error.negative => Some(error),
                Err(error) => return Err(error),
            };
            if let Some(fault) = fault {
                self.faults += 1;
                if self.faults <= FAULTS_TOLD {
                    self.sink.remark(&format!("warning: {}", fault.message));
                }
            }
            self.deliver()?;
        }
    }

    fn link(&mut self, line: Json<'_>, sound: &Result<Sound>) -> Result<()> {
        let is_first = self.chain.start.is_none();
        if is_first && is_original(line) {
            return Ok(());
        }
        let linked = sound.as_ref().map_err(Error::clone).and_then(|sound| self.chain.follow(&sound.record()?));
        if let Some(warning) = is_first.then(|| self.chain.warning()).flatten() {
            self.sink.remark(&format!("warning: {warning}"));
        }
        // Take its word for its place, so that the next record is not blamed too.
        if linked.is_err()
            && let Some((seq, hash)) = line.get("seq").and_then(Json::as_u64).zip(line.get_str("hash"))
        {
            self.chain.start.get_or_insert_default();
            self.chain.end = Chain { next: seq.saturating_add(1), head: hash.into_owned() };
        }
        linked
    }

    fn take(&mut self, line: Json<'_>) -> Result<()> {
        match Entry::read(line)? {
            Entry::Attempt(row) => self.join.attempt(row, line.text().len()),
            Entry::Outcome(row) => self.join.outcome(row),
            Entry::Recovery { row, orphan: Some(outcome) } => {
                self.join.outcome(*outcome);
                self.join.attempt(row, line.text().len());
            }
            Entry::Recovery { row, orphan: None } => {
                let what = row.error.as_deref().unwrap_or_default();
                self.sink.remark(&format!("note: at {} the ledger records a recovery: {what}", row.timestamp));
                self.join.attempt(row, line.text().len());
            }
            Entry::Policy => {}
        }
        Ok(())
    }

    fn deliver(&mut self) -> Result<()> {
        self.join.rows().try_for_each(|row| self.sink.row(&row))
    }
}
