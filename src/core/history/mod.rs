//! Policy's memory: the tallies that a folder defines, and what the allowed calls have added to them.
//!
//! The gateway, `verify` and `policy replay` all keep a [`History`](totals::History) in the same way. They give it each
//! decision in the ledger's order.

pub mod amount;
pub mod tallies;
pub mod totals;
