//! A ledger in a PostgreSQL database, one record to a row, which any number of machines may share.
//!
//! Every commit of a record is durable before it is seen, so there is never anything to sync.

mod append;
mod connection;
mod content;
mod extent;
mod fault;
mod last_seen;
mod reader;
mod schema;
mod tls;

use std::fmt::{self, Display};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use tokio_postgres::types::Type;

use self::append::{Appender, DatabaseTurn};
use self::connection::{Connection, Purpose};
use self::content::{ContentTable, HeldTable};
use self::extent::Extent;
use self::last_seen::LastSeen;
use self::reader::DatabaseReader;
pub use self::schema::{GRANTS, create_tables};
use super::pruned::PRUNED_FOLDER;
use super::store::{HeldArguments, KeptContent, Lock, Privacy, Reader, Store, StoreError, Turn};
use crate::config::Database;
use crate::core::chain::ChainHead;
use crate::core::error::{Error, Result};

const LOCK_POLL: Duration = Duration::from_millis(50);
const RECORDS_DELETED_AT_ONCE: u64 = 10_000;

pub struct DatabaseStore {
    database: Arc<Database>,
    appender: Arc<Mutex<Appender>>,
    jobs: Arc<Connection>,
    held: HeldTable,
    content: ContentTable,
}

/// An advisory lock, which lasts as long as the session that took it.
struct HeldLock {
    jobs: Arc<Connection>,
    key: i32,
}

impl DatabaseStore {
    /// With a `state` folder, the last record that it has seen is remembered there for the next process.
    pub fn new(database: &Arc<Database>, state: Option<&Path>) -> Self {
        let jobs = Arc::new(Connection::new(database.clone(), Purpose::Jobs));
        let content = jobs.sibling(Purpose::Content);
        let appender = Appender::new(jobs.sibling(Purpose::Turns), LastSeen::new(database, state));
        Self {
            database: database.clone(),
            appender: Arc::new(Mutex::new(appender)),
            held: HeldTable(content.clone()),
            content: ContentTable {
                connection: content,
                durable: jobs.clone(),
            },
            jobs,
        }
    }
}

/// What marks records as pruned is in a table that a gateway's role can only read.
fn table_of(side_file: &str) -> &'static str {
    if side_file.split('/').next() == Some(PRUNED_FOLDER) {
        "metamcp_pruned"
    } else {
        "metamcp_files"
    }
}

#[async_trait::async_trait]
impl Store for DatabaseStore {
    async fn begin_turn(&self) -> Result<Box<dyn Turn>, StoreError> {
        Ok(Box::new(DatabaseTurn::begin(self.appender.clone()).await?))
    }

    async fn sync(&self) -> Result<(), StoreError> {
        Ok(())
    }

    fn try_read(&self) -> Result<Option<Box<dyn Reader>>> {
        Ok(DatabaseReader::open(self.jobs.clone())?.map(|reader| Box::new(reader) as _))
    }

    fn check_access(&self) -> Result<Privacy> {
        let [may_append, may_rewrite] = [
            "SELECT has_table_privilege('metamcp_records', 'INSERT') AND has_table_privilege('metamcp_ledger', 'UPDATE') \
             AND NOT pg_is_in_recovery()",
            "SELECT has_table_privilege('metamcp_records', 'UPDATE, DELETE, TRUNCATE')",
        ];
        if self.jobs.value(may_append, &[])? != Some(true) {
            let help = "name the primary server, and a role with the grants that `metamcp ledger init` prints";
            return Err(Error::new(format!("cannot write the ledger {self}")).help(help));
        }
        if self.jobs.value(may_rewrite, &[])? == Some(true) {
            return Ok(Privacy::RoleCanRewrite);
        }
        Ok(Privacy::OwnerOnly)
    }

    fn held_arguments(&self) -> &dyn HeldArguments {
        &self.held
    }

    fn content(&self) -> &dyn KeptContent {
        &self.content
    }

    fn read_side_file(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let select = format!("SELECT bytes FROM {} WHERE name = $1", table_of(name));
        self.jobs.value(&select, &[(&name, Type::TEXT)])
    }

    fn write_side_file(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let table = table_of(name);
        let upsert =
            format!("INSERT INTO {table} VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET bytes = excluded.bytes");
        self.jobs
            .write(&upsert, &[(&name, Type::TEXT), (&bytes, Type::BYTEA)], bytes.len())
    }

    fn side_files(&self, folder: &str) -> Result<Vec<String>> {
        let select = format!(
            "SELECT name FROM {} WHERE starts_with(name, $1 || '/')",
            table_of(folder)
        );
        self.jobs.values(&select, &[(&folder, Type::TEXT)])
    }

    fn lock(&self, lock: Lock) -> Result<Box<dyn Send>> {
        let key = lock as i32;
        let take = "SELECT pg_try_advisory_lock('metamcp_ledger'::regclass::oid::int, $1)";
        let started = Instant::now();
        while self.jobs.value(take, &[(&key, Type::INT4)])? != Some(true) {
            if started.elapsed() > Lock::TIMEOUT {
                return Err(Lock::is_taken(self));
            }
            std::thread::sleep(LOCK_POLL);
        }
        self.jobs.pin();
        let jobs = self.jobs.clone();
        Ok(Box::new(HeldLock { jobs, key }))
    }

    fn has_segments(&self) -> bool {
        false
    }

    fn closed_segments(&self) -> Result<Vec<Range<u64>>> {
        Ok(Vec::new())
    }

    fn delete_pruned(&self) -> Result<()> {
        let first_kept = Extent::read(&self.jobs, &ChainHead::default())?.first();
        let oldest = "SELECT seq FROM metamcp_records ORDER BY seq LIMIT 1";
        let mut deleted_to = self.jobs.value(oldest, &[])?.map_or(first_kept, i64::cast_unsigned);
        while deleted_to < first_kept {
            let start = deleted_to;
            deleted_to = first_kept.min(start + RECORDS_DELETED_AT_ONCE);
            let delete = format!("DELETE FROM metamcp_records WHERE seq >= {start} AND seq < {deleted_to}");
            self.jobs.write(&delete, &[], 0)?;
        }
        Ok(())
    }
}

impl Drop for HeldLock {
    /// If this fails, the session has ended, and the lock with it.
    fn drop(&mut self) {
        let release = "SELECT pg_advisory_unlock('metamcp_ledger'::regclass::oid::int, $1)";
        let _ = self.jobs.write(release, &[(&self.key, Type::INT4)], 0);
        self.jobs.unpin();
    }
}

impl Display for DatabaseStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.database.fmt(f)
    }
}
