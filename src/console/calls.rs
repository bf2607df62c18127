//! Reading one call's records from the ledger: its decision and outcome, and if it was held, all that followed.

use super::activity::SharedActivity;
use crate::audit::{Entry, Row};
use crate::core::error::Result;
use crate::ledger::{Reader, Store};

pub struct CallRecords {
    /// The decision, joined with its outcome.
    pub row: Row,
    /// The held record, its answers and the decision that ended its request, in order. It is empty if nobody was asked.
    pub request: Vec<Entry>,
}

impl CallRecords {
    /// `None` if the record `seq` is no decision.
    pub fn read(store: &dyn Store, activity: &SharedActivity, seq: u64) -> Result<Option<Self>> {
        let Some(mut reader) = store.try_read()? else {
            return Ok(None);
        };
        let Some(Entry::Attempt(mut row)) = entry_at(&mut *reader, seq)? else {
            return Ok(None);
        };
        let outcome = activity.read().get(seq).and_then(|attempt| attempt.outcome);
        if let Some((outcome_seq, _)) = outcome
            && let Some(Entry::Outcome(outcome)) = entry_at(&mut *reader, outcome_seq)?
        {
            row.end_with(outcome);
        }
        let request_id = row.decision.as_ref().and_then(|decision| {
            let own = decision.is_held().then_some(seq);
            own.or(decision.held).or(decision.confirms)
        });
        let mut request = Vec::new();
        if let Some(id) = request_id {
            let sequels = activity.read().sequels_of(id);
            for seq in [id].into_iter().chain(sequels) {
                request.extend(entry_at(&mut *reader, seq)?);
            }
        }
        Ok(Some(Self { row, request }))
    }
}

fn entry_at(reader: &mut dyn Reader, seq: u64) -> Result<Option<Entry>> {
    reader.seek(seq)?;
    let line = reader.next_line()?;
    let is_it = line.and_then(|line| line.get("seq")?.as_u64()) == Some(seq);
    Ok(line.filter(|_| is_it).and_then(|line| Entry::read(line).ok()))
}
