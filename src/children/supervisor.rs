//! One child's life, run by its own task: wait for a place in the pool, start, serve, stop.
//!
//! The start belongs to that task and not to a caller, so a caller who stops waiting does not end a slow start.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep};

use super::Children;
use super::child::Child;
use super::connection::Connection;
use super::inbox::Inbox;
use super::link::{CallOptions, Fault, Link};
use super::offer::Offer;
use super::process::Process;
use super::refusals::{cannot_be_confined, unavailable};
use super::remote::Http;
use super::sandbox::{self, Check, Sandbox};
use super::session::Session;
use super::stdio::{Stderr, Stdio};
use crate::config::{Endpoint, Lifecycle, Local};
use crate::core::digest::Digest;
use crate::core::error::Result;

/// Long enough for a launcher to download its package.
const START_LIMIT: Duration = Duration::from_secs(300);
/// How often a sandbox is checked. It is checked before each call too.
const SANDBOX_INTERVAL: Duration = Duration::from_millis(250);
const IN_A_SANDBOX: &str = "\nIt runs in a sandbox. If it lacks a file, put that in `allowRead` or `allowWrite`.";

impl Children {
    /// `predecessor` is the server's last child, which may not have ended yet.
    pub(super) async fn supervise(self: Arc<Self>, child: Arc<Child>, predecessor: Option<Arc<Child>>) {
        let _ended = child.ended.clone().drop_guard();
        // A predecessor that is on its way out may still hold a port or a lock.
        if let Some(predecessor) = predecessor.filter(|predecessor| !predecessor.is_claimed()) {
            predecessor.ended.cancelled().await;
        }
        child.awaits_capacity.store(true, Relaxed);
        if let Some(Some(_permit)) = self.stopping.run_until_cancelled(self.wait_for_capacity(&child)).await {
            child.awaits_capacity.store(false, Relaxed);
            self.run(&child).await;
        }
        let _ = child
            .started
            .set(Err(unavailable(&child.server.name, "was stopped before it was ready.")));
    }

    /// Evicts an idle child if need be. `None` if nobody wants this child any more.
    async fn wait_for_capacity(&self, child: &Child) -> Option<OwnedSemaphorePermit> {
        let mut permit = std::pin::pin!(self.capacity.clone().acquire_owned());
        loop {
            let evict_one = async {
                match self.evict() {
                    Some(evicted) => evicted.ended.cancelled().await,
                    None => sleep(Duration::from_millis(10)).await,
                }
            };
            tokio::select! {
                biased;
                permit = &mut permit => return permit.ok(),
                () = evict_one => {}
            }
            if self.retire_if_unclaimed(child) {
                return None;
            }
        }
    }

    async fn run(&self, child: &Child) {
        let inbox = Arc::new(Inbox::new(Offer::new(&child.server)));
        let link = match self.open_link(child, &inbox).await {
            Ok(link) => link,
            // The breaker would hide the remedy, and no child has run.
            Err(error) if child.server.sandbox().is_some() => {
                tracing::info!("server `{}` is unavailable: {error}", child.server.name);
                let _ = child.started.set(Err(cannot_be_confined(&child.server.name, &error)));
                return;
            }
            Err(error) => return child.fail(&self.masker.text(&error.to_string())),
        };
        let session = Session::new(child.server.clone(), link.clone(), inbox);
        let connection = Connection::new(session, self.masker.clone(), child.catalog.clone());
        let life = async {
            self.stopping.run_until_cancelled(self.serve(child, connection)).await;
            child.retire();
            link.close().await;
        };
        tokio::select! {
            () = life => {}
            () = watch_sandbox(child), if child.sandbox.get().is_some() => {}
        }
        tracing::info!("server `{}` has stopped", child.server.name);
    }

    async fn open_link(&self, child: &Child, inbox: &Arc<Inbox>) -> Result<Arc<dyn Link>> {
        let server = &child.server;
        match &server.endpoint {
            Endpoint::Local(local) => {
                let is_for_the_log = self.settings.is_shared;
                let stderr = Stderr {
                    server: server.name.clone(),
                    masker: self.masker.clone(),
                    is_for_the_log,
                };
                let (process, sandbox) = start_process(child, local).await?;
                Ok(Arc::new(Stdio::start(process, sandbox, inbox.clone(), stderr)))
            }
            Endpoint::Remote(remote) => {
                let link = Http::open(
                    &server.name,
                    remote,
                    child.exchange.clone(),
                    inbox.clone(),
                    &self.masker,
                )?;
                Ok(Arc::new(link))
            }
            Endpoint::Unusable { why, .. } => Err(why.clone()),
        }
    }

