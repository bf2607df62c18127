//! Reading a ledger's rows to its end, and following it from there.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use time::UtcDateTime;

use crate::audit::entry::Entry;
use crate::audit::join::Join;
use crate::audit::row::Row;
use crate::core::bundle::error::{BundleError, FormError};
use crate::core::bundle::original::ORIGINAL_MEMBERS;
use crate::core::bundle::read::{BundleFormat, Part, read_bundle};
use crate::core::bundle::stream::Stream;
use crate::core::chain::{ChainHead, SealedRecord};
use crate::core::digest::Digest;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::json::Json;
use crate::core::text::count;
use crate::ledger::{Change, ReadError, Reader, Store, StoredChain, is_original};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A file that is no ledger has a fault on every line.
const MAX_FAULTS_SHOWN: u64 = 10;

pub trait Sink {
    fn row(&mut self, row: &Row) -> Result<()>;
    /// Something that the reader should know, and that is no attempt.
    fn remark(&mut self, remark: &str);
    /// Nothing more is at hand for now.
    fn flush(&mut self) -> Result<()>;
}

/// It reads on past a broken line, since the log is where someone looks after a fault.
pub struct LogReader<'a> {
    sink: &'a mut dyn Sink,
    join: Join,
    chain: StoredChain,
    faults: u64,
    has_met_an_unknown_type: bool,
}

