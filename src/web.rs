//! What the gateway's HTTP clients share: to remote children, to an issuer, to an embeddings service, and to a collector.

use bytes::Buf;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use url::{Host, Url};

use crate::workers;

/// It follows no redirect, which would take a request to a host that nobody chose, and repeats no request.
pub fn client() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("metamcp/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
}

/// [`client`], for `url` alone. A proxy's loopback is not ours, so that is reached directly.
pub fn client_for(url: &Url) -> reqwest::ClientBuilder {
    if is_loopback(url) {
        client().no_proxy()
    } else {
        client()
    }
}

/// Plain HTTP needs no roots, and a small container may have none.
pub fn with_roots_for(url: &Url, client: reqwest::ClientBuilder) -> reqwest::ClientBuilder {
    if url.scheme() == "http" {
        client.tls_certs_only([])
    } else {
        client
    }
}

pub enum BodyError {
    TooLarge,
    /// The body broke off, for this cause.
    Cut(String),
}

/// A response's body, if it has at most `limit` bytes.
pub async fn text(response: reqwest::Response, limit: usize) -> Result<String, BodyError> {
    match Limited::new(reqwest::Body::from(response), limit).collect().await {
        Ok(body) => {
            let mut body = body.aggregate();
            let bytes = body.remaining();
            Ok(workers::step_by_size(bytes, || {
                String::from_utf8_lossy(&body.copy_to_bytes(bytes)).into_owned()
            }))
        }
        Err(error) if error.is::<LengthLimitError>() => Err(BodyError::TooLarge),
        Err(error) => Err(BodyError::Cut(root_cause(&*error))),
    }
}

/// The outer errors of an HTTP stack say only that a request failed.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

pub fn is_certificate_error(error: &(dyn std::error::Error + 'static)) -> bool {
    // The `source` of an I/O error skips the error that it wraps.
    let mut causes = std::iter::successors(Some(error), |error| match error.downcast_ref::<std::io::Error>() {
        Some(wrapper) => Some(wrapper.get_ref()?),
        None => error.source(),
    });
    causes.any(|cause| matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// `text` as a URL, if it is an http or https one.
pub fn parse_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

/// Whether nobody on the way can read or change what is said to `url`.
pub fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}
