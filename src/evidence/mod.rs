//! Bundles: exporting a range of the ledger, signing it, and verifying it offline.

mod approval;
mod bundle;
mod decisions;
pub mod keys;
mod original;
mod progress;
mod stream;
mod verdict;
mod verify;

#[cfg(feature = "gateway")]
mod export;
#[cfg(feature = "gateway")]
mod report;

#[cfg(feature = "gateway")]
pub use self::export::{Export, hold_against};
#[cfg(feature = "gateway")]
pub use self::report::Report;
pub use self::verdict::{Signed, Verification};
pub use self::verify::{Expectations, verify};
