//! Times in a bundle that disagree. An honest gateway with a faulty clock writes such records, so they fail nothing.

use time::{Duration, UtcDateTime};

use super::verdict::Verification;
use crate::clock;
use crate::ledger::Record;

/// The clocks of hosts that share a ledger differ by a little.
const STEP_BACK: Duration = Duration::seconds(1);
/// A decision may wait for the ledger's lock before it is stamped.
const APART: Duration = Duration::minutes(1);

#[derive(Default)]
pub struct Times {
    /// Of the record last seen.
    last: Option<UtcDateTime>,
}

impl Times {
    pub fn check(&mut self, record: &Record<'_>, found: &mut Verification) {
        let Some(time) = clock::parse(&record.timestamp) else { return };
        let mut warn = |what: &str, other| {
            found.warn(
                record.seq,
                format!("its `timestamp` is {}, and {what} {}", clock::format(time), clock::format(other)),
            );
        };
        if let Some(last) = self.last.replace(time).filter(|last| *last - time > STEP_BACK) {
            warn("so the clock went back from", last);
        }
        let now = record.request.and_then(|request| request.follow(&["context", "now", "__extn", "arg"])?.as_str());
        if let Some(now) = now.and_then(|now| clock::parse(&now)).filter(|now| (*now - time).abs() > APART) {
            warn("policy was told that `context.now` is", now);
        }
    }

    pub fn finish(&self, last_seq: u64, generated_at: &str, found: &mut Verification) {
        if self.last.zip(clock::parse(generated_at)).is_some_and(|(last, generated)| last - generated > APART) {
            found.warn(last_seq, format!("its `timestamp` is later than the bundle, which was made at {generated_at}"));
        }
    }
}
