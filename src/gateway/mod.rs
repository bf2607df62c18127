//! The gateway: three tools, and behind them one path from a request to a child. That path is in [`call`].

mod activity;
mod call;
mod discover;
mod mask_guard;
mod preflight;
mod reload;
mod reply;
mod run;
mod state;
pub mod surface;
mod visible;

use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Instant;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::activity::{Activity, Durations};
pub use self::discover::list_on_record;
pub use self::reply::Reply;
use self::state::State;
pub use self::surface::GatewayTool;
use crate::catalog::Catalog;
use crate::children::{self, Children, ProgressSink};
use crate::config::Places;
use crate::error::Result;
use crate::json::JsonBuf;
use crate::ledger::{self, Attempt, Ledger};
use crate::limits::{CALLS_IN_FLIGHT, LARGE_BYTES};
use crate::policy::{Denial, Requester};
use crate::refusal::{Code, Refusal};
use crate::secrets::{Masker, SecretProvider};
use crate::workers::Pool;

pub struct Settings {
    pub places: Places,
    /// Empty for all.
    pub toolsets: Vec<String>,
    pub secrets: Arc<dyn SecretProvider>,
    pub masker: Masker,
    /// Mask token-shaped text in results too.
    pub redact_patterns: bool,
    pub sync_always: bool,
    pub record_args: bool,
    pub children: children::Settings,
}

pub struct Gateway {
    settings: Settings,
    state: RwLock<Arc<State>>,
    ledger: Ledger,
    catalog: Arc<Catalog>,
    children: Arc<Children>,
    visibility: visible::ViewCache,
    mask_guard: mask_guard::MaskGuard,
    call_permits: Semaphore,
    in_flight: TaskTracker,
    counters: Mutex<activity::Counters>,
}

/// Who makes a request, and how to reach them while it runs.
#[derive(Clone)]
pub struct Caller {
    pub requester: Arc<Requester>,
    /// What the client says it is.
    pub client: Option<String>,
    /// The way to stop a request. Its future must never be dropped, or its outcome would go unrecorded.
    pub cancel: CancellationToken,
    pub progress: Option<ProgressSink>,
    /// W3C trace context, passed on to children.
    pub trace: Vec<(&'static str, String)>,
}

impl Settings {
    pub fn ledger(&self) -> Ledger {
        let Self { sync_always, record_args, .. } = *self;
        let (path, masker) = (self.places.ledger.clone(), self.masker.clone());
        Ledger::new(ledger::Settings { path, sync_always, record_args, masker })
    }
}

impl Gateway {
    /// Loads the config, the policies and the Methods. It starts nothing and writes nothing.
    pub fn new(settings: Settings) -> Result<Arc<Self>> {
        let state = State::load(&settings)?;
        let catalog = Arc::new(Catalog::new(settings.places.cache()));
        let children = Children::new(settings.children.clone(), settings.masker.clone(), catalog.clone());
        children.configure(&state.servers.active);
        Ok(Arc::new(Self {
            ledger: settings.ledger(),
            mask_guard: mask_guard::MaskGuard::new(&settings.places.cache()),
            settings,
            state: RwLock::new(Arc::new(state)),
            catalog,
            children,
            visibility: visible::ViewCache::default(),
            call_permits: Semaphore::new(CALLS_IN_FLIGHT),
            in_flight: TaskTracker::new(),
            counters: Mutex::default(),
        }))
    }

    /// What is in force now. A reload does not change a state that someone holds.
    pub fn state(&self) -> Arc<State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Answers a call of one of the three tools. `arguments` is a refusal if they were too large to read.
    pub async fn answer(
        self: &Arc<Self>,
        tool: GatewayTool,
        arguments: Result<JsonBuf, Refusal>,
        caller: &Caller,
    ) -> Reply {
        let (_in_flight, began) = (self.in_flight.token(), Instant::now());
        let call_permits = self.call_permits.try_acquire().map_err(|_| {
            Refusal::new(Code::TooLarge, format!("The limit of {CALLS_IN_FLIGHT} calls in flight is reached. Nothing was sent; try again when some have ended."))
        });
        let reply = match call_permits.and_then(|call_permits| Ok((call_permits, arguments?))) {
            Err(refusal) => self.refuse(caller.attempt(tool), refusal.into()).await,
            Ok((_room, arguments)) if tool == GatewayTool::Call && arguments.text().len() < LARGE_BYTES => {
                self.call(arguments, caller).await
            }
            // Anything else can take long, and must not hold up those calls.
            Ok((_room, arguments)) => {
                let pool = if arguments.text().len() < LARGE_BYTES { Pool::General } else { Pool::Bulk };
                let (gateway, caller) = (self.clone(), caller.clone());
                pool.run(async move { gateway.dispatch(tool, arguments, &caller).await }).await
            }
        };
        self.count(tool, &reply, began.elapsed());
        reply
    }

    async fn dispatch(self: &Arc<Self>, tool: GatewayTool, arguments: JsonBuf, caller: &Caller) -> Reply {
        match tool {
            GatewayTool::Discover => self.discover(arguments.view(), caller).await,
            GatewayTool::Call => self.call(arguments, caller).await,
            GatewayTool::Run => self.run(arguments.view(), caller).await,
        }
    }

    /// Records a refused attempt. If even that fails, the caller is told so instead.
    async fn refuse(&self, attempt: Attempt<'_>, denial: Denial) -> Reply {
        match self.ledger.record_denial(attempt, &denial).await {
            Ok(decision_ref) => self.refusal(denial.refusal, Some(decision_ref)),
            Err(unrecorded) => self.refusal(unrecorded, None),
        }
    }

    /// Opens and repairs the ledger, and says whether it can be written to.
    pub async fn check_ledger(&self) -> Result<(), Refusal> {
        self.ledger.check().await
    }

    /// Waits for the calls in flight, which the caller has cancelled; then ends every child and syncs the ledger.
    pub async fn shut_down(&self) {
        self.in_flight.close();
        self.in_flight.wait().await;
        // A failed sync has already been logged.
        let _ = tokio::join!(self.children.stop(), self.ledger.flush());
    }
}

impl Caller {
    pub fn new(requester: Arc<Requester>, cancel: CancellationToken) -> Self {
        Self { requester, client: None, cancel, progress: None, trace: Vec::new() }
    }

    fn attempt(&self, tool: GatewayTool) -> Attempt<'_> {
        Attempt {
            tool: tool.name(),
            principal: &self.requester.principal.name,
            client: self.client.as_deref(),
            ..Attempt::default()
        }
    }
}
