//! The present time, and the ranges of time that people type.

use time::UtcDateTime;

use crate::core::error::Result;
pub use crate::core::timestamp::since;
use crate::core::timestamp::{Timestamp, date_or_time};

pub fn now() -> Timestamp {
    Timestamp::new(UtcDateTime::now())
}

/// The end of a range, itself included: a time, or the last moment of a UTC date.
pub fn until(text: &str) -> Result<UtcDateTime> {
    date_or_time(text, time::Time::MAX)
}
