//! One POST to the MCP endpoint, from an authenticated caller: read it, run it, and send what comes of it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, Request, StatusCode};
use hyper::body::Incoming;
use rmcp::model::{
    ClientNotification, ClientRequest, GetExtensions, GetMeta, InitializeRequestParams, InitializeResultMethod,
    JsonRpcMessage, JsonRpcRequest, ServerResult,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleServer, ServerHandler, Service};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::budget::{ByteBudget, Reservation};
use super::era::Era;
use super::reply::{self, EVENTS, JSON, Rejection, Response};
use super::session::{self, CancellableRequests, RequestKey};
use crate::gateway::Gateway;
use crate::json::JsonBuf;
use crate::policy::Requester;
use crate::serve::handler::{self, Handler, Notify};
use crate::serve::relay;
use crate::{wire, workers};

/// Progress that a slow client has not taken is dropped past this, and never holds up a call.
const PROGRESS_BACKLOG: usize = 256;
/// A reply that is silent for this long gets a sign of life. Proxies commonly give up after a minute.
const QUIET: Duration = Duration::from_secs(15);

pub struct Exchanges {
    gateway: Arc<Gateway>,
    /// rmcp's handlers must be given one. It leads nowhere and is never told of a client, so all requests can share it.
    peer: Peer<RoleServer>,
    budget: ByteBudget,
    running: CancellableRequests,
    patience: Duration,
    tasks: TaskTracker,
    /// Cancels every request.
    halt: CancellationToken,
}

/// A request that is running in a task of its own, so that it ends and is recorded whatever becomes of the connection.
struct RunningRequest {
    /// It closes when the request has ended.
    progress: mpsc::Receiver<Bytes>,
    /// `None` if the client cancelled, and so is owed no response.
    response: JoinHandle<Option<(StatusCode, Bytes)>>,
    /// In the era in which closing the connection cancels.
    _cancel_on_drop: Option<DropGuard>,
}

impl Exchanges {
    pub fn new(gateway: Arc<Gateway>, patience: Duration, tasks: TaskTracker, halt: CancellationToken) -> Arc<Self> {
        struct Nobody;
        impl ServerHandler for Nobody {}
        let peer = rmcp::service::serve_directly(Nobody, (tokio::io::empty(), tokio::io::sink()), None).peer().clone();
        Arc::new(Self {
            gateway,
            peer,
            budget: ByteBudget::default(),
            running: CancellableRequests::default(),
            patience,
            tasks,
            halt,
        })
    }

    pub async fn take(
        self: &Arc<Self>,
        request: Request<Incoming>,
        requester: Arc<Requester>,
    ) -> Result<Response, Rejection> {
        let (head, body) = request.into_parts();
        let headers = &head.headers;
        check_media_types(headers)?;
        let (body, reservation) = self.budget.read(body, self.patience).await?;
        match workers::sized(body.len(), move || read(body)).await? {
            JsonRpcMessage::Request(request) => self.answer(request, headers, requester, reservation).await,
            JsonRpcMessage::Notification(notice) => {
                if let ClientNotification::CancelledNotification(cancelled) = notice.notification
                    && let Some(key) =
                        cancelled.params.request_id.and_then(|id| RequestKey::new(&requester, headers, &id))
                {
                    self.running.cancel(&key);
                }
                Ok(reply::whole(StatusCode::ACCEPTED, [], ""))
            }
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => {
                Err(Rejection::new(StatusCode::BAD_REQUEST, "This is a response, and the gateway asked nothing."))
            }
        }
    }

    async fn answer(
        self: &Arc<Self>,
        request: JsonRpcRequest<ClientRequest>,
        headers: &HeaderMap,
        requester: Arc<Requester>,
        reservation: Reservation,
    ) -> Result<Response, Rejection> {
        let JsonRpcRequest { id, mut request, .. } = request;
        let id_json = JsonBuf::of(&id);
        let bad = |error| Rejection::bad(Some(id_json.clone()), error);
        let era = Era::of(&request, headers).map_err(bad)?;
        let streams = lists(headers, ACCEPT, &[EVENTS]);
        let (notices, progress) = mpsc::channel(PROGRESS_BACKLOG);
        let notify = self.notify(streams.then_some(notices));
        let handler = Handler { gateway: self.gateway.clone(), requester, client: session::client(headers), notify };
        if let ClientRequest::InitializeRequest(initialize) = &request {
            return Ok(greet(&handler, &id_json, &initialize.params, era));
        }

        let cancel = self.halt.child_token();
        let key = RequestKey::new(&handler.requester, headers, &id).filter(|_| era == Era::Handshake);
        let listed = key.map(|key| self.running.register(key, &cancel).ok_or_else(|| bad(relay::id_in_use())));
        let held = (reservation, listed.transpose()?);
        let _cancel_on_drop = (era == Era::Stateless).then(|| cancel.clone().drop_guard());

        let mut context = RequestContext::new(id, self.peer.clone());
        context.ct = cancel.clone();
        context.meta = std::mem::take(request.get_meta_mut());
        context.extensions = std::mem::take(request.extensions_mut());
        let this = self.clone();
        let response = self.tasks.spawn(async move {
            let result = handler.handle_request(request, context).await;
            drop(held);
            let is_owed = !cancel.is_cancelled() || this.halt.is_cancelled();
            let (status, text) = is_owed.then(|| response(&id_json, result, era))?;
            Some((status, this.budget.hold(wire::one_line(text))))
        });
        Ok(RunningRequest { progress, response, _cancel_on_drop }.deliver(streams).await)
    }

