//! MCP as a client of one child, in either protocol era.
//!
//! rmcp's client is not used here: its typed results drop unknown fields, it waits for ever on a reply that it cannot
//! parse, and it has paths that send a call again.

mod greeting;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use http::HeaderMap;
use serde_json::json;

use super::inbox::Inbox;
use super::link::{CallOptions, Fault, Link, Request};
use super::remote::mirror;
use crate::config::{Server, ServerTransport};
use crate::core::json::{Json, JsonBuf};
use crate::ledger::Recorded;
use crate::tool::Tool;

pub struct Session {
    pub server: Arc<Server>,
    link: Arc<dyn Link>,
    inbox: Arc<Inbox>,
    /// What a child of the stateless era needs in the `_meta` of every request.
    meta: Vec<(&'static str, JsonBuf)>,
}

impl Session {
    pub fn new(server: Arc<Server>, link: Arc<dyn Link>, inbox: Arc<Inbox>) -> Self {
        Self {
            server,
            link,
            inbox,
            meta: Vec::new(),
        }
    }

    /// How often the child has said that its tools changed.
    pub fn tool_changes(&self) -> u64 {
        self.inbox.changes()
    }

    pub fn is_open(&self) -> bool {
        self.inbox.is_open()
    }

    pub async fn closed(&self) {
        self.inbox.closed().await;
    }

    pub fn is_remote(&self) -> bool {
        self.server.transport() != ServerTransport::Stdio
    }

    /// Whether requests repeat parts of their body in HTTP headers.
    pub fn mirrors(&self) -> bool {
        self.is_remote() && !self.meta.is_empty()
    }

    /// One page of the child's tools, as the child gives it.
    pub async fn list_tools(&self, cursor: Option<Json<'_>>, options: &CallOptions<'_>) -> Result<JsonBuf, Fault> {
        self.request(
            "tools/list",
            &Vec::from_iter(cursor.map(|cursor| ("cursor", cursor))),
            options,
        )
        .await
    }

    /// The only place that makes a `tools/call` request. It sends the permit's own tool and arguments.
    /// Its caller owns `recorded`, and may try again only after a fault which shows that the child did not read the call.
    pub async fn call_tool(
        &self,
        recorded: &Recorded,
        definition: &Tool,
        options: &CallOptions<'_>,
    ) -> Result<JsonBuf, Fault> {
        let call = recorded.call();
        if call.server != self.server.name {
            return Err(Fault::NotSent("the permit is for another server".to_owned()));
        }
        let name = JsonBuf::of(&call.tool);
        let params = [("name", name.view()), ("arguments", call.args.json())];
        let headers = self.mirrors().then(|| mirror::of_call(definition, call.args.json()));
        let result = self.exchange("tools/call", &params, headers, options).await?;
        match result.view().get_str("resultType").as_deref() {
            Some("input_required") => Err(Fault::Refused(JsonBuf::of(
                &json!({"message": "it asks for input, which metamcp does not give; connect it directly"}),
            ))),
            // The work goes on, and nobody will ask how it ends.
            Some("task") => Err(Fault::Deferred),
            _ => Ok(result),
        }
    }

    async fn request(
        &self,
        method: &'static str,
        params: &[(&str, Json<'_>)],
        options: &CallOptions<'_>,
    ) -> Result<JsonBuf, Fault> {
        self.exchange(
            method,
            params,
            self.mirrors().then(|| mirror::standard(method)),
            options,
        )
        .await
    }

    async fn exchange(
        &self,
        method: &'static str,
        params: &[(&str, Json<'_>)],
        mirrored: Option<HeaderMap>,
        options: &CallOptions<'_>,
    ) -> Result<JsonBuf, Fault> {
        let mut pending = self.inbox.expect(options.progress.clone())?;
        let id = pending.id;
        let trace = options.trace.iter().map(|(key, value)| (*key, JsonBuf::of(value)));
        let meta: Vec<_> = trace
            .chain(options.progress.as_ref().map(|_| ("progressToken", JsonBuf::of(&id))))
            .collect();
        let sent = AtomicBool::new(false);
        let text = self.message(id, method, params, &meta);
        let sending = self.link.request(Request {
            id,
            method,
            text,
            mirrored,
            token: options.token,
            sent: &sent,
        });
        let exchange = async {
            tokio::select! {
                biased;
                answer = pending.answer() => answer,
                Err(fault) = sending => Err(fault),
            }
        };
        let answer = options.bound(exchange).await;
        if answer.is_err() && sent.load(Relaxed) && method != "initialize" {
            let params = json!({"requestId": id, "reason": "the gateway's caller no longer waits"});
            self.link
                .notify(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}).to_string());
        }
        answer.flatten().map_err(|fault| {
            if sent.load(Relaxed) {
                fault
            } else {
                fault.into_not_sent()
            }
        })
    }

    fn message(&self, id: u64, method: &str, params: &[(&str, Json<'_>)], meta: &[(&str, JsonBuf)]) -> String {
        let meta: Vec<_> = self
            .meta
            .iter()
            .chain(meta)
            .map(|(key, value)| (*key, value.view()))
            .collect();
        let meta = (!meta.is_empty()).then(|| JsonBuf::object(meta));
        let params = JsonBuf::object(
            params
                .iter()
                .copied()
                .chain(meta.as_ref().map(|meta| ("_meta", meta.view()))),
        );
        [
            r#"{"jsonrpc":"2.0","id":"#,
            &id.to_string(),
            r#","method":""#,
            method,
            r#"","params":"#,
            params.text(),
            "}",
        ]
        .concat()
    }
}
