//! The ledger: where records are stored, the one sequencer that appends them, and all that is done with them afterwards.
//!
//! What a record says and how it is hashed is in [`core`](crate::core), since the verifier needs that too.

mod attempt;
mod batch;
mod blocks;
mod canonical;
mod content;
mod copy;
mod erase;
mod export;
mod file;
mod follower;
mod history;
mod kept;
pub mod keys;
mod original;
mod outcomes;
mod policies;
mod postgres;
mod pruned;
mod receipt;
mod requests;
mod retention;
mod scan;
mod sequencer;
mod store;
mod story;
pub mod tlog;
mod transaction;
mod writer;

use std::path::Path;
use std::sync::Arc;

pub use self::attempt::{Attempt, Completion, DecisionRef, ResultDigest};
pub use self::batch::Batch;
pub use self::content::Kept;
pub use self::copy::copy;
pub use self::erase::{Criteria, ErasurePlan, Selection};
pub use self::export::{Export, check_ledger_holds};
pub use self::follower::{Ending, Standing};
pub use self::history::HistoryFollower;
pub use self::kept::KeptCall;
pub use self::original::is_original;
pub use self::policies::kept_policies;
pub use self::postgres::{GRANTS, create_tables};
pub use self::receipt::{Receipt, ReceiptOptions};
pub use self::requests::{RequestError, Requests};
pub use self::retention::{Need, Prune, rotate};
pub use self::scan::{Scan, StoredChain};
pub use self::store::{Change, Privacy, ReadError, Reader, Store};
pub use self::story::Story;
pub use self::transaction::Transaction;
pub use self::writer::{Ledger, NotRecorded, Recorded, Settings};
use crate::config::{LedgerPlace, Places};

/// The store that `--ledger` names. Nothing is opened or created until it is used.
pub fn store_of(places: &Places) -> Arc<dyn Store> {
    store_at(&places.ledger, Some(&places.state), None)
}

/// A database's last record is remembered in the `state` folder. A file's segment is closed once it has `rotate_size` bytes.
pub fn store_at(place: &LedgerPlace, state: Option<&Path>, rotate_size: Option<u64>) -> Arc<dyn Store> {
    match place {
        LedgerPlace::File(path) => Arc::new(file::FileStore::new(path, rotate_size)),
        LedgerPlace::Database(database) => Arc::new(postgres::DatabaseStore::new(database, state)),
    }
}

#[cfg(test)]
mod tests;
