//! A bundle's signature, and Ed25519 public keys in the PEM form that OpenSSL reads and writes.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ed25519_dalek::VerifyingKey;
use ed25519_dalek::pkcs8::DecodePublicKey;
use serde::{Deserialize, Serialize};

use super::manifest::Manifest;
use crate::core::error::{Error, Result};
use crate::core::files;

pub const ALGORITHM: &str = "ed25519";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Signature {
    pub algorithm: String,
    pub public_key: String,
    pub value: String,
}

impl Signature {
    /// The key that signed `manifest`, if the signature is good.
    pub fn signer(&self, manifest: &Manifest) -> Option<VerifyingKey> {
        if self.algorithm != ALGORITHM {
            return None;
        }
        let key_bytes = BASE64.decode(&self.public_key).ok()?.try_into().ok()?;
        let key = VerifyingKey::from_bytes(&key_bytes).ok()?;
        let value = ed25519_dalek::Signature::from_slice(&BASE64.decode(&self.value).ok()?).ok()?;
        key.verify_strict(manifest.canonical().text().as_bytes(), &value).ok()?;
        Some(key)
    }
}

/// A key as a bundle names it.
pub fn key_name(key: &VerifyingKey) -> String {
    BASE64.encode(key.as_bytes())
}

pub fn read_public_key(path: &Path) -> Result<VerifyingKey> {
    VerifyingKey::from_public_key_pem(&read_pem(path)?).map_err(|_| {
        Error::new(format!("{} is not an Ed25519 public key in PEM form", path.display()))
            .help("give the .pub.pem file; `openssl pkey -in KEY -pubout` makes one from a private key")
    })
}

/// A key that was pasted from a mail or a CI variable has often gained white space.
pub fn read_pem(path: &Path) -> Result<String> {
    Ok(files::read_text(path)?
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n"))
}
