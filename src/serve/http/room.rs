//! The bytes that all clients' requests and unread replies take up together.

use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::watch;
use tokio::time::{Duration, Instant, timeout_at};

use super::reply::Rejection;
use crate::limits::{BYTES_IN_FLIGHT, KIB, MESSAGE_BYTES, MIB};

/// A request this small is read to its end once it has begun, so large ones give way to everyday ones.
const SMALL: usize = 16 * KIB;

#[derive(Clone, Default)]
pub struct Room(watch::Sender<usize>);

/// A part of the room, given back when this is dropped.
pub struct Share {
    room: Room,
    bytes: usize,
}

impl Room {
    /// Reads a request's body. Bytes count as they come, so a client cannot take up room by announcing a length.
    pub async fn read(&self, mut body: Incoming, patience: Duration) -> Result<(Vec<u8>, Share), Rejection> {
        if body.size_hint().lower() > MESSAGE_BYTES as u64 {
            return Err(too_large());
        }
        if self.is_full() {
            let mut used = self.0.subscribe();
            tokio::time::timeout(patience, used.wait_for(|used| *used <= BYTES_IN_FLIGHT))
                .await
                .map_err(|_| full())?
                .ok();
        }
        let (mut bytes, mut share, deadline) = (Vec::new(), self.share(0), Instant::now() + patience);
        while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| too_slow(patience))? {
            let frame = frame.map_err(|_| Rejection::new(StatusCode::BAD_REQUEST, "The body was cut short."))?;
            let Some(part) = frame.data_ref() else { continue };
            share.grow(part.len());
            if share.bytes > MESSAGE_BYTES {
                return Err(too_large());
            }
            if share.bytes > SMALL && self.is_full() {
                return Err(full());
            }
            bytes.extend_from_slice(part);
        }
        Ok((bytes, share))
    }

    /// `text`, which counts until the client has taken it. It is never refused, since its call has run.
    pub fn hold(&self, text: String) -> Bytes {
        struct Held(String, #[expect(dead_code, reason = "it is kept for its drop")] Share);
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                self.0.as_bytes()
            }
        }
        let share = self.share(text.len());
        Bytes::from_owner(Held(text, share))
    }

    pub fn is_full(&self) -> bool {
        *self.0.borrow() > BYTES_IN_FLIGHT
    }

    fn share(&self, bytes: usize) -> Share {
        let mut share = Share { room: self.clone(), bytes: 0 };
        share.grow(bytes);
        share
    }
}

impl Share {
    fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        // Less room is no news to those who wait for some.
        self.room.0.send_if_modified(|used| {
            *used += bytes;
            false
        });
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.room.0.send_if_modified(|used| std::mem::replace(used, *used - self.bytes) > BYTES_IN_FLIGHT);
    }
}

fn too_large() -> Rejection {
    Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, crate::serve::relay::too_large())
}

fn too_slow(patience: Duration) -> Rejection {
    let message =
        format!("The body did not come within {} ms (--http-timeout). Nothing was sent.", patience.as_millis());
    Rejection::new(StatusCode::REQUEST_TIMEOUT, message)
}

fn full() -> Rejection {
    let limit = BYTES_IN_FLIGHT / MIB;
    Rejection::later(format!("too_large: The limit of {limit} MiB of messages in flight is reached. Nothing was sent."))
}
