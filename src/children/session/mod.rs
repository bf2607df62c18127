//! MCP as a client of one child, in either protocol era.
//!
//! rmcp's client is not used here: its typed results drop unknown fields, it waits for ever on a reply that it cannot
//! parse, and it has paths that send a call again.

mod greeting;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use http::HeaderMap;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::inbox::Inbox;
use super::link::{CallOptions, Fault, Link, Request};
use super::remote::mirror;
use crate::catalog::Catalog;
use crate::config::{Lifecycle, Server};
use crate::json::{Json, JsonBuf};
use crate::ledger::Recorded;
use crate::limits::{KIB, LISTING_BYTES, MIB, PAGES_PER_LISTING, TOOLS_PER_SERVER};
use crate::secrets::Masker;
use crate::tool::Listing;
use crate::{text, workers};

/// A remote server can be upgraded without any sign of it, so its listing is good for no longer than this.
const REMOTE_LISTING_LIFE: Duration = Duration::from_secs(60);

pub struct Session {
    pub server: Arc<Server>,
    link: Arc<dyn Link>,
    inbox: Arc<Inbox>,
    masker: Masker,
    catalog: Arc<Catalog>,
    /// What a child of the stateless era needs in the `_meta` of every request.
    meta: Vec<(&'static str, JsonBuf)>,
    listed: Mutex<Option<Listed>>,
    /// Later sessions have higher ones. A remote server that forgets a session gets a new one.
    number: AtomicU64,
}

struct Listed {
    listing: Arc<Listing>,
    asked_at: Instant,
    changes: u64,
}

fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Session {
    pub fn new(
        server: Arc<Server>,
        link: Arc<dyn Link>,
        inbox: Arc<Inbox>,
        masker: Masker,
        catalog: Arc<Catalog>,
    ) -> Self {
        Self {
            server,
            link,
            inbox,
            masker,
            catalog,
            meta: Vec::new(),
            listed: Mutex::default(),
            number: next_number().into(),
        }
    }

    /// `None` if nobody expects the server to remember anything between calls.
    pub fn number(&self) -> Option<u64> {
        let is_ephemeral = self.server.lifecycle == Lifecycle::IdleFor(Duration::ZERO);
        (!is_ephemeral && !self.mirrors()).then(|| self.number.load(Relaxed))
    }

    pub fn is_open(&self) -> bool {
        self.inbox.is_open()
    }

    pub async fn closed(&self) {
        self.inbox.closed().await;
    }

    pub fn is_remote(&self) -> bool {
        self.server.transport() != "stdio"
    }

    /// Whether requests repeat parts of their body in HTTP headers.
    fn mirrors(&self) -> bool {
        self.is_remote() && !self.meta.is_empty()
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
    pub async fn tools(&self, since: Option<Instant>, options: &CallOptions<'_>) -> Result<Arc<Listing>, Fault> {
        let mut listed = options.bound(self.listed.lock()).await?;
        let (asked_at, changes) = (Instant::now(), self.inbox.changes());
        let since = since.max(asked_at.checked_sub(REMOTE_LISTING_LIFE).filter(|_| self.is_remote()));
        if let Some(fresh) =
            listed.as_ref().filter(|listed| listed.changes == changes && Some(listed.asked_at) >= since)
        {
            return Ok(fresh.listing.clone());
        }
        let options = &CallOptions { progress: None, ..options.clone() };
        let listing = Arc::new(match self.list(options).await {
            Err(Fault::Expired) => {
                self.initialize(options).await?;
                self.number.store(next_number(), Relaxed);
                self.list(options).await?
            }
            other => other?,
        });
        self.catalog.remember(&self.server.name, &self.server.fingerprint, &listing).await;
        *listed = Some(Listed { listing: listing.clone(), asked_at, changes });
        Ok(listing)
    }

    async fn list(&self, options: &CallOptions<'_>) -> Result<Listing, Fault> {
        let (mut listing, mut bytes) = (Listing::default(), 0);
        let (mut cursor, mut cursors) = (None::<JsonBuf>, HashSet::new());
        for _ in 0..PAGES_PER_LISTING {
            let params = Vec::from_iter(cursor.as_ref().map(|cursor| ("cursor", cursor.view())));
            let page = self.request("tools/list", &params, options).await?;
            bytes += page.text().len();
            if bytes > LISTING_BYTES {
                return Err(Fault::TooLarge(format!("over the limit of {} MiB", LISTING_BYTES / MIB)));
            }
            let (server, masker, mirrors) = (self.server.clone(), self.masker.clone(), self.mirrors());
            let next;
            (listing, next) = workers::sized(page.text().len(), move || {
                let [tools, next] = page.view().pick(["tools", "nextCursor"]);
                add_tools(&mut listing, tools.unwrap_or(Json::NULL), &server.name, &masker, mirrors)?;
                Ok((listing, next.and_then(Json::present).map(Json::to_buf)))
            })
            .await?;
            cursor = next.filter(|next| cursors.insert(next.view().digest()));
            if cursor.is_none() {
                return Ok(listing);
            }
        }
        Err(Fault::TooLarge(format!("over the limit of {PAGES_PER_LISTING} pages")))
    }

    /// The only place that makes a `tools/call` request. It sends the permit's own tool and arguments.
    pub async fn call(
        &self,
        recorded: Recorded,
        listing: &Listing,
        options: &CallOptions<'_>,
    ) -> Result<JsonBuf, Fault> {
        let call = recorded.call();
        let tool = listing.get(&call.tool).filter(|_| call.server == self.server.name);
        let tool = tool.ok_or_else(|| Fault::NotSent("the permit is for another server".to_owned()))?;
        let name = JsonBuf::of(&call.tool);
        let params = [("name", name.view()), ("arguments", call.args.json())];
        let headers = || self.mirrors().then(|| mirror::of_call(tool, call.args.json()));
        let result = match self.exchange("tools/call", &params, headers(), options).await {
            // The server turned the call away unread. The permit holds in a new session if the tool is the same there.
            Err(Fault::Expired) => {
                let now = self.tools(None, options).await.map_err(|fault| self.unsent(fault))?;
                if now.get(&tool.name).is_none_or(|now| now.digest != tool.digest) {
                    return Err(Fault::NotSent("it has restarted, and now defines the tool differently".to_owned()));
                }
                self.exchange("tools/call", &params, headers(), options).await?
            }
            other => other?,
        };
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
        self.exchange(method, params, self.mirrors().then(|| mirror::standard(method)), options).await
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
        let meta: Vec<_> =
            trace.chain(options.progress.as_ref().map(|_| ("progressToken", JsonBuf::of(&id)))).collect();
        let sent = AtomicBool::new(false);
        let text = self.message(id, method, params, &meta);
        let sending = self.link.request(Request { id, method, text, mirrored, sent: &sent });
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
        answer.flatten().map_err(|fault| if sent.load(Relaxed) { fault } else { self.unsent(fault) })
    }

    /// `fault`, for a request that the child has not acted on.
    fn unsent(&self, fault: Fault) -> Fault {
        match fault {
            Fault::Expired | Fault::Unauthorized(_) => fault,
            _ => Fault::NotSent(self.describe(&fault)),
        }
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
            Fault::Refused(error) => Fault::Refused(self.masker.json(error.view().compact(), false)).words(),
            _ => fault.words(),
        };
        text::cut(&self.masker.text(&words), 4 * KIB).into_owned()
    }
}

/// Adds the `definitions` of one page to `listing`. With `mirrors`, a tool's arguments may go into HTTP headers.
fn add_tools(
    listing: &mut Listing,
    definitions: Json<'_>,
    server: &str,
    masker: &Masker,
    mirrors: bool,
) -> Result<(), Fault> {
    for definition in definitions.items() {
        let Some(tool) = masker.tool(definition.compact().view()) else {
            tracing::info!("server `{server}` lists a tool with no usable name, which is left out");
            continue;
        };
        match mirrors.then(|| mirror::parameters(&tool)) {
            Some(Err(why)) => {
                tracing::warn!(
                    "server `{server}`: the tool `{}` is left out, since an x-mcp-header in it {why}",
                    tool.name
                );
            }
            _ => listing.add(tool),
        }
        if listing.tools().len() > TOOLS_PER_SERVER {
            return Err(Fault::TooLarge(format!("over the limit of {TOOLS_PER_SERVER} tools")));
        }
    }
    Ok(())
}
