//! Finding a server's authorization server.

use std::sync::Arc;

use rmcp::transport::auth::{AuthError, AuthorizationManager, AuthorizationMetadataResolution as Found};
use url::Url;

use super::client::Client;
use super::common::{explain, require_tls};
use crate::core::error::{Error, Result};

/// How the issuer of one server is found.
pub struct Discovery<'a> {
    pub server: &'a Url,
    /// What the server said with a 401.
    pub challenge: Option<&'a str>,
    pub private_issuer: bool,
    /// The entry's `oauthIssuer`.
    pub trusted: Option<&'a str>,
}

impl Discovery<'_> {
    /// A manager that knows the issuer, and what was found of it.
    pub async fn run(&self) -> Result<(AuthorizationManager, Found)> {
        let mut manager = self.manager(self.server).await?;
        let mut found = manager.resolve_metadata_from_challenge(self.challenge).await;
        // rmcp takes an issuer at a literal private address only with its own client.
        if self.private_issuer && matches!(found, Err(AuthError::AuthorizationServersUnavailable { .. })) {
            manager =
                self.expecting(AuthorizationManager::new_allowing_private_addresses(self.server.clone()).await)?;
            found = manager.resolve_metadata_from_challenge(self.challenge).await;
        }
        let found = match (found, self.trusted) {
            (
                Err(AuthError::AuthorizationServerMismatch { .. } | AuthError::AuthorizationServerMissingIssuer { .. }),
                Some(trusted),
            ) => self.ask(trusted).await?,
            (found, _) => found.map_err(|error| self.explain(error))?,
        };
        let metadata = &found.metadata;
        let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint];
        for endpoint in endpoints.into_iter().chain(&metadata.registration_endpoint) {
            require_tls(&Url::parse(endpoint).map_err(|cause| Error::new(cause).at(endpoint))?)?;
        }
        manager.set_metadata(metadata.clone());
        Ok((manager, found))
    }

    /// The metadata that the `trusted` issuer publishes itself. Anyone can write its name beside endpoints of their own.
    async fn ask(&self, trusted: &str) -> Result<Found> {
        let url = Url::parse(trusted)
            .map_err(|cause| Error::new(cause).at("`oauthIssuer`").help("write the issuer's URL"))?;
        require_tls(&url)?;
        self.manager(&url).await?.resolve_metadata().await.map_err(|error| {
            let place = format!("`oauthIssuer` is {trusted}, and no metadata of that issuer was found there");
            explain(error)
                .at(place)
                .help("give the issuer exactly as its own metadata does")
        })
    }

    async fn manager(&self, url: &Url) -> Result<AuthorizationManager> {
        let client = Arc::new(Client::new(url, self.private_issuer)?);
        self.expecting(AuthorizationManager::new_with_oauth_http_client(url.clone(), client).await)
    }

    fn expecting(&self, manager: Result<AuthorizationManager, AuthError>) -> Result<AuthorizationManager> {
        let mut manager = manager.map_err(explain)?;
        self.trusted
            .into_iter()
            .try_for_each(|issuer| manager.set_expected_issuer(issuer))
            .map_err(explain)?;
        Ok(manager)
    }

    fn explain(&self, error: AuthError) -> Error {
        match error {
            AuthError::AuthorizationServerMismatch {
                expected_issuer: named,
                received_issuer: stated,
            } => Error::new(format!(
                "the server names the issuer {named}, and the metadata there names another, {stated}"
            ))
            .help(r#"give the entry "oauthIssuer": "URL", with the issuer that you trust"#),
            AuthError::DiscoveryRequestFailed { .. } | AuthError::AuthorizationServersUnavailable { .. }
                if !self.private_issuer =>
            {
                explain(error).help("check that it is up; if it is on a private network, sign in with --private-issuer")
            }
            _ => explain(error),
        }
    }
}
