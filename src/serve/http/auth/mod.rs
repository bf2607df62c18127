//! Who is calling. There is one way to tell at a time, or the weaker would decide who gets in.
//!
//! No message quotes a token or a part of one. Only an OAuth token leaves this module, in order to be exchanged.

mod claims;
mod issuer;
mod jwt;
mod oauth;
mod token;

use std::sync::Arc;

use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

pub use self::jwt::Identity;
use self::oauth::ResourceServer;
use self::token::{Fingerprint, fingerprint, variable};
use super::headers::header;
use super::reply::Rejection;
use crate::core::error::{Error, Result};
use crate::policy::Requester;
use crate::secrets::SecretProvider;

pub const HOW_TO_SET: &str = "set METAMCP_HTTP_BEARER_TOKEN, or METAMCP_RESOURCE_URL and METAMCP_AUTH_ISSUER for OAuth";

const SHARED_TOKEN: &str = "METAMCP_HTTP_BEARER_TOKEN";
const GUESSABLE_BELOW: usize = 16;

pub enum Auth {
    Open(Arc<Requester>),
    Shared {
        digest: Fingerprint,
        requester: Arc<Requester>,
    },
    Jwt(Box<ResourceServer>),
}

impl Auth {
    /// `requester` is who calls, unless an OAuth token says.
    pub fn new(secrets: &dyn SecretProvider, requester: Requester) -> Result<Self> {
        let token = variable(secrets, SHARED_TOKEN)?;
        if let Some(oauth) = ResourceServer::new(secrets, &requester)? {
            if token.is_some() {
                tracing::warn!("{SHARED_TOKEN} is not accepted, since OAuth is set");
            }
            if !(requester.principal.groups.is_empty() && requester.principal.scopes.is_empty()) {
                tracing::warn!("--group and --scope do nothing, since each caller's token gives them");
            }
            return Ok(Self::Jwt(Box::new(oauth)));
        }
        let Some(token) = token else {
            // `TOKEN=$(cat missing)` must not leave the gateway open.
            let mut names = [SHARED_TOKEN, oauth::RESOURCE, oauth::ISSUER].into_iter();
            return match names.find(|name| matches!(secrets.get(name), Ok(Some(_)))) {
                Some(name) => Err(Error::new(format!("{name} is set, but empty")).help("give it a value, or unset it")),
                None => Ok(Self::Open(Arc::new(requester))),
            };
        };
        let remedy = "`openssl rand -hex 32` makes a good one";
        if !token.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err(Error::new(format!("{SHARED_TOKEN} has a character that a header cannot carry")).help(remedy));
        }
        if token.len() < GUESSABLE_BELOW {
            tracing::warn!("{SHARED_TOKEN} is short enough to guess; {remedy}");
        }
        Ok(Self::Shared {
            digest: fingerprint(&token),
            requester: Arc::new(requester),
        })
    }

    pub async fn identify(&self, headers: &HeaderMap) -> Result<Identity, Rejection> {
        let without_token = |requester: &Arc<Requester>| Identity {
            requester: requester.clone(),
            token: None,
        };
        match self {
            Self::Open(requester) => Ok(without_token(requester)),
            Self::Shared { digest, requester } => {
                // A platform in front may use `Authorization` for a token of its own.
                let offered = [bearer(headers), header(headers, "x-metamcp-token")];
                if offered
                    .iter()
                    .flatten()
                    .any(|token| fingerprint(token).ct_eq(digest).into())
                {
                    return Ok(without_token(requester));
                }
                let (challenge, message) = match offered {
                    [None, None] => (
                        r#"Bearer realm="metamcp""#,
                        "Send the gateway's token as Authorization: Bearer.",
                    ),
                    _ => (
                        r#"Bearer realm="metamcp", error="invalid_token""#,
                        "The token is not the gateway's.",
                    ),
                };
                Err(Rejection::new(StatusCode::UNAUTHORIZED, message).with(WWW_AUTHENTICATE, challenge))
            }
            Self::Jwt(oauth) => oauth.identify(bearer(headers)).await,
        }
    }

    /// The RFC 9728 document, if `path` is its place.
    pub fn metadata_at(&self, path: &str) -> Option<String> {
        self.oauth()?.metadata_at(path)
    }

    /// The name by which clients know the gateway, if the set-up gives it.
    pub fn public_host(&self) -> Option<&str> {
        self.oauth()?.host()
    }

    fn oauth(&self) -> Option<&ResourceServer> {
        if let Self::Jwt(oauth) = self { Some(oauth) } else { None }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header(headers, AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
