//! The user's own proxy, if the server's entry names one. The child never talks to it, and never sees its password.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::head;
use crate::config::Target;

const HTTP_PORT: u16 = 80;

pub struct Upstream(Matcher);

impl Upstream {
    pub fn new(env: &BTreeMap<OsString, OsString>) -> Self {
        let variable = |name: &str| {
            let value = env.get(OsStr::new(name)).or(env.get(OsStr::new(&name.to_lowercase())));
            value.map(|it| it.to_string_lossy().into_owned()).unwrap_or_default()
        };
        let builder = Matcher::builder()
            .all(variable("ALL_PROXY"))
            .http(variable("HTTP_PROXY"))
            .https(variable("HTTPS_PROXY"));
        Self(builder.no(variable("NO_PROXY")).build())
    }

    pub fn for_target(&self, target: &Target) -> Option<Intercept> {
        let scheme = if target.port == HTTP_PORT { "http" } else { "https" };
        self.0.intercept(&format!("{scheme}://{target}").parse().ok()?)
    }
}

/// Plain HTTP goes through a tunnel too. On a connection to the proxy itself, the child could ask it for any host.
pub async fn tunnel(upstream: &Intercept, target: &Target) -> io::Result<BufReader<TcpStream>> {
    let uri = upstream.uri();
    let Some(host) = uri.host().filter(|_| uri.scheme_str() == Some("http")) else {
        return Err(io::Error::other(
            "it can go through an http:// proxy, and no other kind",
        ));
    };
    let port = uri.port_u16().unwrap_or(HTTP_PORT);
    let mut stream = BufReader::new(TcpStream::connect(format!("{host}:{port}")).await?);
    let credentials = upstream.basic_auth().and_then(|value| value.to_str().ok());
    let credentials = credentials.map(|value| format!("Proxy-Authorization: {value}\r\n"));
    let request = format!(
        "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n",
        credentials.unwrap_or_default()
    );
    stream.write_all(request.as_bytes()).await?;

    let head = head::read(&mut stream).await?;
    let mut headers = [httparse::EMPTY_HEADER; head::MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    response.parse(&head).map_err(io::Error::other)?;
    match response.code {
        Some(200..300) => Ok(stream),
        code => Err(io::Error::other(format!(
            "the user's own proxy answered with the status {}",
            code.unwrap_or_default()
        ))),
    }
}
