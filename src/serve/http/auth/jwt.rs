//! Checking an access token.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header, Validation};

use super::claims::{ClaimNames, Claims};
use super::token::{Fingerprint, TokenError, fingerprint};
use crate::core::error::{Error, Result};
use crate::core::json::{Json, Kind};
use crate::policy::Requester;
use crate::secrets::CallerToken;

/// How far the issuer's clock may be ahead, in seconds. It applies to `nbf` only: a client renews an expired token.
const SKEW: u64 = 30;
/// How many verified tokens are remembered before all are forgotten.
const REMEMBERED: usize = 4096;
/// A later `exp`, in seconds since 1970, is taken as this one, which every system's clock can hold.
const LATEST_EXPIRY: f64 = 1e11;

/// Who has made a request.
#[derive(Clone)]
pub struct Identity {
    pub requester: Arc<Requester>,
    /// The OAuth token that says so.
    pub token: Option<Arc<CallerToken>>,
}

/// The issuer's keys at one moment.
pub struct Keys {
    keys: Vec<Key>,
    /// A signature costs more than the rest of a call. These verdicts go with the keys, so none outlives its key.
    verified: Mutex<HashMap<Fingerprint, Verified>>,
}

struct Key {
    id: Option<String>,
    /// The one algorithm that the issuer names for it, if it does.
    algorithm: Option<Algorithm>,
    public: DecodingKey,
}

#[derive(Clone)]
struct Verified {
    requester: Arc<Requester>,
    expires: SystemTime,
}

/// What a token must say.
pub struct Expected {
    validation: Validation,
    names: ClaimNames,
    defaults: Requester,
}

impl Keys {
    /// Reads a JWK set. Keys of other kinds, or for other uses, are passed over.
    pub fn read(document: Json<'_>) -> Result<Self> {
        let listed = document.get("keys").filter(|keys| keys.kind() == Kind::Array);
        let listed = listed.ok_or_else(|| Error::new("it is not a JWK set"))?;
        let keys: Vec<_> = listed.items().filter_map(|jwk| Key::read(jwk.to().ok()?)).collect();
        if keys.is_empty() {
            tracing::warn!("the issuer lists no RSA, P-256, P-384 or Ed25519 signing key, so every token is refused");
        }
        Ok(Self {
            keys,
            verified: Mutex::default(),
        })
    }
}

impl Key {
    fn read(jwk: Jwk) -> Option<Self> {
        // A secret that is published is no secret.
        let public = DecodingKey::from_jwk(&jwk)
            .ok()
            .filter(|key| key.family() != AlgorithmFamily::Hmac)?;
        let signs = jwk
            .common
            .public_key_use
            .is_none_or(|purpose| purpose == PublicKeyUse::Signature)
            && jwk
                .common
                .key_operations
                .is_none_or(|operations| operations.contains(&KeyOperations::Verify));
        let algorithm = jwk.common.key_algorithm.map(Algorithm::try_from).transpose().ok()?;
        signs.then_some(Self {
            id: jwk.common.key_id,
            algorithm,
            public,
        })
    }

    /// The key decides the algorithm; the token's header can only agree.
    fn fits(&self, header: &Header) -> bool {
        self.public.family().algorithms().contains(&header.alg) && self.algorithm.is_none_or(|only| only == header.alg)
    }
}

impl Expected {
    pub fn new(issuer: &str, audiences: &[&str], names: ClaimNames, defaults: Requester) -> Self {
        let mut validation = Validation::default();
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        validation.set_issuer(&[issuer]);
        validation.set_audience(audiences);
        validation.validate_nbf = true;
        validation.leeway = SKEW;
        Self {
            validation,
            names,
            defaults,
        }
    }

