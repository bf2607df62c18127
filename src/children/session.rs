//! MCP as a client of one child, in either protocol era.
//!
//! rmcp's client is not used here: its typed results drop unknown fields, it waits for ever on a reply that it cannot
//! parse, and it has paths that send a call again.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::inbox::Inbox;
use super::link::{Fault, Link, Request, Terms};
use crate::catalog::Catalog;
use crate::config::Server;
use crate::json::{Json, JsonBuf};
use crate::ledger::Recorded;
use crate::limits::{KIB, LISTING_BYTES, MIB, PAGES_PER_LISTING, TOOLS_PER_SERVER};
use crate::secrets::Masker;
use crate::text;
use crate::tool::{Listing, Tool};

/// The last revision with `initialize`, and the first without.
const WITH_HANDSHAKE: &str = "2025-11-25";
const STATELESS: &str = "2026-07-28";

pub struct Session {
    pub server: Arc<Server>,
    link: Arc<dyn Link>,
    inbox: Arc<Inbox>,
    masker: Masker,
    catalog: Arc<Catalog>,
    /// What a child of the stateless era needs in the `_meta` of every request.
    meta: Vec<(&'static str, JsonBuf)>,
    listed: Mutex<Option<Listed>>,
}

struct Listed {
    listing: Arc<Listing>,
    asked_at: Instant,
    changes: u64,
}

fn client_info() -> Value {
    json!({"name": "metamcp", "version": env!("CARGO_PKG_VERSION")})
}

impl Session {
    pub fn new(
        server: Arc<Server>,
        link: Arc<dyn Link>,
        inbox: Arc<Inbox>,
        masker: Masker,
        catalog: Arc<Catalog>,
    ) -> Self {
        Self { server, link, inbox, masker, catalog, meta: Vec::new(), listed: Mutex::default() }
    }

    pub fn is_open(&self) -> bool {
        self.inbox.is_open()
    }

    pub async fn closed(&self) {
        self.inbox.closed().await;
    }

    /// Finds the child's era, and gives the name that it calls itself.
    ///
    /// `initialize` comes first. A child that is only stateless must refuse it, whereas older ones are known to ignore
    /// `server/discover` or die of it. So no timer has to guess whether a child is silent or only slow to start.
    pub async fn greet(&mut self, terms: &Terms<'_>) -> Result<String, Fault> {
        let name = match self.initialize(terms).await {
            Err(refused @ Fault::Refused(_)) => self.discover(terms).await.map_err(|_| refused)?,
            other => other?,
        };
        Ok(name.unwrap_or_default())
    }

    async fn initialize(&mut self, terms: &Terms<'_>) -> Result<Option<String>, Fault> {
        let (version, client) = (JsonBuf::of(&WITH_HANDSHAKE), JsonBuf::of(&client_info()));
        let params =
            [("protocolVersion", version.view()), ("capabilities", Json::EMPTY_OBJECT), ("clientInfo", client.view())];
        let result = self.request("initialize", &params, terms).await?;
        self.link.notify(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string()).await;
        Ok(result.view().follow(&["serverInfo", "name"]).and_then(Json::as_str).map(Into::into))
    }

    async fn discover(&mut self, terms: &Terms<'_>) -> Result<Option<String>, Fault> {
        self.meta = vec![
            ("io.modelcontextprotocol/protocolVersion", JsonBuf::of(&STATELESS)),
            ("io.modelcontextprotocol/clientInfo", JsonBuf::of(&client_info())),
            ("io.modelcontextprotocol/clientCapabilities", Json::EMPTY_OBJECT.to_buf()),
        ];
        let result = self.request("server/discover", &[], terms).await?;
        if result.view().follow(&["capabilities", "tools", "listChanged"]).and_then(Json::as_bool) == Some(true) {
            // It is answered only when the subscription ends, so nobody waits for it.
            let wanted = JsonBuf::of(&json!({"toolsListChanged": true}));
            self.link
                .notify(self.message(
                    self.inbox.new_id(),
                    "subscriptions/listen",
                    &[("notifications", wanted.view())],
                    &[],
                ))
                .await;
        }
        Ok(result
            .view()
            .follow(&["_meta", "io.modelcontextprotocol/serverInfo", "name"])
            .and_then(Json::as_str)
            .map(Into::into))
    }

    /// Whether the child has said that its tools changed since they were listed.
    pub fn is_outdated(&self) -> bool {
        self.listed
            .try_lock()
            .is_ok_and(|listed| listed.as_ref().is_none_or(|listed| listed.changes != self.inbox.changes()))
    }

    pub fn has_listed(&self, tool: &str) -> bool {
        self.listed
            .try_lock()
            .is_ok_and(|listed| listed.as_ref().is_some_and(|listed| listed.listing.get(tool).is_some()))
    }

    /// The child's tools, masked. Callers that come together share one listing.
    pub async fn tools(&self, since: Option<Instant>, terms: &Terms<'_>) -> Result<Arc<Listing>, Fault> {
        let mut listed = terms.bound(self.listed.lock()).await?;
        let (asked_at, changes) = (Instant::now(), self.inbox.changes());
        if let Some(fresh) =
            listed.as_ref().filter(|listed| listed.changes == changes && Some(listed.asked_at) >= since)
        {
            return Ok(fresh.listing.clone());
        }
        let listing = Arc::new(self.list(&Terms { progress: None, ..terms.clone() }).await?);
        self.catalog.remember(&self.server.name, &self.server.fingerprint, &listing);
        *listed = Some(Listed { listing: listing.clone(), asked_at, changes });
        Ok(listing)
    }

