//! The policy folder, as a gateway that reloads would have it: the last state of it that was valid.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::config::Place;
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::policy::{Folder, Policy};

const RECHECK_AFTER: Duration = Duration::from_millis(500);

pub struct LivePolicy {
    place: Place,
    state: Mutex<State>,
}

struct State {
    policy: Arc<Policy>,
    /// Why the folder, as it is now, is not in force.
    fault: Option<Error>,
    /// The digest of the files that were compiled last, and when they were last looked at.
    tried: Option<Digest>,
    checked: Instant,
}

impl LivePolicy {
    pub fn load(place: Place) -> Result<Self> {
        let state = State {
            policy: Arc::new(Policy::load(place.present())?),
            fault: None,
            tried: None,
            checked: Instant::now(),
        };
        Ok(Self {
            place,
            state: Mutex::new(state),
        })
    }

    pub fn current(&self) -> Arc<Policy> {
        self.with_fault().0
    }

    pub fn with_fault(&self) -> (Arc<Policy>, Option<Error>) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.checked.elapsed() >= RECHECK_AFTER {
            if let Err(fault) = self.reload(&mut state) {
                state.fault = Some(fault);
            }
            state.checked = Instant::now();
        }
        (state.policy.clone(), state.fault.clone())
    }

    fn reload(&self, state: &mut State) -> Result<()> {
        let tried = state.tried.take();
        let path = self.place.present().or(state.policy.folder.path.as_deref());
        state.tried = Some(Folder::read(path)?.snapshot.digest.clone());
        if state.tried != tried {
            state.policy = Arc::new(Policy::load(path)?);
            state.fault = None;
        }
        Ok(())
    }
}
