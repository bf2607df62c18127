//! A progress line for reading a large file. It shows only on a terminal.

use std::io::{IsTerminal, Write, stderr};

use super::limits::MIB;

/// Anything smaller is read in about a second.
const LARGE_BYTES: u64 = 32 * MIB as u64;

pub struct Progress {
    job: &'static str,
    total_bytes: u64,
    is_shown: bool,
    drawn_percent: Option<u64>,
}

impl Progress {
    pub fn new(job: &'static str, total_bytes: u64) -> Self {
        let is_shown = total_bytes >= LARGE_BYTES && stderr().is_terminal();
        Self {
            job,
            total_bytes,
            is_shown,
            drawn_percent: None,
        }
    }

    pub fn update(&mut self, done_bytes: u64) {
        if !self.is_shown {
            return;
        }
        let percent = (done_bytes.saturating_mul(100) / self.total_bytes).min(100);
        if self.drawn_percent != Some(percent) {
            let _ = write!(stderr(), "\r{}: {percent}%", self.job);
            self.drawn_percent = Some(percent);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.drawn_percent.is_some() {
            let blanks = " ".repeat(self.job.len() + ": 100%".len());
            let _ = write!(stderr(), "\r{blanks}\r");
        }
    }
}
