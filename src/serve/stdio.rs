//! Serving one client over stdin and stdout. Nothing but protocol is written to stdout.

use std::collections::HashSet;
use std::sync::Arc;

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, GetExtensions, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::transport::io::{StdioReader, stdio_pipes};
use rmcp::{ErrorData, RoleServer, ServiceExt};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::GRACE;
use super::handler::Handler;
use super::relay;
use crate::gateway::Gateway;
use crate::json::{Json, JsonBuf};
use crate::limits::{BYTES_IN_FLIGHT, MESSAGE_BYTES};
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
    let closed = CancellationToken::new();
    let room = Arc::new(Semaphore::new(BYTES_IN_FLIGHT));
    let notices = outbox.clone();
    let notify = Arc::new(move |notice| {
        if notices.has_room() {
            notices.push(notice);
        }
    });
    let transport = Lines {
        frames: Frames::new(stdin),
        outbox,
        closed: closed.clone(),
        room,
        unanswered: HashSet::new(),
        refused_by_id: false,
        waiting: None,
    };
    let handler = Handler { gateway: gateway.clone(), requester: Arc::new(requester), client: None, notify };
    let serving = async {
        match handler.serve_with_ct(transport, stop.clone()).await {
            Ok(service) => drop(service.waiting().await),
            Err(cause) => tracing::debug!("the client left before its first request: {cause}"),
        }
    };
    // A script may send its last request and close stdin at once, so calls in flight get a moment to end.
    let stopping = async {
        closed.cancelled().await;
        tokio::time::sleep(GRACE).await;
        stop.cancel();
        std::future::pending().await
    };
    tokio::select! {
        () = serving => stop.cancel(),
        () = stopping => {}
    }
    let _ = tokio::join!(gateway.shut_down(), tokio::time::timeout(GRACE, writing));
}

/// rmcp's transport seam. Its own line transport has no limits, and drops in silence what it cannot parse.
struct Lines {
    frames: Frames<StdioReader>,
    outbox: Outbox,
    closed: CancellationToken,
    /// One permit for each byte of the calls in flight.
    room: Arc<Semaphore>,
    unanswered: HashSet<RequestId>,
    /// Whether the oversized line that is being dropped has had its refusal.
    refused_by_id: bool,
    /// A line that has been read, and has no room yet.
    waiting: Option<String>,
}

impl Lines {
    /// The message in `line`, if it is for rmcp. Anything else has been answered or ignored here.
    fn take(&mut self, line: &str) -> Option<ClientJsonRpcMessage> {
        let line = Some(line.trim_start_matches(crate::files::BOM).trim_ascii()).filter(|line| !line.is_empty())?;
        let taken = relay::read(line).and_then(|message| self.track(message, line.len()));
        let is_notice = || Json::parse(line).is_ok_and(|json| matches!(json.pick(["id", "method"]), [None, Some(_)]));
        taken.map_err(|error| (!is_notice()).then(|| self.refuse(wire::leading_id(line), &error))).ok()?
    }

    /// Keeps rmcp from two things that it mishandles: an id that is in use, and a reply when nothing was asked. A
    /// request takes up room for its `bytes` as long as it lives.
    fn track(
        &mut self,
        mut message: ClientJsonRpcMessage,
        bytes: usize,
    ) -> Result<Option<ClientJsonRpcMessage>, ErrorData> {
        match &mut message {
            JsonRpcMessage::Request(request) => {
                if !self.unanswered.insert(request.id.clone()) {
                    return Err(relay::id_in_use());
                }
                let held =
                    u32::try_from(bytes).ok().and_then(|bytes| self.room.clone().try_acquire_many_owned(bytes).ok());
                request.request.extensions_mut().insert(Arc::new(held));
            }
            JsonRpcMessage::Notification(notice) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notice.notification {
                    cancelled.params.request_id.as_ref().map(|id| self.unanswered.remove(id));
                }
            }
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => return Ok(None),
        }
        Ok(Some(message))
    }

    fn refuse(&self, id: Option<JsonBuf>, error: &ErrorData) {
        self.outbox.push(relay::failure(id.as_ref().map_or(Json::NULL, JsonBuf::view), error));
    }

    fn refuse_oversized(&mut self, id: Option<JsonBuf>) {
        self.refused_by_id = id.is_some();
        self.refuse(id, &ErrorData::invalid_request(relay::too_large(), None));
    }
}

impl Transport<RoleServer> for Lines {
    type Error = std::io::Error;

    /// Queues the message at once. The future is ready when the client has caught up with reading.
    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = std::io::Result<()>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        answered.map(|id| self.unanswered.remove(id));
        self.outbox.push(match message {
            JsonRpcMessage::Response(response) => relay::success(JsonBuf::of(&response.id).view(), response.result),
            other => JsonBuf::of(&other).into_text(),
        });
        let outbox = self.outbox.clone();
        async move {
            outbox.room().await;
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            // Back-pressure: go on only while replies are being taken, and once the last line has room.
            self.outbox.room().await;
            if let Some(line) = &self.waiting {
                drop(self.room.acquire_many(line.len().min(MESSAGE_BYTES) as u32).await);
            }
            if let Some(message) = self.waiting.take().and_then(|line| self.take(&line)) {
                return Some(message);
            }
            match self.frames.next().await {
                Some(Frame::Line(line)) => self.waiting = Some(line),
                Some(Frame::Overflow { id, times: 1 }) => self.refuse_oversized(id),
                Some(Frame::OverflowEnd { id: id @ Some(_) }) if !self.refused_by_id => self.refuse_oversized(id),
                Some(_) => {}
                None => {
                    self.closed.cancel();
                    return None;
                }
            }
        }
    }

    async fn close(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
