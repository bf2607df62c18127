//! Times as the ledger and Cedar write them: RFC 3339, in UTC, with milliseconds.

use std::fmt::{self, Display};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use time::format_description::well_known::Rfc3339;
use time::macros::format_description;
use time::{Date, OffsetDateTime, Time, UtcDateTime};

use super::error::Error;

/// A time, with the text that stands for it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Timestamp {
    time: UtcDateTime,
    text: String,
}

impl Timestamp {
    pub fn new(time: UtcDateTime) -> Self {
        let (year, month, day) = time.to_calendar_date();
        let (hour, minute, second, millisecond) = time.as_hms_milli();
        // Each call needs several of these, and a general formatter takes ten times as long.
        let mut text = String::with_capacity(25);
        text.extend((year < 0).then_some('-'));
        push_digits(&mut text, year.unsigned_abs(), [1000, 100, 10, 1], '-');
        push_digits(&mut text, u8::from(month).into(), [10, 1], '-');
        push_digits(&mut text, day.into(), [10, 1], 'T');
        push_digits(&mut text, hour.into(), [10, 1], ':');
        push_digits(&mut text, minute.into(), [10, 1], ':');
        push_digits(&mut text, second.into(), [10, 1], '.');
        push_digits(&mut text, millisecond.into(), [100, 10, 1], 'Z');
        Self { time, text }
    }

    /// Reads an RFC 3339 time in any offset, and keeps its text as it was written.
    pub fn parse(text: &str) -> Option<Self> {
        let time = OffsetDateTime::parse(text, &Rfc3339).ok()?.checked_to_utc()?;
        Some(Self {
            time,
            text: text.to_owned(),
        })
    }

    pub fn time(&self) -> UtcDateTime {
        self.time
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

/// Writes the digits that `number` has in these decimal `places`, and then `separator`.
#[inline]
fn push_digits<const N: usize>(text: &mut String, number: u32, places: [u32; N], separator: char) {
    for place in places {
        text.push(char::from(b'0' + (number / place % 10) as u8));
    }
    text.push(separator);
}

impl Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("expected an RFC 3339 time"))
    }
}

/// The start of a range, as a person types it: a time, or the first moment of a UTC date.
pub fn since(text: &str) -> Result<UtcDateTime, Error> {
    date_or_time(text, Time::MIDNIGHT)
}

/// An RFC 3339 time, or a UTC date at the given `time_of_day`.
pub fn date_or_time(text: &str, time_of_day: Time) -> Result<UtcDateTime, Error> {
    if let Ok(date) = Date::parse(text, format_description!("[year]-[month]-[day]")) {
        return Ok(UtcDateTime::new(date, time_of_day));
    }
    Timestamp::parse(text).map(|stamp| stamp.time()).ok_or_else(|| {
        Error::new(format!("`{text}` is not a date or a time")).help("write 2026-03-31 or 2026-03-31T09:00:00Z")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_written_as_the_time_crate_writes_it() {
        let format = format_description!("[year]-[month]-[day]T[hour]:[minute]:[second].[subsecond digits:3]Z");
        let all = UtcDateTime::MIN.unix_timestamp_nanos()..=UtcDateTime::MAX.unix_timestamp_nanos();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let time = UtcDateTime::from_unix_timestamp_nanos(random.i128(all.clone())).unwrap();
            assert_eq!(Timestamp::new(time).as_str(), time.format(format).unwrap());
        }
    }
}
