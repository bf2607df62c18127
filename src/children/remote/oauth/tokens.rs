//! A server's access token, kept fresh.
//!
//! An issuer may take a second use of a rotating refresh token for theft, and revoke everything. So a refresh holds a
//! file lock, and first looks whether another gateway has already done it.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rmcp::transport::auth::{
    AuthError, CredentialStore, InMemoryCredentialStore, OAuthClientConfig, StoredCredentials, WWWAuthenticateParams,
};
use serde_json::json;
use tokio::sync::Mutex;
use url::Url;

use super::common::{explain, issuer};
use super::discovery::Discovery;
use super::store::{Grant, Store};
use crate::children::link::Fault;
use crate::config::Remote;
use crate::core::error::{Error, Result};
use crate::core::json::JsonBuf;
use crate::secrets::Masker;

/// How long a stop waits for a refresh.
const SETTLE_LIMIT: Duration = Duration::from_secs(10);

pub struct Tokens {
    server: String,
    url: Url,
    /// The id and secret of the config's own client.
    client: Option<(String, String)>,
    has_fixed_scopes: bool,
    trusted_issuer: Option<String>,
    store: Store,
    masker: Masker,
    /// This process's queue for the file lock, each wait for which takes a thread. It holds the last failed refresh.
    turn: Arc<Mutex<Option<(Instant, Fault)>>>,
}

impl Tokens {
    /// `None` for a server that does not use OAuth.
    pub fn new(server: &str, remote: &Remote, masker: &Masker) -> Result<Option<Self>> {
        let Some(oauth) = &remote.oauth else { return Ok(None) };
        Ok(Some(Self {
            server: server.to_owned(),
            url: remote.url.clone(),
            client: oauth.client_id.clone().zip(oauth.client_secret.clone()),
            has_fixed_scopes: oauth.scope.is_some(),
            trusted_issuer: oauth.issuer.clone(),
            store: Store::new(server, &remote.url)?,
            masker: masker.clone(),
            turn: Arc::default(),
        }))
    }

    pub fn needs_login(&self, why: impl Display) -> Fault {
        Fault::Unauthorized(format!("{why}; run `metamcp login {}` in a terminal", self.server))
    }

    /// The file is read for every request, so that a login or a logout reaches running gateways at once.
    fn read(&self) -> Result<Grant, Fault> {
        let grant = self.store.read().map_err(|error| self.needs_login(error))?;
        grant
            .inspect(|grant| grant.teach(&self.masker))
            .ok_or_else(|| self.needs_login("nobody is signed in to it"))
    }

    pub async fn current(self: &Arc<Self>) -> Result<Grant, Fault> {
        let grant = self.read()?;
        // If the issuer is down, the old token may still have some seconds to live.
        if grant.is_due() {
            self.renew(grant).await.or_else(|_| self.read())
        } else {
            Ok(grant)
        }
    }

    /// A grant that is newer than `stale`.
    pub async fn renew(self: &Arc<Self>, stale: Grant) -> Result<Grant, Fault> {
        let asked_at = Instant::now();
        let tokens = self.clone();
        let mut turn = self.turn.clone().lock_owned().await;
        // Those who queued behind a refresh share its failure, or each would wait for all the tries before its own.
        if let Some((_, fault)) = turn.as_ref().filter(|(failed_at, _)| *failed_at > asked_at) {
            return Err(fault.clone());
        }
        // A task of its own, so that a caller who stops waiting does not lose the rotated token.
        let renewing = tokio::spawn(async move {
            tokens
                .renew_under_lock(stale)
                .await
                .inspect_err(|fault| *turn = Some((Instant::now(), fault.clone())))
        });
        renewing.await.map_err(unrefreshed)?
    }

