//! What signing in and refreshing have in common.

use rmcp::transport::auth::{AuthError, AuthorizationMetadata};
use url::Url;

use crate::core::error::{Error, Result};
use crate::web::{self, root_cause};

/// An issuer of 2025-03-26 may publish no metadata, and so no name.
pub fn issuer(metadata: &AuthorizationMetadata) -> String {
    metadata.issuer.as_ref().unwrap_or(&metadata.token_endpoint).clone()
}

/// Credentials cross no network in the clear, and a browser is never given a `file:` or `javascript:` URL.
pub fn require_tls(url: &Url) -> Result<()> {
    if web::is_secure(url) {
        return Ok(());
    }
    let place = format!("{}://{}", url.scheme(), url.host_str().unwrap_or_default());
    Err(Error::new(format!("OAuth needs HTTPS, and {place} is not that")).help("only loopback may use plain HTTP"))
}

pub fn explain(error: AuthError) -> Error {
    match &error {
        AuthError::DiscoveryRequestFailed { .. } => Error::new(format!("{error}: {}", root_cause(&error))),
        _ => Error::new(error),
    }
}
