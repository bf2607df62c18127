//! Finding all the records of one call, without reading the ledger to its end.

use std::ops::Range;

use super::blocks::{BlockIndex, referred_to};
use super::content::Kept;
use super::scan::Scan;
use super::store::{ReadError, Reader, Store};
use crate::core::approval::statement::Approval;
use crate::core::chain::SealedRecord;
use crate::core::content::Content;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::json::Json;
use crate::core::record::{Decision, Erasure, Outcome, Record, Verdict};

/// So many records after a call's first are read before the index is, since most calls have ended by then.
const NEARBY_RECORDS: u64 = 2_048;

/// A record, and what it says.
pub struct Told<T> {
    pub sealed: SealedRecord,
    pub says: Box<T>,
}

pub struct Story {
    /// The held record, if a later decision has ended its request.
    pub held: Option<Told<Decision>>,
    pub answers: Vec<Told<Approval>>,
    /// The call's last decision.
    pub decision: Told<Decision>,
    pub outcome: Option<Told<Outcome>>,
    /// Of a Method's run, the decisions of its steps.
    pub steps: Vec<Told<Decision>>,
    pub erasure: Option<Told<Erasure>>,
    /// What is kept of it. It has not been checked.
    pub kept: Option<Content>,
}

impl Story {
    /// `seq` is that of any record of the call.
    pub fn find(store: &dyn Store, seq: u64) -> Result<Self> {
        let mut scan = Scan::new(store.read()?);
        let decision = first_decision(&mut scan, seq)?;
        let kept = decision.says.salted_args().map(|call| Kept::read(store, call));
        let mut from = decision.sealed.seq + 1;
        let mut story = Self {
            held: None,
            answers: Vec::new(),
            decision,
            outcome: None,
            steps: Vec::new(),
            erasure: None,
            kept: kept.transpose()?.flatten().map(|kept| kept.content),
        };
        let has_more = story.read(&mut *scan.reader, from..from + NEARBY_RECORDS)?;
        from += NEARBY_RECORDS;
        if has_more && !story.is_complete() {
            let index = BlockIndex::current(store, &mut scan)?;
            while let Some(records) = index.next_referring_to(story.decision.sealed.seq, from)
                && !story.is_complete()
            {
                from = records.end;
                story.read(&mut *scan.reader, records)?;
            }
        }
        Ok(story)
    }

    /// Its decisions, in order.
    pub fn decisions(&self) -> impl Iterator<Item = &Told<Decision>> {
        self.held.iter().chain([&self.decision])
    }

    /// What is kept of it, held against its records. A result that has no outcome on record is left out.
    pub fn checked_content(&self) -> Result<Option<Content>> {
        let Some(mut content) = self.kept.clone() else {
            return Ok(None);
        };
        let outcome = self.outcome.as_ref().map(|outcome| &*outcome.says);
        content.result.take_if(|_| outcome.is_none());
        content.check(&self.decision.says, outcome).map_err(|cause| {
            let error = Error::new(cause).at(format!("record {}", self.decision.sealed.seq));
            error
                .help("find out what changed the ledger's `.content` folder")
                .exit_with(ExitStatus::No)
        })?;
        Ok(Some(content))
    }

    fn is_complete(&self) -> bool {
        let decision = &self.decision.says;
        let has_ended = match decision.verdict {
            Verdict::Allow => self.outcome.is_some(),
            Verdict::Deny | Verdict::Reject => !decision.is_held() || self.erasure.is_some(),
        };
        has_ended && (!decision.salted || self.kept.is_some() || self.erasure.is_some())
    }

    /// Takes in those of these `records` that are about the call, and says whether the ledger may have more.
    fn read(&mut self, reader: &mut dyn Reader, records: Range<u64>) -> Result<bool> {
        reader.seek(records.start)?;
        for _ in records {
            let Some(line) = reader.next_line()?.filter(|_| !self.is_complete()) else {
                return Ok(false);
            };
            if let Err(cause) = self.take(line) {
                return Err(ReadError::Broken(reader.broken(&cause)).into());
            }
        }
        Ok(true)
    }

    fn take(&mut self, line: Json<'_>) -> Result<()> {
        if !referred_to(line).any(|seq| self.decisions().any(|it| it.sealed.seq == seq)) {
            return Ok(());
        }
        let sealed = SealedRecord::read(line).map_err(Error::new)?;
        match sealed.record() {
            Ok(Record::Outcome(says)) if self.outcome.is_none() => self.outcome = Some(Told { sealed, says }),
            Ok(Record::Approval(says)) if self.decision.says.is_held() => self.answers.push(Told { sealed, says }),
            Ok(Record::Decision(says)) if says.run.is_some() => self.steps.push(Told { sealed, says }),
            Ok(Record::Decision(says)) if self.decision.says.is_held() => {
                self.held = Some(std::mem::replace(&mut self.decision, Told { sealed, says }));
            }
            Ok(Record::Erasure(says)) => self.erasure = Some(Told { sealed, says }),
            _ => {}
        }
        Ok(())
    }
}

/// The first decision of the call that the record `seq` belongs to.
fn first_decision(scan: &mut Scan, mut seq: u64) -> Result<Told<Decision>> {
    loop {
        let Some(sealed) = scan.skip_to(seq)? else {
            return Err(if seq < scan.chain.pruned {
                Error::new(format!("record {seq} has been pruned"))
                    .help("`metamcp log --ledger BUNDLE` reads a bundle that has it")
            } else {
                Error::new(format!("the ledger has no record {seq}")).help("`metamcp log` gives each call's number")
            });
        };
        let is_earlier = |earlier: &u64| *earlier < seq && *earlier >= scan.chain.pruned;
        let earlier = match sealed.record() {
            Ok(Record::Decision(says)) => match says.held.or(says.confirms).filter(is_earlier) {
                Some(held) => Some(held),
                None => return Ok(Told { sealed, says }),
            },
            Ok(Record::Outcome(outcome)) => outcome.call,
            Ok(Record::Approval(approval)) => Some(approval.call),
            _ => None,
        };
        seq = earlier.filter(|earlier| *earlier < seq).ok_or_else(|| {
            Error::new(format!("record {seq} is not the record of a call"))
                .help("`metamcp log` gives each call's number")
        })?;
    }
}
