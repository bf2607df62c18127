//! Joining each decision with its outcome, in one pass and in bounded memory.
//!
//! Rows come out in the order of their decisions. A call that stays open would hold up all those behind it, so after a
//! while it is set aside, and comes out when it ends.

use std::collections::{BTreeMap, HashMap};

use time::{Duration, UtcDateTime};

use super::row::Row;
use crate::core::digest::Digest;
use crate::core::limits::MIB;

/// The most that the queue holds, and the most that is set aside.
const PENDING_BYTES: usize = 16 * MIB;
/// How long someone who follows the ledger waits before a running call is shown as open.
const OPEN_AFTER: Duration = Duration::seconds(2);

#[derive(Default)]
pub struct Join {
    queue: PendingRows,
    aside: PendingRows,
    /// The calls that were open when the ledger's last file ended, by their decision's hash.
    orphans: HashMap<Digest, Row>,
    ready: Vec<Row>,
}

/// Rows by `seq`.
#[derive(Default)]
struct PendingRows {
    rows: BTreeMap<u64, PendingRow>,
    bytes: usize,
}

struct PendingRow {
    row: Row,
    bytes: usize,
    /// Whether it has already come out, as open.
    announced: bool,
}

impl Join {
    /// Takes in a decision, which was read from a line of `bytes`.
    pub fn attempt(&mut self, row: Row, bytes: usize) {
        // A broken ledger may use a number twice, and the original's has none.
        let Some(seq) = row
            .seq
            .filter(|seq| ![&self.queue, &self.aside].iter().any(|on| on.rows.contains_key(seq)))
        else {
            return self.ready.push(row);
        };
        self.queue.put(
            seq,
            PendingRow {
                row,
                bytes: bytes + size_of::<PendingRow>(),
                announced: false,
            },
        );
        self.advance(|_| false);
    }

    /// Takes in an outcome. If its decision is not held, it comes out alone.
    pub fn outcome(&mut self, outcome: Row) {
        let queued = outcome
            .seq
            .and_then(|seq| self.queue.rows.get_mut(&seq))
            .filter(|pending| pending.row.is_open());
        if let Some(pending) = queued {
            pending.row.end_with(outcome);
            return self.advance(|_| false);
        }
        let decision = match (outcome.seq, &outcome.hash) {
            (Some(seq), _) => self.aside.take(seq).map(|pending| pending.row),
            (None, hash) => hash.as_ref().and_then(|hash| self.orphans.remove(hash)),
        };
        self.ready.push(match decision {
            Some(mut row) => {
                row.end_with(outcome);
                row
            }
            None => outcome,
        });
    }

    /// For following: lets out, as open, the calls that have run for a while. Each comes out again when it ends.
    pub fn announce(&mut self, now: UtcDateTime) {
        let unannounced = self.aside.rows.values_mut().filter_map(PendingRow::announce);
        self.ready.extend(unannounced);
        self.advance(|row| (now - row.timestamp.time()).abs() > OPEN_AFTER);
    }

    /// The file has ended: lets out all that is held.
    pub fn end(&mut self) {
        self.orphans.clear();
        for held_rows in [&mut self.aside, &mut self.queue] {
            for mut pending in std::mem::take(held_rows).rows.into_values() {
                self.ready.extend(pending.announce());
                if let Some(hash) = pending.row.hash.clone()
                    && pending.row.is_open()
                {
                    self.orphans.insert(hash, pending.row);
                }
            }
        }
    }

    /// The rows that have come out since the last call.
    pub fn rows(&mut self) -> impl Iterator<Item = Row> {
        self.ready.drain(..)
    }

    fn advance(&mut self, is_overdue: impl Fn(&Row) -> bool) {
        while let Some((&seq, PendingRow { row, .. })) = self.queue.rows.first_key_value() {
            let open = row.is_open();
            let overdue = is_overdue(row);
            if open && !overdue && self.queue.bytes <= PENDING_BYTES {
                break;
            }
            match self.queue.take(seq) {
                Some(mut pending) if open => {
                    if overdue {
                        self.ready.extend(pending.announce());
                    }
                    self.aside.put(seq, pending);
                }
                ended => self.ready.extend(ended.map(|pending| pending.row)),
            }
        }
        while let Some(&oldest) = self.aside.rows.keys().next()
            && self.aside.bytes > PENDING_BYTES
        {
            self.ready
                .extend(self.aside.take(oldest).and_then(|mut pending| pending.announce()));
        }
    }
}

impl PendingRow {
    /// Its row, the first time only.
    fn announce(&mut self) -> Option<Row> {
        (!std::mem::replace(&mut self.announced, true)).then(|| self.row.clone())
    }
}

impl PendingRows {
    fn put(&mut self, seq: u64, pending: PendingRow) {
        self.bytes += pending.bytes;
        self.rows.insert(seq, pending);
    }

    fn take(&mut self, seq: u64) -> Option<PendingRow> {
        self.rows.remove(&seq).inspect(|pending| self.bytes -= pending.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::entry::Entry;
    use crate::core::json::Json;

    fn row(fields: &str) -> Row {
        let line = format!(r#"{{"timestamp": "2026-01-01T00:00:00Z", "hash": "h", {fields}}}"#);
        match Entry::read(Json::parse(&line).unwrap()).unwrap() {
            Entry::Attempt(row) | Entry::Outcome(row) => row,
            _ => panic!("{line}"),
        }
    }

    fn allow(seq: u64) -> Row {
        row(&format!(
            r#""type": "decision", "decision": "allow", "principal": "ana", "seq": {seq}"#
        ))
    }

    fn ok(call: u64) -> Row {
        row(&format!(r#""type": "outcome", "status": "ok", "call": {call}"#))
    }

    #[test]
    fn a_long_call_holds_up_only_a_shelf_of_others_and_comes_out_once() {
        let mut join = Join::default();
        let mut out = Vec::new();
        join.attempt(allow(0), MIB);
        for seq in 1..100 {
            join.attempt(allow(seq), MIB);
            join.outcome(ok(seq));
            out.extend(join.rows());
            assert!(join.queue.bytes <= PENDING_BYTES);
        }
        join.outcome(ok(0));
        join.end();
        out.extend(join.rows());
        assert_eq!(
            out.iter().map(|row| row.seq.unwrap()).collect::<Vec<_>>(),
            (1..100).chain([0]).collect::<Vec<_>>()
        );
        assert!(out.iter().all(|row| !row.is_open() && !row.is_outcome_alone()));
    }

    #[test]
    fn past_both_shelves_no_decision_or_outcome_is_lost() {
        let mut join = Join::default();
        for seq in 0..100 {
            join.attempt(allow(seq), MIB);
        }
        assert!(join.queue.bytes + join.aside.bytes <= 2 * PENDING_BYTES);
        for seq in 0..100 {
            join.outcome(ok(seq));
        }
        join.end();
        let out: Vec<_> = join.rows().collect();
        assert_eq!(out.iter().filter(|row| !row.is_outcome_alone()).count(), 100);
        assert_eq!(out.iter().filter(|row| !row.is_open()).count(), 100);
    }
}
