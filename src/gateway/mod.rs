//! The gateway: three tools, and behind them one path from a request to a child. That path is in [`call`].
//!
//! This file holds what a gateway is made of. Each of the others adds one job to it.

mod activity;
mod asking;
mod call;
mod caller;
mod confirm;
mod deciding;
mod denial;
mod discover;
mod dispatch;
pub mod input;
mod mask_guard;
mod masking;
mod preflight;
mod questions;
mod refresh;
mod reload;
mod reply;
mod rounds;
mod run;
mod running;
mod settings;
mod shares;
mod spans;
mod state;
pub mod surface;
mod suspended;
mod view;
mod visible;
mod webhook;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use futures_util::future::OptionFuture;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::activity::Counters;
pub use self::activity::{Activity, Durations};
pub use self::caller::Caller;
pub use self::confirm::{ClientAnswer, Confirmer, Question};
pub use self::denial::UnrecordedRefusal;
use self::mask_guard::MaskGuard;
pub use self::refresh::list_for_review;
pub use self::reply::Reply;
pub use self::rounds::Round;
use self::running::RunningCall;
pub use self::settings::Settings;
use self::shares::Shares;
use self::state::State;
pub use self::suspended::STATE_PREFIX;
use self::suspended::SuspendedCalls;
use self::view::ViewCache;
pub use self::webhook::Webhook;
use crate::catalog::Catalog;
use crate::children::Children;
use crate::core::error::Result;
use crate::ledger::{self, Ledger};
use crate::limits::{CALLS_IN_FLIGHT, WAITING_BYTES};
use crate::otlp::Exporter;
use crate::refusal::Refusal;

pub struct Gateway {
    settings: Settings,
    state: RwLock<Arc<State>>,
    ledger: Ledger,
    catalog: Arc<Catalog>,
    children: Arc<Children>,
    views: ViewCache,
    mask_guard: MaskGuard,
    /// One permit for each call that may be in flight.
    call_permits: Semaphore,
    shares: Shares,
    /// The calls that have yet to be answered, and how many of them only wait for a person.
    in_flight: TaskTracker,
    waiting: AtomicUsize,
    /// One permit for each byte that those may hold.
    waiting_bytes: Semaphore,
    suspended: SuspendedCalls<RunningCall>,
    /// It cancels the calls that outlast their requests.
    stopping: CancellationToken,
    counters: Mutex<Counters>,
}

impl Gateway {
    /// Loads the config, the policies and the Methods. It starts nothing and writes nothing.
    pub fn new(settings: Settings) -> Result<Arc<Self>> {
        let state = State::load(&settings)?;
        Ok(Self::with_state(settings, state))
    }

    fn with_state(settings: Settings, state: State) -> Arc<Self> {
        let catalog = Arc::new(Catalog::new(settings.places.cache()));
        let children = Children::new(settings.children.clone(), settings.masker.clone(), catalog.clone());
        children.configure(&state.servers.active);
        let places = &settings.places;
        let in_flight = TaskTracker::new();
        let ledger = Ledger::new(ledger::Settings {
            store: ledger::store_at(&places.ledger, Some(&places.state), settings.rotate_size),
            sync_always: settings.sync_always,
            record_args: settings.record_args,
            keep_content: settings.keep_content,
            masker: settings.masker.clone(),
            calls: in_flight.clone(),
        });
        Arc::new(Self {
            mask_guard: MaskGuard::new(&settings.places.cache()),
            shares: Shares::new(settings.max_calls_per_principal),
            settings,
            state: RwLock::new(Arc::new(state)),
            ledger,
            catalog,
            children,
            views: ViewCache::default(),
            call_permits: Semaphore::new(CALLS_IN_FLIGHT),
            in_flight,
            waiting: AtomicUsize::new(0),
            waiting_bytes: Semaphore::new(WAITING_BYTES),
            suspended: SuspendedCalls::new(),
            stopping: CancellationToken::new(),
            counters: Mutex::default(),
        })
    }

    /// What is in force now. A reload does not change a state that someone holds.
    pub fn state(&self) -> Arc<State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn makes_spans(&self) -> bool {
        self.settings.otlp.is_some()
    }

    pub fn activity(&self) -> Activity {
        let mut servers = BTreeMap::new();
        for name in self.state().servers.active.keys() {
            *servers.entry(self.children.state(name, None).name()).or_default() += 1;
        }
        let counters = self.counters.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let waiting = self.waiting.load(Relaxed);
        Activity {
            counters,
            in_flight: self.in_flight.len().saturating_sub(waiting),
            waiting,
            servers,
        }
    }

    /// Opens and repairs the ledger, and says whether it can be written to.
    pub async fn check_ledger(&self) -> Result<(), Refusal> {
        self.ledger.check().await
    }

    /// For a gateway that serves: looks after the requests that an earlier one has left open.
    pub fn take_over_requests(&self) {
        self.ledger.resume_sweeping();
    }

    /// Waits for the calls in flight, which the caller has cancelled; then ends every child and syncs the ledger.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        self.in_flight.close();
        self.in_flight.wait().await;
        let webhook = OptionFuture::from(self.settings.webhook.as_ref().map(Webhook::finish));
        let spans = OptionFuture::from(self.settings.otlp.as_ref().map(Exporter::finish));
        tokio::join!(self.children.stop(), self.ledger.finish(), webhook, spans);
    }
}