    async fn serve(&self, child: &Child, mut connection: Connection) {
        let name = &child.server.name;
        let options = CallOptions::new(START_LIMIT.max(child.server.timeout), &self.stopping);
        let started_at = Instant::now();
        let greeted = tokio::select! {
            greeted = connection.session.greet(&options) => greeted,
            () = child.abandoned() => return,
        };
        match greeted {
            // The breaker would hide the remedy, and then keep a user who has just signed in waiting.
            Err(fault @ Fault::Unauthorized(_)) => {
                let why = format!("cannot be used yet: {}", connection.describe(&fault));
                let _ = child.started.set(Err(unavailable(name, why)));
            }
            Err(fault) => {
                let mut why = connection.describe(&fault);
                why.extend(child.refused.since(started_at).map(|refused| format!("\n{refused}")));
                why.extend(child.sandbox.get().map(|_| IN_A_SANDBOX));
                child.fail(&why);
            }
            Ok(peer) if peer == "metamcp" && matches!(child.server.endpoint, Endpoint::Local(_)) => {
                tracing::warn!("server `{name}` is metamcp itself, so it is skipped");
                child.breaker.skip();
                let _ = child
                    .started
                    .set(Err(unavailable(name, child.breaker.check().err().unwrap_or_default())));
            }
            Ok(_) => {
                tracing::info!("server `{name}` has started");
                let connection = Arc::new(connection);
                let _ = child.started.set(Ok(connection.clone()));
                tokio::select! {
                    () = connection.session.closed() => {}
                    () = self.until_abandoned(child) => {}
                    () = self.retire_when_idle(child) => {}
                }
            }
        }
    }

    /// A claim may have been on its way when the child was retired, which only the lock of the slots can rule out.
    async fn until_abandoned(&self, child: &Child) {
        child.abandoned().await;
        while !self.retire_if_unclaimed(child) {
            child.abandoned().await;
        }
    }

    /// It sleeps until the child could first have been idle for long enough, so calls seldom have to wake it.
    async fn retire_when_idle(&self, child: &Child) {
        let limit = match child.server.lifecycle {
            Lifecycle::Default => self.settings.idle_timeout,
            Lifecycle::KeepAlive => Duration::MAX,
            Lifecycle::IdleFor(limit) => limit,
        };
        let ready_at = Instant::now();
        loop {
            let mut claims = child.claims.subscribe();
            let Ok((_, idle_since)) = claims.wait_for(|(count, _)| *count == 0).await.map(|it| *it) else {
                return;
            };
            // A child whose first caller gave up on it stays for the retry.
            let has_served = child.has_served.load(Relaxed);
            let limit = if has_served { limit } else { limit.max(START_LIMIT) };
            let left = limit.saturating_sub(idle_since.max(ready_at).elapsed());
            if left.is_zero() && self.retire_if_unclaimed(child) {
                return;
            }
            if has_served {
                drop(claims);
                sleep(left).await;
            } else {
                let _ = tokio::time::timeout(left, claims.changed()).await;
            }
        }
    }

    fn retire_if_unclaimed(&self, child: &Child) -> bool {
        let _slots = self.slots();
        let is_unclaimed = !child.is_claimed();
        if is_unclaimed {
            child.retire();
        }
        is_unclaimed
    }
}

async fn start_process(child: &Child, local: &Local) -> Result<(Process, Option<Arc<Sandbox>>)> {
    let Some(profile) = &local.sandbox else {
        return Ok((Process::unconfined(local)?, None));
    };
    // No server's name holds an `@`.
    let mut owner = child.server.name.clone();
    owner.extend(child.owner.as_ref().map(|it| format!("@{:.32}", Digest::of(&[it]))));
    let (process, sandbox) = sandbox::start(local, profile, &owner, child.refused.clone()).await?;
    let sandbox = Arc::new(sandbox);
    let _ = child.sandbox.set(Arc::downgrade(&sandbox));
    Ok((process, Some(sandbox)))
}

/// It never ends.
async fn watch_sandbox(child: &Child) {
    loop {
        sleep(SANDBOX_INTERVAL).await;
        child.check_sandbox(Check::EachPath);
    }
}
