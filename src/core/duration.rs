//! A length of time as people write it: a whole number, and `s`, `m`, `h` or `d`.

use time::Duration;

use super::error::{Error, Result};

pub const UNITS: [(char, Duration); 4] = [
    ('d', Duration::DAY),
    ('h', Duration::HOUR),
    ('m', Duration::MINUTE),
    ('s', Duration::SECOND),
];

pub fn parse(text: &str) -> Result<Duration> {
    let in_unit = |(letter, unit): (char, Duration)| {
        let count: u32 = text.strip_suffix(letter)?.parse().ok()?;
        Some(Duration::seconds(i64::from(count) * unit.whole_seconds()))
    };
    UNITS.into_iter().find_map(in_unit).ok_or_else(|| {
        Error::new(format!("`{text}` is not a duration")).help("write a whole number and s, m, h or d, as in 90m")
    })
}

/// So many `seconds`, as in `2h 5m 1s`.
pub fn in_words(seconds: u64) -> String {
    let mut rest = seconds;
    let mut parts = Vec::new();
    for (letter, unit) in UNITS {
        let unit = unit.whole_seconds().unsigned_abs();
        if rest >= unit || unit == 1 && parts.is_empty() {
            parts.push(format!("{}{letter}", rest / unit));
        }
        rest %= unit;
    }
    parts.join(" ")
}
