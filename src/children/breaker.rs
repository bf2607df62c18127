//! The circuit breaker: a server that keeps failing is left alone for a while.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::settings::Settings;
use super::state::ServerState;

pub struct Breaker {
    threshold: u32,
    cooldown: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Failures since the last answer. They outlast the cooldown, so that one more opens the circuit again.
    failures: u32,
    last_failure: Option<Instant>,
    is_metamcp: bool,
}

impl Breaker {
    pub fn new(settings: &Settings) -> Self {
        Self {
            threshold: settings.failure_threshold,
            cooldown: settings.cooldown,
            state: Mutex::default(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn succeeded(&self) {
        self.lock().failures = 0;
    }

    pub fn failed(&self) {
        let mut state = self.lock();
        state.failures = state.failures.saturating_add(1);
        state.last_failure = Some(Instant::now());
    }

    /// Opens the circuit for good: the server turned out to be another metamcp on the same machine.
    pub fn skip(&self) {
        self.lock().is_metamcp = true;
    }

    /// The error completes a sentence that starts with the server's name.
    pub fn check(&self) -> Result<(), String> {
        let state = self.lock();
        if state.is_metamcp {
            return Err("is metamcp itself, so it is skipped; remove it from the config.".to_owned());
        }
        if state.failures >= self.threshold
            && let Some(last_failure) = state.last_failure
            && let Some(left) = self.cooldown.checked_sub(last_failure.elapsed())
        {
            return Err(format!(
                "failed {} times in a row, so its circuit breaker is open for {} ms more (--cooldown).",
                state.failures,
                left.as_millis()
            ));
        }
        Ok(())
    }

    /// The server's state, if the circuit is open.
    pub fn state(&self) -> Option<ServerState> {
        self.check().err()?;
        Some(if self.lock().is_metamcp {
            ServerState::Skipped
        } else {
            ServerState::Failed
        })
    }
}
