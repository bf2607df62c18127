//! Writing the log's key and its signed checkpoints.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};

use crate::core::tlog::note::{KeyType, NoteKey, SIGNATURE_PREFIX};

/// The line of a trust file that names `key` as that of the log `origin`.
pub fn log_line(origin: &str, key: VerifyingKey) -> String {
    let id = hex::encode(NoteKey::new(origin, KeyType::Log, key).id);
    let typed_key = [&[KeyType::Log as u8], key.as_bytes().as_slice()].concat();
    format!("log {origin}+{id}+{}", BASE64.encode(typed_key))
}

/// The text of a checkpoint. `root` is in base64.
pub fn checkpoint_text(log: &NoteKey, size: u64, root: &str) -> String {
    format!("{}\n{size}\n{root}\n", log.name)
}

/// `text` as a note with the signature of `log`, whose private key is `key`.
pub fn signed_note(text: &str, log: &NoteKey, key: &SigningKey) -> String {
    format!("{text}\n{}", signature_line(log, &key.sign(text.as_bytes()).to_bytes()))
}

pub fn signature_line(signer: &NoteKey, signature: &[u8]) -> String {
    let encoded = BASE64.encode([&signer.id, signature].concat());
    format!("{SIGNATURE_PREFIX}{} {encoded}\n", signer.name)
}