    pub fn verify(&self, token: &str, keys: Option<&Keys>) -> Result<Identity, TokenError> {
        let Some(Keys { keys, verified }) = keys else {
            return header(token).and(Err(TokenError::NoKeys));
        };
        let print = fingerprint(token);
        // It is not held while a signature is checked, or one caller's bad tokens would hold up everyone.
        let remembered = || verified.lock().unwrap_or_else(PoisonError::into_inner);
        let known = remembered().get(&print).cloned();
        let Verified { requester, expires } = match known {
            Some(known) => known,
            None => {
                let checked = self.caller(&self.claims(token, keys)?)?;
                let mut remembered = remembered();
                if remembered.len() >= REMEMBERED {
                    remembered.clear();
                }
                remembered.entry(print).or_insert(checked).clone()
            }
        };
        if SystemTime::now() >= expires {
            return Err(TokenError::Expired);
        }
        let text = token.to_owned();
        Ok(Identity {
            requester,
            token: Some(Arc::new(CallerToken { text, expires })),
        })
    }

    /// The claims of a token that one of `keys` signed, for this gateway.
    fn claims(&self, token: &str, keys: &[Key]) -> Result<Claims, TokenError> {
        let header = header(token)?;
        let validation = Validation {
            algorithms: vec![header.alg],
            ..self.validation.clone()
        };
        let named = || keys.iter().filter(|key| header.kid.is_none() || key.id == header.kid);
        let verdicts = named()
            .filter(|key| key.fits(&header))
            .map(|key| jsonwebtoken::decode(token, &key.public, &validation));
        let mut verdicts = verdicts.map(|verdict| {
            verdict
                .map(|read| read.claims)
                .map_err(|error| TokenError::of(error.kind()))
        });
        let unsigned = if header.kid.is_some() && named().next().is_some() {
            TokenError::Signature
        } else {
            TokenError::UnknownKey
        };
        verdicts
            .find(|verdict| !matches!(verdict, Err(TokenError::Signature)))
            .unwrap_or(Err(unsigned))
    }

    fn caller(&self, claims: &Claims) -> Result<Verified, TokenError> {
        let expires = claims
            .get("exp")
            .and_then(serde_json::Value::as_f64)
            .ok_or(TokenError::Claims)?;
        let principal = self.names.principal(claims)?;
        Ok(Verified {
            requester: Arc::new(Requester {
                principal,
                ..self.defaults.clone()
            }),
            expires: SystemTime::UNIX_EPOCH + Duration::from_secs_f64(expires.clamp(0.0, LATEST_EXPIRY)),
        })
    }
}

/// `none` is not an [`Algorithm`], so an unsigned token ends here, as one that is signed with a secret does.
fn header(token: &str) -> Result<Header, TokenError> {
    let header = jsonwebtoken::decode_header(token).ok();
    header
        .filter(|header| !AlgorithmFamily::Hmac.algorithms().contains(&header.alg))
        .ok_or(TokenError::Malformed)
}

impl TokenError {
    fn of(kind: &ErrorKind) -> Self {
        match kind {
            ErrorKind::InvalidIssuer => Self::Issuer,
            ErrorKind::InvalidAudience => Self::Audience,
            ErrorKind::ExpiredSignature => Self::Expired,
            ErrorKind::ImmatureSignature => Self::Early,
            ErrorKind::MissingRequiredClaim(_) | ErrorKind::InvalidClaimFormat(_) | ErrorKind::Json(_) => Self::Claims,
            _ => Self::Signature,
        }
    }
}

impl Display for TokenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Malformed => "The token is not a JWT that is signed with RSA, ES256, ES384 or EdDSA",
            Self::NoKeys => "The gateway cannot get the issuer's keys; its log says why",
            Self::UnknownKey => "The token is not signed with a key that the issuer lists",
            Self::Signature => "The token's signature is not valid",
            Self::Issuer => "The token is from another issuer",
            Self::Audience => "The token's audience is not this gateway's resource URL, or one that METAMCP_AUTH_AUDIENCE names in its place",
            Self::Expired => "The token has expired",
            Self::Early => "The token is not valid yet",
            Self::Claims => "The token lacks iss, aud or exp, or has a claim of the wrong type",
            Self::Principal => "The token lacks sub, or the claim that METAMCP_AUTH_PRINCIPAL_CLAIM names in its place",
            Self::GroupsLeftOut => {
                "The token's groups did not fit in it, so policy cannot be asked; have the issuer send fewer groups, or roles"
            }
            Self::Bound => "The token is bound to a key, and the gateway takes only bearer tokens",
        })
    }
}
