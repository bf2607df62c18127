//! The child servers: started on demand, shared between calls, and stopped when idle, evicted or reconfigured.
//!
//! The one way to call a tool is [`Lease::send`], which uses up a [`Recorded`] permit.

mod breaker;
mod child;
mod inbox;
mod link;
mod process;
mod remote;
mod session;
mod stdio;

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::breaker::Breaker;
use self::child::{Child, Claim};
use self::link::Fault;
pub use self::link::{CallOptions, Progress, ProgressSink};
pub use self::process::locate;
pub use self::remote::oauth;
use self::session::Session;
use crate::catalog::Catalog;
use crate::config::Server;
use crate::json::JsonBuf;
use crate::ledger::Recorded;
use crate::refusal::{Code, Refusal};
use crate::secrets::Masker;
use crate::tool::Listing;

#[derive(Clone)]
pub struct Settings {
    pub max_connections: usize,
    pub idle_timeout: Duration,
    pub failure_threshold: u32,
    pub cooldown: Duration,
    /// Whether several callers share each child. Its stderr may then hold anyone's data, and goes to the log alone.
    pub is_shared: bool,
}

pub struct Children {
    settings: Settings,
    masker: Masker,
    catalog: Arc<Catalog>,
    slots: Mutex<HashMap<String, Slot>>,
    /// One permit for each child that may live.
    capacity: Arc<Semaphore>,
    supervisors: TaskTracker,
    stopping: CancellationToken,
}

struct Slot {
    server: Arc<Server>,
    breaker: Arc<Breaker>,
    /// The latest child, which may have ended.
    child: Option<Arc<Child>>,
    /// For each caller, by a hash of its names, the latest session that has given it a result.
    last_used: HashMap<u64, u64>,
}

/// How many callers of one server are remembered before all are forgotten.
const REMEMBERED_CALLERS: usize = 100_000;

/// A running child, which is not stopped for being idle while this exists.
pub struct Lease {
    claim: Claim,
    session: Arc<Session>,
}

impl Children {
    pub fn new(settings: Settings, masker: Masker, catalog: Arc<Catalog>) -> Arc<Self> {
        let capacity = Arc::new(Semaphore::new(settings.max_connections.min(Semaphore::MAX_PERMITS)));
        Arc::new(Self {
            settings,
            masker,
            catalog,
            slots: Mutex::default(),
            capacity,
            supervisors: TaskTracker::new(),
            stopping: CancellationToken::new(),
        })
    }

    fn slots(&self) -> MutexGuard<'_, HashMap<String, Slot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sets the servers that exist. A child whose entry changed or went is stopped once its calls have ended.
    pub fn configure(&self, servers: &BTreeMap<String, Arc<Server>>) {
        let mut slots = self.slots();
        let mut old = std::mem::take(&mut *slots);
        for (name, server) in servers {
            let slot = match old.remove(name) {
                Some(slot) if slot.server == *server => slot,
                changed => {
                    let (child, last_used) = changed.map(|slot| (slot.child, slot.last_used)).unwrap_or_default();
                    child.iter().for_each(|child| child.retire());
                    Slot { server: server.clone(), breaker: Arc::new(Breaker::new(&self.settings)), child, last_used }
                }
            };
            slots.insert(name.clone(), slot);
        }
        old.values().filter_map(|slot| slot.child.as_ref()).for_each(|child| child.retire());
    }

    /// The child for `server`, started if need be. Callers that come together share one start.
    pub async fn lease(self: &Arc<Self>, server: &str, options: &CallOptions<'_>) -> Result<Lease, Refusal> {
        let claim = self.claim(server)?;
        match options.bound(claim.ready()).await {
            Ok(session) => session.map(|session| Lease { claim, session }),
            Err(Fault::Cancelled) => Err(unavailable(server, "was still starting when the call was cancelled")),
            Err(_) if !claim.awaits_capacity() => {
                Err(unavailable(server, "is still starting, and has not been stopped; try again shortly"))
            }
            Err(_) => {
                let limit = self.settings.max_connections;
                Err(unavailable(
                    server,
                    format!(
                        "cannot start: the limit of {limit} live children (--max-connections) is reached, and all are busy"
                    ),
                ))
            }
        }
    }

    fn claim(self: &Arc<Self>, server: &str) -> Result<Claim, Refusal> {
        let mut slots = self.slots();
        let slot = slots.get_mut(server).filter(|_| !self.stopping.is_cancelled());
        let slot = slot.ok_or_else(|| unavailable(server, "has been removed, or the gateway is stopping"))?;
        slot.breaker.check().map_err(|why| unavailable(server, why))?;
        refuse_if_unusable(&slot.server)?;
        if let Some(child) = slot.child.as_ref().filter(|child| child.takes_calls()) {
            return Ok(Claim::new(child));
        }
        let child = Child::new(slot.server.clone(), slot.breaker.clone());
        let claim = Claim::new(&child);
        self.supervisors.spawn(child.clone().supervise(self.clone(), slot.child.replace(child)));
        Ok(claim)
    }

