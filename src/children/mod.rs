//! The child servers: started on demand, shared between calls, and stopped when idle, evicted or reconfigured.
//!
//! The one way to call a tool is [`Lease::send`], which uses up a [`Recorded`](crate::ledger::Recorded) permit.

mod breaker;
mod child;
mod connection;
mod inbox;
mod lease;
mod link;
mod process;
mod refusals;
mod remote;
mod session;
mod settings;
mod state;
mod stdio;
mod supervisor;

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::breaker::Breaker;
use self::child::{Child, Claim};
use self::link::Fault;
use crate::catalog::Catalog;
use crate::config::Server;
use crate::refusal::Refusal;
use crate::secrets::Masker;

pub use self::lease::Lease;
pub use self::link::{CallOptions, Progress, ProgressSink};
pub use self::process::locate;
pub use self::refusals::{refuse_if_unusable, unavailable};
pub use self::remote::oauth;
pub use self::settings::Settings;
pub use self::state::ServerState;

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
                    if let Some(child) = &child {
                        child.retire();
                    }
                    Slot {
                        server: server.clone(),
                        breaker: Arc::new(Breaker::new(&self.settings)),
                        child,
                        last_used,
                    }
                }
            };
            slots.insert(name.clone(), slot);
        }
        for child in old.values().filter_map(|slot| slot.child.as_ref()) {
            child.retire();
        }
    }

    /// The child for `server`, started if need be. Callers that come together share one start.
    pub async fn lease(self: &Arc<Self>, server: &str, options: &CallOptions<'_>) -> Result<Lease, Refusal> {
        let claim = self.claim(server)?;
        match options.bound(claim.ready()).await {
            Ok(started) => Ok(Lease {
                connection: started?,
                claim,
            }),
            Err(Fault::Cancelled) => Err(unavailable(server, "was still starting when the call was cancelled")),
            Err(_) if !claim.awaits_capacity() => Err(unavailable(
                server,
                "is still starting, and has not been stopped; try again shortly",
            )),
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
        let slot = match slots.get_mut(server) {
            Some(slot) if !self.stopping.is_cancelled() => slot,
            _ => return Err(unavailable(server, "has been removed, or the gateway is stopping")),
        };
        slot.breaker.check().map_err(|why| unavailable(server, why))?;
        refuse_if_unusable(&slot.server)?;
        if let Some(child) = slot.child.as_ref().filter(|child| child.takes_calls()) {
            return Ok(Claim::new(child));
        }
        let child = Child::new(slot.server.clone(), slot.breaker.clone());
        let claim = Claim::new(&child);
        self.supervisors
            .spawn(self.clone().supervise(child.clone(), slot.child.replace(child)));
        Ok(claim)
    }

    /// Retires the child that has been idle longest, if any is idle.
    fn evict(&self) -> Option<Arc<Child>> {
        let slots = self.slots();
        let idle = slots
            .values()
            .filter_map(|slot| slot.child.as_ref())
            .filter_map(|child| Some((child.eviction_rank()?, child)));
        let (_, child) = idle.min_by_key(|(rank, _)| *rank)?;
        child.retire();
        Some(child.clone())
    }

    pub fn state(&self, server: &str) -> ServerState {
        let slots = self.slots();
        let Some(slot) = slots.get(server) else {
            return ServerState::Configured;
        };
        if slot.server.unusable().is_some() {
            return ServerState::Unavailable;
        }
        slot.breaker
            .state()
            .or_else(|| slot.child.as_ref()?.state())
            .unwrap_or(ServerState::Configured)
    }

    /// Notes that `child` has given `caller` a result, and says whether the server has been restarted since the last one.
    pub fn note_use(&self, child: &Lease, caller: impl Hash) -> bool {
        let Some(session) = child.connection.number() else {
            return false;
        };
        let mut slots = self.slots();
        let Some(Slot { last_used, .. }) = slots.get_mut(&child.server().name) else {
            return false;
        };
        if last_used.len() >= REMEMBERED_CALLERS {
            last_used.clear();
        }
        let last = last_used.entry(last_used.hasher().hash_one(caller)).or_insert(session);
        let was_restarted = *last < session;
        *last = session.max(*last);
        was_restarted
    }

    /// Whether `server` is running and has listed `tool`.
    pub fn has_listed(&self, server: &str, tool: &str) -> bool {
        self.slots()
            .get(server)
            .and_then(|slot| slot.child.as_ref()?.connection())
            .is_some_and(|connection| connection.has_listed(tool))
    }

    /// Lists again the running children which have said that their tools changed. It starts none.
    pub async fn catch_up(&self, options: &CallOptions<'_>) {
        let running: Vec<_> = self
            .slots()
            .values()
            .filter_map(|slot| slot.child.as_ref()?.connection())
            .collect();
        let outdated = running.iter().filter(|connection| connection.is_outdated());
        futures_util::future::join_all(outdated.map(|connection| connection.tools(None, options))).await;
    }

    /// Ends every child's whole process tree.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
    }
}
