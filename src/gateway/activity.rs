//! Counts of what the gateway has done since it started, for monitoring. The ledger is the record; these are not.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use super::reply::Reply;
use crate::core::record::GatewayTool;

pub struct Activity {
    pub counters: Counters,
    pub in_flight: usize,
    /// The calls that wait for a person. They are not among those in flight.
    pub waiting: usize,
    /// How many servers are in each state.
    pub servers: BTreeMap<&'static str, usize>,
}

#[derive(Clone, Default)]
pub struct Counters {
    /// By tool, and by `ok`, `tool_error` or a refusal's code.
    pub results: BTreeMap<(&'static str, Cow<'static, str>), u64>,
    pub durations: BTreeMap<&'static str, Durations>,
}

#[derive(Clone, Default)]
pub struct Durations {
    /// For each of [`Self::BOUNDS`], the calls that took no longer.
    pub within: [u64; Self::BOUNDS.len()],
    pub count: u64,
    pub seconds: f64,
}

impl Durations {
    pub const BOUNDS: [f64; 11] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0];
}

impl Counters {
    pub fn count(&mut self, tool: GatewayTool, reply: &Reply, took: Duration) {
        let result = reply.failure().map_or(Cow::Borrowed("ok"), Cow::Owned);
        *self.results.entry((tool.name(), result)).or_default() += 1;
        let durations = self.durations.entry(tool.name()).or_default();
        let seconds = took.as_secs_f64();
        for (within, bound) in durations.within.iter_mut().zip(Durations::BOUNDS) {
            *within += u64::from(seconds <= bound);
        }
        durations.count += 1;
        durations.seconds += seconds;
    }
}
