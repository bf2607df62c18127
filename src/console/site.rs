//! The console's one origin, and keeping every other site out.

use std::net::SocketAddr;

use http::header::{CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, X_FRAME_OPTIONS};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use url::{Position, Url};

use crate::core::approval::approvers::Approver;
use crate::core::approval::webauthn::Passkey;
use crate::core::error::{Error, Result};
use crate::serve::http::headers::header;

/// Nothing is loaded from elsewhere, no script or style stands in a page, and no page can be framed.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub struct Site {
    /// As a browser writes it.
    pub origin: String,
    /// The name and any port.
    authority: String,
    pub is_https: bool,
    /// Whether only this machine can reach it.
    pub is_local: bool,
}

#[derive(Debug, PartialEq)]
pub enum Stranger {
    /// It may be a page that has pointed its own name at this address.
    Host,
    Origin,
}

impl Site {
    pub fn new(url: Option<&Url>, address: SocketAddr) -> Result<Self> {
        let listens_locally = address.ip().to_canonical().is_loopback();
        let url = match url {
            Some(url) => url.clone(),
            None if listens_locally => {
                Url::parse(&format!("http://localhost:{}", address.port())).map_err(Error::new)?
            }
            None => {
                let error = Error::new(format!("{} is not loopback, and the console has no URL", address.ip()));
                return Err(error.help("put a proxy with TLS before it, and give its address with --url"));
            }
        };
        let is_localhost = url.domain() == Some("localhost");
        let is_https = url.scheme() == "https";
        let takes_passkeys = url.domain().is_some() && (is_https || is_localhost && url.scheme() == "http");
        if !takes_passkeys || &url[Position::BeforePath..] != "/" {
            let error = Error::new(format!("the console cannot be at {url}"));
            return Err(error.help("passkeys need https and a name, or http://localhost; and the URL can have no path"));
        }
        Ok(Self {
            origin: url.origin().ascii_serialization(),
            authority: url[Position::BeforeHost..Position::AfterPort].to_owned(),
            is_https,
            is_local: listens_locally && is_localhost,
        })
    }

    /// A request that changes something must come from one of our own pages.
    pub fn admit(&self, method: &Method, headers: &HeaderMap) -> Result<(), Stranger> {
        if !header(headers, HOST).is_some_and(|host| host.eq_ignore_ascii_case(&self.authority)) {
            return Err(Stranger::Host);
        }
        match header(headers, ORIGIN) {
            Some(origin) if origin == self.origin => Ok(()),
            None if method.is_safe() => Ok(()),
            _ => Err(Stranger::Origin),
        }
    }

    /// Browsers share a host's cookies among its ports, so each console has a cookie of its own.
    pub fn cookie_name(&self) -> String {
        let prefix = if self.is_https { "__Host-" } else { "" };
        format!("{prefix}metamcp-{}", self.authority.replace(':', "-"))
    }

    /// The passkeys of `approver` that work here.
    pub fn passkeys<'a>(&'a self, approver: &'a Approver) -> impl Iterator<Item = &'a Passkey> {
        approver.passkeys.iter().filter(|passkey| passkey.origin == self.origin)
    }
}

pub fn security_headers() -> impl Iterator<Item = (HeaderName, HeaderValue)> {
    [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_FRAME_OPTIONS, "DENY"),
        (REFERRER_POLICY, "same-origin"),
        (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ]
    .into_iter()
    .map(|(name, value)| (name, HeaderValue::from_static(value)))
}
