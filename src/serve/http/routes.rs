//! Every request's path: the browser checks, then authentication, then the endpoint.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ALLOW, CONNECTION, CONTENT_TYPE};
use http::uri::PathAndQuery;
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::{Body, Incoming};

use super::auth::Auth;
use super::connection::Service;
use super::exchange::Exchanges;
use super::fairness::Callers;
use super::metrics::{self, Metrics};
use super::reply::{self, Rejection, Response};
use super::sites::{self, Sites};
use crate::core::error::{Error, Result};
use crate::gateway::Gateway;

const HEALTH: &str = "/healthz";
const METRICS: &str = "/metrics";

pub struct Routes {
    pub gateway: Arc<Gateway>,
    /// The path of the MCP endpoint.
    pub path: String,
    pub timeout: Duration,
    pub sites: Sites,
    pub auth: Auth,
    pub callers: Callers,
    pub exchanges: Arc<Exchanges>,
    pub metrics: Metrics,
}

impl Service for Routes {
    async fn answer(&self, request: Request<Incoming>, client: SocketAddr) -> Response {
        let has_body = !request.body().is_end_stream();
        let (answer, origin) = match self.sites.admit(request.headers()) {
            Ok(Some(origin)) if request.method() == Method::OPTIONS => {
                (Ok(sites::preflight(request.headers())), Some(origin))
            }
            Ok(origin) => (self.route(request).await, origin),
            Err(rejection) => (Err(rejection), None),
        };
        let mut response = answer.unwrap_or_else(|rejection| {
            tracing::info!("refused {client}: {rejection}");
            rejection.into()
        });
        // A refused body may be unread, which ends the connection. Unless told, a client sends its next request there.
        if has_body && !response.status().is_success() {
            response
                .headers_mut()
                .insert(CONNECTION, HeaderValue::from_static("close"));
        }
        if let Some(origin) = origin {
            sites::share(&mut response, origin);
        }
        self.metrics.count(response.status());
        response
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn note_overload(&self) {
        self.metrics.count(StatusCode::SERVICE_UNAVAILABLE);
    }
}

impl Routes {
    async fn route(&self, request: Request<Incoming>) -> Result<Response, Rejection> {
        let path = request.uri().path();
        let method = request.method();
        if path.strip_suffix('/').unwrap_or(path) == self.path.trim_end_matches('/') {
            let identity = self.auth.identify(request.headers()).await?;
            only(method, "POST")?;
            let admission = self.callers.admit(&identity.requester.principal.name);
            let exchange = pin!(self.exchanges.take(request, identity, &admission.share));
            admission.run(exchange).await
        } else if path == METRICS {
            self.auth.identify(request.headers()).await?;
            only(method, "GET, HEAD")?;
            let page = self
                .metrics
                .page(&self.gateway.activity(), self.gateway.check_ledger().await.is_ok());
            Ok(reply::whole(
                StatusCode::OK,
                [(CONTENT_TYPE, metrics::MEDIA_TYPE)],
                page,
            ))
        } else if path == HEALTH {
            only(method, "GET, HEAD")?;
            Ok(self.health().await)
        } else if let Some(metadata) = self.auth.metadata_at(path) {
            only(method, "GET, HEAD")?;
            Ok(reply::json(StatusCode::OK, metadata))
        } else {
            Err(Rejection::new(
                StatusCode::NOT_FOUND,
                format!("Nothing is here. MCP is at {}.", self.path),
            ))
        }
    }

    /// Anyone may ask, so the cause, which names a path, goes only to the log.
    async fn health(&self) -> Response {
        match self.gateway.check_ledger().await {
            Ok(()) => reply::json(StatusCode::OK, r#"{"ok":true}"#),
            Err(refusal) => {
                tracing::warn!("{HEALTH} fails: {}", refusal.message());
                reply::json(
                    StatusCode::SERVICE_UNAVAILABLE,
                    r#"{"ok":false,"error":"ledger_unavailable"}"#,
                )
            }
        }
    }
}

fn only(method: &Method, allowed: &'static str) -> Result<(), Rejection> {
    if allowed.split(", ").any(|allowed| allowed == method) {
        return Ok(());
    }
    Err(Rejection::new(
        StatusCode::METHOD_NOT_ALLOWED,
        format!("This path takes only {allowed}."),
    )
    .with(ALLOW, allowed))
}

pub fn checked_path(given: &str) -> Result<String> {
    let path = format!("/{}", given.trim().trim_matches('/'));
    let is_plain = path.is_ascii() && path.parse::<PathAndQuery>().is_ok_and(|parsed| parsed.path() == path);
    if !is_plain || [HEALTH, METRICS].contains(&path.as_str()) || path.starts_with("/.well-known") {
        let error = Error::new(format!(
            "--http-path `{given}` is not a plain path, or is one that the gateway uses"
        ));
        return Err(error.help("write it as in /mcp"));
    }
    Ok(path)
}
