//! One child's life, run by its own task: wait for room, start, serve, stop.
//!
//! The start belongs to that task and not to a caller, so a caller who stops waiting does not end a slow start.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, SetOnce, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::breaker::Breaker;
use super::inbox::Inbox;
use super::link::{self, CallOptions, Fault};
use super::session::Session;
use super::{Children, unavailable};
use crate::config::{Endpoint, Lifecycle, Server};
use crate::refusal::Refusal;

/// Long enough for a launcher to download its package.
const START_LIMIT: Duration = Duration::from_secs(300);

pub struct Child {
    server: Arc<Server>,
    breaker: Arc<Breaker>,
    started: SetOnce<Result<Arc<Session>, Refusal>>,
    /// How many claims there are, and when that last changed.
    claims: watch::Sender<(usize, Instant)>,
    awaits_capacity: AtomicBool,
    has_served: AtomicBool,
    /// One death is one failure, however many calls it cuts off.
    death_counted: AtomicBool,
    retired: CancellationToken,
    ended: CancellationToken,
}

/// Keeps a child from being stopped as idle. Claims are made and children retired under the lock of the slots.
pub struct Claim(Arc<Child>);

impl Child {
    pub fn new(server: Arc<Server>, breaker: Arc<Breaker>) -> Arc<Self> {
        Arc::new(Self {
            server,
            breaker,
            started: SetOnce::new(),
            claims: watch::Sender::new((0, Instant::now())),
            awaits_capacity: AtomicBool::new(false),
            has_served: AtomicBool::new(false),
            death_counted: AtomicBool::new(false),
            retired: CancellationToken::new(),
            ended: CancellationToken::new(),
        })
    }

    /// It takes no new call, and stops after those that it has.
    pub fn retire(&self) {
        self.retired.cancel();
    }

    pub fn takes_calls(&self) -> bool {
        !self.retired.is_cancelled()
            && self.started.get().is_none_or(|started| started.as_ref().is_ok_and(|session| session.is_open()))
    }

    pub fn session(&self) -> Option<Arc<Session>> {
        self.started.get()?.clone().ok().filter(|_| self.takes_calls())
    }

    fn is_claimed(&self) -> bool {
        self.claims.borrow().0 > 0
    }

    /// If it holds room that no call needs, its place in the order of eviction: those that have started go first.
    pub fn eviction_rank(&self) -> Option<(bool, Instant)> {
        let is_spare = self.takes_calls() && !self.is_claimed() && !self.awaits_capacity.load(Relaxed);
        is_spare.then(|| (self.session().is_none(), self.claims.borrow().1))
    }

