//! The gateway as an OAuth resource server: its set-up, its RFC 9728 metadata and its RFC 6750 challenges.

use std::collections::BTreeSet;

use http::StatusCode;
use http::header::WWW_AUTHENTICATE;
use serde_json::json;
use url::{Position, Url};

use super::claims::ClaimNames;
use super::issuer::{self, Issuer};
use super::jwt::{Expected, Identity};
use super::token::{TokenError, variable};
use crate::core::error::{Error, Result};
use crate::policy::Requester;
use crate::secrets::SecretProvider;
use crate::serve::http::reply::Rejection;

pub const RESOURCE: &str = "METAMCP_RESOURCE_URL";
pub const ISSUER: &str = "METAMCP_AUTH_ISSUER";
const JWKS_URI: &str = "METAMCP_AUTH_JWKS_URI";
const REQUIRED_SCOPES: &str = "METAMCP_AUTH_REQUIRED_SCOPES";
const SUPPORTED_SCOPES: &str = "METAMCP_AUTH_SUPPORTED_SCOPES";
const AUDIENCE: &str = "METAMCP_AUTH_AUDIENCE";
const GROUPS_CLAIM: &str = "METAMCP_AUTH_GROUPS_CLAIM";
const PRINCIPAL_CLAIM: &str = "METAMCP_AUTH_PRINCIPAL_CLAIM";

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

pub struct ResourceServer {
    issuer: Issuer,
    expected: Expected,
    required: BTreeSet<String>,
    /// What a client should ask for: the required scopes and the supported ones.
    offered: BTreeSet<String>,
    metadata: String,
    metadata_url: Url,
}

impl ResourceServer {
    /// `None` if no part of OAuth is set. `defaults` gives all of a caller but the principal.
    pub fn new(secrets: &dyn SecretProvider, defaults: &Requester) -> Result<Option<Self>> {
        let names = [
            RESOURCE,
            ISSUER,
            JWKS_URI,
            REQUIRED_SCOPES,
            SUPPORTED_SCOPES,
            AUDIENCE,
            GROUPS_CLAIM,
            PRINCIPAL_CLAIM,
        ];
        let values = names.map(|name| variable(secrets, name));
        if values.iter().all(|value| *value == Ok(None)) {
            return Ok(None);
        }
        let [resource, issuer, jwks, required, supported, audience, groups, principal] = values;
        let (resource, issuer) = match (resource?, issuer?) {
            (Some(resource), Some(issuer)) => (resource, issuer),
            (resource, _) => {
                let missing = if resource.is_none() { RESOURCE } else { ISSUER };
                let help = format!("OAuth needs {RESOURCE}, the gateway's public URL, and {ISSUER}");
                return Err(Error::new(format!("OAuth is half set up: {missing} is not set")).help(help));
            }
        };
        let url = identifier(&resource).map_err(|error| error.at(RESOURCE))?;
        let issuer_url = identifier(&issuer).map_err(|error| error.at(ISSUER))?;
        let jwks = jwks?
            .map(|jwks| issuer::secure_url(&jwks).map_err(|error| error.at(JWKS_URI)))
            .transpose()?;
        let required = scopes(required?).map_err(|error| error.at(REQUIRED_SCOPES))?;
        let offered = &scopes(supported?).map_err(|error| error.at(SUPPORTED_SCOPES))? | &required;
        let audience = audience?.unwrap_or_default();
        let mut audiences: Vec<_> = listed(&audience).collect();
        if audiences.is_empty() {
            // Clients ask for the URL in its normal form, in which `https://host` has a closing slash.
            audiences = vec![&resource, url.as_str()];
        }
        let claims = ClaimNames {
            principal: principal?.unwrap_or_else(|| "sub".to_owned()),
            groups: groups?.unwrap_or_else(|| "groups".to_owned()),
        };

        let mut metadata = serde_json::Map::new();
        metadata.insert("resource".to_owned(), json!(resource));
        metadata.insert("authorization_servers".to_owned(), json!([issuer]));
        metadata.insert("bearer_methods_supported".to_owned(), json!(["header"]));
        if !offered.is_empty() {
            metadata.insert("scopes_supported".to_owned(), json!(offered));
        }
        Ok(Some(Self {
            expected: Expected::new(&issuer, &audiences, claims, defaults.clone()),
            issuer: Issuer::follow(issuer, issuer_url, jwks)?,
            required,
            offered,
            metadata: json!(metadata).to_string(),
            metadata_url: issuer::well_known(&url, WELL_KNOWN),
        }))
    }

