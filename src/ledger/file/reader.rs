//! Reading a ledger's segments and its open file as one run of lines. A segment is opened only when it is reached.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Once;

use time::UtcDateTime;

use super::beside::Beside;
use super::lines::LineReader;
use super::segments::{Segment, Segments};
use crate::core::error::{Error, Result};
use crate::core::json::Json;
use crate::ledger::pruned::Pruned;
use crate::ledger::store::{Change, ReadError, Reader};

pub struct FileReader {
    beside: Beside,
    segments: Segments,
    /// The file that has the ledger's name.
    open: Option<LineReader>,
    /// The closed segment in which it stands, by its place among them. With none, it stands in the open file.
    segment: Option<(usize, LineReader)>,
    /// The size of the segments before the file in which it stands.
    bytes_before: u64,
}

impl FileReader {
    /// `None` if there is no ledger.
    pub fn open(beside: &Beside) -> Result<Option<Self>> {
        let mut open = LineReader::open(&beside.ledger)?;
        let mut segments = Segments::list(beside)?;
        if !segments.is_empty()
            && let Some(open) = &mut open
            && segments.keep_before(open)?
        {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                tracing::warn!(
                    "{} does not continue its segments, which are therefore left out; \
                     an older gateway may have started a new chain in it, so stop that, and move the file aside",
                    beside.ledger.display()
                );
            });
        }
        if open.is_none() && segments.is_empty() {
            return Ok(None);
        }
        let mut reader = Self {
            beside: beside.clone(),
            segments,
            open,
            segment: None,
            bytes_before: 0,
        };
        reader.enter(0)?;
        Ok(Some(reader))
    }

    pub fn closed_segments(&self) -> Result<Vec<Range<u64>>> {
        let range = |segment: &Segment| Ok(segment.first..segment.end()?.next_seq);
        self.segments.closed.iter().map(range).collect()
    }

    /// Goes to the start of the segment at `place`, or of the open file if that is past the last.
    fn enter(&mut self, place: usize) -> Result<()> {
        let closed = &self.segments.closed;
        self.segment = closed
            .get(place)
            .map(|it| it.read().map(|lines| (place, lines)))
            .transpose()?;
        self.bytes_before = closed.iter().take(place).map(|segment| segment.bytes).sum();
        self.open.as_mut().map_or(Ok(()), |open| open.seek(0))
    }

    fn lines(&self) -> Option<&LineReader> {
        self.segment.as_ref().map(|(_, lines)| lines).or(self.open.as_ref())
    }

    fn lines_mut(&mut self) -> Option<&mut LineReader> {
        self.segment.as_mut().map(|(_, lines)| lines).or(self.open.as_mut())
    }

    /// Moves on to the next line, and says whether there is one.
    fn advance(&mut self) -> Result<bool> {
        while let Some((place, lines)) = &mut self.segment {
            if lines.advance()? {
                return Ok(true);
            }
            let next = *place + 1;
            self.enter(next)?;
        }
        self.open.as_mut().map_or(Ok(false), LineReader::advance)
    }

    /// The place of the segment that starts with the record `first`.
    fn place_of(&self, first: Option<u64>) -> Option<usize> {
        self.segments.closed.iter().position(|it| Some(it.first) == first)
    }

    /// Goes to where `old` stands, and says whether the files are still those that it has read.
    fn take_over(&mut self, old: &mut Self) -> Result<bool> {
        let is_before_the_open_file = old.segment.is_none() && old.lines().is_none_or(|lines| lines.offset == 0);
        if is_before_the_open_file {
            let next_place = match old.segments.closed.last() {
                Some(last) => self.place_of(Some(last.first)).map(|place| place + 1),
                None => (self.segments.pruned_records() == old.segments.pruned_records()).then_some(0),
            };
            return next_place.map_or(Ok(false), |place| self.enter(place).map(|()| true));
        }
        let Some(old_lines) = old.lines_mut() else {
            return Ok(false);
        };
        let place = self.place_of(old_lines.first_seq()?);
        self.enter(place.unwrap_or(self.segments.closed.len()))?;
        self.lines_mut().map_or(Ok(false), |lines| lines.take_over(old_lines))
    }

    /// Takes in what was written to the open file before it was moved away, and says whether there is any.
    fn has_more_in_a_moved_file(&mut self, new: Option<&Self>) -> Result<bool> {
        let Some(open) = &mut self.open else { return Ok(false) };
        let first = open.first_seq()?;
        let was_closed = new
            .zip(first)
            .is_some_and(|(new, seq)| new.place_of(first).is_some() || seq < new.segments.pruned_records());
        let size = open.size;
        Ok(!was_closed && open.grow()? && open.size > size)
    }
}

impl Reader for FileReader {
    fn next_line(&mut self) -> Result<Option<Json<'_>>, ReadError> {
        if !self.advance().map_err(ReadError::Unreadable)? {
            return Ok(None);
        }
        self.lines().map(LineReader::line).transpose()
    }

    fn seek(&mut self, seq: u64) -> Result<()> {
        let closed = &self.segments.closed;
        let starting_by_then = closed.partition_point(|segment| segment.first <= seq);
        let open_first = match &mut self.open {
            Some(open) if !closed.is_empty() && starting_by_then == closed.len() => open.first_seq()?,
            _ => None,
        };
        if open_first.is_some_and(|first| first <= seq) {
            self.enter(starting_by_then)?;
        } else {
            self.enter(starting_by_then.saturating_sub(1))?;
        }
        self.lines_mut().map_or(Ok(()), |lines| lines.seek(seq))
    }

    fn last_before(&mut self, time: UtcDateTime) -> Result<Option<u64>> {
        for place in (0..=self.segments.closed.len()).rev() {
            self.enter(place)?;
            if let Some(lines) = self.lines_mut()
                && let Some(seq) = lines.last_before(time)?
            {
                return Ok(Some(seq));
            }
        }
        Ok(None)
    }

    fn pruned(&self) -> Option<&Pruned> {
        self.segments.pruned.as_ref()
    }

    /// A segment is synced before it is closed.
    fn sync(&self) -> Result<()> {
        self.open.as_ref().map_or(Ok(()), LineReader::sync)
    }

    fn refresh(&mut self) -> Result<Change> {
        if let Some(open) = &mut self.open
            && open.has_its_name()
            && open.grow()?
        {
            return Ok(Change::Continued);
        }
        let new = Self::open(&self.beside)?;
        if self.has_more_in_a_moved_file(new.as_ref())? {
            return Ok(Change::Continued);
        }
        let Some(mut new) = new else {
            return Ok(Change::Continued);
        };
        let change = if new.take_over(self)? {
            Change::Continued
        } else if new.segments.pruned_records() > self.segments.pruned_records() {
            Change::Pruned
        } else {
            Change::Restarted
        };
        if change != Change::Continued {
            new.enter(0)?;
        }
        *self = new;
        Ok(change)
    }

    fn bytes_read(&self) -> u64 {
        self.bytes_before + self.lines().map_or(0, |lines| lines.offset)
    }

    fn bytes_total(&self) -> u64 {
        let closed: u64 = self.segments.closed.iter().map(|segment| segment.bytes).sum();
        closed + self.open.as_ref().map_or(0, |open| open.size)
    }

    fn broken(&self, cause: &dyn Display) -> Error {
        self.lines()
            .map_or_else(|| Error::new(cause), |lines| lines.broken(cause))
    }
}
