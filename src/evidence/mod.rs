//! Bundles: exporting a range of the ledger, signing it, and verifying it offline.

mod approval;
mod bundle;
mod decisions;
mod fields;
pub mod keys;
mod original;
mod progress;
mod recoveries;
mod stream;
mod times;
mod verdict;
mod verify;

#[cfg(feature = "gateway")]
mod export;
#[cfg(feature = "gateway")]
mod range;
#[cfg(feature = "gateway")]
mod report;
#[cfg(feature = "gateway")]
mod walk;

pub use self::verdict::{Signed, Verification};
pub use self::verify::{Expectations, verify};
#[cfg(feature = "gateway")]
pub use self::{export::Export, report::Report, walk::hold_against};
