//! Each principal's share of the calls in flight, under `--max-calls-per-principal`.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::refusal::{Code, Refusal};

pub struct Shares {
    limit: Option<usize>,
    /// It has only those principals who have a call in flight, and none without a limit.
    in_flight: Mutex<HashMap<String, usize>>,
}

/// One call's place, which is given back when this is dropped.
pub struct Share<'a> {
    shares: &'a Shares,
    principal: &'a str,
}

impl Shares {
    pub fn new(limit: Option<usize>) -> Self {
        Self {
            limit,
            in_flight: Mutex::default(),
        }
    }

    pub fn take<'a>(&'a self, principal: &'a str) -> Result<Share<'a>, Refusal> {
        if let Some(limit) = self.limit {
            let mut in_flight = self.in_flight();
            let calls = in_flight.entry(principal.to_owned()).or_default();
            if *calls >= limit {
                let cause = format!(
                    "The limit of {limit} calls in flight for one caller (--max-calls-per-principal) is reached; \
                     try again when some of yours have ended."
                );
                return Err(Refusal::not_sent(Code::TooLarge, cause));
            }
            *calls += 1;
        }
        Ok(Share {
            shares: self,
            principal,
        })
    }

    /// Frees the place of a call while it waits for a `person`. It gets that back even if the share is full by then.
    pub async fn lend<T>(&self, principal: &str, person: impl Future<Output = T>) -> T {
        self.give_back(principal);
        let answer = person.await;
        if self.limit.is_some() {
            *self.in_flight().entry(principal.to_owned()).or_default() += 1;
        }
        answer
    }

    fn give_back(&self, principal: &str) {
        if self.limit.is_none() {
            return;
        }
        let mut in_flight = self.in_flight();
        match in_flight.get_mut(principal) {
            Some(calls @ 2..) => *calls -= 1,
            _ => drop(in_flight.remove(principal)),
        }
    }

    fn in_flight(&self) -> MutexGuard<'_, HashMap<String, usize>> {
        self.in_flight.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.shares.give_back(self.principal);
    }
}
