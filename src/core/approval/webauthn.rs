//! Passkeys, and the checks of a WebAuthn assertion (section 7.2 of the specification).

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64URL;
use ed25519_dalek::pkcs8::DecodePublicKey;
use p256::ecdsa::signature::Verifier;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::core::json::Json;

const USER_PRESENT: u8 = 0x01;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Passkey {
    /// The credential's id, by which a browser finds it.
    pub id: String,
    pub public_key: PasskeyPublicKey,
    pub rp_id: String,
    /// The one web origin whose pages may ask for its signature.
    pub origin: String,
}

/// It is written as the base64url of a SubjectPublicKeyInfo, which is what a browser gives.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum PasskeyPublicKey {
    P256(p256::ecdsa::VerifyingKey),
    Ed25519(ed25519_dalek::VerifyingKey),
}

/// Each part is in base64url.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Assertion {
    pub authenticator_data: String,
    #[serde(rename = "clientDataJSON")]
    pub client_data_json: String,
    pub signature: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientData {
    r#type: String,
    challenge: String,
    origin: String,
    #[serde(default)]
    cross_origin: bool,
}

/// The challenge with which a passkey signs `message`.
pub fn challenge(message: &str) -> String {
    BASE64URL.encode(Sha256::digest(message))
}

impl Passkey {
    /// Whether this passkey signed `message`, on a page of its origin, with a person present.
    pub fn has_signed(&self, message: &str, assertion: &Assertion) -> bool {
        let (Ok(authenticator_data), Ok(client_data), Ok(signature)) = (
            BASE64URL.decode(&assertion.authenticator_data),
            BASE64URL.decode(&assertion.client_data_json),
            BASE64URL.decode(&assertion.signature),
        ) else {
            return false;
        };
        let signed = [&authenticator_data, Sha256::digest(&client_data).as_slice()].concat();
        self.fits_client_data(&client_data, message)
            && self.fits_authenticator_data(&authenticator_data)
            && self.public_key.has_signed(&signed, &signature)
    }

    fn fits_client_data(&self, bytes: &[u8], message: &str) -> bool {
        let json = str::from_utf8(bytes).ok().and_then(|text| Json::parse(text).ok());
        json.and_then(|json| json.to_strictly().ok())
            .is_some_and(|data: ClientData| {
                data.r#type == "webauthn.get"
                    && data.challenge == challenge(message)
                    && data.origin == self.origin
                    && !data.cross_origin
            })
    }

    /// It starts with the SHA-256 of the RP id, a byte of flags, and a counter of four bytes.
    fn fits_authenticator_data(&self, bytes: &[u8]) -> bool {
        match bytes.strip_prefix(Sha256::digest(&self.rp_id).as_slice()) {
            Some([flags, _, _, _, _, ..]) => flags & USER_PRESENT != 0,
            _ => false,
        }
    }
}

impl PasskeyPublicKey {
    fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        match self {
            Self::P256(key) => p256::ecdsa::Signature::from_der(signature)
                .is_ok_and(|signature| key.verify(message, &signature).is_ok()),
            Self::Ed25519(key) => ed25519_dalek::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify_strict(message, &signature).is_ok()),
        }
    }

    /// The point on its curve.
    pub fn point(&self) -> Vec<u8> {
        match self {
            Self::P256(key) => key.to_sec1_bytes().into(),
            Self::Ed25519(key) => key.to_bytes().into(),
        }
    }
}

impl TryFrom<String> for PasskeyPublicKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let der = BASE64URL.decode(text).unwrap_or_default();
        p256::ecdsa::VerifyingKey::from_public_key_der(&der)
            .map(Self::P256)
            .or_else(|_| ed25519_dalek::VerifyingKey::from_public_key_der(&der).map(Self::Ed25519))
            .map_err(|_| "it is not a P-256 or Ed25519 public key in base64url; copy it whole from the console")
    }
}
