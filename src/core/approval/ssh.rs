//! SSH keys, and the signatures that `ssh-keygen -Y sign` makes with them.

use serde::Deserialize;
use ssh_key::public::{EcdsaPublicKey, KeyData};
use ssh_key::{PublicKey, SshSig};

/// It keeps a signature that was made for another purpose, such as a git commit, from passing as an approval.
pub const NAMESPACE: &str = "metamcp-approval";

/// A security key's signature ends with a byte of flags and a counter of four bytes.
const FLAGS_FROM_THE_END: usize = 4;
const USER_PRESENT: u8 = 0x01;

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct SshKey {
    key: PublicKey,
    /// The point on its curve, which is the same whatever form the key is written in.
    pub point: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum SshKeyError {
    #[error("it is not an SSH public key; paste the one line of the .pub file")]
    Malformed,
    #[error("only Ed25519 and ECDSA P-256 keys can approve; make one with `ssh-keygen -t ed25519`")]
    Unsupported,
}

impl TryFrom<String> for SshKey {
    type Error = SshKeyError;

    fn try_from(line: String) -> Result<Self, SshKeyError> {
        let key = PublicKey::from_openssh(line.trim()).map_err(|_| SshKeyError::Malformed)?;
        let point = match key.key_data() {
            KeyData::Ed25519(key) => ed25519_point(&key.0)?,
            KeyData::SkEd25519(key) => ed25519_point(&key.public_key().0)?,
            KeyData::Ecdsa(EcdsaPublicKey::NistP256(point)) => p256_point(point.as_bytes())?,
            KeyData::SkEcdsaSha2NistP256(key) => p256_point(key.ec_point().as_bytes())?,
            _ => return Err(SshKeyError::Unsupported),
        };
        Ok(Self { key, point })
    }
}

/// Anyone could sign for a weak key.
fn ed25519_point(bytes: &[u8; 32]) -> Result<Vec<u8>, SshKeyError> {
    match ed25519_dalek::VerifyingKey::from_bytes(bytes) {
        Ok(key) if !key.is_weak() => Ok(bytes.to_vec()),
        _ => Err(SshKeyError::Malformed),
    }
}

fn p256_point(bytes: &[u8]) -> Result<Vec<u8>, SshKeyError> {
    let key = p256::ecdsa::VerifyingKey::from_sec1_bytes(bytes).map_err(|_| SshKeyError::Malformed)?;
    Ok(key.to_sec1_bytes().into())
}

impl SshKey {
    /// Whether it is an `sk-` key, whose signatures say if someone touched it.
    pub fn is_security_key(&self) -> bool {
        matches!(
            self.key.key_data(),
            KeyData::SkEd25519(_) | KeyData::SkEcdsaSha2NistP256(_)
        )
    }

    /// If this key made the `armored` signature of `message`, whether the signature shows a touch.
    ///
    /// Neither `ssh-keygen` nor the `ssh-key` crate looks at that flag, so it is read here.
    pub fn verify(&self, message: &str, armored: &str) -> Option<bool> {
        let signature = SshSig::from_pem(armored).ok()?;
        self.key.verify(NAMESPACE, message.as_bytes(), &signature).ok()?;
        let flags = signature.signature_bytes().iter().nth_back(FLAGS_FROM_THE_END)?;
        Some(self.is_security_key() && flags & USER_PRESENT != 0)
    }
}

/// A key's comment is no part of it.
impl PartialEq for SshKey {
    fn eq(&self, other: &Self) -> bool {
        self.key.key_data() == other.key.key_data()
    }
}
