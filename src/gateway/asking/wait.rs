//! A call's wait for a person, during which it has no place among the calls in flight.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{SemaphorePermit, watch};
use tokio::time::{Instant, interval, sleep_until};

use crate::children::{Progress, ProgressSink};
use crate::gateway::Gateway;
use crate::gateway::caller::Caller;
use crate::ledger::Standing;
use crate::limits::WAITING_CALL_BYTES;
use crate::policy::Arguments;
use crate::refusal::Audience;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

pub(in crate::gateway) struct Wait<'a> {
    gateway: &'a Gateway,
    caller: &'a Caller,
    /// What the call counts for among those that wait.
    bytes: usize,
    /// When the wait for an approver ends. It is set by the first wait.
    deadline: Option<Instant>,
    progress_reports: u32,
}

impl<'a> Wait<'a> {
    pub(super) fn new(gateway: &'a Gateway, caller: &'a Caller, args: Option<&Arguments>) -> Self {
        Self {
            gateway,
            caller,
            bytes: args.map_or(0, |args| args.json().text().len()).max(WAITING_CALL_BYTES),
            deadline: None,
            progress_reports: 0,
        }
    }

    /// Whether the `standing` of request `id` changed before the wait ran out or the caller gave up.
    pub(super) async fn for_a_change(&mut self, mut standing: watch::Receiver<Standing>, id: u64) -> bool {
        let caller = self.caller;
        let approval_wait = self.gateway.settings.approval_wait;
        let message = format!("Request {id} waits for an approver.");
        if self.deadline.is_none() && caller.audience == Audience::Shell && !approval_wait.is_zero() {
            crate::stderr::write_line(message.clone());
        }
        let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + approval_wait);

        let mut reports = self.progress_reports;
        let waiting = async {
            let mut ticks = interval(PROGRESS_INTERVAL);
            loop {
                tokio::select! {
                    biased;
                    () = caller.cancel.cancelled() => return false,
                    _ = standing.changed() => return true,
                    () = sleep_until(deadline) => return false,
                    _ = ticks.tick(), if caller.progress.is_some() => {}
                }
                if let Some(sink) = &caller.progress {
                    sink(Progress {
                        progress: reports.into(),
                        total: None,
                        message: Some(message.clone()),
                    });
                }
                reports += 1;
            }
        };
        let has_changed = self.aside(waiting).await == Some(true);
        self.progress_reports = reports;
        has_changed
    }

    /// Waits for `person`, and lends the call's place to another meanwhile. `None` if too many calls wait already.
    pub(super) async fn aside<T>(&self, person: impl Future<Output = T>) -> Option<T> {
        let gateway = self.gateway;
        let bytes = u32::try_from(self.bytes).ok()?;
        let _room = gateway.waiting_bytes.try_acquire_many(bytes).ok()?;
        gateway.waiting.fetch_add(1, Relaxed);
        gateway.call_permits.add_permits(1);
        let answer = gateway.shares.lend(self.caller.principal(), person).await;
        let _ = gateway.call_permits.acquire().await.map(SemaphorePermit::forget);
        gateway.waiting.fetch_sub(1, Relaxed);
        Some(answer)
    }

    /// MCP wants a request's progress only to rise, so what follows a wait goes on from the wait's last report.
    pub fn continued(&self, sink: Option<ProgressSink>) -> Option<ProgressSink> {
        let sink = sink?;
        let reports = f64::from(self.progress_reports);
        Some(Arc::new(move |report: Progress| {
            sink(Progress {
                progress: report.progress + reports,
                total: report.total.map(|total| total + reports),
                ..report
            });
        }))
    }
}
