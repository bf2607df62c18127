//! The present time, and the ranges of time that people type.

use time::macros::format_description;
use time::{Date, UtcDateTime};

use crate::core::error::{Error, Result};
use crate::core::timestamp::Timestamp;

pub fn now() -> Timestamp {
    Timestamp::new(UtcDateTime::now())
}

/// The start of a range: a time, or the first moment of a UTC date.
pub fn since(text: &str) -> Result<UtcDateTime> {
    bound(text, time::Time::MIDNIGHT)
}

/// The end of a range, itself included: a time, or the last moment of a UTC date.
pub fn until(text: &str) -> Result<UtcDateTime> {
    bound(text, time::Time::MAX)
}

fn bound(text: &str, time_of_day: time::Time) -> Result<UtcDateTime> {
    if let Ok(date) = Date::parse(text, format_description!("[year]-[month]-[day]")) {
        return Ok(UtcDateTime::new(date, time_of_day));
    }
    match Timestamp::parse(text) {
        Some(timestamp) => Ok(timestamp.time()),
        None => {
            Err(Error::new(format!("`{text}` is not a date or a time"))
                .help("write 2026-03-31 or 2026-03-31T09:00:00Z"))
        }
    }
}
