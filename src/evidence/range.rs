//! Which records an export takes, and which policies must go with them.
//!
//! A bundle is an unbroken run of records, and a clock can jump. So the run reaches from the first record in the dates to
//! the last, whatever is stamped on those between.

use std::collections::{BTreeMap, HashMap};

use time::UtcDateTime;

use super::walk::Position;
use crate::clock;
use crate::error::Result;
use crate::ledger::{Chain, Record, RecordType};

#[derive(Default)]
pub struct Range {
    since: Option<UtcDateTime>,
    until: Option<UtcDateTime>,
    /// The `seq` at which an earlier bundle ends.
    not_before: u64,
    /// The chain just before the run and just after it, once a record has been seen.
    pub ends: Option<(Chain, Chain)>,
    /// The line of the run's first record.
    pub start: Option<Position>,
    /// How many of the run's records are stamped outside the dates, and how many such have come since its last.
    pub outside_dates: u64,
    trailing: u64,
    /// The first record that is stamped too late to come before the run, or too early to come after its start.
    pub out_of_order: Option<u64>,
    /// The `seq` and the line of each policy's latest record.
    stated: HashMap<String, (u64, Position)>,
    /// For each policy, the first decision that names it before the run has stated it.
    wanted: BTreeMap<String, u64>,
}

impl Range {
    pub fn new(since: Option<UtcDateTime>, until: Option<UtcDateTime>, not_before: u64) -> Self {
        Self { since, until, not_before, ..Self::default() }
    }

    /// Takes in the ledger's next record.
    pub fn take(&mut self, record: &Record<'_>, position: Position) -> Result<()> {
        let time = || clock::parse(&record.timestamp);
        let is_early = record.seq < self.not_before || self.since.is_some() && time() < self.since;
        let is_in_dates = !is_early && (self.until.is_none() || time() <= self.until);
        let (before, after) = self.ends.get_or_insert_with(|| (Chain::before(record), Chain::before(record)));

        if self.start.is_none() && is_early {
            (*before, *after) = (Chain::after(record), Chain::after(record));
        } else if self.start.is_none() && (is_in_dates || self.since.is_none()) {
            (*before, *after, self.start) = (Chain::before(record), Chain::before(record), Some(position));
        }
        if !is_in_dates && is_early == self.start.is_some() {
            self.out_of_order.get_or_insert(record.seq);
        }
        if self.start.is_some() {
            self.trailing += u64::from(!is_in_dates);
            if is_in_dates || self.until.is_none() {
                *after = Chain::after(record);
                self.outside_dates += std::mem::take(&mut self.trailing);
            }
        }

        let first = self.start.map(|_| before.next);
        let is_in_run = |(seq, _): &(u64, Position)| first.is_some_and(|first| *seq >= first);
        if record.r#type == RecordType::Policy {
            self.stated.insert(record.snapshot()?.digest, (record.seq, position));
        }
        if let Some(digest) =
            record.policy.as_ref().filter(|it| first.is_some() && !self.stated.get(*it).is_some_and(is_in_run))
        {
            self.wanted.entry(digest.clone()).or_insert(record.seq);
        }
        Ok(())
    }

    /// The policies that the bundle must carry, each with its line if the ledger states it anywhere.
    pub fn carried(&self) -> impl Iterator<Item = (&String, Option<Position>)> {
        let end = self.ends.as_ref().map_or(0, |(_, after)| after.next);
        let wanted = self.wanted.iter().filter(move |(_, seq)| **seq < end);
        wanted.map(|(digest, _)| (digest, self.stated.get(digest).map(|(_, position)| *position)))
    }
}
