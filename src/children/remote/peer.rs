//! One HTTP request to a remote server. Every way in which it goes out twice, or goes elsewhere, is in this file.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::{Body, Client, Response};
use url::Url;

use super::exchange::TokenExchange;
use super::oauth::Tokens;
use crate::children::link::Fault;
use crate::config::Remote;
use crate::core::error::{Error, Result};
use crate::secrets::CallerToken;
use crate::web::{self, is_certificate_error, root_cause};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Node and uvicorn close an idle connection after 5 s. A call that met that close would end as `outcome_unknown`.
const POOL_IDLE: Duration = Duration::from_secs(4);
const REDIRECTS: usize = 5;

pub struct Peer {
    client: Client,
    /// Where requests go now. It never leaves the configured origin.
    url: Mutex<Url>,
    headers: HeaderMap,
    bearer: Option<Bearer>,
}

/// Where the token in a request's `Authorization` comes from.
pub enum Bearer {
    /// From `metamcp login`, for every caller.
    Stored(Arc<Tokens>),
    Exchanged(Arc<TokenExchange>),
}

pub struct Outgoing<'a> {
    method: Method,
    headers: HeaderMap,
    body: Option<Bytes>,
    /// Whether it does no harm if the server acts on it twice.
    pub repeatable: bool,
    pub sent: Option<&'a AtomicBool>,
    pub caller: Option<&'a Arc<CallerToken>>,
}

impl Outgoing<'_> {
    pub fn post(mut headers: HeaderMap, message: String) -> Self {
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(CONTENT_LENGTH, message.len().into());
        Self {
            body: Some(message.into()),
            ..Self::new(Method::POST, headers)
        }
    }

    pub fn get(mut headers: HeaderMap) -> Self {
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        Self::new(Method::GET, headers)
    }

    pub fn new(method: Method, headers: HeaderMap) -> Self {
        Self {
            method,
            headers,
            body: None,
            repeatable: true,
            sent: None,
            caller: None,
        }
    }

    /// Notes that the server turned the request away without reading it.
    pub fn was_refused_unread(&self) {
        self.sent.inspect(|sent| sent.store(false, Relaxed));
    }
}

impl Peer {
    pub fn new(remote: &Remote, bearer: Option<Bearer>) -> Result<Self> {
        let client = web::with_roots_for(&remote.url, web::client())
            .connect_timeout(CONNECT_LIMIT)
            .pool_idle_timeout(POOL_IDLE);
        let client = client.build().map_err(|error| {
            Error::new(format!("cannot set up TLS: {}", root_cause(&error)))
                .help("install the system's CA certificates, or set SSL_CERT_FILE")
        })?;
        Ok(Self {
            client,
            url: Mutex::new(remote.url.clone()),
            headers: remote.headers.clone(),
            bearer,
        })
    }

    fn url(&self) -> MutexGuard<'_, Url> {
        self.url.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends `request` with the server's credentials. After a 401 it goes once more, if there is a newer token.
    pub async fn send(&self, request: &Outgoing<'_>) -> Result<Response, Fault> {
        let (response, help) = match &self.bearer {
            Some(Bearer::Stored(tokens)) => return self.send_with_stored(request, tokens).await,
            Some(Bearer::Exchanged(exchange)) => (
                self.send_with_exchanged(request, exchange).await?,
                "check the `audience` and `scope` of its `tokenExchange`",
            ),
            None => (
                self.follow(request, None).await?,
                "check its `headers`, or set \"oauth\": true and run `metamcp login`",
            ),
        };
        match response.status() {
            StatusCode::UNAUTHORIZED => Err(Fault::Unauthorized(format!("it answered HTTP 401; {help}"))),
            _ => Ok(response),
        }
    }

    async fn send_with_exchanged(&self, request: &Outgoing<'_>, exchange: &TokenExchange) -> Result<Response, Fault> {
        let token = exchange.token(request.caller, None).await?;
        let response = self.follow(request, Some(&token)).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let renewed = exchange.token(request.caller, Some(&token)).await?;
        self.follow(request, Some(&renewed)).await
    }

