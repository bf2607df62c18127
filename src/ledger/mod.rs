//! The ledger: where records are stored, the one sequencer that appends them, and reading and exporting them.
//!
//! What a record says and how it is hashed is in [`core`](crate::core), since the verifier needs that too.

mod attempt;
mod batch;
mod export;
mod file;
mod follower;
mod history;
mod kept;
pub mod keys;
mod original;
mod requests;
mod scan;
mod sequencer;
mod store;
mod transaction;
mod writer;

use std::path::Path;
use std::sync::Arc;

pub use self::attempt::{Attempt, Completion, DecisionRef, ResultDigest};
pub use self::batch::Batch;
pub use self::export::{Export, check_ledger_holds};
pub use self::follower::{Ending, Standing};
pub use self::history::HistoryFollower;
pub use self::kept::KeptCall;
pub use self::original::is_original;
pub use self::requests::{RequestError, Requests};
pub use self::scan::{Scan, StoredChain};
pub use self::store::{Change, Privacy, ReadError, Reader, Store};
pub use self::transaction::Transaction;
pub use self::writer::{Ledger, NotRecorded, Recorded, Settings};

/// The store that `--ledger` names. Nothing is opened or created until it is used.
pub fn store_at(path: &Path) -> Arc<dyn Store> {
    Arc::new(file::FileStore::new(path))
}

#[cfg(test)]
mod tests;
