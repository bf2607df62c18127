//! Log lines on their way to stderr. A client that does not read them costs lines, and never holds up the gateway.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use crate::limits::LOG_BACKLOG_BYTES;

/// How long a line is waited for, so that as a rule it is out before whatever follows it.
const PATIENCE: Duration = Duration::from_millis(25);
/// How long the lines that are left get when the program ends.
const DRAIN_TIME: Duration = Duration::from_millis(500);

struct Backlog {
    lines: VecDeque<String>,
    /// Of `lines`, and of the one that is being written.
    bytes: usize,
    /// Whether a wait ran out, and stderr has not caught up since.
    is_stalled: bool,
    dropped: u64,
}

static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog {
    lines: VecDeque::new(),
    bytes: 0,
    is_stalled: false,
    dropped: 0,
});
static CHANGED: Condvar = Condvar::new();

fn backlog() -> MutexGuard<'static, Backlog> {
    BACKLOG.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes `line` and a line end, or drops and counts it.
pub fn write_line(line: String) {
    static WRITER: Once = Once::new();
    WRITER.call_once(|| drop(std::thread::Builder::new().name("log".to_owned()).spawn(keep_writing)));
    let mut backlog = backlog();
    if backlog.bytes >= LOG_BACKLOG_BYTES {
        backlog.dropped += 1;
        return;
    }
    backlog.bytes += line.len() + 1;
    backlog.lines.push_back(line + "\n");
    CHANGED.notify_all();
    if !backlog.is_stalled {
        let mut backlog = wait_until_written(backlog, PATIENCE);
        backlog.is_stalled = backlog.bytes > 0;
    }
}

/// Waits a moment for the lines that are left.
pub fn flush() {
    drop(wait_until_written(backlog(), DRAIN_TIME));
}

/// How many lines have been dropped since the start.
pub fn dropped() -> u64 {
    backlog().dropped
}

fn wait_until_written(backlog: MutexGuard<'static, Backlog>, limit: Duration) -> MutexGuard<'static, Backlog> {
    CHANGED
        .wait_timeout_while(backlog, limit, |backlog| backlog.bytes > 0)
        .unwrap_or_else(PoisonError::into_inner)
        .0
}

fn keep_writing() {
    let mut reported = 0;
    loop {
        let waiting = CHANGED.wait_while(backlog(), |backlog| backlog.lines.is_empty());
        let line = waiting
            .unwrap_or_else(PoisonError::into_inner)
            .lines
            .pop_front()
            .unwrap_or_default();
        let _ = std::io::stderr().write_all(line.as_bytes());

        let mut backlog = backlog();
        backlog.bytes -= line.len();
        let unreported = backlog.dropped - reported;
        if backlog.bytes == 0 && unreported > 0 {
            reported = backlog.dropped;
            drop(backlog);
            // Stderr still counts as stalled, so this thread does not wait for itself.
            tracing::error!(
                "{} dropped, since nobody read stderr",
                crate::core::text::count(unreported, "log line")
            );
        } else {
            backlog.is_stalled &= backlog.bytes > 0;
            CHANGED.notify_all();
        }
    }
}
