//! Taking callers in turn, so that one who floods the gateway does not slow the others.
//!
//! While more than one principal is calling, each has only a few requests that have just started. The rest wait in a queue of
//! their own, where they cost nothing. A request stops counting after a moment, so slow tools may have any number in flight.

use std::collections::HashMap;
use std::ops::DerefMut;
use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use crate::workers;

/// How long a request counts as having just started.
const JUST_STARTED: Duration = Duration::from_millis(10);
/// A principal is calling for so long after its last request.
const CALLING: Duration = Duration::from_secs(60);
/// From so many principals on, those with no request are forgotten.
const REMEMBERED: usize = 4_096;

pub struct Callers {
    /// How many requests of one principal may have just started.
    starts: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    shares: HashMap<String, Arc<Share>>,
    /// Whose request was the last, and when it came.
    last: Option<(Arc<Share>, Instant)>,
    /// When the last request of any other principal came.
    last_of_another: Option<Instant>,
}

/// What one principal is using.
pub struct Share {
    starts: Semaphore,
    /// Of its requests and its unread replies.
    pub bytes: AtomicUsize,
}

pub struct Admission {
    pub share: Arc<Share>,
    has_company: bool,
}

impl Callers {
    pub fn new() -> Self {
        Self {
            starts: workers::cores(),
            state: Mutex::default(),
        }
    }

    pub fn admit(&self, principal: &str) -> Admission {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let share = state.share_of(principal, self.starts);
        let before = state.last.replace((share.clone(), Instant::now()));
        if let Some((_, time)) = before.filter(|(last, _)| !Arc::ptr_eq(last, &share)) {
            state.last_of_another = Some(time);
        }
        Admission {
            has_company: state.last_of_another.is_some_and(|time| time.elapsed() < CALLING),
            share,
        }
    }
}

impl State {
    fn share_of(&mut self, principal: &str, starts: usize) -> Arc<Share> {
        if let Some(share) = self.shares.get(principal) {
            return share.clone();
        }
        if self.shares.len() >= REMEMBERED {
            self.shares.retain(|_, share| Arc::strong_count(share) > 1);
        }
        let share = Arc::new(Share {
            starts: Semaphore::new(starts),
            bytes: AtomicUsize::new(0),
        });
        self.shares.insert(principal.to_owned(), share.clone());
        share
    }
}

impl Admission {
    /// Starts `request` in its turn. It comes pinned, so that this future does not hold a second copy of it.
    pub async fn run<T>(&self, mut request: Pin<impl DerefMut<Target: Future<Output = T>>>) -> T {
        if self.has_company {
            let _start = self.share.starts.acquire().await;
            if let Ok(answer) = tokio::time::timeout(JUST_STARTED, request.as_mut()).await {
                return answer;
            }
        }
        request.as_mut().await
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// How many of a hundred requests that never end have started at once.
    fn started(callers: &Callers, principal: &str) -> usize {
        let started = &std::cell::Cell::new(0);
        let admissions: Vec<_> = (0..100).map(|_| callers.admit(principal)).collect();
        let request = async || {
            started.set(started.get() + 1);
            std::future::pending::<()>().await;
        };
        let mut requests: Vec<_> = admissions
            .iter()
            .map(|it| Box::pin(it.run(Box::pin(request()))))
            .collect();
        assert!(requests.iter_mut().all(|it| it.now_or_never().is_none()));
        started.get()
    }

    #[tokio::test]
    async fn a_caller_is_held_back_only_in_company_and_only_by_its_own_requests() {
        let callers = Callers {
            starts: 3,
            ..Callers::new()
        };
        assert_eq!(started(&callers, "ana"), 100);
        assert_eq!(started(&callers, "ben"), 3);
        let waiting = callers.admit("ana");
        let _all = waiting.share.starts.try_acquire_many(3).unwrap();
        assert_eq!([started(&callers, "ana"), started(&callers, "ben")], [0, 3]);
    }
}
