//! The private keys that sign bundles, in the PEM form that OpenSSL reads and writes.

use std::io::Write;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, EncodePublicKey, KeypairBytes};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};

use crate::core::bundle::manifest::Manifest;
use crate::core::bundle::signature::{ALGORITHM, Signature, key_name, read_pem};
use crate::core::error::{Error, Result};
use crate::disk;

pub fn read_private(path: &Path) -> Result<SigningKey> {
    SigningKey::from_pkcs8_pem(&read_pem(path)?).map_err(|_| {
        Error::new(format!(
            "{} is not an unencrypted Ed25519 private key in PKCS#8 PEM form",
            path.display()
        ))
        .help("make one with `metamcp keygen` or `openssl genpkey -algorithm ed25519`")
    })
}

pub fn sign(manifest: &Manifest, key: &SigningKey) -> Signature {
    let value = BASE64.encode(key.sign(manifest.canonical().text().as_bytes()).to_bytes());
    Signature {
        algorithm: ALGORITHM.to_owned(),
        public_key: key_name(&key.verifying_key()),
        value,
    }
}

/// Writes a new private key to `path` and its public key beside it, and gives the latter and its path.
pub fn generate(path: &Path) -> Result<(VerifyingKey, PathBuf)> {
    let has_pem = path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("pem"));
    let public_path = if has_pem {
        path.with_extension("pub.pem")
    } else {
        path.with_added_extension("pub.pem")
    };
    if let Some(taken) = [path, &public_path]
        .into_iter()
        .find(|path| path.symlink_metadata().is_ok())
    {
        return Err(Error::new(format!(
            "{} already exists, and a key is never overwritten",
            taken.display()
        ))
        .help("choose another --out"));
    }
    let mut secret_key = [0; 32];
    getrandom::fill(&mut secret_key).map_err(Error::new)?;
    let public = SigningKey::from_bytes(&secret_key).verifying_key();
    // OpenSSL 3.0 cannot read a PKCS#8 document that also holds the public key.
    let private_pem = KeypairBytes {
        secret_key,
        public_key: None,
    }
    .to_pkcs8_pem(LineEnding::LF)
    .map_err(Error::new)?;
    let public_pem = public.to_public_key_pem(LineEnding::LF).map_err(Error::new)?;
    for (path, mut options, pem) in [
        (path, disk::private(), private_pem.as_str()),
        (&public_path, std::fs::File::options(), &public_pem),
    ] {
        let written = options.write(true).create_new(true).open(path).and_then(|mut file| {
            file.write_all(pem.as_bytes())?;
            file.sync_all()
        });
        written.map_err(|cause| Error::io("write", path, &cause))?;
    }
    Ok((public, public_path))
}
