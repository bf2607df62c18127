//! Reading a store's records in order, checking the chain on the way.

use std::fmt::Display;

use super::original::is_original;
use super::pruned::Pruned;
use super::store::{ReadError, Reader};
use crate::core::chain::{ChainError, ChainHead, SealedRecord};
use crate::core::digest::Digest;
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
            chain: StoredChain::after(reader.pruned()),
            reader,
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

    /// The record `seq`, if the store has it. The scan goes on after it, and the records that were passed over are not checked.
    pub fn skip_to(&mut self, seq: u64) -> Result<Option<SealedRecord>, ReadError> {
        if self.chain.start.is_none() {
            self.next_record()?;
        }
        self.reader.seek(seq).map_err(ReadError::Unreadable)?;
        let Some(line) = self.reader.next_line()? else {
            return Ok(None);
        };
        let record = SealedRecord::read(line).map_err(|error| self.broken(&error))?;
        self.chain.end = ChainHead::after(&record);
        Ok(Some(record).filter(|record| record.seq == seq))
    }

    /// Goes back to the first record.
    pub fn rewind(&mut self) -> Result<()> {
        self.chain = StoredChain::after(self.reader.pruned());
        self.reader.seek(0)
    }

    /// Says whether the chain passes through `head`. If so, the scan goes on from there.
    pub fn go_on_from(&mut self, head: &ChainHead) -> Result<bool> {
        self.rewind()?;
        if head.next_seq <= self.chain.end.next_seq {
            return Ok(*head == self.chain.end);
        }
        Ok(self.skip_to(head.next_seq - 1)?.is_some() && self.chain.end == *head)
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
    /// The hash of record 0, if that is known.
    pub ledger: Option<Digest>,
    /// How many records have been pruned.
    pub pruned: u64,
}

impl StoredChain {
    pub fn after(pruned: Option<&Pruned>) -> Self {
        pruned.map_or_else(Self::default, |pruned| Self {
            ledger: Some(pruned.ledger.clone()),
            ..Self::starting_at(pruned.head())
        })
    }

    /// One whose earlier records are not expected to be there.
    pub fn starting_at(head: ChainHead) -> Self {
        Self {
            pruned: head.next_seq,
            start: Some(head.clone()),
            end: head,
            ledger: None,
        }
    }

    pub fn advance(&mut self, record: &SealedRecord) -> Result<(), ChainError> {
        if self.start.is_none() {
            if record.seq > 0 {
                self.end = ChainHead::before(record);
            }
            self.start = Some(self.end.clone());
            self.ledger = match record.seq {
                0 => Some(record.hash.clone()),
                1 => Some(record.prev.clone()),
                _ => None,
            };
        }
        self.end.advance(record)
    }

    /// How many records came before the store's first, and were not pruned.
    pub fn missing(&self) -> u64 {
        self.start.as_ref().map_or(0, |start| start.next_seq - self.pruned)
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
