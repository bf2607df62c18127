//! The child servers: started on demand, shared between calls or kept for one principal, and stopped when idle, evicted or reconfigured.
//!
//! The one way to call a tool is [`Lease::send`], which uses up a [`Recorded`](crate::ledger::Recorded) permit.

mod breaker;
mod child;
mod connection;
mod form;
mod inbox;
mod lease;
mod link;
mod offer;
mod process;
mod questions;
mod refusals;
mod remote;
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux builds a sandbox"))]
pub mod sandbox;
mod session;
mod settings;
mod slot;
mod state;
mod stdio;
mod supervisor;

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::child::{Child, Claim};
use self::link::Fault;
use self::refusals::needs_a_token;
use self::slot::Slot;
use crate::catalog::Catalog;
use crate::config::Server;
use crate::refusal::Refusal;
use crate::secrets::Masker;

pub use self::form::{Ask, Asker, ClientId, Form, FormAnswer};
pub use self::lease::Lease;
pub use self::link::{CallOptions, Progress, ProgressSink};
pub use self::process::locate;
pub use self::refusals::{refuse_if_unusable, unavailable, why_unavailable};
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
            let mut slot = old.remove(name).unwrap_or_else(|| Slot::new(server.clone()));
            if slot.server != *server {
                slot.change(server.clone(), &self.settings, &self.masker);
            }
            slots.insert(name.clone(), slot);
        }
        old.values().for_each(Slot::retire);
    }

    /// The child that `principal` gets for `server`, started if need be. Calls that come together share one start.
    pub async fn lease(
        self: &Arc<Self>,
        server: &str,
        principal: &str,
        options: &CallOptions<'_>,
    ) -> Result<Lease, Refusal> {
        let (claim, ready) = loop {
            let claim = self.claim(server, principal, options)?;
            let ready = options.bound(claim.ready(options)).await;
            if ready.is_err() || !claim.needs_a_new_sandbox() {
                break (claim, ready);
            }
        };
        match ready {
            Ok(started) => Ok(Lease {
                connection: started?,
                claim,
                has_several_callers: self.settings.is_shared,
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

    fn claim(self: &Arc<Self>, server: &str, principal: &str, options: &CallOptions<'_>) -> Result<Claim, Refusal> {
        let mut slots = self.slots();
        let slot = match slots.get_mut(server) {
            Some(slot) if !self.stopping.is_cancelled() => slot,
            _ => return Err(unavailable(server, "has been removed, or the gateway is stopping")),
        };
        refuse_if_unusable(&slot.server)?;
        let entry = slot.server.clone();
        let instance = slot.instance_or_new(principal, &self.settings, &self.masker);
        instance.breaker.check().map_err(|why| unavailable(server, why))?;
        if let Some(exchange) = &instance.exchange {
            exchange.note_caller(options.token.ok_or_else(|| needs_a_token(server))?);
        }
        if let Some(child) = instance.child.as_ref().filter(|child| child.takes_calls()) {
            return Ok(Claim::new(child));
        }
        let catalog = self.catalog.of(&entry, principal);
        let child = Child::new(
            entry,
            principal,
            instance.breaker.clone(),
            instance.exchange.clone(),
            catalog,
        );
        let claim = Claim::new(&child);
        self.supervisors
            .spawn(self.clone().supervise(child.clone(), instance.child.replace(child)));
        Ok(claim)
    }

    /// Retires the child that has been idle longest, if any is idle.
    fn evict(&self) -> Option<Arc<Child>> {
        let slots = self.slots();
        let idle = slots
            .values()
            .flat_map(Slot::children)
            .filter_map(|child| Some((child.eviction_rank()?, child)));
        let (_, child) = idle.min_by_key(|(rank, _)| *rank)?;
        child.retire();
        Some(child.clone())
    }

    /// As `principal` has it. With none, an isolated server has the state of any of its children.
    pub fn state(&self, server: &str, principal: Option<&str>) -> ServerState {
        let slots = self.slots();
        let Some(slot) = slots.get(server) else {
            return ServerState::Configured;
        };
        let state = match principal {
            None if slot.server.is_isolated => slot.children().find_map(|child| child.state()),
            _ => slot
                .instance(principal.unwrap_or_default())
                .and_then(|instance| instance.breaker.state().or_else(|| instance.child.as_ref()?.state())),
        };
        let entry = slot.server.clone();
        drop(slots);
        match state {
            None | Some(ServerState::Failed) if why_unavailable(&entry).is_some() => ServerState::Unavailable,
            state => state.unwrap_or(ServerState::Configured),
        }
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

    /// Whether `server` is running for `principal`, and has listed `tool`.
    pub fn has_listed(&self, server: &str, principal: &str, tool: &str) -> bool {
        self.slots()
            .get(server)
            .and_then(|slot| slot.child(principal)?.connection())
            .is_some_and(|connection| connection.has_listed(tool))
    }

    /// Lists again those running children of `principal` which have said that their tools changed. It starts none.
    pub async fn catch_up(&self, principal: &str, options: &CallOptions<'_>) {
        let running: Vec<_> = self
            .slots()
            .values()
            .filter_map(|slot| slot.child(principal)?.connection())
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
