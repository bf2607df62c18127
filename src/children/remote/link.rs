//! The link to a remote child: Streamable HTTP in either era, or the HTTP+SSE transport of 2024-11-05.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::Response;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::body::{self, Events};
use super::exchange::TokenExchange;
use super::mirror::{self, VERSION};
use super::oauth::Tokens;
use super::peer::{Bearer, Outgoing, Peer};
use crate::children::inbox::Inbox;
use crate::children::link::{Fault, Link, Request, is_a_call};
use crate::config::Remote;
use crate::core::error::Result;
use crate::core::json::JsonBuf;
use crate::secrets::Masker;

const SESSION: &str = "mcp-session-id";
const INVALID_PARAMS: &str = "-32602";
/// How long a message that nobody waits for may take.
const ERRAND_LIMIT: Duration = Duration::from_secs(10);
/// A server that asks faster than it takes the answers gets no more, so that they cannot pile up.
const ERRANDS: usize = 64;
/// How long a stop waits for cancellations to go out, and then for the session's end.
const FAREWELL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Http {
    pub(super) peer: Arc<Peer>,
    pub(super) inbox: Arc<Inbox>,
    sse: bool,
    /// Set once the old transport's stream is open. Every answer then comes on that stream.
    old_stream: Arc<OnceCell<()>>,
    state: Arc<Mutex<State>>,
    errands: TaskTracker,
}

#[derive(Default)]
struct State {
    /// The session's id and revision, which every request after `initialize` repeats.
    headers: HeaderMap,
    expired: bool,
    /// Reads what the server says unasked.
    listener: Option<AbortOnDropHandle<()>>,
}

