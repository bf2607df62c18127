//! Every request's path: the checks of Host and Origin, then the session, then a page or an exchange.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use http::header::{CONTENT_TYPE, ETAG, IF_NONE_MATCH, LOCATION, SET_COOKIE};
use http::{HeaderName, HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::pages::{self, Page, View};
use super::sessions::Visitor;
use super::site::{Stranger, security_headers};
use super::state::Console;
use crate::audit::STYLE;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::json::{Json, JsonBuf};
use crate::core::limits::KIB;
use crate::serve::http::connection::Service;
use crate::serve::http::headers::header;
use crate::serve::http::reply::{self, Response};

const TIMEOUT: Duration = Duration::from_secs(30);
const BODY_BYTES: usize = 16 * KIB;

impl Service for Console {
    async fn answer(&self, request: Request<Incoming>, _: SocketAddr) -> Response {
        let mut response = match self.site.admit(request.method(), request.headers()) {
            Err(Stranger::Host) => {
                let text = format!(
                    "The console answers only at {}. Its --url changes that.",
                    self.site.origin
                );
                plain(StatusCode::FORBIDDEN, text)
            }
            Err(Stranger::Origin) => plain(
                StatusCode::FORBIDDEN,
                "This request is not from the console's own pages.",
            ),
            Ok(()) if request.method() == Method::POST => {
                self.post(request).await.unwrap_or_else(|error| failure(&error))
            }
            Ok(()) if request.method().is_safe() => self.get(&request).await,
            Ok(()) => plain(StatusCode::METHOD_NOT_ALLOWED, "The console takes only GET and POST."),
        };
        response.headers_mut().extend(security_headers());
        response
    }

    fn timeout(&self) -> Duration {
        TIMEOUT
    }
}

impl Console {
    async fn get(&self, request: &Request<Incoming>) -> Response {
        let path = request.uri().path();
        if let Some((media_type, text)) = asset(path) {
            return reply::whole(StatusCode::OK, [(CONTENT_TYPE, media_type)], text);
        }
        let query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        let query: HashMap<_, _> = query.into_owned().collect();
        if query
            .get("token")
            .is_some_and(|token| self.sessions.is_link_token(token))
        {
            return self.enter_with_link().unwrap_or_else(|error| failure(&error));
        }

        let policy = self.policy.current();
        let Some(visitor) = self.sessions.visitor(request.headers(), &policy.approvers) else {
            return match path {
                "/enrol" => html(pages::enrol(), None),
                _ => html(pages::sign_in(&self.site, &policy), None),
            };
        };
        let view = match View::new(self, &visitor, policy, query).await {
            Ok(view) => view,
            Err(error) => return html(pages::fault(&error), None),
        };
        let stamp = view.stamp(path);
        if header(request.headers(), IF_NONE_MATCH) == Some(&stamp) {
            return reply::whole(StatusCode::NOT_MODIFIED, [], "");
        }
        let page = view.page(path).unwrap_or_else(|error| pages::fault(&error));
        with_header(html(page, Some(&view)), ETAG, &stamp)
    }

    /// The token leaves the address bar at once.
    fn enter_with_link(&self) -> Result<Response> {
        let cookie = self.sessions.start(Visitor::WithLink)?;
        let response = reply::whole(StatusCode::SEE_OTHER, [(LOCATION, "/")], "");
        Ok(with_header(response, SET_COOKIE, &cookie))
    }

    async fn post(&self, request: Request<Incoming>) -> Result<Response> {
        let (head, body) = request.into_parts();
        let visitor = self.sessions.visitor(&head.headers, &self.policy.current().approvers);
        Ok(match (head.uri.path(), visitor) {
            ("/sign-in/challenge", _) => json(&self.sign_in_challenge()?),
            ("/sign-in", _) => with_header(json(&json!({})), SET_COOKIE, &self.sign_in(&read(body).await?)?),
            (_, None) => {
                let error = json!({"error": "you are not signed in; reload the page"});
                reply::json(StatusCode::UNAUTHORIZED, error.to_string())
            }
            ("/sign-out", _) => {
                self.sessions.end(&head.headers);
                json(&json!({}))
            }
            ("/answer/challenge", _) => json(&self.statement_to_sign(read(body).await?).await?),
            ("/answer", _) => json(&json!({"seq": self.record_answer(read(body).await?).await?})),
            _ => plain(StatusCode::NOT_FOUND, "Nothing is here."),
        })
    }
}

fn asset(path: &str) -> Option<(&'static str, &'static str)> {
    match path {
        "/report.css" => Some(("text/css; charset=utf-8", STYLE)),
        "/console.css" => Some(("text/css; charset=utf-8", include_str!("assets/console.css"))),
        "/console.js" => Some(("text/javascript; charset=utf-8", include_str!("assets/console.js"))),
        "/icon.svg" => Some(("image/svg+xml", include_str!("assets/icon.svg"))),
        _ => None,
    }
}

async fn read<T: DeserializeOwned>(body: Incoming) -> Result<T> {
    let unread = |cause: &dyn std::fmt::Display| {
        Error::new(cause)
            .at("the request was not read")
            .exit_with(ExitStatus::No)
    };
    let collected = tokio::time::timeout(TIMEOUT, Limited::new(body, BODY_BYTES).collect()).await;
    let bytes = collected
        .map_err(|cause| unread(&cause))?
        .map_err(|cause| unread(&cause))?
        .to_bytes();
    let text = str::from_utf8(&bytes).map_err(|cause| unread(&cause))?;
    let json = Json::parse(text).map_err(|cause| unread(&cause))?;
    json.to_strictly().map_err(|cause| unread(&cause))
}

fn html(page: Page, view: Option<&View<'_>>) -> Response {
    let status = page.status;
    let text = pages::frame(page, view).into_string();
    reply::whole(status, [(CONTENT_TYPE, "text/html; charset=utf-8")], text)
}

fn json(value: &impl Serialize) -> Response {
    reply::json(StatusCode::OK, JsonBuf::of(value).into_text())
}

fn failure(error: &Error) -> Response {
    let status = match error.exit_status {
        ExitStatus::No => StatusCode::BAD_REQUEST,
        ExitStatus::Failed => StatusCode::INTERNAL_SERVER_ERROR,
    };
    reply::json(status, json!({"error": error.to_string()}).to_string())
}

fn plain(status: StatusCode, text: impl Into<String>) -> Response {
    reply::whole(status, [(CONTENT_TYPE, "text/plain; charset=utf-8")], text.into())
}

fn with_header(mut response: Response, name: HeaderName, value: &str) -> Response {
    let value = HeaderValue::from_str(value).ok();
    response.headers_mut().extend(value.map(|value| (name, value)));
    response
}
