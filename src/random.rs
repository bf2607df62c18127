//! Ids that nobody can guess.

use crate::core::error::{Error, Result};

/// So many of the system's random bytes, in hex.
pub fn id<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(Error::new)?;
    Ok(hex::encode(bytes))
}
