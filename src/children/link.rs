//! What a session needs from a transport, and the ways in which a request can fail.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::inbox::Inbox;
use super::stdio::Stdio;
use crate::config::{Endpoint, Server};
use crate::error::{Error, Result};
use crate::json::JsonBuf;
use crate::secrets::Masker;

/// A way to send messages to one child. What the child says goes to the [`Inbox`] that the link was opened with.
#[async_trait::async_trait]
pub trait Link: Send + Sync {
    /// Sends a request, at most once. The future may be dropped at any point.
    async fn request(&self, request: Request<'_>) -> Result<(), Fault>;
    /// Sends a notification, if it can.
    async fn notify(&self, message: String);
    async fn close(&self);
}

pub struct Request<'a> {
    pub text: String,
    /// The link sets this before the child could see any of `text`.
    pub sent: &'a AtomicBool,
}

pub fn open(server: &Server, inbox: &Arc<Inbox>, masker: &Masker) -> Result<Arc<dyn Link>> {
    match &server.endpoint {
        Endpoint::Local(local) => Ok(Arc::new(Stdio::start(local, inbox.clone(), masker.clone())?)),
        Endpoint::Remote(_) => Err(Error::new("this build has no transport for remote servers")),
    }
}

#[derive(Debug, Clone)]
pub enum Fault {
    /// The child has not acted on the request.
    NotSent(String),
    /// The child answered, with this error object.
    Refused(JsonBuf),
    /// The answer is past a limit, which this names.
    TooLarge(String),
    /// The child may have acted, and its answer is lost or unusable.
    Lost(String),
    TimedOut,
    Cancelled,
}

pub struct Progress {
    pub progress: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
}

/// Takes progress reports. It must not block.
pub type ProgressSink = Arc<dyn Fn(Progress) + Send + Sync>;

/// How long a caller waits, and what travels with the request.
#[derive(Clone)]
pub struct Terms<'a> {
    pub timeout: Duration,
    pub deadline: Instant,
    pub cancel: &'a CancellationToken,
    pub progress: Option<ProgressSink>,
    /// W3C trace context, passed on in `_meta`.
    pub trace: &'a [(&'static str, String)],
}

impl<'a> Terms<'a> {
    pub fn new(timeout: Duration, cancel: &'a CancellationToken) -> Self {
        Self { timeout, deadline: Instant::now() + timeout, cancel, progress: None, trace: &[] }
    }

    /// Why the caller no longer waits, if so.
    pub fn cut_short(&self) -> Option<Fault> {
        self.cancel
            .is_cancelled()
            .then_some(Fault::Cancelled)
            .or_else(|| (Instant::now() >= self.deadline).then_some(Fault::TimedOut))
    }

    /// Runs `work` until the deadline or a cancellation. If either has already come, `work` does not begin.
    pub async fn bound<T>(&self, work: impl Future<Output = T>) -> Result<T, Fault> {
        self.cut_short().map_or(Ok(()), Err)?;
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = self.cancel.cancelled() => Err(Fault::Cancelled),
            () = tokio::time::sleep_until(self.deadline) => Err(Fault::TimedOut),
        }
    }
}
