//! A session with a running child, and the tools that it has listed: masked, kept current, and given to the catalog.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::link::{CallOptions, Fault};
use super::remote::mirror;
use super::session::Session;
use crate::catalog::Catalog;
use crate::config::Lifecycle;
use crate::core::json::{Json, JsonBuf};
use crate::core::limits::{KIB, MIB};
use crate::core::text;
use crate::ledger::Recorded;
use crate::limits::{LISTING_BYTES, PAGES_PER_LISTING, TOOLS_PER_SERVER};
use crate::secrets::Masker;
use crate::tool::{self, Listing};
use crate::workers;

/// A remote server can be upgraded without any sign of it, so its listing is good for no longer than this.
const REMOTE_LISTING_LIFE: Duration = Duration::from_secs(60);

pub struct Connection {
    pub session: Session,
    masker: Masker,
    catalog: Arc<Catalog>,
    listed: Mutex<Option<Listed>>,
    /// Later sessions have higher ones. A remote server that forgets a session gets a new one.
    number: AtomicU64,
}

struct Listed {
    listing: Arc<Listing>,
    asked_at: Instant,
    /// The session's count of changes at that time.
    changes: u64,
}

fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Connection {
    pub fn new(session: Session, masker: Masker, catalog: Arc<Catalog>) -> Self {
        Self {
            session,
            masker,
            catalog,
            listed: Mutex::default(),
            number: next_number().into(),
        }
    }

    /// `None` if nobody expects the server to remember anything between calls.
    pub fn number(&self) -> Option<u64> {
        let is_ephemeral = self.session.server.lifecycle == Lifecycle::IdleFor(Duration::ZERO);
        (!is_ephemeral && !self.session.mirrors()).then(|| self.number.load(Relaxed))
    }

    /// Whether the child has said that its tools changed since they were listed.
    pub fn is_outdated(&self) -> bool {
        let Ok(listed) = self.listed.try_lock() else {
            return false;
        };
        listed
            .as_ref()
            .is_none_or(|listed| listed.changes != self.session.tool_changes())
    }

    pub fn has_listed(&self, tool: &str) -> bool {
        let Ok(listed) = self.listed.try_lock() else {
            return false;
        };
        listed.as_ref().is_some_and(|listed| listed.listing.get(tool).is_some())
    }

    /// The child's tools, from a listing that was asked for no earlier than `since`. Callers that come together share one.
    pub async fn tools(&self, mut since: Option<Instant>, options: &CallOptions<'_>) -> Result<Arc<Listing>, Fault> {
        let mut listed = options.bound(self.listed.lock()).await?;
        let asked_at = Instant::now();
        let changes = self.session.tool_changes();
        if self.session.is_remote() {
            since = since.max(asked_at.checked_sub(REMOTE_LISTING_LIFE));
        }
        if let Some(listed) = &*listed
            && listed.changes == changes
            && since.is_none_or(|since| listed.asked_at >= since)
        {
            return Ok(listed.listing.clone());
        }
        let options = &CallOptions {
            progress: None,
            ..options.clone()
        };
        let listing = Box::pin(self.list_and_remember(options)).await?;
        *listed = Some(Listed {
            listing: listing.clone(),
            asked_at,
            changes,
        });
        Ok(listing)
    }

    async fn list_and_remember(&self, options: &CallOptions<'_>) -> Result<Arc<Listing>, Fault> {
        let listing = Arc::new(match self.list(options).await {
            Err(Fault::Expired) => {
                self.session.initialize(options).await?;
                self.number.store(next_number(), Relaxed);
                self.list(options).await?
            }
            other => other?,
        });
        let server = &self.session.server;
        self.catalog.remember(&server.name, &server.fingerprint, &listing).await;
        Ok(listing)
    }

    async fn list(&self, options: &CallOptions<'_>) -> Result<Listing, Fault> {
        let mut listing = Listing::new(self.instructions());
        let mut bytes = 0;
        let mut cursor = None::<JsonBuf>;
        let mut cursors = HashSet::new();
        for _ in 0..PAGES_PER_LISTING {
            let page = self.session.list_tools(cursor.as_ref().map(JsonBuf::view), options);
            let page = match page.await {
                Err(Fault::Refused(_)) if self.session.greeting().has_no_tools() => return Ok(listing),
                page => page?,
            };
            bytes += page.text().len();
            if bytes > LISTING_BYTES {
                return Err(Fault::TooLarge(format!(
                    "over the limit of {} MiB",
                    LISTING_BYTES / MIB
                )));
            }
            let server = self.session.server.clone();
            let masker = self.masker.clone();
            let mirrors = self.session.mirrors();
            let next;
            (listing, next) = workers::run_by_size(page.text().len(), move || {
                let [tools, next] = page.view().pick(["tools", "nextCursor"]);
                add_tools(
                    &mut listing,
                    tools.unwrap_or(Json::NULL),
                    &server.name,
                    &masker,
                    mirrors,
                )?;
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

    /// They are masked before they are cut, which would disguise a credential.
    fn instructions(&self) -> Option<String> {
        let greeting = self.session.greeting();
        let masked = self.masker.text_and_patterns(greeting.instructions.as_deref()?.trim());
        Some(tool::cut_instructions(&masked)).filter(|text| !text.is_empty())
    }

    /// Sends the call that `recorded` permits. `listing` holds the definition on which that was decided.
    pub async fn call(
        &self,
        recorded: Recorded,
        listing: &Listing,
        options: &CallOptions<'_>,
    ) -> Result<JsonBuf, Fault> {
        let definition = match recorded.protocol_tool() {
            Some(protocol_tool) => protocol_tool.definition(),
            None => listing.get(&recorded.call().tool),
        };
        let Some(tool) = definition else {
            return Err(Fault::NotSent(
                "the permit is for a tool that it has not listed".to_owned(),
            ));
        };
        match self.session.call_tool(&recorded, tool, options).await {
            // The server turned the call away unread. The permit holds in a new session if the tool is the same there.
            Err(Fault::Expired) => {
                let relisted = self
                    .tools(None, options)
                    .await
                    .map_err(|fault| self.masked(fault).into_not_sent())?;
                if tool.protocol.is_none() && relisted.get(&tool.name).is_none_or(|now| now.digest != tool.digest) {
                    return Err(Fault::NotSent(
                        "it has restarted, and now defines the tool differently".to_owned(),
                    ));
                }
                self.session.call_tool(&recorded, tool, options).await
            }
            answer => answer,
        }
    }

    /// `fault` in words, masked.
    pub fn describe(&self, fault: &Fault) -> String {
        text::cut(&self.masker.text(&self.masked(fault.clone()).words()), 4 * KIB).into_owned()
    }

    fn masked(&self, fault: Fault) -> Fault {
        match fault {
            Fault::Refused(error) => Fault::Refused(self.masker.json(error.view().compact(), false)),
            other => other,
        }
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
