//! Views of the ledger for people: `log` in its several formats, `show` and `report`. They decide nothing and verify nothing.

mod entry;
mod join;
pub mod log;
mod report;
mod row;
mod story;

pub use self::entry::Entry;
pub use self::report::{Report, STYLE, html};
pub use self::row::{Row, ShownVerdict, to_the_second};
pub use self::story::{StoryView, how_it_was_witnessed};
