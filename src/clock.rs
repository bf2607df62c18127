//! Times as the ledger and Cedar write them: RFC 3339, UTC, milliseconds.

use time::format_description::well_known::Rfc3339;
use time::macros::format_description;
use time::{Date, OffsetDateTime, UtcDateTime};

use crate::error::{Error, Result};

pub fn now() -> String {
    format(UtcDateTime::now())
}

pub fn format(time: UtcDateTime) -> String {
    let (year, month, day) = time.to_calendar_date();
    let (hour, minute, second, milli) = time.as_hms_milli();
    let [month, day, hour, minute, second] = [month.into(), day, hour, minute, second].map(u32::from);
    let parts = [
        (year.unsigned_abs(), 4, '-'),
        (month, 2, '-'),
        (day, 2, 'T'),
        (hour, 2, ':'),
        (minute, 2, ':'),
        (second, 2, '.'),
        (milli.into(), 3, 'Z'),
    ];
    // A call needs several, and `format!` would be a fortieth of its work.
    let mut text = String::with_capacity(24);
    for (number, digits, after) in parts {
        text.extend((0..digits).rev().filter_map(|place| char::from_digit(number / 10_u32.pow(place) % 10, 10)));
        text.push(after);
    }
    text
}

/// Reads an RFC 3339 time in any offset.
pub fn parse(text: &str) -> Option<UtcDateTime> {
    OffsetDateTime::parse(text, &Rfc3339).ok()?.checked_to_utc()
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
    let date = Date::parse(text, format_description!("[year]-[month]-[day]"));
    date.map(|date| UtcDateTime::new(date, time_of_day)).ok().or_else(|| parse(text)).ok_or_else(|| {
        Error::new(format!("`{text}` is not a date or a time")).help("write 2026-03-31 or 2026-03-31T09:00:00Z")
    })
}
