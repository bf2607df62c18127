//! A connection to the database, which is opened when it is needed, and again after it has broken.
//!
//! Guarantee: every wait for the database is bounded. Once it has been found to be away, a wait is short.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};
use tokio_postgres::{Client, Config, Row, SimpleQueryMessage};
use tokio_util::task::AbortOnDropHandle;

use super::fault::{Fault, FaultKind};
use super::tls;
use crate::config::Database;
use crate::core::error::{Error, Result};
use crate::core::limits::MIB;
use crate::workers;

/// For each host, unless the URL has a `connect_timeout`.
const CONNECT_LIMIT: Duration = Duration::from_secs(3);
/// How long anyone waits for a new session while the database is thought to be away. The attempt itself goes on.
const WAIT_WHILE_AWAY: Duration = Duration::from_millis(250);

/// A commit that is not on disk must not be answered. Any stricter setting stays.
const DURABLE: &str =
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';";
/// The server ends a session that idles in its turn. A wait for the turn ends each second, which shows that the server lives.
const TURN_LIMITS: &str = "SET idle_in_transaction_session_timeout = '3s'; SET lock_timeout = '1s';";
/// The next commit of a record makes these durable too.
const NOT_DURABLE: &str = "SET synchronous_commit = off;";
/// The server notices within a minute that a machine has gone, and so frees its locks.
const KEEPALIVES: &str =
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;";

pub type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

/// Each has a connection of its own, so that none waits for another.
#[derive(Clone, Copy)]
pub enum Purpose {
    Turns,
    /// Kept content and held arguments.
    Content,
    /// Readers, side files and locks.
    Jobs,
}

pub struct Connection {
    pub database: Arc<Database>,
    purpose: Purpose,
    state: Mutex<State>,
    /// How many locks its session holds. A new session would go on without them.
    pins: AtomicUsize,
    /// How many sessions of it and its siblings have failed. All are replaced then, so that after a failover none stays behind.
    failures: Arc<AtomicU64>,
}

#[derive(Default)]
struct State {
    session: Option<Arc<Session>>,
    /// The count of failures when that was opened.
    failures: u64,
    /// An attempt to open one, and when it began.
    opening: Option<(AbortOnDropHandle<Result<Session, Fault>>, Instant)>,
    /// Why the database is thought to be away.
    away: Option<Fault>,
}

pub struct Session {
    pub client: Client,
    _socket: AbortOnDropHandle<()>,
}

/// The thread that serves the sockets. It outlives every caller's runtime, and runs while a caller blocks.
fn runtime() -> Result<&'static Runtime, Fault> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).thread_name("database").enable_all().build()
    });
    let failed = |cause| Fault::refused(Error::new(format!("cannot start a thread: {cause}")));
    RUNTIME.as_ref().map_err(failed)
}

impl Connection {
    pub fn new(database: Arc<Database>, purpose: Purpose) -> Self {
        Self {
            database,
            purpose,
            state: Mutex::default(),
            pins: AtomicUsize::new(0),
            failures: Arc::default(),
        }
    }

    pub fn sibling(&self, purpose: Purpose) -> Arc<Self> {
        Arc::new(Self {
            failures: self.failures.clone(),
            ..Self::new(self.database.clone(), purpose)
        })
    }

    /// Until [`Self::unpin`], a session that breaks is not replaced.
    pub fn pin(&self) {
        self.pins.fetch_add(1, Relaxed);
    }

    pub fn unpin(&self) {
        self.pins.fetch_sub(1, Relaxed);
    }

    pub async fn session(&self) -> Result<Arc<Session>, Fault> {
        let mut state = self.state.lock().await;
        let is_pinned = self.pins.load(Relaxed) > 0;
        if let Some(session) = &state.session
            && !session.client.is_closed()
            && (is_pinned || state.failures == self.failures.load(Relaxed))
        {
            return Ok(session.clone());
        }
        if is_pinned {
            let error = Error::new("the connection to the database broke while it held a lock");
            return Err(Fault::refused(error.help("try again")));
        }
        // An attempt that has failed while nobody waited says nothing of the present.
        let has_old_result = state.opening.as_ref().is_some_and(|(attempt, _)| attempt.is_finished());
        match self.open_in(&mut state).await {
            Err(_) if has_old_result => self.open_in(&mut state).await,
            opened => opened,
        }
    }

    async fn open_in(&self, state: &mut State) -> Result<Arc<Session>, Fault> {
        let runtime = runtime()?;
        let (attempt, began) = state.opening.get_or_insert_with(|| {
            let attempt = runtime.spawn(open(self.database.clone(), self.purpose));
            (AbortOnDropHandle::new(attempt), Instant::now())
        });
        let ended = match &state.away {
            Some(fault) => timeout_at(*began + WAIT_WHILE_AWAY, attempt)
                .await
                .map_err(|_| fault.clone())?,
            None => attempt.await,
        };
        let opened = ended
            .map_err(|cause| Fault::refused(Error::new(cause)))
            .flatten()
            .map(Arc::new);
        *state = State {
            session: opened.clone().ok(),
            failures: self.failures.load(Relaxed),
            opening: None,
            away: opened.clone().err(),
        };
        opened
    }

