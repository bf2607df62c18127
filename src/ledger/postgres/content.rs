//! Kept content and the arguments of held calls: one row for each call, by its digest.

use std::sync::Arc;

use tokio_postgres::types::Type;

use super::connection::Connection;
use crate::core::digest::Digest;
use crate::core::error::Result;
use crate::ledger::store::{HeldArguments, KeptContent};

const HELD: &str = "metamcp_held";
const CONTENT: &str = "metamcp_content";
/// So that no statement takes long, however many rows there are.
const LISTED_AT_ONCE: usize = 10_000;
const DELETED_AT_ONCE: usize = 1_000;

pub struct HeldTable(pub Arc<Connection>);

pub struct ContentTable {
    pub connection: Arc<Connection>,
    /// For an erasure, which must outlast a crash.
    pub durable: Arc<Connection>,
}

impl HeldArguments for HeldTable {
    fn keep(&self, held: &Digest, text: &str) -> Result<()> {
        let upsert =
            format!("INSERT INTO {HELD} VALUES ($1, $2) ON CONFLICT (digest) DO UPDATE SET text = excluded.text");
        write(&self.0, &upsert, held, text)
    }

    fn read(&self, held: &Digest) -> Result<Option<String>> {
        read(&self.0, HELD, held)
    }

    fn discard(&self, held: &Digest) -> Result<()> {
        delete(&self.0, HELD, std::slice::from_ref(held))
    }

    fn list(&self) -> Result<Vec<Digest>> {
        list(&self.0, HELD)
    }
}

impl KeptContent for ContentTable {
    fn keep(&self, call: &Digest, text: &str) -> Result<()> {
        let insert = format!("INSERT INTO {CONTENT} VALUES ($1, $2) ON CONFLICT (digest) DO NOTHING");
        write(&self.connection, &insert, call, text)
    }

    /// If a broken session makes it add `text` twice, the second line says what the first does.
    fn add(&self, call: &Digest, text: &str) -> Result<()> {
        let append = format!("UPDATE {CONTENT} SET text = text || $2 WHERE digest = $1");
        write(&self.connection, &append, call, text)
    }

    fn read(&self, call: &Digest) -> Result<Option<String>> {
        read(&self.connection, CONTENT, call)
    }

    fn check_may_discard(&self) -> Result<()> {
        delete(&self.durable, CONTENT, &[])
    }

    fn discard(&self, calls: &[Digest]) -> Result<()> {
        let mut parts = calls.chunks(DELETED_AT_ONCE);
        parts.try_for_each(|calls| delete(&self.durable, CONTENT, calls))
    }

    fn list(&self) -> Result<Vec<Digest>> {
        list(&self.durable, CONTENT)
    }
}

fn write(connection: &Connection, statement: &str, digest: &Digest, text: &str) -> Result<()> {
    connection.write(
        statement,
        &[(&digest.as_str(), Type::TEXT), (&text, Type::TEXT)],
        text.len(),
    )
}

/// A record may state anything as a digest.
fn read(connection: &Connection, table: &str, digest: &Digest) -> Result<Option<String>> {
    if !digest.is_well_formed() {
        return Ok(None);
    }
    let select = format!("SELECT text FROM {table} WHERE digest = $1");
    connection.value(&select, &[(&digest.as_str(), Type::TEXT)])
}

fn delete(connection: &Connection, table: &str, digests: &[Digest]) -> Result<()> {
    let digests: Vec<_> = digests.iter().map(Digest::as_str).collect();
    let delete = format!("DELETE FROM {table} WHERE digest = ANY($1)");
    connection.write(&delete, &[(&digests, Type::TEXT_ARRAY)], 0)
}

fn list(connection: &Connection, table: &str) -> Result<Vec<Digest>> {
    let select = format!("SELECT digest FROM {table} WHERE digest > $1 ORDER BY digest LIMIT {LISTED_AT_ONCE}");
    let mut all: Vec<String> = Vec::new();
    loop {
        let after = all.last().map_or("", String::as_str);
        let page = connection.values(&select, &[(&after, Type::TEXT)])?;
        let is_the_last = page.len() < LISTED_AT_ONCE;
        all.extend(page);
        if is_the_last {
            return Ok(all
                .into_iter()
                .map(Digest::stated)
                .filter(Digest::is_well_formed)
                .collect());
        }
    }
}
