//! OAuth as a client of a remote server. Only `login` involves a person; a call uses and refreshes what that stored.

mod browser;
mod login;
mod store;
mod tokens;

use rmcp::transport::auth::{AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationMetadataResolution};
use url::Url;

pub use self::browser::open_browser;
pub use self::login::{Options, login};
use self::store::Store;
pub(super) use self::tokens::Tokens;
use crate::config::{Endpoint, Remote, Server};
use crate::error::{Error, Result};
use crate::web::{self, root_cause};

/// Whether `login` has stored tokens for `server`. It asks nobody whether they still work.
pub fn is_logged_in(server: &Server) -> Result<bool> {
    Ok(Store::new(&server.name, &remote(server)?.url)?.read()?.is_some())
}

/// Deletes the tokens of `server`, and says whether there were any.
pub async fn logout(server: &Server) -> Result<bool> {
    Store::new(&server.name, &remote(server)?.url)?.lock().await?.delete()
}

fn remote(server: &Server) -> Result<&Remote> {
    match &server.endpoint {
        Endpoint::Remote(remote) => Ok(remote),
        Endpoint::Local(_) => {
            Err(Error::new(format!("`{}` is a local server, so it has no OAuth tokens", server.name))
                .help("give it its credentials under `env`"))
        }
    }
}

/// Finds the authorization server of the server at `url`, which gave `challenge` with a 401.
async fn discover(
    url: &Url,
    challenge: Option<&str>,
    private_issuer: bool,
) -> Result<(AuthorizationManager, AuthorizationMetadataResolution)> {
    // The server chooses these addresses, so rmcp keeps them out of the user's own network unless the user allows it.
    let manager = match private_issuer {
        true => AuthorizationManager::new_allowing_private_addresses(url.clone()).await,
        false => AuthorizationManager::new(url.clone()).await,
    };
    let mut manager = manager.map_err(explain)?;
    let found = manager.resolve_metadata_from_challenge(challenge).await.map_err(|error| match error {
        AuthError::DiscoveryRequestFailed { .. } | AuthError::AuthorizationServersUnavailable { .. }
            if !private_issuer =>
        {
            explain(error).help("check that it is up; if it is on a private network, sign in with --private-issuer")
        }
        _ => explain(error),
    })?;
    let metadata = &found.metadata;
    let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint];
    for endpoint in endpoints.into_iter().chain(&metadata.registration_endpoint) {
        require_tls(&Url::parse(endpoint).map_err(|cause| Error::new(cause).at(endpoint))?)?;
    }
    manager.set_metadata(metadata.clone());
    Ok((manager, found))
}

/// An issuer of 2025-03-26 may publish no metadata, and so no name.
fn issuer(metadata: &AuthorizationMetadata) -> String {
    metadata.issuer.as_ref().unwrap_or(&metadata.token_endpoint).clone()
}

/// Credentials cross no network in the clear, and a browser is never given a `file:` or `javascript:` URL.
fn require_tls(url: &Url) -> Result<()> {
    if web::is_secure(url) {
        return Ok(());
    }
    let place = format!("{}://{}", url.scheme(), url.host_str().unwrap_or_default());
    Err(Error::new(format!("OAuth needs HTTPS, and {place} is not that")).help("only loopback may use plain HTTP"))
}

fn explain(error: AuthError) -> Error {
    match &error {
        AuthError::DiscoveryRequestFailed { .. } => Error::new(format!("{error}: {}", root_cause(&error))),
        _ => Error::new(error),
    }
}
