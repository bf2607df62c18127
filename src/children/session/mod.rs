//! MCP as a client of one child, in either protocol era.
//!
//! rmcp's client is not used here: its typed results drop unknown fields, it waits for ever on a reply that it cannot
//! parse, and it has paths that send a call again.

mod answers;
mod calls;
mod greeting;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::HeaderMap;
use serde_json::json;

use super::inbox::Inbox;
use super::link::{CallOptions, Fault, Link, Request, is_a_call};
use super::questions::Questions;
use super::remote::mirror;
use crate::config::{Server, ServerTransport};
use crate::core::json::{Json, JsonBuf};

pub struct Session {
    pub server: Arc<Server>,
    link: Arc<dyn Link>,
    inbox: Arc<Inbox>,
    /// What a child of the stateless era needs in the `_meta` of every request.
    meta: Vec<(&'static str, JsonBuf)>,
    greeting: Mutex<Greeting>,
}

#[derive(Default)]
pub struct Greeting {
    /// Not yet masked.
    pub instructions: Option<String>,
    capabilities: Vec<String>,
}

impl Greeting {
    /// Whether the child has declared `capability`, such as `resources`.
    pub fn has(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|declared| declared == capability)
    }

    pub fn has_no_tools(&self) -> bool {
        !self.has("tools") && (self.has("resources") || self.has("prompts"))
    }
}

impl Session {
    pub fn new(server: Arc<Server>, link: Arc<dyn Link>, inbox: Arc<Inbox>) -> Self {
        Self {
            server,
            link,
            inbox,
            meta: Vec::new(),
            greeting: Mutex::default(),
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
        self.is_remote() && self.is_stateless()
    }

    fn is_stateless(&self) -> bool {
        !self.meta.is_empty()
    }

    /// What the child said of itself in the latest greeting.
    pub fn greeting(&self) -> MutexGuard<'_, Greeting> {
        self.greeting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the child's questions cannot be told apart until it has been started anew.
    pub fn is_blocked(&self) -> bool {
        self.inbox.offer.questions.as_ref().is_some_and(Questions::is_blocked)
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
        let answer = match self.inbox.offer.questions.as_ref().filter(|_| is_a_call(method)) {
            Some(questions) => {
                let client = options.asker.and_then(|asker| asker.client.clone());
                let turns = questions.expect(id, client, &sent);
                Box::pin(answers::while_replying(exchange, turns, &*self.link, options)).await
            }
            None => options.bound(exchange).await,
        };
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
