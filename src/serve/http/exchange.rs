//! One POST to the MCP endpoint, from an authenticated caller: read it, run it, and send what comes of it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use hyper::body::Incoming;
use rmcp::ErrorData;
use rmcp::model::{ClientRequest, InitializeResultMethod};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::auth::Identity;
use super::budget::{ByteBudget, Reservation};
use super::era::Era;
use super::fairness::Share;
use super::headers::header;
use super::reply::{self, EVENTS, JSON, Rejection, Response};
use super::session::{self, CancellableRequests, RequestKey};
use crate::core::json::JsonBuf;
use crate::gateway::Gateway;
use crate::serve::elicitation::{self, OpenQuestions};
use crate::serve::handler::{self, ClientContext, Handler, Notify};
use crate::serve::message::{self, Message, Request};
use crate::serve::trace;
use crate::{wire, workers};

/// Progress that a slow client has not taken is dropped past this, and never holds up a call.
const PROGRESS_BACKLOG: usize = 256;
/// A reply that is silent for this long gets a sign of life. Proxies commonly give up after a minute.
const QUIET: Duration = Duration::from_secs(15);

pub struct Exchanges {
    handler: Handler,
    /// The bytes that all requests and unread replies take up.
    bytes: watch::Sender<usize>,
    reads_trace_headers: bool,
    running: CancellableRequests,
    questions: OpenQuestions,
    timeout: Duration,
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
    pub fn new(gateway: Arc<Gateway>, timeout: Duration, tasks: TaskTracker, halt: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            reads_trace_headers: gateway.makes_spans(),
            handler: Handler::new(gateway),
            bytes: watch::Sender::default(),
            running: CancellableRequests::default(),
            questions: OpenQuestions::default(),
            timeout,
            tasks,
            halt,
        })
    }

    pub async fn take(
        self: &Arc<Self>,
        request: http::Request<Incoming>,
        identity: Identity,
        share: &Arc<Share>,
    ) -> Result<Response, Rejection> {
        let requester = &identity.requester;
        let (head, body) = request.into_parts();
        let headers = &head.headers;
        check_media_types(headers)?;
        let budget = ByteBudget {
            used: self.bytes.clone(),
            share: share.clone(),
        };
        let (body, reservation) = budget.read(body, self.timeout).await?;
        match workers::run_by_size(body.len(), move || read(body)).await? {
            Message::Request(request) => self.answer(request, headers, identity, reservation).await,
            Message::Cancellation(id) => {
                if let Some(key) = RequestKey::new(requester, headers, &id) {
                    self.running.cancel(&key);
                }
                Ok(reply::whole(StatusCode::ACCEPTED, [], ""))
            }
            Message::Notification => Ok(reply::whole(StatusCode::ACCEPTED, [], "")),
            Message::Response(response) => {
                if self.questions.answer(&requester.principal.name, response) {
                    return Ok(reply::whole(StatusCode::ACCEPTED, [], ""));
                }
                Err(Rejection::new(
                    StatusCode::BAD_REQUEST,
                    "This is a response, and the gateway asked nothing. If it has replicas, a session's requests must all go to one.",
                ))
            }
        }
    }

    async fn answer(
        self: &Arc<Self>,
        request: Request,
        headers: &HeaderMap,
        Identity { requester, token }: Identity,
        reservation: Reservation,
    ) -> Result<Response, Rejection> {
        let id = JsonBuf::of(&request.id);
        let bad = |error| Rejection::bad(Some(id.clone()), error);
        let era = Era::of(&request, headers).map_err(bad)?;
        let streams = lists(headers, ACCEPT, &[EVENTS]);
        let (notices, progress) = mpsc::channel(PROGRESS_BACKLOG);
        let cancel = self.halt.child_token();
        let ask = (streams && session::has_forms(headers)).then(|| {
            let notices = notices.clone();
            let send = Arc::new(move |question: String| notices.try_send(question.into()).is_ok());
            self.questions.way_to(&requester.principal.name, send)
        });
        let client_id = ask.as_ref().and_then(|_| session::client_id(&requester, headers));
        let budget = reservation.budget.clone();
        let notify = notify(streams.then_some(notices), budget.clone());
        let client = ClientContext {
            requester,
            token,
            trace: trace::context(|key| {
                (self.reads_trace_headers && key != "baggage").then(|| header(headers, key))?
            }),
            name: session::client(headers),
            notify: notify.clone(),
            ask,
            id: client_id,
            cancel: cancel.clone(),
        };
        if let Some(ClientRequest::InitializeRequest(initialize)) = request.as_other() {
            let client_name = handler::client_name(&initialize.params.client_info);
            let session = session::new_id(&client_name, elicitation::has_forms(&initialize.params.capabilities));
            return Ok(Box::pin(self.initialize(request, client, session, era)).await);
        }

        let registration = match RequestKey::new(&client.requester, headers, &request.id) {
            Some(key) if era == Era::Handshake => Some(
                self.running
                    .register(key, &cancel)
                    .ok_or_else(|| bad(message::id_in_use()))?,
            ),
            _ => None,
        };
        let _cancel_on_drop = (era == Era::Stateless).then(|| cancel.clone().drop_guard());
        let this = self.clone();
        // Boxed, since spawning moves a future several times.
        let response = self.tasks.spawn(Box::pin(async move {
            let result = this.handler.handle(request, client).await;
            // Dropping `notify` closes the channel of progress, which tells the reply that the request has ended.
            drop((reservation, registration, notify));
            if cancel.is_cancelled() && !this.halt.is_cancelled() {
                return None;
            }
            let bytes = result.as_ref().map_or(0, |result| result.text().len());
            let reply = workers::run_by_size(bytes, move || {
                let (status, text) = response(&id, result, era);
                (status, budget.hold(wire::one_line(text)))
            });
            Some(reply.await)
        }));
        Ok(RunningRequest {
            progress,
            response,
            _cancel_on_drop,
        }
        .deliver(streams)
        .await)
    }

    /// The response to `initialize` gives the client its session id.
    async fn initialize(
        &self,
        request: Request,
        client: ClientContext,
        session: Option<HeaderValue>,
        era: Era,
    ) -> Response {
        let id = JsonBuf::of(&request.id);
        let result = match era {
            Era::Handshake => self.handler.handle(request, client).await,
            Era::Stateless => Err(ErrorData::method_not_found::<InitializeResultMethod>()),
        };
        let session = if result.is_ok() { session } else { None };
        let (status, text) = response(&id, result, era);
        let mut response = reply::json(status, text);
        response.headers_mut().extend(session.map(|id| (session::HEADER, id)));
        response
    }
}

