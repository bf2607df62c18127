//! Times in a bundle that disagree. An honest gateway with a faulty clock writes such records, so they fail nothing.

use time::{Duration, UtcDateTime};

use super::findings::Findings;
use crate::core::chain::SealedRecord;
use crate::core::policy::request;
use crate::core::record::Decision;
use crate::core::timestamp::Timestamp;

/// The clocks of hosts that share a ledger differ by a little.
pub const STEP_BACK: Duration = Duration::seconds(1);
/// A decision may wait for the ledger's lock before it is stamped.
const APART: Duration = Duration::minutes(1);

#[derive(Default)]
pub struct Times {
    /// The time of the record that was seen last.
    last: Option<UtcDateTime>,
}

impl Times {
    pub fn check_order(&mut self, record: &SealedRecord, findings: &mut Findings) {
        let time = record.timestamp.time();
        if let Some(last) = self.last.replace(time)
            && last - time > STEP_BACK
        {
            warn(record, "so the clock went back from", last, findings);
        }
    }

    pub fn finish(&self, last_seq: u64, generated_at: &str, findings: &mut Findings) {
        if let Some(last) = self.last
            && let Some(generated) = Timestamp::parse(generated_at)
            && last - generated.time() > APART
        {
            let message = format!("its `timestamp` is later than the bundle, which was made at {generated_at}");
            findings.add_warning(last_seq, message);
        }
    }
}

/// Compares the time that policy was told with the time of the record.
pub fn check_context(record: &SealedRecord, decision: &Decision, findings: &mut Findings) {
    if let Some(now) = time_in_context(decision)
        && (now - record.timestamp.time()).abs() > APART
    {
        warn(record, "policy was told that `context.now` is", now, findings);
    }
}

pub fn time_in_context(decision: &Decision) -> Option<UtcDateTime> {
    request::time_of(decision.in_request(&["context"])?)
}

fn warn(record: &SealedRecord, what: &str, other: UtcDateTime, findings: &mut Findings) {
    let own = Timestamp::new(record.timestamp.time());
    findings.add_warning(
        record.seq,
        format!("its `timestamp` is {own}, and {what} {}", Timestamp::new(other)),
    );
}
