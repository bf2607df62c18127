//! The ledger: its records, its repairs, and what happens when the disk or another process fails.

mod copy;
#[cfg(target_os = "linux")]
pub mod disk;
mod format;
mod recovery;
mod shared;
mod url;
