//! The hash-chained ledger: its record format, its reader and its one writer.

#[cfg(feature = "gateway")]
mod read;
mod record;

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

pub use self::record::{Chain, GENESIS, Record, RecordType, Sound, Status, Verdict};
#[cfg(feature = "gateway")]
pub use self::{
    entry::{Attempt, Ending},
    read::Lines,
    record::is_original,
    writer::{Ledger, Receipt, Recorded, Settings},
};
