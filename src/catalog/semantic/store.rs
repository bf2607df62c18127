//! Vectors on disk, shared by all the gateways of a state folder. It holds digests, never text.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension};

use crate::catalog::vector::Vector;
use crate::core::error::{Error, Result};
use crate::disk;

/// It only saves work, so if it fails, search goes on without it.
pub struct VectorStore(pub PathBuf);

impl VectorStore {
    /// The vector under each key, if it has `dimensions`. Nothing, if the file cannot be read.
    pub async fn load(&self, keys: Vec<String>, dimensions: usize) -> Vec<Option<Vector>> {
        let load = move |db: &Connection| {
            let mut select = db.prepare("SELECT vector FROM vectors WHERE key = ?")?;
            let one = |key| {
                let bytes: Option<Vec<u8>> = select.query_row([key], |row| row.get(0)).optional()?;
                let vector = bytes.map(|bytes| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect());
                Ok(vector.filter(|vector: &Vector| vector.len() == dimensions))
            };
            keys.iter().map(one).collect()
        };
        self.transact(load).await
    }

    pub async fn save(&self, vectors: Vec<(String, Vector)>) {
        let save = move |db: &Connection| {
            let mut insert = db.prepare("INSERT OR REPLACE INTO vectors (key, vector) VALUES (?, ?)")?;
            vectors.iter().try_for_each(|(key, vector)| {
                insert
                    .execute((
                        key,
                        vector.iter().flat_map(|part| part.to_le_bytes()).collect::<Vec<_>>(),
                    ))
                    .map(drop)
            })
        };
        self.transact(save).await;
    }

    /// On a thread of its own, since another process may hold the file's lock.
    async fn transact<T: Default + Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> T {
        let path = self.0.clone();
        let done = tokio::task::spawn_blocking(move || transact(&path, job)).await;
        done.map_err(Error::new).flatten().unwrap_or_else(|error| {
            tracing::warn!(
                "vectors are not cached in {}: {error}; that file may be deleted",
                self.0.display()
            );
            T::default()
        })
    }
}

fn transact<T>(path: &Path, job: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
    // SQLite would make it readable by all. Closing a file drops this process's locks on it, so an old one is not opened.
    let _ = disk::private().write(true).create_new(true).open(path);
    let run = || {
        let mut db = Connection::open(path)?;
        db.execute(
            "CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB NOT NULL)",
            [],
        )?;
        let transaction = db.transaction()?;
        let done = job(&transaction)?;
        transaction.commit().map(|()| done)
    };
    run().map_err(Error::new)
}