impl<'a> LogReader<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self {
            sink,
            join: Join::default(),
            chain: StoredChain::default(),
            faults: 0,
            has_met_an_unknown_type: false,
        }
    }

    /// Gives every row, and says how many lines were broken.
    pub fn read(mut self, store: &dyn Store) -> Result<u64> {
        let mut reader = store.read()?;
        self.start(&*reader);
        self.read_lines(&mut *reader)?;
        self.finish()?;
        Ok(self.faults)
    }

    /// The same, of the records in a bundle. It checks their chain, and nothing else.
    pub fn read_bundle(mut self, path: &Path) -> Result<u64> {
        let mut delivered = Ok(());
        let mut number = 0;
        let read = read_bundle(path, |part| {
            let line = match part {
                Part::Manifest(manifest) => {
                    self.chain = StoredChain::starting_at(manifest.start());
                    return Ok(());
                }
                Part::Record(line) => line,
                Part::OriginalEntry(entry) => entry.get("entry").unwrap_or(Json::NULL),
                _ => return Ok(()),
            };
            number += 1;
            if let Err(error) = self.take_line(line) {
                self.note_fault(&error.at(format!("{} is broken at its record number {number}", path.display())));
            }
            delivered = self.deliver();
            delivered.clone().map_err(FormError::Part)
        });
        delivered?;
        self.finish()?;
        match read {
            Ok(BundleFormat::Receipt) => Err(Error::new("it is a receipt, and not a bundle")
                .at(path.display())
                .help("`metamcp verify` shows its call")),
            Ok(_) => Ok(self.faults),
            Err(BundleError::Unreadable(error)) => Err(error),
            Err(BundleError::Malformed(cause)) => Err(Error::new(cause).at(path.display()).exit_with(ExitStatus::No)),
        }
    }

    fn start(&mut self, reader: &dyn Reader) {
        self.chain = StoredChain::after(reader.pruned());
        if self.chain.pruned > 0 {
            self.sink.remark(&format!(
                "note: the records before {} have been pruned",
                self.chain.pruned
            ));
        }
    }

    /// Gives rows as they are written. Only an error ends it.
    pub fn follow(mut self, store: &dyn Store) -> Result<Infallible> {
        let mut reader = self.wait_for_ledger(store)?;
        self.start(&*reader);
        loop {
            self.read_lines(&mut *reader)?;
            self.join.announce(UtcDateTime::now());
            self.deliver()?;
            self.sink.flush()?;
            std::thread::sleep(POLL_INTERVAL);
            let change = reader.refresh()?;
            if change != Change::Continued {
                self.finish()?;
                self.start(&*reader);
            }
            if change == Change::Restarted {
                self.sink
                    .remark("note: the ledger was moved, replaced or cut short, so it is read from its start");
            }
        }
    }

    fn wait_for_ledger(&mut self, store: &dyn Store) -> Result<Box<dyn Reader>> {
        let mut has_said_so = false;
        loop {
            if let Some(reader) = store.try_read()? {
                return Ok(reader);
            }
            if !has_said_so {
                self.sink.remark(&format!("note: waiting for {store}"));
                self.sink.flush()?;
                has_said_so = true;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn read_lines(&mut self, reader: &mut dyn Reader) -> Result<()> {
        loop {
            let fault = match reader.next_line() {
                Ok(None) => return Ok(()),
                Ok(Some(line)) => self.take_line(line).err().map(|error| reader.broken(&error)),
                Err(ReadError::Broken(error)) => Some(error),
                Err(ReadError::Unreadable(error)) => return Err(error),
            };
            if let Some(fault) = fault {
                self.note_fault(&fault);
            }
            self.deliver()?;
        }
    }

    fn note_fault(&mut self, fault: &Error) {
        self.faults += 1;
        if self.faults <= MAX_FAULTS_SHOWN {
            self.sink.remark(&format!("warning: {}", fault.message));
        }
    }

    /// Rows are read from the canonical form, in which a number that was saved again as `1.0` is 1.
    fn take_line(&mut self, line: Json<'_>) -> Result<()> {
        let is_first = self.chain.start.is_none();
        let (linked, taken) = match SealedRecord::read(line) {
            Ok(record) => (self.chain.advance(&record), self.take_entry(record.json())),
            Err(_) if is_first && is_original(line) => (Ok(()), self.take_entry(line.canonical().json.view())),
            Err(error) => {
                self.skip_to_after(line);
                (Err(error), self.take_entry(line.canonical().json.view()))
            }
        };
        if is_first && let Some(warning) = self.chain.warning() {
            self.sink.remark(&format!("warning: {warning}"));
        }
        linked.map_err(Error::new).and(taken)
    }

    /// Takes a broken line's word for its place, so that the next record is not blamed too.
    fn skip_to_after(&mut self, line: Json<'_>) {
        if let Some(seq) = line.get("seq").and_then(Json::as_u64)
            && let Some(hash) = line.get_str("hash")
        {
            self.chain.start.get_or_insert_default();
            self.chain.end = ChainHead {
                next_seq: seq.saturating_add(1),
                hash: Digest::stated(hash),
            };
        }
    }

    fn take_entry(&mut self, line: Json<'_>) -> Result<()> {
        let bytes = line.text().len();
        match Entry::read(line)? {
            Entry::Attempt(row) => self.join.attempt(row, bytes),
            Entry::Outcome(row) => self.join.outcome(row),
            Entry::Recovery {
                row,
                orphan: Some(outcome),
            } => {
                self.join.outcome(*outcome);
                self.join.attempt(row, bytes);
            }
            Entry::Recovery { row, orphan: None } => {
                let what = row.error().unwrap_or_default();
                self.sink.remark(&format!(
                    "note: at {} the ledger records a recovery: {what}",
                    row.timestamp
                ));
                self.join.attempt(row, bytes);
            }
            Entry::Erasure(row, erasure) => {
                let calls = count(erasure.calls.len(), "attempt");
                let who = erasure.principal.unwrap_or_default();
                self.sink.remark(&format!(
                    "note: at {} `{who}` erased the kept content of {calls}",
                    row.timestamp
                ));
            }
            Entry::Unknown(name) if !self.has_met_an_unknown_type => {
                self.sink.remark(&format!(
                    "warning: records of a type that this version does not know, such as `{name}`, are left out"
                ));
                self.has_met_an_unknown_type = true;
            }
            Entry::Policy(_) | Entry::Answer(..) | Entry::Unknown(_) => {}
        }
        Ok(())
    }

    /// The ledger has ended, so the calls that are still open come out.
    fn finish(&mut self) -> Result<()> {
        self.join.end();
        self.deliver()?;
        self.sink.flush()
    }

    fn deliver(&mut self) -> Result<()> {
        self.join.rows().try_for_each(|row| self.sink.row(&row))
    }
}

/// Whether the file at `path` starts as a bundle does, and not as a record.
pub fn is_a_bundle(path: &Path) -> bool {
    const MEMBERS: [&str; 6] = [
        "manifest",
        "policies",
        "records",
        "signature",
        "frontier",
        "checkpoints",
    ];
    let first_key = || {
        let mut stream = Stream::open(path).ok()?;
        stream.expect(b'{').ok()?;
        Some(stream.value().ok()?.as_str()?.into_owned())
    };
    let is_of_a_bundle = |key: String| MEMBERS.contains(&&*key) || ORIGINAL_MEMBERS.contains(&&*key);
    path.is_file() && first_key().is_some_and(is_of_a_bundle)
}
