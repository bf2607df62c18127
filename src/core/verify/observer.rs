//! A way to see a bundle as it is verified, so that a report needs no pass of its own, and shows the very records that
//! were checked. An observer has no say in the verdict. Of a bundle that fails, it may see only a part.

use crate::core::chain::SealedRecord;
use crate::core::json::Json;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::Record;

pub trait Observer {
    /// The reading starts, or starts over.
    fn start(&mut self) {}
    /// An entry of the bundle's `policies`.
    fn policy(&mut self, _: &PolicySnapshot) {}
    /// A record that has been checked, whatever came of that.
    fn record(&mut self, _: &SealedRecord, _: Record) {}
    /// An entry of the TypeScript MetaMCP's ledger.
    fn original_entry(&mut self, _: Json<'_>) {}
}

/// The observer that looks at nothing.
pub struct Nobody;

impl Observer for Nobody {}
