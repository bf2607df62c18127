//! Serving one client over stdin and stdout. Nothing but protocol is written to stdout.

mod era;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rmcp::ErrorData;
use rmcp::model::RequestId;
use rmcp::transport::io::{StdioReader, stdio_pipes};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::era::ConnectionEra;
use super::elicitation::OpenQuestions;
use super::handler::{self, ClientContext, Handler, Notify};
use super::message::{self, Message, Request};
use crate::children::{Ask, ClientId};
use crate::core::files::BOM;
use crate::core::json::{Json, JsonBuf};
use crate::gateway::Gateway;
use crate::limits::{BYTES_IN_FLIGHT, MESSAGE_BYTES, SHUTDOWN_GRACE};
use crate::policy::Requester;
use crate::wire::{self, Frame, Frames, Outbox};

/// Serves until stdin or stdout closes, or `stop` is cancelled.
pub async fn serve(gateway: Arc<Gateway>, requester: Requester, stop: CancellationToken) {
    let (stdin, stdout) = stdio_pipes();
    let (outbox, writing) = Outbox::new(stdout);
    let writing = tokio::spawn({
        let stop = stop.clone();
        async move { writing.await.inspect_err(|_| stop.cancel()) }
    });
    let tasks = TaskTracker::new();
    let questions = OpenQuestions::default();
    let send = Arc::new({
        let outbox = outbox.clone();
        move |question| {
            outbox.push(question);
            true
        }
    });
    let connection = Connection {
        ask: questions.way_to(&requester.principal.name, send),
        id: "stdio".into(),
        questions,
        shared: Arc::new(Shared {
            handler: Handler::new(gateway.clone()),
            outbox: outbox.clone(),
            running: Mutex::default(),
        }),
        requester: Arc::new(requester),
        notify: notifier(outbox),
        era: ConnectionEra::Undecided,
        bytes_in_flight: Arc::new(Semaphore::new(BYTES_IN_FLIGHT)),
        tasks: tasks.clone(),
        stop: stop.clone(),
    };
    // In a task, it takes its turn among the requests. The runtime polls its own main future far less often.
    let _ = tokio::spawn(
        stop.clone()
            .run_until_cancelled_owned(connection.read(Frames::new(stdin))),
    )
    .await;

    // A script may send its last request and close stdin at once, so calls in flight get a moment to end.
    tasks.close();
    stop.run_until_cancelled(timeout(SHUTDOWN_GRACE, tasks.wait())).await;
    stop.cancel();
    let _ = timeout(SHUTDOWN_GRACE, tasks.wait()).await;
    let _ = tokio::join!(gateway.shut_down(), timeout(SHUTDOWN_GRACE, writing));
}

struct Connection {
    shared: Arc<Shared>,
    requester: Arc<Requester>,
    notify: Notify,
    questions: OpenQuestions,
    /// For a client whose handshake says that it can ask its user.
    ask: Ask,
    /// There is only this one client.
    id: ClientId,
    era: ConnectionEra,
    /// One permit for each byte of the requests that have been read and not yet answered.
    bytes_in_flight: Arc<Semaphore>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

/// What the task of each request needs.
struct Shared {
    handler: Handler,
    outbox: Outbox,
    /// The requests that are owed a response.
    running: Mutex<HashMap<RequestId, Arc<CancellationToken>>>,
}

impl Connection {
    async fn read(mut self, mut frames: Frames<StdioReader>) {
        // Whether the oversized line that is being dropped has had a refusal with its id.
        let mut is_refused = false;
        loop {
            // Back-pressure: nothing more is read while the client is not taking its replies.
            self.shared.outbox.wait_for_room().await;
            match frames.next().await {
                Some(Frame::Line(line)) => self.take_line(&line).await,
                Some(Frame::Overflow { id, multiple: 1 }) => {
                    is_refused = id.is_some();
                    self.refuse(id, &ErrorData::invalid_request(message::too_large(), None));
                }
                Some(Frame::OverflowEnd { id: id @ Some(_) }) if !is_refused => {
                    self.refuse(id, &ErrorData::invalid_request(message::too_large(), None));
                }
                Some(Frame::Overflow { .. } | Frame::OverflowEnd { .. }) => {}
                None => return,
            }
        }
    }