    async fn send_with_stored(&self, request: &Outgoing<'_>, tokens: &Arc<Tokens>) -> Result<Response, Fault> {
        let grant = tokens.current().await?;
        let mut response = self.follow(request, Some(&grant.access_token)).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            response = self
                .follow(request, Some(&tokens.renew(grant).await?.access_token))
                .await?;
        }
        match (response.status(), challenge(&response)) {
            (StatusCode::UNAUTHORIZED, _) => Err(tokens.needs_login("it does not accept the stored token")),
            (StatusCode::FORBIDDEN, Some(challenge)) => tokens.step_up(&challenge).await.map_or(Ok(response), Err),
            _ => Ok(response),
        }
    }

    /// Follows redirects within the origin. Where they lead a POST is remembered, so that calls go straight there.
    pub async fn follow(&self, request: &Outgoing<'_>, token: Option<&str>) -> Result<Response, Fault> {
        let mut url = self.url().clone();
        for _ in 0..=REDIRECTS {
            let response = self.once(url, request, token).await?;
            let location = response
                .headers()
                .get(LOCATION)
                .and_then(|location| location.to_str().ok());
            match (response.status().as_u16(), location) {
                (status @ (301 | 302 | 307 | 308), Some(location)) => {
                    url = self.resolve(response.url(), location)?;
                    if request.method == Method::POST && (request.repeatable || matches!(status, 301 | 308)) {
                        self.move_to(url.clone());
                    }
                }
                (401, _) => {
                    request.was_refused_unread();
                    return Ok(response);
                }
                _ => return Ok(response),
            }
            if !request.repeatable {
                return Err(Fault::Lost(
                    "it answered with a redirect, and a call is never sent twice".to_owned(),
                ));
            }
        }
        Err(Fault::Lost(format!(
            "it redirects more than {REDIRECTS} times; check its `url`"
        )))
    }

    /// Makes `url`, from [`Self::resolve`], the place where requests go.
    pub fn move_to(&self, url: Url) {
        *self.url() = url;
    }

    /// Where `reference` leads, unless that would take the credentials to another origin.
    pub fn resolve(&self, base: &Url, reference: &str) -> Result<Url, Fault> {
        let mut url = self.url().clone();
        let next = base
            .join(reference)
            .map_err(|cause| Fault::Lost(format!("it points to a bad URL: {cause}")))?;
        if next.origin() != url.origin() {
            let origin = next.origin().ascii_serialization();
            return Err(Fault::Lost(format!(
                "it points to another origin, {origin}, which is not followed; if you trust that one, put it in `url`"
            )));
        }
        url.set_path(next.path());
        url.set_query(next.query());
        Ok(url)
    }

    async fn once(&self, url: Url, request: &Outgoing<'_>, token: Option<&str>) -> Result<Response, Fault> {
        let origin = url.origin().ascii_serialization();
        let mut headers = request.headers.clone();
        if let Some(mut bearer) = token.and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok()) {
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        let mut sending = self
            .client
            .request(request.method.clone(), url)
            .headers(self.headers.clone())
            .headers(headers);
        let handover = request.body.clone().map(|body| TrackedBody::new(body, request.sent));
        if let Some(handover) = &handover {
            sending = sending.body(handover.body());
        }
        sending.send().await.map_err(|error| {
            let error = error.without_url();
            let cause = root_cause(&error);
            let help = if is_certificate_error(&error) {
                "; for a private CA, set SSL_CERT_FILE"
            } else {
                ""
            };
            Fault::Lost(format!("the connection to {origin} failed: {cause}{help}"))
        })
    }

    /// Waits for a refresh that is under way: its rotated token exists nowhere else.
    pub async fn settle(&self) {
        if let Some(Bearer::Stored(tokens)) = &self.bearer {
            tokens.settle().await;
        }
    }
}

/// A request's body, which either the connection takes or we take back, never both.
///
/// A connection asks for the body only once it is open, after TLS and any proxy. So whether it was taken tells exactly
/// whether the server could have seen it, whatever error or timeout ended the attempt.
struct TrackedBody<'a> {
    body: Arc<Mutex<Option<Bytes>>>,
    sent: Option<&'a AtomicBool>,
}

impl<'a> TrackedBody<'a> {
    fn new(body: Bytes, sent: Option<&'a AtomicBool>) -> Self {
        Self {
            body: Arc::new(Mutex::new(Some(body))),
            sent,
        }
    }

    fn body(&self) -> Body {
        let body = self.body.clone();
        Body::wrap_stream(futures_util::stream::once(async move {
            Self::take(&body).ok_or("the request was withdrawn")
        }))
    }

    fn take(body: &Mutex<Option<Bytes>>) -> Option<Bytes> {
        body.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl Drop for TrackedBody<'_> {
    fn drop(&mut self) {
        if Self::take(&self.body).is_none() {
            self.sent.inspect(|sent| sent.store(true, Relaxed));
        }
    }
}

/// What the `WWW-Authenticate` headers say.
pub fn challenge(response: &Response) -> Option<String> {
    let values: Vec<_> = response
        .headers()
        .get_all(WWW_AUTHENTICATE)
        .iter()
        .flat_map(HeaderValue::to_str)
        .collect();
    (!values.is_empty()).then(|| values.join(", "))
}
