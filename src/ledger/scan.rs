//! Reading a store's records in order, checking the chain on the way.

use std::fmt::Display;

use super::original::is_original;
use super::store::{ReadError, Reader};
use crate::core::chain::{ChainError, ChainHead, SealedRecord};
use crate::core::error::Result;
use crate::core::progress::Progress;

pub struct Scan {
    pub reader: Box<dyn Reader>,
    pub chain: StoredChain,
    progress: Progress,
}

impl Scan {
    pub fn new(reader: Box<dyn Reader>) -> Self {
        let progress = Progress::new("checking", reader.bytes_total());
        Self {
            reader,
            chain: StoredChain::default(),
            progress,
        }
    }

    /// Whether this is the unchained ledger of the TypeScript MetaMCP. It must be asked before any record is read.
    pub fn is_original(&mut self) -> Result<bool, ReadError> {
        let starts_as_original = self.reader.next_line()?.is_some_and(is_original);
        self.reader.seek(0).map_err(ReadError::Unreadable)?;
        Ok(starts_as_original)
    }

    /// The next record, if it follows the one before.
    pub fn next_record(&mut self) -> Result<Option<SealedRecord>, ReadError> {
        self.progress.update(self.reader.bytes_read());
        let Some(line) = self.reader.next_line()? else {
            return Ok(None);
        };
        let record = SealedRecord::read(line).map_err(|error| self.broken(&error))?;
        self.chain.advance(&record).map_err(|error| self.broken(&error))?;
        Ok(Some(record))
    }

    /// `cause`, as a fault of the record that was given last.
    pub fn broken(&self, cause: &dyn Display) -> ReadError {
        ReadError::Broken(self.reader.broken(cause))
    }

    /// The length of an unfinished last line, once every record has been read.
    pub fn unfinished_bytes(&self) -> u64 {
        self.reader.bytes_total().saturating_sub(self.reader.bytes_read())
    }
}

/// The chain in one store. It may start at any record: a tool that empties a file in place, as logrotate's `copytruncate`
/// does, can do so just before a gateway appends.
#[derive(Default)]
pub struct StoredChain {
    /// The head before the store's first record.
    pub start: Option<ChainHead>,
    pub end: ChainHead,
}

impl StoredChain {
    pub fn advance(&mut self, record: &SealedRecord) -> Result<(), ChainError> {
        if self.start.is_none() {
            if record.seq > 0 {
                self.end = ChainHead::before(record);
            }
            self.start = Some(self.end.clone());
        }
        self.end.advance(record)
    }

    /// How many records came before the store's first.
    pub fn missing(&self) -> u64 {
        self.start.as_ref().map_or(0, |start| start.next_seq)
    }

    /// What a reader should be told if there were any.
    pub fn warning(&self) -> Option<String> {
        let first = self.missing();
        (first > 0).then(|| format!("the ledger starts at record {first}, so the records before that were cut from it"))
    }
}

impl ChainHead {
    pub fn before(record: &SealedRecord) -> Self {
        Self {
            next_seq: record.seq,
            hash: record.prev.clone(),
        }
    }
}
