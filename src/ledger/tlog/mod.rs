//! The ledger as a transparency log: its tree, its checkpoints, and the witnesses that cosign them.
//!
//! No gateway comes here, and nothing here takes a turn at the store. So no witness can hold up a call.

mod checkpoints;
mod round;
mod signing;
mod state;
mod tiles;
mod witness;

pub use self::checkpoints::KeptCheckpoint;
pub use self::round::{Checkpointer, Round};
pub use self::signing::log_line;
pub use self::state::{LOG_FOLDER, LOG_HEAD_FILE, Log};
pub use self::tiles::StoredTree;
