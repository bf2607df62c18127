//! Appending to the database. A turn is a transaction that holds the lock on `metamcp_ledger`.
//!
//! It takes two messages: one that locks and reads the head, and one that inserts and commits. Each is a simple query, since
//! the server's limit on an idle transaction runs until such a message has come whole. So wherever a process is suspended or
//! cut off, it holds up the others for no longer than that.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;
use postgres_protocol::escape::escape_literal;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::connection::{Connection, Session};
use super::extent::Extent;
use super::fault::{Fault, FaultKind};
use super::last_seen::LastSeen;
use crate::core::chain::ChainHead;
use crate::core::error::{Error, Result};
use crate::core::json::JsonBuf;
use crate::core::record::{Recovery, RecoveryReason};
use crate::ledger::batch::Batch;
use crate::ledger::store::{Generation, StoreError, TURN_TIMEOUT, Turn};

/// At a stricter level of isolation, the head might be read from before the wait for the lock. The update changes nothing, and
/// fails on a server that takes no writes.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; LOCK TABLE metamcp_ledger IN EXCLUSIVE MODE; \
                     UPDATE metamcp_ledger SET version = version WHERE false;";
/// A commit that writes is answered only once a synchronous standby has it, and so has all earlier ones.
const CONFIRM: &str = "UPDATE metamcp_ledger SET version = version; COMMIT";

/// What this process remembers of the database between its turns.
pub struct Appender {
    connection: Arc<Connection>,
    last_seen: LastSeen,
    generation: Generation,
    /// A loss that has been noticed and not yet recorded.
    unrecorded_loss: Option<Recovery>,
}

pub struct DatabaseTurn {
    // It is dropped first, so that its rollback is sent before the next turn begins.
    transaction: Transaction,
    appender: OwnedMutexGuard<Appender>,
    head: ChainHead,
}

/// It is rolled back if it is dropped.
struct Transaction {
    session: Arc<Session>,
    has_committed: bool,
}

impl Appender {
    pub fn new(connection: Arc<Connection>, last_seen: LastSeen) -> Self {
        Self {
            connection,
            last_seen,
            generation: Generation::default(),
            unrecorded_loss: None,
        }
    }

    /// Takes in what the database has now. While a loss is unrecorded, the lost record stays the last one seen.
    fn catch_up(&mut self, extent: &Extent) {
        if self.unrecorded_loss.is_some() {
            return;
        }
        if extent.holds_known {
            return self.last_seen.set(&extent.head);
        }
        let lost = self.last_seen.head();
        let reason = if extent.head.next_seq < lost.next_seq {
            RecoveryReason::Truncated
        } else {
            RecoveryReason::Replaced
        };
        let last_seq = lost.next_seq.saturating_sub(1);
        tracing::error!(
            "{} has lost records: it lacks the record {last_seq} that this gateway has seen",
            self.connection.database
        );
        self.unrecorded_loss = Some(Recovery {
            last_seq: Some(last_seq),
            last_hash: Some(lost.hash.clone()),
            ..Recovery::new(reason)
        });
        self.generation.0 += 1;
    }
}

impl Transaction {
    /// Waits for the lock, and says what the database then has of the `known` head.
    async fn begin(connection: &Connection, known: &ChainHead, started: Instant) -> Result<(Self, Extent), Fault> {
        let begin = BEGIN.to_owned() + &Extent::select(known);
        let mut has_reconnected = false;
        loop {
            let transaction = Self {
                session: connection.session().await?,
                has_committed: false,
            };
            let session = &transaction.session;
            match connection.answer(session, 0, session.client.simple_query(&begin)).await {
                Ok(answer) => return Ok((transaction, Extent::of(&answer, known).map_err(Fault::refused)?)),
                Err(fault) if fault.kind == FaultKind::Locked && started.elapsed() < TURN_TIMEOUT => {}
                Err(fault) if fault.kind == FaultKind::Cut && !has_reconnected => has_reconnected = true,
                Err(fault) => return Err(fault),
            }
        }
    }

    /// `statements` end with `COMMIT`.
    async fn commit(mut self, connection: &Connection, statements: &str) -> Result<(), Fault> {
        let committing = self.session.client.batch_execute(statements);
        connection.answer(&self.session, statements.len(), committing).await?;
        self.has_committed = true;
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.has_committed {
            // The first poll sends it, and nothing depends on the answer.
            self.session.client.batch_execute("ROLLBACK").now_or_never();
        }
    }
}

impl DatabaseTurn {
    pub async fn begin(appender: Arc<Mutex<Appender>>) -> Result<Self, StoreError> {
        let started = Instant::now();
        let mut appender = appender.lock_owned().await;
        let known = appender.last_seen.head().clone();
        let begun = Transaction::begin(&appender.connection, &known, started).await;
        let (transaction, extent) = begun.map_err(|fault| match fault.kind {
            FaultKind::Locked => StoreError::Locked,
            _ => StoreError::Unavailable(fault.error),
        })?;
        appender.catch_up(&extent);
        Ok(Self {
            transaction,
            appender,
            head: extent.head,
        })
    }
}

#[async_trait::async_trait]
impl Turn for DatabaseTurn {
    fn head(&self) -> &ChainHead {
        &self.head
    }

    fn generation(&self) -> Generation {
        self.appender.generation
    }

    fn recoveries(&self) -> &[Recovery] {
        self.appender.unrecorded_loss.as_slice()
    }

    fn check_space(&mut self) -> Result<(), StoreError> {
        Ok(())
    }

    async fn append(self: Box<Self>, batch: &Batch) -> Result<(), StoreError> {
        if batch.start() != self.head() {
            return Err(StoreError::WrongHead);
        }
        if batch.lines().is_empty() {
            return Ok(());
        }
        let Self {
            transaction,
            mut appender,
            ..
        } = *self;
        let connection = &appender.connection;
        match transaction.commit(connection, &insert(batch)).await {
            Ok(()) => {}
            Err(fault) if !fault.ends_the_session() => return Err(StoreError::Unavailable(fault.error)),
            Err(fault) => match has_been_committed(connection, batch).await {
                Ok(true) => {}
                Ok(false) => return Err(StoreError::Unavailable(fault.error)),
                Err(_) => return Err(StoreError::InDoubt(fault.error)),
            },
        }
        appender.unrecorded_loss = None;
        appender.last_seen.set(batch.end());
        Ok(())
    }

    fn close_segment(self: Box<Self>) -> Result<Option<Range<u64>>> {
        Ok(None)
    }
}

/// For a commit whose answer was lost. The lock is free only once that transaction has ended, so what is found then is final.
async fn has_been_committed(connection: &Connection, batch: &Batch) -> Result<bool, Fault> {
    let (transaction, extent) = Transaction::begin(connection, batch.end(), Instant::now()).await?;
    if batch.end().next_seq < extent.first() {
        let error = Error::new("its place has been pruned, and another record may have stood there");
        return Err(Fault::refused(error));
    }
    if extent.holds_known {
        transaction.commit(connection, CONFIRM).await?;
    }
    Ok(extent.holds_known)
}

fn insert(batch: &Batch) -> String {
    let rows = (batch.start().next_seq..)
        .zip(batch.lines().lines())
        .map(|(seq, line)| {
            let record = JsonBuf::unchecked(line.to_owned());
            let hash = record.view().get_str("hash").unwrap_or_default();
            format!("({seq}, {}, {})", escape_literal(&hash), escape_literal(line))
        });
    format!(
        "INSERT INTO metamcp_records VALUES {}; COMMIT",
        Vec::from_iter(rows).join(", ")
    )
}
