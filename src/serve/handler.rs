//! Answering one request, the same way on every transport.

use std::sync::Arc;

use rmcp::model::{
    ClientRequest, Implementation, ProgressNotificationParam, ProgressToken, RequestId, RequestMetaObject,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleServer, Service};
use tokio_util::sync::CancellationToken;

use super::elicitation::{self, Retry};
use super::message::{self, Request, RequestBody, ToolCall};
use super::other_requests::{OtherRequests, unconnected_peer};
use super::trace;
use crate::children::{Ask, Asker, ClientId, Progress, ProgressSink};
use crate::core::json::{Json, JsonBuf};
use crate::core::record::GatewayTool;
use crate::gateway::{Caller, Confirmer, Gateway, Round};
use crate::policy::Requester;
use crate::secrets::CallerToken;
use crate::{wire, workers};

/// Sends a notification ahead of the response. It never waits: what a slow client has no room for is dropped.
pub type Notify = Arc<dyn Fn(String) + Send + Sync>;

pub struct Handler {
    gateway: Arc<Gateway>,
    peer: Peer<RoleServer>,
}

/// What a transport knows of the client that made a request.
pub struct ClientContext {
    pub requester: Arc<Requester>,
    pub token: Option<Arc<CallerToken>>,
    /// The trace context in its HTTP headers, which counts only if the request itself has none.
    pub trace: Vec<(&'static str, String)>,
    /// The name that it gave in its handshake.
    pub name: Option<String>,
    pub notify: Notify,
    /// The way to ask its user, if its handshake offered one.
    pub ask: Option<Ask>,
    /// What tells it from every other client, if anything does.
    pub id: Option<ClientId>,
    pub cancel: CancellationToken,
}

impl Handler {
    pub fn new(gateway: Arc<Gateway>) -> Self {
        Self {
            gateway,
            peer: unconnected_peer(),
        }
    }

    /// The JSON of the request's `result`. The transport has checked that its `_meta` is what its era asks for.
    pub async fn handle(&self, request: Request, client: ClientContext) -> Result<JsonBuf, ErrorData> {
        match request.body {
            RequestBody::ToolCall(call) => self.call_tool(call, &request.meta, client).await,
            // Boxed, so that the task of every tool call need not have room for it.
            RequestBody::Other(other) => Box::pin(self.other(other, request.id, request.meta, client)).await,
        }
    }

    async fn other(
        &self,
        request: Box<ClientRequest>,
        id: RequestId,
        meta: RequestMetaObject,
        client: ClientContext,
    ) -> Result<JsonBuf, ErrorData> {
        let mut context = RequestContext::new(id, self.peer.clone());
        context.ct = client.cancel;
        context.meta = meta;
        let service = OtherRequests {
            gateway: self.gateway.clone(),
            requester: client.requester,
        };
        Ok(JsonBuf::of(&service.handle_request(*request, context).await?))
    }

    async fn call_tool(
        &self,
        call: ToolCall,
        meta: &RequestMetaObject,
        client: ClientContext,
    ) -> Result<JsonBuf, ErrorData> {
        let Some(tool) = GatewayTool::named(&call.name) else {
            let message = format!(
                "There is no tool `{}`. Find a server's tool with mcp_discover, and call it through mcp_call.",
                call.name
            );
            return Err(ErrorData::invalid_params(self.gateway.masked_text(&message), None));
        };
        let uses_handshake = meta.protocol_version().is_none_or(|version| version.has_initialize());
        let asks_by_retry = !uses_handshake && meta.client_capabilities().is_some_and(|it| elicitation::has_forms(&it));
        let (confirmation, answer) = match call.retry {
            Some(Retry::Confirmation(confirmation)) => (Some(confirmation), None),
            Some(Retry::Answer(state, answer)) => (None, Some((state, answer))),
            None => (None, None),
        };
        let ask = client.ask.filter(|_| uses_handshake);
        let confirmer = match &ask {
            Some(ask) => Confirmer::DuringTheCall(ask.clone()),
            None if asks_by_retry => Confirmer::ByRetry(confirmation),
            None => Confirmer::Unable,
        };
        let trace = trace::context(|key| meta.get(key)?.as_str());
        let caller = Caller {
            token: client.token,
            confirmer,
            asker: ask.map(|ask| Asker {
                client: client.id.clone(),
                ask,
            }),
            client: meta.client_info().as_ref().map(client_name).or(client.name),
            progress: meta
                .get_progress_token()
                .map(|token| progress_sink(token, client.notify)),
            trace: if trace.is_empty() { client.trace } else { trace },
            ..Caller::new(client.requester, client.cancel)
        };
        // Boxed, since these futures are large, and each one that awaits them would otherwise be as large and be moved whole.
        let gateway = &self.gateway;
        let round = match (call.arguments, answer) {
            (Ok(arguments), Some((state, answer))) => {
                Box::pin(gateway.resume(&state, answer, tool, &arguments, &caller)).await
            }
            (Ok(arguments), None) if asks_by_retry && gateway.relays_questions() => {
                Box::pin(gateway.begin_rounds(tool, &arguments, &caller, client.id)).await
            }
            (arguments, _) => Round::Reply(Box::pin(gateway.answer(tool, arguments, &caller)).await),
        };
        let reply = match round {
            Round::Reply(reply) => reply,
            Round::Question(question) => return Ok(elicitation::input_required(&question)),
        };
        if let Some(question) = reply.question() {
            return Ok(elicitation::input_required(question));
        }

        let bytes = reply.facts().map_or(0, |facts| facts.text().len());
        let result = workers::run_by_size(bytes, move || {
            let result = reply.into_result(uses_handshake);
            if uses_handshake {
                result
            } else {
                result.view().with("resultType", Some(JsonBuf::of(&"complete").view()))
            }
        });
        Ok(result.await)
    }
}

/// The response to the request `id`.
pub fn response(id: Json<'_>, result: Result<JsonBuf, ErrorData>) -> String {
    match result {
        Ok(result) => wire::response(id, result.text()),
        Err(error) => message::failure(id, &error),
    }
}

pub fn client_name(client: &Implementation) -> String {
    format!("{}/{}", client.name, client.version)
}

fn progress_sink(token: ProgressToken, notify: Notify) -> ProgressSink {
    Arc::new(move |report: Progress| {
        let mut notice = ProgressNotificationParam::new(token.clone(), report.progress);
        notice.total = report.total;
        notice.message = report.message;
        let params = JsonBuf::of(&notice).into_text();
        notify(format!(
            r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{params}}}"#
        ));
    })
}