    /// Retires the child that has been idle longest, if any is idle.
    fn evict(&self) -> Option<Arc<Child>> {
        let slots = self.slots();
        let idle = slots
            .values()
            .filter_map(|slot| slot.child.as_ref())
            .filter_map(|child| Some((child.eviction_rank()?, child)));
        idle.min_by_key(|(order, _)| *order).map(|(_, child)| child.clone()).inspect(|child| child.retire())
    }

    /// What discovery says of `server`: `configured`, `starting`, `idle`, `active`, `failed`, `skipped` or `unavailable`.
    pub fn state(&self, server: &str) -> &'static str {
        let slots = self.slots();
        let slot = slots.get(server);
        let broken = slot.and_then(|slot| slot.server.unusable().map(|_| "unavailable").or(slot.breaker.state()));
        broken.or_else(|| slot?.child.as_ref()?.state()).unwrap_or("configured")
    }

    /// Notes that `child` has given `caller` a result, and says whether the server has been restarted since the last one.
    pub fn note_use(&self, child: &Lease, caller: impl Hash) -> bool {
        let Some(session) = child.session.number() else { return false };
        let mut slots = self.slots();
        let Some(Slot { last_used, .. }) = slots.get_mut(&child.server().name) else { return false };
        if last_used.len() >= REMEMBERED_CALLERS {
            last_used.clear();
        }
        let last = last_used.entry(last_used.hasher().hash_one(caller)).or_insert(session);
        std::mem::replace(last, session.max(*last)) < session
    }

    /// Whether `server` is running and has listed `tool`.
    pub fn has_listed(&self, server: &str, tool: &str) -> bool {
        self.slots()
            .get(server)
            .and_then(|slot| slot.child.as_ref()?.session())
            .is_some_and(|session| session.has_listed(tool))
    }

    /// Lists again the running children which have said that their tools changed. It starts none.
    pub async fn catch_up(&self, options: &CallOptions<'_>) {
        let sessions: Vec<_> = self.slots().values().filter_map(|slot| slot.child.as_ref()?.session()).collect();
        let outdated = sessions.iter().filter(|session| session.is_outdated());
        futures_util::future::join_all(outdated.map(|session| session.tools(None, options))).await;
    }

    /// Ends every child's whole process tree.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
    }
}

impl Lease {
    /// The entry that the child was started from.
    pub fn server(&self) -> &Arc<Server> {
        &self.session.server
    }

    /// The child's tools as it defines them now. With `since`, from a listing that was asked for no earlier.
    pub async fn tools(&self, since: Option<Instant>, options: &CallOptions<'_>) -> Result<Arc<Listing>, Refusal> {
        let server = &self.session.server.name;
        self.session.tools(since, options).await.map_err(|fault| {
            self.claim.report_fault(&fault, options);
            if self.session.is_remote() && matches!(fault, Fault::Refused(_)) {
                // It may have been replaced by a server of the other era, which only a new start finds out.
                self.claim.retire();
            }
            match fault {
                Fault::TooLarge(limit) => {
                    Refusal::new(Code::TooLarge, format!("The tool list of `{server}` is {limit}. Nothing was sent."))
                }
                fault => unavailable(server, format!("did not list its tools: {}", self.session.describe(&fault))),
            }
        })
    }

    /// Sends the call. Once the child may have read it, no failure makes it be sent again.
    pub async fn send(
        &self,
        recorded: Recorded,
        listing: &Listing,
        options: &CallOptions<'_>,
    ) -> Result<JsonBuf, Refusal> {
        let server = &self.session.server.name;
        let answer = self.session.call(recorded, listing, options).await;
        answer.inspect(|_| self.claim.succeeded()).map_err(|fault| {
            self.claim.report_fault(&fault, options);
            let why = self.session.describe(&fault);
            match fault {
                Fault::NotSent(_) | Fault::Expired | Fault::Unauthorized(_) => unavailable(server, format!("did not take the call: {why}")),
                Fault::Refused(_) => Refusal::new(Code::ChildError, format!("The call was sent, and `{server}` gave no result: {why}")),
                Fault::TooLarge(_) => Refusal::new(Code::TooLarge, format!("The call ran, but the reply of `{server}` is {why}. Ask for less at a time.")),
                Fault::Lost(_) | Fault::Deferred | Fault::TimedOut(_) | Fault::Cancelled => Refusal::new(
                    Code::OutcomeUnknown,
                    format!("The call was sent to `{server}` and may have taken effect, so check before you repeat it. No usable answer came: {why}"),
                ),
            }
        })
    }
}

/// No retry helps a server whose entry the gateway cannot honour.
pub fn refuse_if_unusable(server: &Server) -> Result<(), Refusal> {
    let Some(why) = server.unusable() else { return Ok(()) };
    let message =
        format!("The server `{}` cannot be used until its entry is corrected: {why}. Nothing was sent.", server.name);
    Err(Refusal::new(Code::Unavailable, message))
}

pub fn unavailable(server: &str, why: impl std::fmt::Display) -> Refusal {
    Refusal::new(Code::Unavailable, format!("Nothing was sent, so it is safe to retry. The server `{server}` {why}"))
}
