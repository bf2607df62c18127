//! The ledger: its records, its repairs, and what happens when the disk or another process fails.

#[cfg(target_os = "linux")]
pub mod disk;
mod format;
mod recovery;
mod shared;
