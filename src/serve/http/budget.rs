//! The bytes that all clients' requests and unread replies take up together.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::watch;
use tokio::time::{Duration, Instant, timeout_at};

use super::fairness::Share;
use super::reply::Rejection;
use crate::core::limits::{KIB, MIB};
use crate::limits::{BYTES_IN_FLIGHT, MESSAGE_BYTES};
use crate::workers;

/// A request this small is read to its end once it has begun, so large ones give way to everyday ones.
const SMALL: usize = 16 * KIB;
/// A principal who has no more than this in flight is served even while others have used up the budget.
const ASSURED: usize = 256 * KIB;

/// The budget, as one principal draws on it.
#[derive(Clone)]
pub struct ByteBudget {
    pub used: watch::Sender<usize>,
    pub share: Arc<Share>,
}

/// A part of the budget, given back when this is dropped.
pub struct Reservation {
    pub budget: ByteBudget,
    bytes: usize,
}

impl ByteBudget {
    /// Reads a request's body. Bytes count as they come, so a client cannot use up the budget by announcing a length.
    pub async fn read(&self, mut body: Incoming, timeout: Duration) -> Result<(Vec<u8>, Reservation), Rejection> {
        if body.size_hint().lower() > MESSAGE_BYTES as u64 {
            return Err(too_large());
        }
        if self.is_full() {
            let mut used = self.used.subscribe();
            tokio::time::timeout(timeout, used.wait_for(|used| *used <= BYTES_IN_FLIGHT))
                .await
                .map_err(|_| full())?
                .ok();
        }
        let mut bytes = Vec::new();
        let mut reservation = self.reservation(0);
        let deadline = Instant::now() + timeout;
        while let Some(frame) = timeout_at(deadline, body.frame())
            .await
            .map_err(|_| too_slow(timeout))?
        {
            let frame = frame.map_err(|_| Rejection::new(StatusCode::BAD_REQUEST, "The body was cut short."))?;
            let Some(part) = frame.data_ref() else { continue };
            reservation.grow(part.len());
            if reservation.bytes > MESSAGE_BYTES {
                return Err(too_large());
            }
            if reservation.bytes > SMALL && self.is_full() {
                return Err(full());
            }
            workers::step_by_size(bytes.len(), || bytes.extend_from_slice(part));
        }
        Ok((bytes, reservation))
    }

    /// `text`, which counts until the client has taken it. It is never refused, since its call has run.
    pub fn hold(&self, text: String) -> Bytes {
        struct Held(
            String,
            #[expect(dead_code, reason = "it is kept for its drop")] Reservation,
        );
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                self.0.as_bytes()
            }
        }
        let reservation = self.reservation(text.len());
        Bytes::from_owner(Held(text, reservation))
    }

    pub fn is_full(&self) -> bool {
        *self.used.borrow() > BYTES_IN_FLIGHT && self.share.bytes.load(Relaxed) > ASSURED
    }

    fn reservation(&self, bytes: usize) -> Reservation {
        let mut reservation = Reservation {
            budget: self.clone(),
            bytes: 0,
        };
        reservation.grow(bytes);
        reservation
    }
}

impl Reservation {
    fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.budget.share.bytes.fetch_add(bytes, Relaxed);
        // Those who wait for the budget need not be woken when less of it is left.
        self.budget.used.send_if_modified(|used| {
            *used += bytes;
            false
        });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.share.bytes.fetch_sub(self.bytes, Relaxed);
        self.budget
            .used
            .send_if_modified(|used| std::mem::replace(used, *used - self.bytes) > BYTES_IN_FLIGHT);
    }
}

fn too_large() -> Rejection {
    Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, crate::serve::message::too_large())
}

fn too_slow(timeout: Duration) -> Rejection {
    let message = format!(
        "The body did not come within {} ms (--http-timeout). Nothing was sent.",
        timeout.as_millis()
    );
    Rejection::new(StatusCode::REQUEST_TIMEOUT, message)
}

fn full() -> Rejection {
    let limit = BYTES_IN_FLIGHT / MIB;
    Rejection::later(format!(
        "too_large: The limit of {limit} MiB of messages in flight is reached. Nothing was sent."
    ))
}
