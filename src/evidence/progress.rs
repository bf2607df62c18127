//! A progress line for a long job. It shows only on a terminal, and only once the job has taken a second.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

pub struct Progress {
    job: &'static str,
    total: u64,
    /// When to draw next; `None` if nobody is watching.
    due: Option<Instant>,
    drawn: bool,
}

impl Progress {
    pub fn new(job: &'static str, total: u64) -> Self {
        let due = (stderr().is_terminal() && total > 0).then(|| Instant::now() + Duration::from_secs(1));
        Self { job, total, due, drawn: false }
    }

    pub fn at(&mut self, done: u64) {
        if self.due.is_some_and(|due| Instant::now() >= due) {
            let _ = write!(stderr(), "\r{}: {}%", self.job, (done.saturating_mul(100) / self.total).min(100));
            (self.due, self.drawn) = (Some(Instant::now() + Duration::from_millis(100)), true);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.drawn {
            let _ = write!(stderr(), "\r{:1$}\r", "", self.job.len() + ": 100%".len());
        }
    }
}