    async fn renew_under_lock(&self, stale: Grant) -> Result<Grant, Fault> {
        let locked = self.store.lock().await.map_err(unrefreshed)?;
        let stored = self.read()?;
        if (&stored.access_token, stored.refresh_at) != (&stale.access_token, stale.refresh_at) {
            return Ok(stored);
        }
        let Some(fresh) = self.refresh(&stored).await.map_err(unrefreshed)? else {
            locked
                .write(&Grant {
                    refresh_token: None,
                    ..stored
                })
                .map_err(unrefreshed)?;
            return Err(self.needs_login("the sign-in has expired"));
        };
        fresh.teach(&self.masker);
        locked.write(&fresh).map_err(unrefreshed)?;
        tracing::info!("the token of server `{}` was refreshed", self.server);
        Ok(fresh)
    }

    /// `None` if only a new login can help.
    async fn refresh(&self, grant: &Grant) -> Result<Option<Grant>> {
        let Some(refresh_token) = &grant.refresh_token else {
            return Ok(None);
        };
        let challenge = grant.challenge.as_deref();
        let trusted = self.trusted_issuer.as_deref();
        let discovery = Discovery {
            server: &self.url,
            challenge,
            private_issuer: grant.private_issuer,
            trusted,
        };
        let (mut manager, found) = discovery.run().await?;
        if issuer(&found.metadata) != grant.issuer {
            let error = Error::new(format!("the server no longer names {} as its issuer", grant.issuer));
            return Err(error.help(format!("run `metamcp login {}` in a terminal", self.server)));
        }
        let tokens = json!({"token_type": "bearer", "access_token": "", "refresh_token": refresh_token});
        let tokens = serde_json::from_value(tokens).map_err(Error::new)?;
        let credentials = StoredCredentials::new(grant.client_id.clone(), Some(tokens), grant.scopes.clone(), None);
        let memory = InMemoryCredentialStore::new();
        memory
            .save(credentials.with_issuer(Some(grant.issuer.clone())))
            .await
            .map_err(explain)?;
        manager.set_credential_store(memory);
        // rmcp wants a redirect URI, which a refresh does not use.
        let mut client = OAuthClientConfig::new(&grant.client_id, self.url.as_str());
        let configured = self.client.clone().filter(|(id, _)| *id == grant.client_id);
        client.client_secret = configured
            .map(|(_, secret)| secret)
            .or_else(|| grant.client_secret.clone());
        manager.configure_client(client).map_err(explain)?;
        match manager.refresh_token().await {
            Ok(response) => grant.clone().with_tokens(&response).map(Some),
            Err(AuthError::TokenRefreshRejected(_)) => Ok(None),
            Err(error) => Err(explain(error).help(format!("if this lasts, run `metamcp login {}`", self.server))),
        }
    }

    /// If a 403's `challenge` says that the token lacks a scope: notes it for the next login, and gives the refusal.
    pub async fn step_up(&self, challenge: &str) -> Option<Fault> {
        let challenge = WWWAuthenticateParams::parse(challenge, &self.url);
        let scope = challenge
            .scope
            .as_deref()
            .filter(|_| challenge.is_insufficient_scope())?;
        let _turn = self.turn.lock().await;
        if let (Ok(locked), Ok(grant)) = (self.store.lock().await, self.read()) {
            let mut missing_scopes = grant.missing_scopes.clone();
            let named = scope.split_whitespace().map(str::to_owned);
            missing_scopes.extend(named.filter(|scope| !grant.missing_scopes.contains(scope)));
            let _ = locked.write(&Grant {
                missing_scopes,
                ..grant
            });
        }
        let first = if self.has_fixed_scopes {
            ", which `oauthScope` must name"
        } else {
            ""
        };
        let words = self.needs_login(format!("it needs the scope `{scope}`{first}")).words();
        Some(Fault::Refused(JsonBuf::of(&words)))
    }

    pub async fn settle(&self) {
        if tokio::time::timeout(SETTLE_LIMIT, self.turn.lock()).await.is_err() {
            tracing::warn!(
                "a token refresh is cut off, so `metamcp login {}` may be needed",
                self.server
            );
        }
    }
}

fn unrefreshed(why: impl Display) -> Fault {
    Fault::NotSent(format!("its token could not be refreshed: {why}"))
}
