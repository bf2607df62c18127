//! Which records an export takes, and which policies must go with them.
//!
//! A bundle is an unbroken run of records, and a clock can jump. So the run reaches from the first record in the dates to
//! the last, whatever is stamped on those between.

use std::collections::{BTreeMap, HashMap};

use time::UtcDateTime;

use crate::core::approval::approvers::APPROVERS_FILE;
use crate::core::chain::{ChainHead, SealedRecord};
use crate::core::digest::Digest;
use crate::core::policy::builtin;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::{Outcome, Record, RecordError};

#[derive(Default)]
pub struct Range {
    since: Option<UtcDateTime>,
    until: Option<UtcDateTime>,
    /// The `seq` at which an earlier bundle ends.
    not_before: u64,
    /// The chain's head just before the run and just after it, once a record has been seen.
    ends: Option<(ChainHead, ChainHead)>,
    /// The `seq` of the run's first record.
    first_seq: Option<u64>,
    /// How many of the run's records are stamped outside the dates, and how many such have come since its last.
    pub outside_dates: u64,
    trailing: u64,
    /// The first record that is stamped too late to come before the run, or too early to come after its start.
    pub out_of_order: Option<u64>,
    /// The first record from the run's start on that cannot be read.
    pub unreadable: Option<(u64, RecordError)>,
    /// The `seq` of each policy's latest record.
    stated: HashMap<Digest, u64>,
    /// For each policy, the first decision that names it before the run has stated it.
    wanted: BTreeMap<Digest, u64>,
    /// The first record from the run's start on that is new since 2.0.0.
    first_new_record: Option<u64>,
}

impl Range {
    /// `pruned` is the head after the records that have been pruned, if any have.
    pub fn new(
        since: Option<UtcDateTime>,
        until: Option<UtcDateTime>,
        not_before: u64,
        pruned: Option<ChainHead>,
    ) -> Self {
        Self {
            ends: pruned.clone().zip(pruned),
            since,
            until,
            not_before,
            ..Self::default()
        }
    }

    /// Takes in the ledger's next record.
    pub fn take(&mut self, record: &SealedRecord) {
        self.move_ends(record);
        let content = record.record();
        if content.as_ref().is_ok_and(is_new) && self.first_seq.is_some() {
            self.first_new_record.get_or_insert(record.seq);
        }
        self.note_policies(record, content);
    }

    fn move_ends(&mut self, record: &SealedRecord) {
        let time = record.timestamp.time();
        let is_early = record.seq < self.not_before || self.since.is_some_and(|since| time < since);
        let is_in_dates = !is_early && self.until.is_none_or(|until| time <= until);
        let empty_run = |head: ChainHead| (head.clone(), head);
        let ends = self.ends.get_or_insert_with(|| empty_run(ChainHead::before(record)));

        if self.first_seq.is_none() && is_early {
            *ends = empty_run(ChainHead::after(record));
        } else if self.first_seq.is_none() && (is_in_dates || self.since.is_none()) {
            *ends = empty_run(ChainHead::before(record));
            self.first_seq = Some(record.seq);
        }
        let has_started = self.first_seq.is_some();
        if !is_in_dates && is_early == has_started {
            self.out_of_order.get_or_insert(record.seq);
        }
        if has_started {
            self.trailing += u64::from(!is_in_dates);
            if is_in_dates || self.until.is_none() {
                ends.1 = ChainHead::after(record);
                self.outside_dates += std::mem::take(&mut self.trailing);
            }
        }
    }

    /// The chain's head just before the run.
    pub fn start(&self) -> ChainHead {
        self.ends.clone().unwrap_or_default().0
    }

    pub fn end(&self) -> ChainHead {
        self.ends.clone().unwrap_or_default().1
    }

    /// Shortens the run.
    pub fn end_at(&mut self, head: ChainHead) {
        self.ends = Some((self.start(), head));
    }

    /// Whether the run holds a record that is new since 2.0.0.
    pub fn needs_v2(&self) -> bool {
        self.first_new_record.is_some_and(|seq| seq < self.end().next_seq)
    }

    fn note_policies(&mut self, sealed: &SealedRecord, content: Result<Record, RecordError>) {
        match (content, self.first_seq) {
            (Ok(Record::Policy(snapshot)), _) => {
                self.stated.insert(snapshot.digest.clone(), sealed.seq);
            }
            (Ok(Record::Decision(decision)), Some(first_seq)) => {
                if let Some(digest) = decision.policy
                    && self.stated.get(&digest).is_none_or(|seq| *seq < first_seq)
                {
                    self.wanted.entry(digest).or_insert(sealed.seq);
                }
            }
            (Err(error), Some(_)) => {
                self.unreadable.get_or_insert((sealed.seq, error));
            }
            _ => {}
        }
    }

    /// The policies that the bundle must carry, each with the `seq` of a record that states it, if there is one.
    pub fn carried(&self) -> impl Iterator<Item = (&Digest, Option<u64>)> {
        let end_seq = self.end().next_seq;
        let wanted = self.wanted.iter().filter(move |(_, seq)| **seq < end_seq);
        wanted.map(|(digest, _)| (digest, self.stated.get(digest).copied()))
    }
}

/// Whether `record` holds something that the verifier of 2.0.0 would not check.
fn is_new(record: &Record) -> bool {
    match record {
        Record::Policy(snapshot) => is_new_policy(snapshot),
        Record::Decision(decision) => {
            let has_a_new_field = decision.salted || decision.sandbox_digest.is_some() || decision.protocol_tool;
            decision.is_held() || decision.ends_a_request() || has_a_new_field
        }
        Record::Outcome(outcome) => is_new_outcome(outcome),
        Record::Recovery(recovery) => recovery.outcome.as_ref().is_some_and(is_new_outcome),
        Record::Approval(_) | Record::Erasure(_) => true,
    }
}

fn is_new_outcome(outcome: &Outcome) -> bool {
    outcome.salted || outcome.questions.is_some()
}

pub fn is_new_policy(snapshot: &PolicySnapshot) -> bool {
    let (name, original_schema) = builtin::SCHEMA;
    let has_a_later_schema = snapshot.sources.get(name).is_some_and(|text| text != original_schema);
    snapshot.sources.contains_key(APPROVERS_FILE) || has_a_later_schema && builtin::are_released(&snapshot.sources)
}