fn notify(notices: Option<mpsc::Sender<Bytes>>, budget: ByteBudget) -> Notify {
    Arc::new(move |notice| {
        if let Some(notices) = notices.as_ref()
            && !budget.is_full()
        {
            let _ = notices.try_send(budget.hold(notice));
        }
    })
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
        tokio::time::timeout(QUIET, self.progress.recv())
            .await
            .map_or(Some(None), |notice| notice.map(Some))
    }
}

fn read(body: Vec<u8>) -> Result<Message, Rejection> {
    let not_text = |_| {
        Rejection::bad(
            None,
            ErrorData::parse_error("The message was not read: it is not UTF-8.", None),
        )
    };
    let text = String::from_utf8(body).map_err(not_text)?;
    let text = text.trim_start_matches(crate::core::files::BOM);
    message::read(text).map_err(|error| Rejection::bad(wire::leading_id(text), error))
}

fn response(id: &JsonBuf, result: Result<JsonBuf, ErrorData>, era: Era) -> (StatusCode, String) {
    let status = result.as_ref().err().map_or(StatusCode::OK, |error| era.status(error));
    (status, handler::response(id.view(), result))
}

fn check_media_types(headers: &HeaderMap) -> Result<(), Rejection> {
    if !lists(headers, CONTENT_TYPE, &[JSON]) {
        return Err(Rejection::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            format!("Send Content-Type: {JSON}."),
        ));
    }
    if headers.contains_key(ACCEPT) && !lists(headers, ACCEPT, &[JSON, "application/*", "*/*"]) {
        return Err(Rejection::new(
            StatusCode::NOT_ACCEPTABLE,
            format!("Send Accept: {JSON}, {EVENTS}."),
        ));
    }
    Ok(())
}

/// Whether the header `name` lists one of `types`.
fn lists(headers: &HeaderMap, name: HeaderName, types: &[&str]) -> bool {
    let values = headers.get_all(name).into_iter();
    let listed = values.flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    listed
        .filter_map(|item| item.split(|byte| *byte == b';').next())
        .any(|found| {
            types
                .iter()
                .any(|one| one.as_bytes().eq_ignore_ascii_case(found.trim_ascii()))
        })
}
