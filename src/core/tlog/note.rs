//! Signed notes (c2sp.org/signed-note), with Ed25519 signatures and cosignatures (c2sp.org/tlog-cosignature).

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ed25519_dalek::{Signature, VerifyingKey};
use sha2::{Digest as _, Sha256};
use time::UtcDateTime;

pub const SIGNATURE_PREFIX: &str = "\u{2014} ";
const MAX_SIGNATURES: usize = 1_000;

/// A note whose signatures have not been checked.
pub struct Note<'a> {
    /// With its last line end.
    pub text: &'a str,
    pub signatures: Vec<NoteSignature<'a>>,
}

pub struct NoteSignature<'a> {
    pub name: &'a str,
    pub key_id: [u8; 4],
    pub bytes: Vec<u8>,
}

/// A public key with its name, as `NAME+ID+KEY` writes it.
#[derive(Debug, Clone)]
pub struct NoteKey {
    pub name: String,
    pub id: [u8; 4],
    pub key: VerifyingKey,
}

/// The byte that says what a key signs.
#[derive(Debug, Clone, Copy)]
pub enum KeyType {
    Log = 0x01,
    Witness = 0x04,
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("the key is not written as NAME+ID+BASE64")]
    Malformed,
    #[error("the key is not a log's Ed25519 key, whose type is 0x01")]
    NotOfALog,
    #[error("the key is not a witness's Ed25519 cosigning key, whose type is 0x04")]
    NotOfAWitness,
    #[error("the key's ID is not that of its name and its bytes, so one of them is mistyped")]
    WrongId,
}

impl<'a> Note<'a> {
    pub fn parse(note: &'a str) -> Option<Self> {
        if note.bytes().any(|byte| byte < b' ' && byte != b'\n') {
            return None;
        }
        let (text, rest) = note.split_at_checked(note.rfind("\n\n")? + 1)?;
        let lines = rest.strip_prefix('\n')?.strip_suffix('\n')?.split('\n');
        let signatures: Vec<_> = lines
            .take(MAX_SIGNATURES + 1)
            .map(NoteSignature::parse)
            .collect::<Option<_>>()?;
        (signatures.len() <= MAX_SIGNATURES).then_some(Self { text, signatures })
    }

    /// The signatures that claim to be by `key`.
    pub fn signatures_of(&self, key: &NoteKey) -> impl Iterator<Item = &NoteSignature<'a>> {
        let signatures = self.signatures.iter();
        signatures.filter(|signature| signature.name == key.name && signature.key_id == key.id)
    }
}

impl<'a> NoteSignature<'a> {
    /// `line` is without its line end.
    pub fn parse(line: &'a str) -> Option<Self> {
        let (name, encoded) = line.strip_prefix(SIGNATURE_PREFIX)?.split_once(' ')?;
        let decoded = BASE64.decode(encoded).ok()?;
        let (key_id, bytes) = decoded.split_first_chunk()?;
        is_a_key_name(name).then(|| Self {
            name,
            key_id: *key_id,
            bytes: bytes.to_vec(),
        })
    }
}

impl NoteKey {
    pub fn new(name: &str, r#type: KeyType, key: VerifyingKey) -> Self {
        let hasher = Sha256::new().chain_update(name).chain_update([b'\n', r#type as u8]);
        let [a, b, c, d, ..]: [u8; 32] = hasher.chain_update(key).finalize().into();
        Self {
            name: name.to_owned(),
            id: [a, b, c, d],
            key,
        }
    }

    pub fn parse(text: &str, r#type: KeyType) -> Result<Self, KeyError> {
        let (name, rest) = text.split_once('+').ok_or(KeyError::Malformed)?;
        let (id, encoded) = rest.split_once('+').ok_or(KeyError::Malformed)?;
        let decoded = BASE64.decode(encoded).map_err(|_| KeyError::Malformed)?;
        let bytes = decoded.strip_prefix(&[r#type as u8]).ok_or(match r#type {
            KeyType::Log => KeyError::NotOfALog,
            KeyType::Witness => KeyError::NotOfAWitness,
        })?;
        let key = VerifyingKey::try_from(bytes).ok().filter(|_| is_a_key_name(name));
        let key = Self::new(name, r#type, key.ok_or(KeyError::Malformed)?);
        if hex::encode(key.id).eq_ignore_ascii_case(id) {
            Ok(key)
        } else {
            Err(KeyError::WrongId)
        }
    }

    /// Whether `signature` is this key's, over `text`.
    pub fn has_signed(&self, text: &str, signature: &[u8]) -> bool {
        Signature::from_slice(signature).is_ok_and(|it| self.key.verify_strict(text.as_bytes(), &it).is_ok())
    }

    /// When this key cosigned `text`, if `cosignature` shows that it did.
    pub fn cosigned_at(&self, text: &str, cosignature: &[u8]) -> Option<UtcDateTime> {
        let (seconds, signature) = cosignature.split_first_chunk()?;
        let seconds = u64::from_be_bytes(*seconds);
        let time = UtcDateTime::from_unix_timestamp(seconds.try_into().ok()?).ok()?;
        self.has_signed(&format!("cosignature/v1\ntime {seconds}\n{text}"), signature)
            .then_some(time)
    }
}

pub fn is_a_key_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '+')
}
