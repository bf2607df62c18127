//! JSON kept as the text that it came in.
//!
//! A tree of values rounds `12345678901234567890123`, refuses `"\ud83d"`, hides a duplicate key and costs many times
//! the input in memory. A gateway must pass on exactly what it checked, so `serde_json` validates the text once and
//! [`Json`] is a view that walks it in place.

mod canonical;
pub mod edited;
pub mod scan;
mod typed;
mod value;

pub use self::canonical::Ambiguity;
pub use self::typed::field_names;
pub use self::value::{Invalid, Json, JsonBuf, Kind, word};