    /// Waits for the `answer` to a statement of so many `bytes` in `session`.
    pub async fn answer<T>(
        &self,
        session: &Arc<Session>,
        bytes: usize,
        answer: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Fault> {
        let limit = self.purpose.answer_limit() + Duration::from_secs((bytes / MIB) as u64);
        let fault = match timeout(limit, answer).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(cause)) => Fault::from(cause),
            Err(_) => Fault::silent(limit),
        };
        if fault.ends_the_session() {
            let mut state = self.state.lock().await;
            let was_current = state.session.take_if(|it| Arc::ptr_eq(it, session)).is_some();
            self.failures.fetch_add(was_current.into(), Relaxed);
            if was_current && fault.kind == FaultKind::Silent {
                state.away = Some(fault.clone());
            }
        }
        Err(fault)
    }

    /// Blocks for the answer to `statement`, which must do no harm if it is run twice: a session may have broken unnoticed.
    fn block_on<T>(
        &self,
        bytes: usize,
        statement: impl AsyncFn(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let asking = async {
            let session = self.session().await?;
            match self.answer(&session, bytes, statement(&session.client)).await {
                Err(fault) if fault.kind == FaultKind::Cut => {
                    let session = self.session().await?;
                    self.answer(&session, bytes, statement(&session.client)).await
                }
                answer => answer,
            }
        };
        let answer = workers::block_in_place(|| {
            let _timers = runtime()?.enter();
            futures_executor::block_on(tokio::task::coop::unconstrained(asking))
        });
        answer.map_err(|fault| self.failure(fault.error))
    }

    pub fn failure(&self, error: Error) -> Error {
        error.at(format!("cannot use the ledger {}", self.database))
    }

    pub fn rows(&self, select: &str, parameters: &Parameters<'_>) -> Result<Vec<Row>> {
        self.block_on(0, async |client| client.query_typed(select, parameters).await)
    }

    /// The first column of each row.
    pub fn values<T: FromSqlOwned>(&self, select: &str, parameters: &Parameters<'_>) -> Result<Vec<T>> {
        let rows = self.rows(select, parameters)?;
        let values: Result<_, _> = rows.iter().map(|row| row.try_get(0)).collect();
        values.map_err(|cause| self.failure(Error::new(cause)))
    }

    pub fn value<T: FromSqlOwned>(&self, select: &str, parameters: &Parameters<'_>) -> Result<Option<T>> {
        Ok(self.values(select, parameters)?.pop())
    }

    /// `bytes` is about the size of the `parameters`.
    pub fn write(&self, statement: &str, parameters: &Parameters<'_>, bytes: usize) -> Result<()> {
        self.block_on(bytes, async |client| {
            client.query_typed(statement, parameters).await.map(drop)
        })
    }

    /// Runs any number of `statements` as one transaction.
    pub fn script(&self, statements: &str) -> Result<Vec<SimpleQueryMessage>> {
        self.block_on(0, async |client| client.simple_query(statements).await)
    }
}

impl Purpose {
    /// A statement gets a second more for each MiB of its own.
    fn answer_limit(self) -> Duration {
        match self {
            Self::Turns | Self::Content => Duration::from_secs(3),
            Self::Jobs => Duration::from_secs(10),
        }
    }

    fn settings(self) -> String {
        match self {
            Self::Turns => [KEEPALIVES, DURABLE, TURN_LIMITS].concat(),
            Self::Content => [KEEPALIVES, NOT_DURABLE].concat(),
            Self::Jobs => [KEEPALIVES, DURABLE].concat(),
        }
    }
}

/// Tries each host in turn. If none takes it, the fault is the last one's.
async fn open(database: Arc<Database>, purpose: Purpose) -> Result<Session, Fault> {
    let mut opened = Err(Fault::refused(Error::new("the URL names no host")));
    for config in &database.hosts {
        opened = open_at(config, &database, purpose).await;
        if opened.is_ok() {
            break;
        }
    }
    opened
}

/// The client's own `connect_timeout` would not cover a host that accepts the connection and then says nothing.
async fn open_at(config: &Config, database: &Database, purpose: Purpose) -> Result<Session, Fault> {
    let limit = config.get_connect_timeout().copied().unwrap_or(CONNECT_LIMIT);
    let connector = tls::connector(database).map_err(Fault::refused)?;
    let opening = async {
        let (client, socket) = config.connect(connector).await?;
        let session = Session {
            client,
            _socket: AbortOnDropHandle::new(tokio::spawn(async move { drop(socket.await) })),
        };
        session.client.batch_execute(&purpose.settings()).await?;
        Ok(session)
    };
    timeout(limit, opening).await.map_err(|_| Fault::silent(limit))?
}
