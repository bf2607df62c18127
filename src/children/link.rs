//! What a session needs from a transport, and the ways in which a request can fail.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use http::HeaderMap;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::form::Asker;
use crate::core::error::Result;
use crate::core::json::JsonBuf;
use crate::core::policy::protocol_tool::ProtocolTool;
use crate::secrets::CallerToken;

/// The last revision with `initialize`, and the first without.
pub const WITH_HANDSHAKE: &str = "2025-11-25";
pub const STATELESS: &str = "2026-07-28";

/// A way to send messages to one child. What the child says goes to the [`Inbox`](super::inbox::Inbox) that the link was opened with.
#[async_trait::async_trait]
pub trait Link: Send + Sync {
    /// Sends a request, at most once. The future may be dropped at any point.
    async fn request(&self, request: Request<'_>) -> Result<(), Fault>;
    /// Sends a notification or a reply if it can, and does not wait.
    fn notify(&self, message: String);
    /// Ends the handshake that agreed on `revision`. The notification arrives before any later request.
    async fn begin(&self, _revision: &str, initialized: String) -> Result<(), Fault> {
        self.notify(initialized);
        Ok(())
    }
    /// Sends `subscriptions/listen`, which is answered only when the subscription ends, so nobody waits for it.
    fn subscribe(&self, subscription: String) {
        self.notify(subscription);
    }
    async fn close(&self);
}

pub struct Request<'a> {
    pub id: u64,
    pub method: &'static str,
    pub text: String,
    /// The HTTP headers of a request of the stateless era.
    pub mirrored: Option<HeaderMap>,
    /// The token of the caller for whom it is made.
    pub token: Option<&'a Arc<CallerToken>>,
    /// Once the link's future has ended or been dropped, this says whether the child could act on `text`.
    pub sent: &'a AtomicBool,
}

/// Whether a request with `method` is one that policy has permitted, and not one that the gateway makes by itself.
pub fn is_a_call(method: &str) -> bool {
    method == "tools/call" || ProtocolTool::named(method).is_some()
}

#[derive(Debug, Clone)]
pub enum Fault {
    /// The child has not acted on the request.
    NotSent(String),
    /// The child has not acted on the request, because it no longer knows the session.
    Expired,
    /// The child has not acted on the request, and will not until it is given other credentials.
    Unauthorized(String),
    /// The child answered, with this error object, or with an HTTP status that this string describes.
    Refused(JsonBuf),
    /// The answer is past a limit, which this names.
    TooLarge(String),
    /// The child may have acted, and its answer is lost or unusable.
    Lost(String),
    /// The child answered with a task, whose end nobody will ask for.
    Deferred,
    TimedOut(Duration),
    Cancelled,
}

impl Fault {
    /// This fault, for a request that the child has not acted on.
    pub fn into_not_sent(self) -> Self {
        match self {
            Self::Expired | Self::Unauthorized(_) => self,
            _ => Self::NotSent(self.words()),
        }
    }

    /// This fault, for a later request of a call that the child has already acted on.
    pub fn into_sent(self) -> Self {
        match self {
            Self::NotSent(_) | Self::Expired | Self::Unauthorized(_) => Self::Lost(self.words()),
            _ => self,
        }
    }

    /// The child needs input to complete a call, and does not get it for this reason.
    pub fn wants_input(why: impl Display) -> Self {
        Self::Refused(JsonBuf::of(&format!("it asks for input, and {why}")))
    }

    /// What happened, not yet masked.
    pub fn words(&self) -> String {
        match self {
            Self::NotSent(why) | Self::Unauthorized(why) | Self::Lost(why) | Self::TooLarge(why) => why.clone(),
            Self::Expired => "it does not keep its sessions".to_owned(),
            Self::Refused(error) => error.view().as_str().unwrap_or(error.text().into()).into_owned(),
            Self::TimedOut(after) => {
                format!(
                    "the call timed out after {} ms; a longer timeoutMs may help",
                    after.as_millis()
                )
            }
            Self::Deferred => "it started a task, which metamcp does not follow; connect it directly".to_owned(),
            Self::Cancelled => "the call was cancelled".to_owned(),
        }
    }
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
pub struct CallOptions<'a> {
    pub timeout: Duration,
    pub deadline: Instant,
    pub cancel: &'a CancellationToken,
    pub progress: Option<ProgressSink>,
    /// W3C trace context, passed on in `_meta`.
    pub trace: &'a [(&'static str, String)],
    /// The caller's own, which is exchanged and never passed on.
    pub token: Option<&'a Arc<CallerToken>>,
    /// Where the child's questions go.
    pub asker: Option<&'a Asker>,
}

impl<'a> CallOptions<'a> {
    pub fn new(timeout: Duration, cancel: &'a CancellationToken) -> Self {
        Self {
            timeout,
            deadline: Instant::now() + timeout,
            cancel,
            progress: None,
            trace: &[],
            token: None,
            asker: None,
        }
    }

    /// Why the caller no longer waits, if so.
    pub fn cut_short(&self) -> Option<Fault> {
        if self.cancel.is_cancelled() {
            Some(Fault::Cancelled)
        } else if Instant::now() >= self.deadline {
            Some(Fault::TimedOut(self.timeout))
        } else {
            None
        }
    }

    /// Runs `work` until the deadline or a cancellation. If either has already come, `work` does not begin.
    pub async fn bound<T>(&self, work: impl Future<Output = T>) -> Result<T, Fault> {
        if let Some(fault) = self.cut_short() {
            return Err(fault);
        }
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = self.cancel.cancelled() => Err(Fault::Cancelled),
            () = tokio::time::sleep_until(self.deadline) => Err(Fault::TimedOut(self.timeout)),
        }
    }
}