    fn notify(&self, notices: Option<mpsc::Sender<Bytes>>) -> Notify {
        let budget = self.budget.clone();
        Arc::new(move |notice| {
            if let Some(notices) = notices.as_ref().filter(|_| !budget.is_full()) {
                let _ = notices.try_send(budget.hold(notice));
            }
        })
    }
}

impl RunningRequest {
    /// Plain JSON if the response is all there is to say. If progress or a long silence comes first, events.
    async fn deliver(mut self, streams: bool) -> Response {
        let first = if streams { self.interim().await } else { None };
        let Some(first) = first else {
            return match self.response.await {
                Ok(Some((status, response))) => reply::json(status, response),
                Ok(None) => reply::events(stream::empty()),
                Err(_) => reply::whole(StatusCode::INTERNAL_SERVER_ERROR, [], ""),
            };
        };
        let rest = stream::unfold(Some(self), async |running| {
            let mut running = running?;
            match running.interim().await {
                Some(interim) => Some((interim, Some(running))),
                None => Some((Some(running.response.await.ok()??.1), None)),
            }
        });
        reply::events(stream::iter([first]).chain(rest))
    }

    /// What there is to send before the response: progress or, with none, a sign of life.
    async fn interim(&mut self) -> Option<Option<Bytes>> {
        timeout(QUIET, self.progress.recv()).await.map_or(Some(None), |notice| notice.map(Some))
    }
}

fn read(body: Vec<u8>) -> Result<rmcp::model::ClientJsonRpcMessage, Rejection> {
    let not_text = |_| Rejection::bad(None, ErrorData::parse_error("The message was not read: it is not UTF-8.", None));
    let text = String::from_utf8(body).map_err(not_text)?;
    let text = text.trim_start_matches(crate::files::BOM);
    relay::read(text).map_err(|error| Rejection::bad(wire::leading_id(text), error))
}

/// Answers `initialize`. rmcp's own way would note the client in the shared peer.
fn greet(handler: &Handler, id: &JsonBuf, hello: &InitializeRequestParams, era: Era) -> Response {
    let result = match era {
        Era::Handshake => handler.negotiate_initialize(hello).map(ServerResult::InitializeResult),
        Era::Stateless => Err(ErrorData::method_not_found::<InitializeResultMethod>()),
    };
    let session = result.is_ok().then(|| session::new_id(&handler::client_name(&hello.client_info))).flatten();
    let (status, text) = response(id, result, era);
    let mut response = reply::json(status, text);
    response.headers_mut().extend(session.map(|id| (session::HEADER, id)));
    response
}

fn response(id: &JsonBuf, result: Result<ServerResult, ErrorData>, era: Era) -> (StatusCode, String) {
    match result {
        Ok(result) => (StatusCode::OK, relay::success(id.view(), result)),
        Err(error) => (era.status(&error), relay::failure(id.view(), &error)),
    }
}

fn check_media_types(headers: &HeaderMap) -> Result<(), Rejection> {
    if !lists(headers, CONTENT_TYPE, &[JSON]) {
        return Err(Rejection::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("Send Content-Type: {JSON}.")));
    }
    if headers.contains_key(ACCEPT) && !lists(headers, ACCEPT, &[JSON, "application/*", "*/*"]) {
        return Err(Rejection::new(StatusCode::NOT_ACCEPTABLE, format!("Send Accept: {JSON}, {EVENTS}.")));
    }
    Ok(())
}

/// Whether the header `name` lists one of `types`.
fn lists(headers: &HeaderMap, name: HeaderName, types: &[&str]) -> bool {
    let listed = headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|register| register.split(','));
    listed
        .filter_map(|item| item.split(';').next())
        .any(|found| types.iter().any(|one| one.eq_ignore_ascii_case(found.trim())))
}