    pub async fn identify(&self, token: Option<&str>) -> Result<Identity, Rejection> {
        let Some(token) = token else {
            let message = "Sign in, and send the access token as Authorization: Bearer";
            return Err(self.challenge(StatusCode::UNAUTHORIZED, None, message, &self.offered));
        };
        let identity = self.verify(token).await.map_err(|flaw| match flaw {
            TokenError::NoKeys => Rejection::later(format!("{flaw}. Nothing was sent.")),
            _ => self.challenge(
                StatusCode::UNAUTHORIZED,
                Some("invalid_token"),
                &flaw.to_string(),
                &self.offered,
            ),
        })?;
        if !self.required.is_subset(&identity.requester.principal.scopes) {
            let message = "The token lacks a scope that the gateway requires";
            return Err(self.challenge(
                StatusCode::FORBIDDEN,
                Some("insufficient_scope"),
                message,
                &self.required,
            ));
        }
        Ok(identity)
    }

    async fn verify(&self, token: &str) -> Result<Identity, TokenError> {
        match self.expected.verify(token, self.issuer.keys().as_deref()) {
            Err(TokenError::NoKeys | TokenError::UnknownKey) => {
                let reached = self.issuer.look_again().await;
                match self.expected.verify(token, self.issuer.keys().as_deref()) {
                    // The token may be sound, so its holder is not sent to sign in again.
                    Err(TokenError::UnknownKey) if !reached => Err(TokenError::NoKeys),
                    verdict => verdict,
                }
            }
            verdict => verdict,
        }
    }

    /// No value here can hold a quote: `message` is ours, scopes are checked, and a URL's path escapes it.
    fn challenge(
        &self,
        status: StatusCode,
        error: Option<&str>,
        message: &str,
        scopes: &BTreeSet<String>,
    ) -> Rejection {
        let scope = scopes.iter().map(String::as_str).collect::<Vec<_>>().join(" ");
        let fields = [
            ("error", error),
            ("error_description", error.and(Some(message))),
            ("scope", Some(scope.as_str()).filter(|scope| !scope.is_empty())),
            ("resource_metadata", Some(self.metadata_url.as_str())),
        ];
        let fields: Vec<_> = fields
            .iter()
            .filter_map(|(name, value)| Some(format!(r#"{name}="{}""#, (*value)?)))
            .collect();
        Rejection::new(status, format!("{message}.")).with(WWW_AUTHENTICATE, &format!("Bearer {}", fields.join(", ")))
    }

    /// Clients look under the resource's path, and then at the root.
    pub fn metadata_at(&self, path: &str) -> Option<String> {
        [self.metadata_url.path(), WELL_KNOWN]
            .contains(&path)
            .then(|| self.metadata.clone())
    }

    pub fn host(&self) -> Option<&str> {
        self.metadata_url.host_str()
    }
}

/// The URL that names a resource or an issuer.
fn identifier(text: &str) -> Result<Url> {
    let url = issuer::secure_url(text)?;
    if !url[Position::AfterPath..].is_empty() || text.contains(['"', '@']) {
        return Err(Error::new("it has a query, a fragment, a user or a quote").help("remove that part"));
    }
    Ok(url)
}

fn listed(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c.is_whitespace())
        .filter(|item| !item.is_empty())
}

fn scopes(list: Option<String>) -> Result<BTreeSet<String>> {
    let list = list.unwrap_or_default();
    let checked = |scope: &str| {
        if scope
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
        {
            Ok(scope.to_owned())
        } else {
            Err(Error::new(format!("`{scope}` is not a scope"))
                .help("separate them by spaces or commas, with no quotes"))
        }
    };
    listed(&list).map(checked).collect()
}