    async fn list(&self, terms: &Terms<'_>) -> Result<Listing, Fault> {
        let (mut listing, mut bytes) = (Listing::default(), 0);
        let (mut cursor, mut cursors) = (None::<JsonBuf>, HashSet::new());
        for _ in 0..PAGES_PER_LISTING {
            let params = Vec::from_iter(cursor.as_ref().map(|cursor| ("cursor", cursor.view())));
            let page = self.request("tools/list", &params, terms).await?;
            let [tools, next] = page.view().pick(["tools", "nextCursor"]);
            for definition in tools.into_iter().flat_map(Json::items) {
                match Tool::new(self.masker.json(definition.compact(), false).view()) {
                    Some(tool) => listing.add(tool),
                    None => tracing::info!(
                        "server `{}` lists a tool with no usable name, which is left out",
                        self.server.name
                    ),
                }
                if listing.tools().len() > TOOLS_PER_SERVER {
                    return Err(Fault::TooLarge(format!("over the limit of {TOOLS_PER_SERVER} tools")));
                }
            }
            bytes += page.text().len();
            if bytes > LISTING_BYTES {
                return Err(Fault::TooLarge(format!("over the limit of {} MiB", LISTING_BYTES / MIB)));
            }
            cursor = next.and_then(Json::present).filter(|next| cursors.insert(next.digest())).map(Json::to_buf);
            if cursor.is_none() {
                return Ok(listing);
            }
        }
        Err(Fault::TooLarge(format!("over the limit of {PAGES_PER_LISTING} pages")))
    }

    /// The only place that makes a `tools/call` request. It sends the permit's own tool and arguments.
    pub async fn call(&self, recorded: Recorded, _listing: &Listing, terms: &Terms<'_>) -> Result<JsonBuf, Fault> {
        let call = recorded.call();
        if call.server != self.server.name {
            return Err(Fault::NotSent("the permit is for another server".to_owned()));
        }
        let name = JsonBuf::of(&call.tool);
        let result =
            self.request("tools/call", &[("name", name.view()), ("arguments", call.args.json())], terms).await?;
        match result.view().get_str("resultType").as_deref() {
            Some("input_required" | "task") => Err(Fault::Refused(JsonBuf::of(
                &json!({"message": "it asks for input or a later poll, which metamcp does not give; connect it directly"}),
            ))),
            _ => Ok(result),
        }
    }

    async fn request(
        &self,
        method: &'static str,
        params: &[(&str, Json<'_>)],
        terms: &Terms<'_>,
    ) -> Result<JsonBuf, Fault> {
        let mut pending = self.inbox.expect(terms.progress.clone())?;
        let id = pending.id;
        let trace = terms.trace.iter().map(|(key, value)| (*key, JsonBuf::of(value)));
        let meta: Vec<_> = trace.chain(terms.progress.as_ref().map(|_| ("progressToken", JsonBuf::of(&id)))).collect();
        let sent = AtomicBool::new(false);
        let sending = self.link.request(Request { text: self.message(id, method, params, &meta), sent: &sent });
        let exchange = async {
            tokio::select! {
                biased;
                answer = pending.answer() => answer,
                Err(fault) = sending => Err(fault),
            }
        };
        let answer = terms.bound(exchange).await;
        if answer.is_err() && sent.load(Relaxed) && method != "initialize" {
            let params = json!({"requestId": id, "reason": "the gateway's caller no longer waits"});
            self.link
                .notify(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}).to_string())
                .await;
        }
        answer.flatten().map_err(|fault| if sent.load(Relaxed) { fault } else { Fault::NotSent(self.describe(&fault)) })
    }

    fn message(&self, id: u64, method: &str, params: &[(&str, Json<'_>)], meta: &[(&str, JsonBuf)]) -> String {
        let meta: Vec<_> = self.meta.iter().chain(meta).map(|(key, value)| (*key, value.view())).collect();
        let meta = (!meta.is_empty()).then(|| JsonBuf::object(meta));
        let params = JsonBuf::object(params.iter().copied().chain(meta.as_ref().map(|meta| ("_meta", meta.view()))));
        [r#"{"jsonrpc":"2.0","id":"#, &id.to_string(), r#","method":""#, method, r#"","params":"#, params.text(), "}"]
            .concat()
    }

    /// `fault` in words, masked.
    pub fn describe(&self, fault: &Fault) -> String {
        let words = match fault {
            Fault::NotSent(why) | Fault::Lost(why) | Fault::TooLarge(why) => why.clone(),
            Fault::Refused(error) => self.masker.json(error.view().compact(), false).into_text(),
            Fault::TimedOut => "the call timed out; a longer timeoutMs may help".to_owned(),
            Fault::Cancelled => "the call was cancelled".to_owned(),
        };
        text::cut(&self.masker.text(&words), 4 * KIB).into_owned()
    }
}
