//! The names of servers.

use crate::core::error::{Error, Result};

/// A server's name becomes a file name and the first half of a Cedar id, so it is kept plain.
pub fn check_name(name: &str) -> Result<()> {
    let plain = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-'));
    if plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.len() <= 128 && !name.contains("..") {
        return Ok(());
    }
    Err(Error::new(format!("`{name}` is not a valid server name"))
        .help("use up to 128 letters, digits, `.`, `_` and `-`, starting with a letter or digit, and no `..`"))
}

/// `name`, or if that is not valid, its words joined by `-`. There is room left for a suffix.
pub(super) fn valid_name(name: &str) -> String {
    const LONGEST: usize = 100;
    if check_name(name).is_ok() && name.len() <= LONGEST {
        return name.to_owned();
    }
    let words: Vec<_> = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    if words.is_empty() {
        "server".to_owned()
    } else {
        words.join("-").chars().take(LONGEST).collect()
    }
}
