//! Who has cosigned the records, and how soon. That a checkpoint is of those very records is for the caller to check.

use time::{Duration, UtcDateTime};

use super::expectations::Expectations;
use super::findings::{Cosignatures, Findings, ProblemCode, Witnessed};
use crate::core::duration::in_words;
use crate::core::text::{count, quoted};
use crate::core::timestamp::Timestamp;
use crate::core::tlog::checkpoint::Checkpoint;
use crate::core::tlog::trust::{Quorum, Trust, Untrusted};

/// How far a gateway's clock may be ahead of the witnesses'.
pub const CLOCK_SLACK: Duration = Duration::MINUTE;

pub struct Quorums<'a> {
    trust: &'a Trust,
    max_delay: Option<Duration>,
    witnessed_since: Option<UtcDateTime>,
    witnessed: Witnessed,
    waiting: Option<Waiting>,
    /// The size of the largest checkpoint that does not count, and why it does not.
    shortfall: Option<(u64, String)>,
    /// The quorum of the tree that ends with the last record so far.
    latest: Option<Quorum>,
}

/// The records that have had no quorum yet.
struct Waiting {
    first_seq: u64,
    count: u64,
    /// The time and the `seq` of two of them.
    oldest: (UtcDateTime, u64),
    newest: (UtcDateTime, u64),
}

impl<'a> Quorums<'a> {
    /// `None` if no trust file was given.
    pub fn new(expected: &Expectations<'a>) -> Option<Self> {
        Some(Self {
            trust: expected.trust?,
            max_delay: expected.max_delay,
            witnessed_since: expected.witnessed_since,
            witnessed: Witnessed::default(),
            waiting: None,
            shortfall: None,
            latest: None,
        })
    }

    /// Checks the signatures on `checkpoint`, and gives its quorum. One that has none counts for nothing and fails nothing,
    /// so a history outlasts a change of the log's key or of its witnesses.
    pub fn weigh(&mut self, checkpoint: &Checkpoint<'_>, findings: &mut Findings) -> Option<Quorum> {
        let size = checkpoint.size;
        let cosigned = match self.trust.check(checkpoint) {
            Ok(cosigned) => cosigned,
            Err(error @ Untrusted::FalseSignature(_)) => {
                findings.add_problem(
                    ProblemCode::Witness,
                    None,
                    format!("the checkpoint of size {size}: {error}"),
                );
                return None;
            }
            Err(error) => {
                self.note_shortfall(size, error.to_string());
                return None;
            }
        };
        for (name, span) in &cosigned.witnesses {
            let last = Timestamp::new(span.last);
            let none_yet = Cosignatures {
                checkpoints: 0,
                size,
                last: last.clone(),
            };
            let seen = self.witnessed.witnesses.entry((*name).to_owned()).or_insert(none_yet);
            seen.checkpoints += 1;
            seen.size = seen.size.max(size);
            if seen.last.time() < span.last {
                seen.last = last;
            }
        }
        if cosigned.quorum.is_none() {
            let why = match cosigned.witnesses.as_slice() {
                [] => "no witness of the trust file has cosigned it".to_owned(),
                some => format!("only {} cosigned it", quoted(some.iter().map(|(name, _)| name))),
            };
            self.note_shortfall(size, why);
            return None;
        }
        self.take_origin(checkpoint.origin, findings);
        cosigned.quorum
    }

    /// A witness keeps one origin from forking, and knows nothing of another. So a history has only one.
    pub fn take_origin(&mut self, origin: &str, findings: &mut Findings) {
        let known = self.witnessed.origin.get_or_insert_with(|| origin.to_owned());
        if known != origin {
            let message = format!("the checkpoints are of two logs, `{known}` and `{origin}`");
            findings.add_problem(ProblemCode::Witness, None, message);
        }
    }

    fn note_shortfall(&mut self, size: u64, why: String) {
        if self.shortfall.as_ref().is_none_or(|(largest, _)| *largest <= size) {
            self.shortfall = Some((size, why));
        }
    }

    /// Takes in the next record, which is stamped at `time`.
    pub fn take_record(&mut self, seq: u64, time: UtcDateTime) {
        let stamp = (time, seq);
        let waiting = self.waiting.get_or_insert(Waiting {
            first_seq: seq,
            count: 0,
            oldest: stamp,
            newest: stamp,
        });
        waiting.count += 1;
        waiting.oldest = waiting.oldest.min(stamp);
        waiting.newest = waiting.newest.max(stamp);
        self.latest = None;
    }

    /// Takes in the quorum of a tree that holds every record so far.
    pub fn cover(&mut self, quorum: Quorum, findings: &mut Findings) {
        self.latest = Some(self.latest.map_or(quorum, |latest| latest.with(quorum)));
        let Some(Waiting {
            count, oldest, newest, ..
        }) = self.waiting.take()
        else {
            return;
        };
        let Quorum::Reached(span) = quorum else { return };
        self.witnessed.records += count;

        let (stamped, seq) = newest;
        if stamped - span.first > CLOCK_SLACK {
            let [stamped, cosigned] = [stamped, span.first].map(Timestamp::new);
            let message = format!("it is stamped {stamped}, and a quorum had already cosigned it at {cosigned}");
            findings.add_problem(ProblemCode::Witness, Some(seq), message);
        }
        let (stamped, seq) = oldest;
        let delay = span.first - stamped;
        let seconds = seconds_up(delay);
        if Some(seconds) > self.witnessed.max_delay_seconds {
            self.witnessed.max_delay_seconds = Some(seconds);
            self.witnessed.max_delay_seq = Some(seq);
        }
        if self.max_delay.is_some_and(|most| delay > most) {
            let message = format!(
                "it waited {} for a quorum, which is longer than --max-delay",
                in_words(seconds)
            );
            findings.add_problem(ProblemCode::Witness, Some(seq), message);
        }
    }

    pub fn finish(mut self, findings: &mut Findings) {
        match self.latest {
            Some(Quorum::Reached(span)) => {
                let last = Timestamp::new(span.last);
                if self.witnessed_since.is_some_and(|since| span.last < since) {
                    let message = format!(
                        "the last quorum is of {last}, which is before --witnessed-since, so later records may be withheld"
                    );
                    findings.add_problem(ProblemCode::Witness, None, message);
                }
                self.witnessed.last_quorum = Some(last);
            }
            Some(Quorum::NotAskedFor) => {}
            None => {
                let first_seq = self.waiting.as_ref().map(|waiting| waiting.first_seq);
                let what = match &self.waiting {
                    Some(waiting) => count(waiting.count, "record") + " from this one on",
                    None => "the tree that it ends with".to_owned(),
                };
                let why = self.why_none_counts(first_seq.unwrap_or(0));
                findings.add_problem(
                    ProblemCode::Witness,
                    first_seq,
                    format!("no quorum has cosigned {what}: {why}"),
                );
            }
        }
        findings.witnessed = Some(self.witnessed);
    }

    /// Why no checkpoint counts for the record `seq`.
    pub fn why_none_counts(&self, seq: u64) -> String {
        match &self.shortfall {
            Some((size, why)) if *size > seq => format!("the checkpoint of size {size} does not count, since {why}"),
            _ => "no checkpoint reaches that far; `export-evidence --witnessed` ends a bundle at one".to_owned(),
        }
    }
}

/// A witness counts whole seconds, so a delay may seem negative. It is then 0.
pub fn seconds_up(delay: Duration) -> u64 {
    delay.as_seconds_f64().ceil() as u64
}
