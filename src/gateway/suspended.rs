//! The calls that wait for a client of 2026-07-28 to come back with the answer to a server's question.
//!
//! Guarantee: a suspended call is resumed once, by its own principal, and with its own arguments.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::children::FormAnswer;
use crate::core::digest::Digest;
use crate::limits::{CALLS_IN_FLIGHT, CONFIRMATION_WAIT, OPEN_REQUESTS, WAITING_BYTES};
use crate::random;

/// The state of a suspended call begins with this, and that of a confirmation never does.
pub const STATE_PREFIX: &str = "question-";

/// A question that nobody answers is cancelled, and the call then gets this long to end by itself.
const TIME_TO_END: Duration = Duration::from_secs(60);

/// A call is dropped if nobody resumes it in time.
pub struct SuspendedCalls<C>(Arc<Mutex<HashMap<String, Suspended<C>>>>);

/// Whose call it is, and the digest of its tool and arguments.
pub struct Owner {
    pub principal: String,
    pub request: Digest,
    /// Of those arguments, which the call keeps.
    pub bytes: usize,
}

struct Suspended<C> {
    owner: Owner,
    call: C,
    answer: oneshot::Sender<FormAnswer>,
    _expiry: AbortOnDropHandle<()>,
}

impl<C: Send + 'static> SuspendedCalls<C> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    fn by_state(&self) -> MutexGuard<'_, HashMap<String, Suspended<C>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the state that resumes `call`, or gives the call back if too many are suspended.
    pub fn suspend(&self, owner: Owner, call: C, answer: oneshot::Sender<FormAnswer>) -> Result<String, C> {
        let mut by_state = self.by_state();
        let theirs = by_state.values().filter(|it| it.owner.principal == owner.principal);
        let bytes = owner.bytes + by_state.values().map(|it| it.owner.bytes).sum::<usize>();
        let has_room = by_state.len() < CALLS_IN_FLIGHT && theirs.count() < OPEN_REQUESTS && bytes <= WAITING_BYTES;
        let (true, Ok(id)) = (has_room, random::id::<16>()) else {
            return Err(call);
        };
        let state = format!("{STATE_PREFIX}{id}");
        let calls = Self(self.0.clone());
        let expired = state.clone();
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(CONFIRMATION_WAIT + TIME_TO_END).await;
            calls.by_state().remove(&expired);
        });
        let suspended = Suspended {
            owner,
            call,
            answer,
            _expiry: AbortOnDropHandle::new(expiry),
        };
        by_state.insert(state.clone(), suspended);
        Ok(state)
    }

    /// The call of `owner` that is suspended under `state`, and where its answer goes.
    pub fn take(&self, state: &str, owner: &Owner) -> Option<(C, oneshot::Sender<FormAnswer>)> {
        let mut by_state = self.by_state();
        by_state
            .get(state)
            .filter(|it| it.owner.principal == owner.principal && it.owner.request == owner.request)?;
        by_state.remove(state).map(|it| (it.call, it.answer))
    }
}
