//! The head of a request to the proxy.

use std::fmt::Display;
use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use url::{Position, Url};

use crate::config::Target;
use crate::limits::HTTP_HEADER_BYTES;

pub const MAX_HEADERS: usize = 256;
/// These are meant for the proxy, or are written anew.
const DROPPED: [&str; 5] = [
    "host",
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
];

pub struct Request {
    pub target: Target,
    /// For plain HTTP, the head to send on. `None` for `CONNECT`.
    pub plain: Option<Vec<u8>>,
}

/// Up to the blank line, the limit or the stream's end.
pub async fn read(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut stream = stream.take(HTTP_HEADER_BYTES as u64);
    let mut head = Vec::new();
    while stream.read_until(b'\n', &mut head).await? > "\r\n".len() {}
    Ok(head)
}

impl Request {
    pub fn parse(head: &[u8]) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(head).ok().filter(httparse::Status::is_complete)?;
        let (method, path, version) = (request.method?, request.path?, request.version?);
        if method == "CONNECT" {
            return Target::parse(path).map(|target| Self { target, plain: None });
        }
        let url = Url::parse(path).ok().filter(|url| url.scheme() == "http")?;
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let path = &url[Position::BeforePath..Position::AfterQuery];
        // The connection stays with this target, so the client must make a new one for its next request.
        let mut plain =
            format!("{method} {path} HTTP/1.{version}\r\nHost: {host}\r\nConnection: close\r\n").into_bytes();
        for header in request.headers.iter() {
            if !DROPPED.iter().any(|name| header.name.eq_ignore_ascii_case(name)) {
                plain.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        plain.extend(b"\r\n");
        Some(Self {
            target: Target::of_url(&url)?,
            plain: Some(plain),
        })
    }
}

/// A whole response.
pub fn error(status: &str, why: impl Display) -> String {
    let body = format!("metamcp: {why}\n");
    let length = body.len();
    format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    )
}
