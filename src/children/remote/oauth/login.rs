//! The authorization code flow with PKCE, from the server's challenge to the stored grant.

use std::path::PathBuf;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use rmcp::transport::auth::{AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession};
use serde::Serialize;
use serde_json::json;
use url::Url;

use super::browser::Callback;
use super::common::{explain, issuer, require_tls};
use super::discovery::Discovery;
use super::remote;
use super::store::{Grant, Store};
use crate::children::remote::mirror;
use crate::children::remote::peer::{self, Outgoing, Peer};
use crate::config::{Remote, Server};
use crate::core::error::{Error, Result};
use crate::secrets::Masker;

const CHALLENGE_LIMIT: Duration = Duration::from_secs(30);
const OFFLINE_ACCESS: &str = "offline_access";

pub struct Options {
    /// By default, a free port on 127.0.0.1.
    pub redirect_uri: Option<Url>,
    /// Whether the issuer may be at a private address.
    pub private_issuer: bool,
}

#[derive(Serialize)]
pub struct SignedIn {
    pub server: String,
    pub issuer: String,
    pub scopes: Vec<String>,
    pub file: PathBuf,
}

/// Signs in to `server`. `show` is given the page that the user must visit.
pub async fn login(server: &Server, options: Options, masker: &Masker, show: impl FnOnce(&Url)) -> Result<SignedIn> {
    let remote = remote(server)?;
    let oauth = remote.oauth.as_ref().ok_or_else(|| {
        Error::new(format!("`{}` does not use OAuth", server.name)).help(r#"add "oauth": true to its entry"#)
    })?;
    require_tls(&remote.url)?;
    let store = Store::new(&server.name, &remote.url)?;
    let private_issuer = options.private_issuer;
    let callback = Callback::listen(options.redirect_uri).await?;

    let challenge = challenge(remote).await?;
    let trusted = oauth.issuer.as_deref();
    let discovery = Discovery {
        server: &remote.url,
        challenge: challenge.as_deref(),
        private_issuer,
        trusted,
    };
    let (mut manager, found) = discovery.run().await?;
    if challenge.is_none() && !found.source.is_discovered() {
        return Err(Error::new(format!(
            "`{}` asks for no sign-in, and publishes no OAuth metadata",
            server.name
        ))
        .help("check its `url`, or remove `oauth` from its entry"));
    }
    let issuer = issuer(&found.metadata);
    if found.source.is_discovered() && found.metadata.code_challenge_methods_supported.is_none() {
        let error =
            format!("the metadata of {issuer} has no `code_challenge_methods_supported`, so it may ignore PKCE");
        return Err(Error::new(error).help("have its owner list S256 there, or give the entry a token in `headers`"));
    }
    let earlier = store.read().ok().flatten();
    if let Some(earlier) = &earlier
        && earlier.issuer != issuer
        && oauth.client_id.as_ref() == Some(&earlier.client_id)
    {
        return Err(Error::new(format!(
            "`oauthClientId` belongs to {}, and the server now names {issuer}",
            earlier.issuer
        ))
        .help(format!(
            "register a client there; or, if it is the same one, run `metamcp logout {}`",
            server.name
        )));
    }

    let earlier = earlier.filter(|earlier| earlier.issuer == issuer);
    let mut request = AuthorizationRequest::new(callback.uri.as_str()).with_initial_scope_selection();
    request.scopes = scopes(oauth.scope.as_deref(), earlier, &manager, &found.metadata).await;
    request.client_id.clone_from(&oauth.client_id);
    request.client_secret.clone_from(&oauth.client_secret);
    request.client_metadata_url.clone_from(&oauth.client_metadata_url);
    register(&mut request, &mut manager, &found.metadata).await?;
    let client_secret = if oauth.client_id.is_none() {
        request.client_secret.clone()
    } else {
        None
    };
    if let Some(secret) = &client_secret {
        masker.learn(secret);
    }
    let session = AuthorizationSession::new(manager, request)
        .await
        .map_err(|(_, error)| explain(error))?;

    let page = Url::parse(&session.auth_url).map_err(Error::new)?;
    show(&page);
    let answer = callback.wait(&page, &issuer).await?;
    let tokens = session.handle_callback_url(answer.as_str()).await.map_err(explain)?;

    let (client_id, _) = session.get_credentials().await.map_err(explain)?;
    let scopes = session.auth_manager.get_current_scopes().await;
    let grant = Grant {
        issuer,
        client_id,
        client_secret,
        scopes,
        challenge,
        private_issuer,
        ..Grant::default()
    };
    let grant = grant.with_tokens(&tokens)?;
    grant.teach(masker);
    store.lock().await?.write(&grant)?;
    Ok(SignedIn {
        server: server.name.clone(),
        issuer: grant.issuer,
        scopes: grant.scopes,
        file: store.path,
    })
}

/// What the server says to a request with no token, if it answers 401.
async fn challenge(remote: &Remote) -> Result<Option<String>> {
    let message = json!({"jsonrpc": "2.0", "id": 0, "method": "server/discover", "params": {}});
    let request = if remote.sse {
        Outgoing::get(HeaderMap::new())
    } else {
        Outgoing::post(mirror::standard("server/discover"), message.to_string())
    };
    let response = tokio::time::timeout(CHALLENGE_LIMIT, Peer::new(remote, None)?.follow(&request, None)).await;
    let response = response
        .map_err(|_| "it does not answer".to_owned())
        .and_then(|sent| sent.map_err(|fault| fault.words()));
    let response = response.map_err(|why| Error::new(format!("cannot reach the server: {why}")))?;
    Ok((response.status() == StatusCode::UNAUTHORIZED).then(|| peer::challenge(&response).unwrap_or_default()))
}

/// `oauthScope` if it is set. Otherwise what the server asks for, with what was granted or found missing earlier.
async fn scopes(
    fixed: Option<&str>,
    earlier: Option<Grant>,
    manager: &AuthorizationManager,
    metadata: &AuthorizationMetadata,
) -> Vec<String> {
    let Grant {
        scopes: granted,
        missing_scopes,
        ..
    } = earlier.unwrap_or_default();
    let mut scopes = match fixed {
        Some(fixed) => fixed.split_whitespace().map(str::to_owned).collect(),
        None => [manager.select_initial_scopes(&[]).await, granted, missing_scopes].concat(),
    };
    // rmcp adds this to the request itself, but only after the client has been registered with these scopes.
    if !scopes.is_empty()
        && metadata
            .scopes_supported
            .iter()
            .flatten()
            .any(|scope| scope == OFFLINE_ACCESS)
    {
        scopes.push(OFFLINE_ACCESS.to_owned());
    }
    let mut seen = std::collections::HashSet::new();
    scopes.retain(|scope| seen.insert(scope.clone()));
    scopes
}

/// Registers a client, unless `request` names one that was registered beforehand or a document that the issuer reads.
///
/// rmcp would do this too, but keeps to itself the secret that a refresh needs.
async fn register(
    request: &mut AuthorizationRequest,
    manager: &mut AuthorizationManager,
    metadata: &AuthorizationMetadata,
) -> Result<()> {
    let reads_documents = metadata.additional_fields.get("client_id_metadata_document_supported") == Some(&json!(true));
    if request.client_id.is_some() || reads_documents && request.client_metadata_url.is_some() {
        return Ok(());
    }
    let scopes: Vec<_> = request.scopes.iter().map(String::as_str).collect();
    let client = manager
        .register_client("metamcp", &request.redirect_uri, &scopes)
        .await
        .map_err(|error| {
            explain(error).help("register a client with the issuer, set `oauthClientId`, and pass its --redirect-uri")
        })?;
    request.client_id = Some(client.client_id);
    request.client_secret = client.client_secret;
    Ok(())
}