    pub fn state(&self) -> Option<&'static str> {
        self.takes_calls().then(|| match self.session() {
            None => "starting",
            Some(_) if self.is_claimed() => "active",
            Some(_) => "idle",
        })
    }

    pub async fn supervise(self: Arc<Self>, pool: Arc<Children>, predecessor: Option<Arc<Self>>) {
        let _ended = self.ended.clone().drop_guard();
        // A predecessor that is on its way out may still hold a port or a lock.
        if let Some(predecessor) = predecessor.filter(|predecessor| !predecessor.is_claimed()) {
            predecessor.ended.cancelled().await;
        }
        self.awaits_capacity.store(true, Relaxed);
        if let Some(Some(_permit)) = pool.stopping.run_until_cancelled(self.capacity(&pool)).await {
            self.awaits_capacity.store(false, Relaxed);
            let inbox = Arc::new(Inbox::default());
            match link::open(&self.server, &inbox, &pool.masker, pool.settings.is_shared) {
                Ok(link) => {
                    let session = Session::new(
                        self.server.clone(),
                        link.clone(),
                        inbox,
                        pool.masker.clone(),
                        pool.catalog.clone(),
                    );
                    pool.stopping.run_until_cancelled(self.serve(session, &pool)).await;
                    self.retire();
                    link.close().await;
                    tracing::info!("server `{}` has stopped", self.server.name);
                }
                Err(error) => self.fail(&pool.masker.text(&error.to_string())),
            }
        }
        let _ = self.started.set(Err(unavailable(&self.server.name, "was stopped before it was ready.")));
    }

    /// Waits for room, evicting an idle child if there is one. `None` if nobody wants this child any more.
    async fn capacity(&self, pool: &Children) -> Option<OwnedSemaphorePermit> {
        let mut capacity = std::pin::pin!(pool.capacity.clone().acquire_owned());
        loop {
            let evict_one = async {
                match pool.evict() {
                    Some(evicted) => evicted.ended.cancelled().await,
                    None => sleep(Duration::from_millis(10)).await,
                }
            };
            tokio::select! {
                biased;
                capacity = &mut capacity => return capacity.ok(),
                () = evict_one => {}
            }
            if self.retire_if_unclaimed(pool) {
                return None;
            }
        }
    }

    async fn serve(&self, mut session: Session, pool: &Children) {
        let name = &self.server.name;
        let options = CallOptions::new(START_LIMIT.max(self.server.timeout), &pool.stopping);
        let mut claims = self.claims.subscribe();
        let abandoned = async {
            self.retired.cancelled().await;
            claims.wait_for(|(count, _)| *count == 0).await.map(drop)
        };
        let greeted = tokio::select! {
            greeted = session.greet(&options) => greeted,
            _ = abandoned => return,
        };
        match greeted {
            // The breaker would hide the remedy, and then keep a user who has just signed in waiting.
            Err(fault @ Fault::Unauthorized(_)) => {
                let why = format!("cannot be used yet: {}", session.describe(&fault));
                return drop(self.started.set(Err(unavailable(name, why))));
            }
            Err(fault) => return self.fail(&session.describe(&fault)),
            Ok(peer) if peer == "metamcp" && matches!(self.server.endpoint, Endpoint::Local(_)) => {
                tracing::warn!("server `{name}` is metamcp itself, so it is skipped");
                self.breaker.skip();
                let _ = self.started.set(Err(unavailable(name, self.breaker.check().err().unwrap_or_default())));
                return;
            }
            Ok(_) => tracing::info!("server `{name}` has started"),
        }
        let session = Arc::new(session);
        let _ = self.started.set(Ok(session.clone()));
        tokio::select! {
            () = session.closed() => {}
            () = self.until_unwanted(pool) => {}
        }
    }

    async fn until_unwanted(&self, pool: &Children) {
        let limit = match self.server.lifecycle {
            Lifecycle::Default => pool.settings.idle_timeout,
            Lifecycle::KeepAlive => Duration::MAX,
            Lifecycle::IdleFor(limit) => limit,
        };
        let mut claims = self.claims.subscribe();
        while claims.wait_for(|(count, _)| *count == 0).await.is_ok() {
            // A child whose first caller gave up on it stays for the retry.
            let limit = if self.has_served.load(Relaxed) { limit } else { limit.max(START_LIMIT) };
            let wanted = self.retired.run_until_cancelled(tokio::time::timeout(limit, claims.changed())).await;
            if !matches!(wanted, Some(Ok(_))) && self.retire_if_unclaimed(pool) {
                return;
            }
        }
    }

    fn retire_if_unclaimed(&self, pool: &Children) -> bool {
        let _slots = pool.slots();
        let unclaimed = !self.is_claimed();
        if unclaimed {
            self.retire();
        }
        unclaimed
    }

    fn fail(&self, why: &str) {
        tracing::warn!("server `{}` failed to start: {why}", self.server.name);
        self.breaker.failed();
        let _ = self.started.set(Err(unavailable(&self.server.name, format!("failed to start: {why}"))));
    }
}

impl Claim {
    pub fn new(child: &Arc<Child>) -> Self {
        child.claims.send_modify(|(count, _)| *count += 1);
        Self(child.clone())
    }

    pub async fn ready(&self) -> Result<Arc<Session>, Refusal> {
        self.0.started.wait().await.clone().inspect(|_| self.0.has_served.store(true, Relaxed))
    }

    pub fn awaits_capacity(&self) -> bool {
        self.0.awaits_capacity.load(Relaxed)
    }

    pub fn retire(&self) {
        self.0.retire();
    }

    pub fn succeeded(&self) {
        self.0.breaker.succeeded();
    }

    /// Tells the breaker of `fault`, if the server is to blame. A caller cannot open the circuit with a short timeout.
    pub fn report_fault(&self, fault: &Fault, options: &CallOptions<'_>) {
        let child = &self.0;
        let to_blame = match fault {
            Fault::Refused(_) | Fault::Deferred => return self.succeeded(),
            Fault::Unauthorized(_) | Fault::TooLarge(_) | Fault::Cancelled => false,
            Fault::Expired => true,
            Fault::TimedOut(after) => *after >= child.server.timeout,
            Fault::NotSent(_) | Fault::Lost(_) if child.takes_calls() => options.cut_short().is_none(),
            Fault::NotSent(_) | Fault::Lost(_) => !child.death_counted.swap(true, Relaxed),
        };
        if to_blame {
            child.breaker.failed();
            // It may be wedged, so the call after the cooldown gets a new one.
            child.breaker.check().unwrap_or_else(|_| child.retire());
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.claims.send_modify(|(count, since)| (*count, *since) = (*count - 1, Instant::now()));
    }
}
