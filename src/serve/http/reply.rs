//! HTTP responses.

use std::convert::Infallible;
use std::fmt::{self, Display};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderName, HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use rmcp::ErrorData;

use crate::core::json::{Json, JsonBuf};
use crate::serve::message;

pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";

pub type Response = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

/// A request that reached neither a child nor the ledger.
pub struct Rejection(Box<Details>);

struct Details {
    status: StatusCode,
    id: Option<JsonBuf>,
    error: ErrorData,
    header: Option<(HeaderName, HeaderValue)>,
}

impl Rejection {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        let error = ErrorData::invalid_request(message.to_string(), None);
        Self(Box::new(Details {
            status,
            id: None,
            error,
            header: None,
        }))
    }

    /// A message that breaks the protocol's rules.
    pub fn bad(id: Option<JsonBuf>, error: ErrorData) -> Self {
        Self(Box::new(Details {
            status: StatusCode::BAD_REQUEST,
            id,
            error,
            header: None,
        }))
    }

    /// A request that may work if it is sent again.
    pub fn later(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message).with(RETRY_AFTER, "5")
    }

    pub fn with(mut self, name: HeaderName, value: &str) -> Self {
        self.0.header = HeaderValue::from_str(value).ok().map(|value| (name, value));
        self
    }
}

/// For the log. A protocol error may quote the client, so only its code is given.
impl Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.status {
            StatusCode::BAD_REQUEST => write!(f, "400, JSON-RPC error {}", self.0.error.code.0),
            status => write!(f, "{}, {}", status.as_u16(), self.0.error.message),
        }
    }
}

impl From<Rejection> for Response {
    fn from(rejection: Rejection) -> Self {
        let Details {
            status,
            id,
            error,
            header,
        } = *rejection.0;
        let mut response = json(
            status,
            message::failure(id.as_ref().map_or(Json::NULL, JsonBuf::view), &error),
        );
        response.headers_mut().extend(header);
        response
    }
}

pub fn json(status: StatusCode, body: impl Into<Bytes>) -> Response {
    whole(status, [(CONTENT_TYPE, JSON)], body)
}

pub fn whole(
    status: StatusCode,
    headers: impl IntoIterator<Item = (HeaderName, &'static str)>,
    body: impl Into<Bytes>,
) -> Response {
    respond(status, headers, Full::new(body.into()).boxed_unsync())
}

/// Server-sent events: one for each message, and a comment, which keeps proxies from giving up, for each `None`.
pub fn events(messages: impl Stream<Item = Option<Bytes>> + Send + 'static) -> Response {
    let frames = messages.flat_map(|message| {
        let parts = match message {
            Some(line) => vec!["event: message\ndata: ".into(), line, "\n\n".into()],
            None => vec![":\n\n".into()],
        };
        futures_util::stream::iter(parts).map(|part| Ok(Frame::data(part)))
    });
    let headers = [
        (CONTENT_TYPE, EVENTS),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    respond(StatusCode::OK, headers, StreamBody::new(frames).boxed_unsync())
}

fn respond(
    status: StatusCode,
    headers: impl IntoIterator<Item = (HeaderName, &'static str)>,
    body: UnsyncBoxBody<Bytes, Infallible>,
) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = headers
        .into_iter()
        .chain([(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")]);
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