    async fn take_line(&mut self, line: &str) {
        let line = line.trim_start_matches(BOM).trim_ascii();
        if line.is_empty() {
            return;
        }
        let reservation = self
            .bytes_in_flight
            .clone()
            .acquire_many_owned(line.len().min(MESSAGE_BYTES) as u32)
            .await;
        match message::read(line) {
            Ok(Message::Request(request)) => self.start(request, reservation.ok()).await,
            Ok(Message::Cancellation(id)) => {
                if let Some(cancel) = self.shared.running().remove(&id) {
                    cancel.cancel();
                }
            }
            Ok(Message::Response(response)) => {
                self.questions.answer(&self.requester.principal.name, response);
            }
            Ok(Message::Notification) => {}
            Err(_) if is_notification(line) => {}
            Err(error) => self.refuse(wire::leading_id(line), &error),
        }
    }

    /// Runs `request` in a task of its own, which holds `reservation` until it ends.
    async fn start(&mut self, mut request: Request, reservation: Option<OwnedSemaphorePermit>) {
        let id = request.id.clone();
        if self.shared.running().contains_key(&id) {
            return self.refuse(Some(JsonBuf::of(&id)), &message::id_in_use());
        }
        let was_undecided = matches!(self.era, ConnectionEra::Undecided);
        if let Err(error) = self.era.admit(&mut request) {
            return self.refuse(Some(JsonBuf::of(&id)), &error);
        }
        let cancel = Arc::new(self.stop.child_token());
        self.shared.running().insert(id.clone(), cancel.clone());
        let client = ClientContext {
            requester: self.requester.clone(),
            token: None,
            trace: Vec::new(),
            name: self.era.client_name(),
            notify: self.notify.clone(),
            ask: matches!(self.era, ConnectionEra::Handshake { has_forms: true, .. }).then(|| self.ask.clone()),
            id: Some(self.id.clone()),
            cancel: CancellationToken::clone(&cancel),
        };
        let shared = self.shared.clone();
        // Boxed, since spawning moves a future several times.
        let task = self.tasks.spawn(Box::pin(async move {
            let result = shared.handler.handle(request, client).await;
            drop(reservation);
            if shared.finish(&id, &cancel) {
                shared.outbox.push(handler::response(JsonBuf::of(&id).view(), result));
            }
        }));
        // The requests that lead up to a handshake are answered before the next line is read.
        if was_undecided && !matches!(self.era, ConnectionEra::Stateless) {
            let _ = task.await;
        }
    }

    fn refuse(&self, id: Option<JsonBuf>, error: &ErrorData) {
        self.shared
            .outbox
            .push(message::failure(id.as_ref().map_or(Json::NULL, JsonBuf::view), error));
    }
}

impl Shared {
    fn running(&self) -> MutexGuard<'_, HashMap<RequestId, Arc<CancellationToken>>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends a request, and says whether it is still owed a response. One that its client has cancelled is not, and a later
    /// request may by now have its id.
    fn finish(&self, id: &RequestId, cancel: &Arc<CancellationToken>) -> bool {
        let mut running = self.running();
        let is_owed = running.get(id).is_some_and(|listed| Arc::ptr_eq(listed, cancel));
        if is_owed {
            running.remove(id);
        }
        is_owed
    }
}

fn notifier(outbox: Outbox) -> Notify {
    Arc::new(move |notice| {
        if outbox.has_room() {
            outbox.push(notice);
        }
    })
}

/// A notification gets no response, even if it cannot be read.
fn is_notification(line: &str) -> bool {
    Json::parse(line).is_ok_and(|json| matches!(json.pick(["id", "method"]), [None, Some(_)]))
}
