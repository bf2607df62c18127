//! What both kinds of bearer token need.

use sha2::{Digest, Sha256};

use crate::core::error::{Error, Result};
use crate::secrets::SecretProvider;

/// A token's SHA-256. Comparing these takes the same time for a guess of any length.
pub type Fingerprint = [u8; 32];

pub fn fingerprint(token: &str) -> Fingerprint {
    Sha256::digest(token).into()
}

/// A variable that is set and not blank.
pub fn variable(secrets: &dyn SecretProvider, name: &str) -> Result<Option<String>> {
    let value = secrets
        .get(name)
        .map_err(|cause| Error::new(format!("cannot read {name}: {cause}")))?;
    Ok(value
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty()))
}

#[derive(Clone, Copy, PartialEq)]
pub enum TokenError {
    Malformed,
    /// No fault of the token's.
    NoKeys,
    UnknownKey,
    Signature,
    Issuer,
    Audience,
    Expired,
    Early,
    Claims,
    Principal,
    GroupsLeftOut,
    Bound,
}
