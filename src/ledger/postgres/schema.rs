//! The tables, and what each role may do with them.

use std::sync::Arc;

use super::connection::{Connection, Purpose};
use super::extent::Extent;
use crate::config::Database;
use crate::core::chain::ChainHead;
use crate::core::error::{Error, Result};

/// A record is `text`, since `jsonb` would change its bytes. Its `hash` stands beside it, so that a turn reads no record.
/// The one row of `metamcp_ledger` gives the version of these tables, and the lock on that table is the turn.
const TABLES: &str = "\
SELECT pg_advisory_xact_lock(hashtext('metamcp'));
CREATE TABLE IF NOT EXISTS metamcp_ledger (version integer PRIMARY KEY);
CREATE TABLE IF NOT EXISTS metamcp_records (seq bigint PRIMARY KEY CHECK (seq >= 0), hash text NOT NULL, record text NOT NULL);
CREATE TABLE IF NOT EXISTS metamcp_held (digest text COLLATE \"C\" PRIMARY KEY, text text NOT NULL);
CREATE TABLE IF NOT EXISTS metamcp_content (digest text COLLATE \"C\" PRIMARY KEY, text text NOT NULL);
CREATE TABLE IF NOT EXISTS metamcp_files (name text PRIMARY KEY, bytes bytea NOT NULL);
CREATE TABLE IF NOT EXISTS metamcp_pruned (name text PRIMARY KEY, bytes bytea NOT NULL);
INSERT INTO metamcp_ledger SELECT 1 WHERE NOT EXISTS (SELECT FROM metamcp_ledger);";

pub const GRANTS: &str = "\
-- metamcp_gateway is for a gateway, the console, `approve` and `checkpoint`. It cannot change or delete a record.
GRANT SELECT ON metamcp_ledger, metamcp_records, metamcp_held, metamcp_content, metamcp_files, metamcp_pruned
    TO metamcp_gateway, metamcp_retention;
GRANT INSERT ON metamcp_records, metamcp_held, metamcp_content, metamcp_files TO metamcp_gateway, metamcp_retention;
GRANT UPDATE ON metamcp_ledger, metamcp_held, metamcp_content, metamcp_files TO metamcp_gateway, metamcp_retention;
GRANT DELETE ON metamcp_held TO metamcp_gateway, metamcp_retention;
-- metamcp_retention is for `erase` and `ledger prune`. It can also delete kept content and records.
GRANT INSERT, UPDATE ON metamcp_pruned TO metamcp_retention;
GRANT DELETE ON metamcp_records, metamcp_content TO metamcp_retention;";

/// Creates those that are missing, all in one transaction. It gives how many records the ledger has had.
pub fn create_tables(database: &Arc<Database>) -> Result<u64> {
    let connection = Connection::new(database.clone(), Purpose::Jobs);
    let encoding: Option<String> = connection.value("SELECT current_setting('server_encoding')", &[])?;
    if encoding.as_deref() != Some("UTF8") {
        let error = Error::new(format!(
            "{database} cannot hold every record, since its encoding is not UTF8"
        ));
        return Err(error.help("create the database with `createdb --encoding UTF8 --template template0`"));
    }
    connection.script(TABLES)?;
    Ok(Extent::read(&connection, &ChainHead::default())?.head.next_seq)
}
