//! Views of the ledger for people: `log` in its several formats, and `report`. They decide nothing and verify nothing.

mod entry;
mod join;
pub mod log;
mod report;
mod row;

pub use self::report::write_report;
pub use self::row::Row;
