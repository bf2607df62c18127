//! Reading the database's records, a page at a time. It holds no transaction open, and so holds up nothing.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;

use time::UtcDateTime;

use super::connection::Connection;
use super::extent::Extent;
use crate::core::chain::ChainHead;
use crate::core::error::{Error, Result};
use crate::core::json::Json;
use crate::core::limits::{KIB, LEDGER_LINE_BYTES, MIB};
use crate::core::timestamp::Timestamp;
use crate::ledger::batch::RecordTooLarge;
use crate::ledger::pruned::Pruned;
use crate::ledger::store::{Change, ReadError, Reader};

/// The first page after a seek is short, since often one record is wanted. A page ends early once it has so many bytes.
const FIRST_PAGE: u64 = 8;
const FULL_PAGE: u64 = 2_048;
const PAGE_BYTES: usize = 4 * MIB;
/// What a record counts for in the progress line, since adding up their sizes would take as long as reading them.
const NOMINAL_BYTES: u64 = KIB as u64;

pub struct DatabaseReader {
    connection: Arc<Connection>,
    extent: Extent,
    /// The `seq` from which the next line is looked for.
    next_seq: u64,
    page: VecDeque<Line>,
    page_length: u64,
    /// The line that was given last.
    line: Line,
}

#[derive(Default)]
struct Line {
    seq: u64,
    /// `None` if it is over the limit.
    text: Option<String>,
}

impl DatabaseReader {
    /// `None` if the ledger has never had a record.
    pub fn open(connection: Arc<Connection>) -> Result<Option<Self>> {
        let extent = Extent::read(&connection, &ChainHead::default())?;
        Ok((extent.head.next_seq > 0).then(|| Self {
            next_seq: extent.first(),
            connection,
            extent,
            page: VecDeque::new(),
            page_length: FIRST_PAGE,
            line: Line::default(),
        }))
    }

    /// At most `length` lines, from the record `first` on.
    fn fetch(&self, first: u64, length: u64) -> Result<VecDeque<Line>> {
        let end = self.extent.head.next_seq;
        let select = format!(
            "SELECT seq, CASE WHEN size <= {LEDGER_LINE_BYTES} THEN record END \
             FROM (SELECT seq, record, octet_length(record) AS size, sum(octet_length(record)) OVER (ORDER BY seq) AS total \
                   FROM metamcp_records WHERE seq >= {first} AND seq < {end} ORDER BY seq LIMIT {length}) page \
             WHERE total - size < {PAGE_BYTES} ORDER BY seq"
        );
        let rows = self.connection.rows(&select, &[])?;
        let lines = rows.iter().map(|row| {
            Ok(Line {
                seq: row.try_get::<_, i64>(0)?.cast_unsigned(),
                text: row.try_get(1)?,
            })
        });
        let lines: Result<_, tokio_postgres::Error> = lines.collect();
        lines.map_err(|cause| self.connection.failure(Error::new(cause)))
    }

    /// Moves on to the next line, and says whether there is one.
    fn advance(&mut self) -> Result<bool> {
        if self.page.is_empty() && self.next_seq < self.extent.head.next_seq {
            let page = self.fetch(self.next_seq, self.page_length)?;
            if page.front().is_none_or(|line| line.seq > self.next_seq) {
                self.check_nothing_has_gone()?;
            }
            self.page = page;
            self.page_length = FULL_PAGE.min(self.page_length * 16);
        }
        let Some(line) = self.page.pop_front() else {
            self.next_seq = self.extent.head.next_seq;
            return Ok(false);
        };
        self.next_seq = line.seq + 1;
        self.line = line;
        Ok(true)
    }

    /// A gap that was there from the start is the chain's fault, and is left for whoever checks that.
    fn check_nothing_has_gone(&self) -> Result<()> {
        let now = Extent::read(&self.connection, &self.extent.head)?;
        if now.holds_known && now.first() <= self.next_seq {
            return Ok(());
        }
        let error = Error::new("records were deleted while it was read").help("if it was pruned, try again");
        Err(self.connection.failure(error))
    }
}

impl Reader for DatabaseReader {
    fn next_line(&mut self) -> Result<Option<Json<'_>>, ReadError> {
        if !self.advance().map_err(ReadError::Unreadable)? {
            return Ok(None);
        }
        let broken = |cause: &dyn Display| ReadError::Broken(self.broken(cause));
        let text = self.line.text.as_deref().ok_or_else(|| broken(&RecordTooLarge))?;
        if text.contains('\n') {
            return Err(broken(&"the record is not one line"));
        }
        Json::parse(text).map(Some).map_err(|invalid| broken(&invalid))
    }

    fn seek(&mut self, seq: u64) -> Result<()> {
        self.next_seq = seq.max(self.extent.first()).min(self.extent.head.next_seq);
        self.page.clear();
        self.page_length = FIRST_PAGE;
        Ok(())
    }

    fn last_before(&mut self, time: UtcDateTime) -> Result<Option<u64>> {
        let is_early = |line: &Line| {
            let stamped = Json::parse(line.text.as_deref()?).ok()?.get_str("timestamp")?;
            Some(Timestamp::parse(&stamped)?.time() < time)
        };
        let mut low = self.extent.first();
        let mut high = self.extent.head.next_seq;
        let mut last_early = None;
        while low < high {
            let middle = low.midpoint(high);
            match self.fetch(middle, 1)?.pop_front() {
                Some(line) if is_early(&line) == Some(true) => {
                    low = line.seq + 1;
                    last_early = Some(line.seq);
                }
                _ => high = middle,
            }
        }
        Ok(last_early)
    }

    fn pruned(&self) -> Option<&Pruned> {
        self.extent.pruned.as_ref()
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn refresh(&mut self) -> Result<Change> {
        self.extent = Extent::read(&self.connection, &self.extent.head)?;
        let change = if !self.extent.holds_known {
            Change::Restarted
        } else if self.extent.first() > self.next_seq {
            Change::Pruned
        } else {
            self.page_length = FULL_PAGE;
            return Ok(Change::Continued);
        };
        self.seek(0)?;
        Ok(change)
    }

    fn bytes_read(&self) -> u64 {
        (self.next_seq - self.extent.first()).saturating_mul(NOMINAL_BYTES)
    }

    fn bytes_total(&self) -> u64 {
        (self.extent.head.next_seq - self.extent.first()).saturating_mul(NOMINAL_BYTES)
    }

    fn broken(&self, cause: &dyn Display) -> Error {
        let database = &self.connection.database;
        Error::new(format!("{database} is broken at row {}: {cause}", self.line.seq))
            .help("keep it as it is, and find out what changed it")
    }
}