impl Http {
    pub fn open(
        name: &str,
        remote: &Remote,
        exchange: Option<Arc<TokenExchange>>,
        inbox: Arc<Inbox>,
        masker: &Masker,
    ) -> Result<Self> {
        let stored = Tokens::new(name, remote, masker)?.map(|tokens| Bearer::Stored(Arc::new(tokens)));
        Ok(Self {
            peer: Arc::new(Peer::new(remote, exchange.map(Bearer::Exchanged).or(stored))?),
            inbox,
            sse: remote.sse,
            old_stream: Arc::default(),
            state: Arc::default(),
            errands: TaskTracker::new(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn session_headers(&self) -> HeaderMap {
        self.state().headers.clone()
    }

    fn keep_listening(&self, listener: impl Future<Output = ()> + Send + 'static) {
        self.state().listener = Some(AbortOnDropHandle::new(tokio::spawn(listener)));
    }

    async fn use_old_transport(&self) -> Result<(), Fault> {
        let open = async || self.open_old_stream().await.map(|reading| self.keep_listening(reading));
        self.old_stream.get_or_try_init(open).await.copied()
    }

    /// Takes in one message, and sends the reply that the server is owed, if any. `stream` is the request on whose own
    /// stream it came.
    pub(super) async fn deliver(&self, message: String, stream: Option<u64>) {
        if let Some(reply) = self.inbox.take(message, stream).await
            && self.errands.len() < ERRANDS
        {
            self.tell_later(reply);
        }
    }

    async fn tell(&self, message: String) -> Result<(), Fault> {
        self.peer
            .send(&Outgoing::post(self.session_headers(), message))
            .await
            .map(drop)
    }

    fn tell_later(&self, message: String) {
        let link = self.clone();
        self.errands
            .spawn(async move { timeout(ERRAND_LIMIT, link.tell(message)).await });
    }

    /// The headers that place a request in the session. `initialize` starts a new one.
    fn enter(&self, method: &str) -> Result<HeaderMap, Fault> {
        let mut state = self.state();
        match method {
            "initialize" => state.headers.clear(),
            _ if state.expired => return Err(Fault::Expired),
            _ => {}
        }
        Ok(state.headers.clone())
    }

    /// The server has forgotten `session`, so it may have been restarted, with other tools.
    fn expire(&self, session: &HeaderValue) {
        let mut state = self.state();
        if state.headers.get(SESSION) == Some(session) && !std::mem::replace(&mut state.expired, true) {
            self.inbox.tools_changed();
        }
    }

    /// Why a request that was made in `session` got an error status.
    async fn failure(&self, request: &Outgoing<'_>, session: Option<HeaderValue>, response: Response) -> Fault {
        match (response.status(), session) {
            (StatusCode::NOT_FOUND, Some(session)) => {
                request.was_refused_unread();
                self.expire(&session);
                Fault::Expired
            }
            // Many servers say this of an unknown session. It promises nothing, so a call is not sent again.
            (StatusCode::BAD_REQUEST, Some(session)) => {
                let fault = body::fault(response).await;
                let blames_request = |error: &JsonBuf| {
                    error
                        .view()
                        .get("code")
                        .is_some_and(|code| code.text() == INVALID_PARAMS)
                };
                if matches!(&fault, Fault::Refused(error) if blames_request(error)) {
                    return fault;
                }
                self.expire(&session);
                if request.repeatable { Fault::Expired } else { fault }
            }
            (StatusCode::NOT_FOUND, None) if self.old_stream.initialized() => {
                request.was_refused_unread();
                self.inbox.close(Fault::Lost("it has forgotten the session".to_owned()));
                Fault::Expired
            }
            _ => body::fault(response).await,
        }
    }

    /// Reads a reply that is one JSON message.
    async fn read_message(&self, id: u64, response: Response) -> Result<(), Fault> {
        if body::has_type(&response, "text/html") {
            return Err(Fault::Lost(
                "it answered with a web page, not with MCP; check its `url`".to_owned(),
            ));
        }
        let status = response.status();
        self.deliver(body::text(response).await?, Some(id)).await;
        if self.inbox.awaits(id) {
            Err(Fault::Lost(format!(
                "it answered HTTP {status}, but not with a reply to the request"
            )))
        } else {
            Ok(())
        }
    }
}

#[async_trait::async_trait]
impl Link for Http {
    async fn request(&self, request: Request<'_>) -> Result<(), Fault> {
        let Request {
            id,
            method,
            text,
            mirrored,
            token,
            sent,
        } = request;
        if self.sse {
            self.use_old_transport().await?;
        }
        let resumable = mirrored.is_none();
        let headers = mirrored.map_or_else(|| self.enter(method), Ok)?;
        let session = headers.get(SESSION).cloned();
        let mut post = Outgoing::post(headers, text);
        post.repeatable = !is_a_call(method);
        post.sent = Some(sent);
        post.caller = token;

        let mut response = self.peer.send(&post).await?;
        if method == "initialize" {
            // Configs often name no transport for a server that has only the old one.
            if matches!(
                response.status(),
                StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED
            ) && self.use_old_transport().await.is_ok()
            {
                response = self.peer.send(&post).await?;
            }
            if let Some(session) = response.headers().get(SESSION)
                && response.status().is_success()
            {
                self.state().headers.insert(SESSION, session.clone());
            }
        }
        if !response.status().is_success() {
            return Err(self.failure(&post, session, response).await);
        }
        if self.old_stream.initialized() {
            // The answer comes on the stream. Reading this body only frees the connection.
            let _ = body::text(response).await;
            return Ok(());
        }
        match Events::of(response) {
            Ok(events) => self.read_answer(id, events, resumable).await,
            Err(response) => self.read_message(id, *response).await,
        }
    }

    /// Without a handshake there are no notifications: closing a request's stream is what cancels it.
    fn notify(&self, message: String) {
        if self.session_headers().contains_key(VERSION) {
            self.tell_later(message);
        }
    }

    async fn begin(&self, revision: &str, initialized: String) -> Result<(), Fault> {
        self.state().headers.insert(VERSION, mirror::encode(revision));
        self.tell(initialized).await?;
        self.state().expired = false;
        if !self.old_stream.initialized() {
            self.keep_listening(self.clone().listen(None));
        }
        Ok(())
    }

    fn subscribe(&self, subscription: String) {
        self.keep_listening(self.clone().listen(Some(subscription)));
    }

    async fn close(&self) {
        self.errands.close();
        let _ = timeout(FAREWELL, self.errands.wait()).await;
        let State { headers, expired, .. } = std::mem::take(&mut *self.state());
        if headers.contains_key(SESSION) && !expired {
            let _ = timeout(FAREWELL, self.peer.send(&Outgoing::new(Method::DELETE, headers))).await;
        }
        self.peer.settle().await;
    }
}
