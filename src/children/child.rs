//! One child of a server, and the claims that calls have on it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

use tokio::sync::{SetOnce, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::breaker::Breaker;
use super::connection::Connection;
use super::link::{CallOptions, Fault};
use super::refusals::unavailable;
use super::remote::TokenExchange;
use super::sandbox::{Check, Condition, RefusedConnections, Sandbox};
use super::state::ServerState;
use crate::catalog::Catalog;
use crate::config::Server;
use crate::refusal::Refusal;

pub struct Child {
    pub(super) server: Arc<Server>,
    /// The principal whose own it is, if its server is isolated.
    pub(super) owner: Option<String>,
    pub(super) sandbox: OnceLock<Weak<Sandbox>>,
    has_outgrown_sandbox: AtomicBool,
    pub(super) refused: Arc<RefusedConnections>,
    pub(super) breaker: Arc<Breaker>,
    pub(super) exchange: Option<Arc<TokenExchange>>,
    /// Where its listings go.
    pub(super) catalog: Arc<Catalog>,
    pub(super) started: SetOnce<Result<Arc<Connection>, Refusal>>,
    /// How many claims there are, and when the last one ended. Only a count of 0 is announced.
    pub(super) claims: watch::Sender<(usize, Instant)>,
    pub(super) awaits_capacity: AtomicBool,
    pub(super) has_served: AtomicBool,
    /// One death is one failure, however many calls it cuts off.
    death_counted: AtomicBool,
    pub(super) retired: CancellationToken,
    pub(super) ended: CancellationToken,
}

/// Keeps a child from being stopped as idle. Claims are made and children retired under the lock of the slots.
pub struct Claim(Arc<Child>);

impl Child {
    pub fn new(
        server: Arc<Server>,
        principal: &str,
        breaker: Arc<Breaker>,
        exchange: Option<Arc<TokenExchange>>,
        catalog: Arc<Catalog>,
    ) -> Arc<Self> {
        Arc::new(Self {
            owner: server.owner(principal).map(str::to_owned),
            sandbox: OnceLock::new(),
            has_outgrown_sandbox: AtomicBool::new(false),
            refused: Arc::new(RefusedConnections::new(&server.name)),
            server,
            breaker,
            exchange,
            catalog,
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

    /// Retires it if a file has been replaced that its sandbox hides or shows.
    pub fn check_sandbox(&self, check: Check) {
        let Some(sandbox) = self.sandbox.get().and_then(Weak::upgrade) else {
            return;
        };
        if sandbox.check(check) != Condition::Intact && !self.has_outgrown_sandbox.swap(true, Relaxed) {
            let name = &self.server.name;
            tracing::info!("server `{name}` needs a new sandbox, since one of its paths has changed");
            self.retire();
        }
    }

    pub fn takes_calls(&self) -> bool {
        !self.retired.is_cancelled()
            && self
                .started
                .get()
                .is_none_or(|started| started.as_ref().is_ok_and(|connection| connection.session.is_open()))
    }

    pub fn connection(&self) -> Option<Arc<Connection>> {
        if self.takes_calls() {
            self.started.get()?.clone().ok()
        } else {
            None
        }
    }

    /// Waits until it is retired, and its last call has ended.
    pub async fn abandoned(&self) {
        self.retired.cancelled().await;
        let _ = self.claims.subscribe().wait_for(|(count, _)| *count == 0).await;
    }

    pub fn is_claimed(&self) -> bool {
        self.claims.borrow().0 > 0
    }

    /// If it takes up a place that no call needs, its place in the order of eviction: those that have started go first.
    pub fn eviction_rank(&self) -> Option<(bool, Instant)> {
        let is_spare = self.takes_calls() && !self.is_claimed() && !self.awaits_capacity.load(Relaxed);
        is_spare.then(|| (self.connection().is_none(), self.claims.borrow().1))
    }

    pub fn state(&self) -> Option<ServerState> {
        self.takes_calls().then(|| match self.connection() {
            None => ServerState::Starting,
            Some(_) if self.is_claimed() => ServerState::Active,
            Some(_) => ServerState::Idle,
        })
    }

    pub fn fail(&self, why: &str) {
        tracing::warn!("server `{}` failed to start: {why}", self.server.name);
        self.breaker.failed();
        let _ = self
            .started
            .set(Err(unavailable(&self.server.name, format!("failed to start: {why}"))));
    }
}

impl Claim {
    pub fn new(child: &Arc<Child>) -> Self {
        child.claims.send_if_modified(|(count, _)| {
            *count += 1;
            false
        });
        Self(child.clone())
    }

    /// Waits for the child's start. A token is exchanged first, so that a call which can get none spends no approval or tally.
    pub async fn ready(&self, options: &CallOptions<'_>) -> Result<Arc<Connection>, Refusal> {
        if let Some(exchange) = &self.0.exchange
            && let Err(fault) = Box::pin(exchange.token(options.token, None)).await
        {
            return Err(unavailable(
                &self.0.server.name,
                format!("cannot be used yet: {}", fault.words()),
            ));
        }
        self.0
            .started
            .wait()
            .await
            .clone()
            .inspect(|_| self.0.has_served.store(true, Relaxed))
    }

    pub fn needs_a_new_sandbox(&self) -> bool {
        self.0.check_sandbox(Check::Quick);
        self.0.has_outgrown_sandbox.load(Relaxed)
    }

    pub fn awaits_capacity(&self) -> bool {
        self.0.awaits_capacity.load(Relaxed)
    }

    pub fn retire(&self) {
        self.0.retire();
    }

    /// A sentence on the connections that the child's sandbox has refused since `time`. Where callers share the child, one
    /// that was refused while another call ran may be that caller's, and is not named.
    pub fn refused_since(&self, time: Instant, has_several_callers: bool) -> Option<String> {
        let named = self.0.refused.since(time)?;
        let (count, last_released) = *self.0.claims.borrow();
        if has_several_callers && self.0.owner.is_none() && (count > 1 || last_released >= time) {
            let server = &self.0.server.name;
            return Some(format!(
                "The sandbox of `{server}` refused a connection, which the gateway's log names."
            ));
        }
        Some(named)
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
            if child.breaker.check().is_err() {
                child.retire();
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.claims.send_if_modified(|(count, since)| {
            *count -= 1;
            *since = Instant::now();
            *count == 0 && self.0.claims.receiver_count() > 0
        });
    }
}
