//! The ledger as people and SIEMs read it: one row for each attempt.

mod filter;
mod format;
mod ocsf;
mod reader;
mod search;

pub use self::filter::Filter;
pub use self::format::{Format, Printer};
pub use self::reader::{LogReader, Sink, is_a_bundle};
pub use self::search::Search;
