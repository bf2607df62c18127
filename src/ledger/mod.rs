//! The hash-chained ledger: its record format, its reader and its one writer.

#[cfg(feature = "gateway")]
mod read;
mod record;
mod recovery;

#[cfg(feature = "gateway")]
mod entry;
#[cfg(feature = "gateway")]
mod file;
#[cfg(feature = "gateway")]
pub mod log;
#[cfg(feature = "gateway")]
mod queue;
#[cfg(feature = "gateway")]
mod sync;
#[cfg(feature = "gateway")]
mod tail;
#[cfg(feature = "gateway")]
mod writer;

pub use self::record::{
    Chain, GENESIS, NAME_BYTES, NAMES, Record, RecordType, Sound, Status, Verdict, recorded_reasons,
};
pub use self::recovery::Recovery;
#[cfg(feature = "gateway")]
pub use self::{
    entry::{Attempt, Completion, ResultDigest},
    read::Lines,
    record::{FileChain, is_original},
    writer::{DecisionRef, Ledger, Recorded, Settings},
};
