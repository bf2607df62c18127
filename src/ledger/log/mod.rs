//! The ledger as people and SIEMs read it: one row for each attempt, its decision joined with its outcome.

mod format;
mod join;
mod ocsf;
mod reader;
mod row;

use time::UtcDateTime;

pub use self::format::{Format, Printer};
pub use self::join::Join;
pub use self::reader::{Reader, Sink};
pub use self::row::{Entry, Row};
use crate::json::word;

/// Which rows are wanted. An empty list wants all.
pub struct Filter {
    pub since: Option<UtcDateTime>,
    pub until: Option<UtcDateTime>,
    pub principal: Option<String>,
    pub servers: Vec<String>,
    /// Names of children's tools, with or without `SERVER/`, of Methods, or of the gateway's three tools.
    pub tools: Vec<String>,
    pub decisions: Vec<String>,
    pub outcomes: Vec<String>,
    /// Whether `recovery` records are rows too. Only the dates select among them, since they are about every call.
    pub recoveries: bool,
}

impl Filter {
    pub fn wants(&self, row: &Row) -> bool {
        let among = |wanted: &[String], found: &[&Option<String>]| {
            wanted.is_empty() || found.iter().copied().flatten().any(|name| wanted.contains(name))
        };
        let is_in_dates =
            self.since.is_none_or(|since| row.time >= since) && self.until.is_none_or(|until| row.time <= until);
        if row.recovery.is_some() {
            return self.recoveries && is_in_dates;
        }
        is_in_dates
            && among(self.principal.as_slice(), &[&row.principal])
            && among(&self.servers, &[&row.server])
            && among(
                &self.tools,
                &[&row.child_tool, &row.method, &row.tool, &(!self.tools.is_empty()).then(|| row.target())],
            )
            && among(&self.decisions, &[&row.decision.as_ref().map(word)])
            && among(&self.outcomes, &[&row.outcome()])
    }
}

/// `2026-03-31 09:00:00`.
pub fn to_the_second(time: UtcDateTime) -> String {
    format!("{} {:02}:{:02}:{:02}", time.date(), time.hour(), time.minute(), time.second())
}
