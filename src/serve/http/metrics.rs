//! `/metrics`, in Prometheus's text format.
//!
//! Every caller may read it, so it names no principal, and no server or tool that policy may be hiding. That also keeps
//! every label to a fixed set of words, which need no escaping.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use http::StatusCode;

use crate::gateway::{Activity, Durations};

pub const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Default)]
pub struct Metrics {
    responses: Mutex<BTreeMap<u16, u64>>,
}

impl Metrics {
    pub fn count(&self, status: StatusCode) {
        *self
            .responses
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(status.as_u16())
            .or_default() += 1;
    }

    pub fn page(&self, activity: &Activity, ledger_writable: bool) -> String {
        let responses = self.responses.lock().unwrap_or_else(PoisonError::into_inner);
        let responses = responses
            .iter()
            .map(|(status, count)| (format!(r#"{{status="{status}"}}"#), count));
        let calls = activity.counters.results.iter();
        let calls = calls.map(|((tool, result), count)| (format!(r#"{{tool="{tool}",result="{result}"}}"#), count));
        let durations = activity
            .counters
            .durations
            .iter()
            .flat_map(|(tool, durations)| histogram(tool, durations));
        let servers = activity
            .servers
            .iter()
            .map(|(state, count)| (format!(r#"{{state="{state}"}}"#), count));
        let version = concat!(r#"{version=""#, env!("CARGO_PKG_VERSION"), r#""}"#);
        [
            family("build_info", "gauge", "The version that is running.", [(version, 1)]),
            family(
                "http_responses_total",
                "counter",
                "HTTP responses, by status.",
                responses,
            ),
            family(
                "calls_total",
                "counter",
                "Calls of the three tools, by how they ended.",
                calls,
            ),
            family(
                "call_duration_seconds",
                "histogram",
                "How long they took, the child's time included.",
                durations,
            ),
            family(
                "calls_in_flight",
                "gauge",
                "Calls that are running.",
                [("", activity.in_flight)],
            ),
            family(
                "calls_waiting",
                "gauge",
                "Calls that wait for a person.",
                [("", activity.waiting)],
            ),
            family("servers", "gauge", "Configured servers, by state.", servers),
            family(
                "log_lines_dropped_total",
                "counter",
                "Log lines that stderr did not take.",
                [("", crate::stderr::dropped())],
            ),
            family(
                "ledger_writable",
                "gauge",
                "1 if the ledger can be written.",
                [("", u8::from(ledger_writable))],
            ),
        ]
        .concat()
    }
}

/// Each sample is what follows the family's name, and the value.
fn family(
    name: &str,
    kind: &str,
    help: &str,
    samples: impl IntoIterator<Item = (impl Display, impl Display)>,
) -> String {
    let head = format!("# HELP metamcp_{name} {help}\n# TYPE metamcp_{name} {kind}\n");
    samples.into_iter().fold(head, |page, (labels, value)| {
        page + &format!("metamcp_{name}{labels} {value}\n")
    })
}

fn histogram(tool: &str, durations: &Durations) -> Vec<(String, f64)> {
    let bucket = |bound: &dyn Display, count| (format!(r#"_bucket{{tool="{tool}",le="{bound}"}}"#), count as f64);
    let bounded = Durations::BOUNDS
        .iter()
        .zip(durations.within)
        .map(|(bound, count)| bucket(bound, count));
    let totals = [
        bucket(&"+Inf", durations.count),
        (format!(r#"_sum{{tool="{tool}"}}"#), durations.seconds),
        (format!(r#"_count{{tool="{tool}"}}"#), durations.count as f64),
    ];
    bounded.chain(totals).collect()
}
