//! Keeping web pages out: `Host` against DNS rebinding, `Origin` against every site that is not allowed, and CORS for
//! those that are.

use std::net::IpAddr;

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, HOST, ORIGIN, VARY,
};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, StatusCode};
use url::{Position, Url};

use super::headers::header;
use super::reply::{self, Rejection, Response};
use super::settings::Settings;
use crate::core::error::{Error, Result};

pub struct Sites {
    origins: Vec<HeaderValue>,
    /// The names that the gateway answers to. `None` for any.
    hosts: Option<Vec<String>>,
}

impl Sites {
    /// An `exposed` gateway has names that it cannot know, and always asks for a token, which a rebound page lacks. So
    /// it answers to any name until it is given some.
    pub fn new(settings: &Settings, public_host: Option<&str>, exposed: bool) -> Result<Self> {
        let origins = settings
            .origins
            .iter()
            .map(|given| checked_origin(given))
            .collect::<Result<_>>()?;
        let mut hosts: Vec<_> = settings
            .hosts
            .iter()
            .map(|given| checked_host(given))
            .collect::<Result<_>>()?;
        hosts.extend(
            ["localhost", &settings.host]
                .into_iter()
                .chain(public_host)
                .filter_map(host_name),
        );
        Ok(Self {
            origins,
            hosts: (!exposed || !settings.hosts.is_empty()).then_some(hosts),
        })
    }

    /// Gives the request's origin, if it has one.
    pub fn admit(&self, headers: &HeaderMap) -> Result<Option<&HeaderValue>, Rejection> {
        let forbidden = |why| Rejection::new(StatusCode::FORBIDDEN, why);
        if !self.answers_to(header(headers, HOST).unwrap_or_default()) {
            return Err(forbidden(
                "The gateway does not answer to this Host. --allow-host adds a name.",
            ));
        }
        let Some(origin) = header(headers, ORIGIN) else {
            return Ok(None);
        };
        let allowed = self.origins.iter().find(|allowed| *allowed == origin);
        allowed
            .map(Some)
            .ok_or_else(|| forbidden("This Origin is not allowed. --allow-origin allows one."))
    }

    /// An address is always let in: rebinding needs a name.
    fn answers_to(&self, host: &str) -> bool {
        let Some(hosts) = &self.hosts else { return true };
        host_name(host)
            .is_some_and(|name| name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || hosts.contains(&name))
    }
}

/// The answer to an allowed origin's `OPTIONS`, which a browser sends with no token.
pub fn preflight(headers: &HeaderMap) -> Response {
    let allowed = [
        (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
        (ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    let mut response = reply::whole(StatusCode::NO_CONTENT, allowed, "");
    let asked = headers.get_all(ACCESS_CONTROL_REQUEST_HEADERS).iter();
    response
        .headers_mut()
        .extend(asked.map(|names| (ACCESS_CONTROL_ALLOW_HEADERS, names.clone())));
    response
}

/// Lets a page of `origin` read `response`.
pub fn share(response: &mut Response, origin: &HeaderValue) {
    response.headers_mut().extend([
        (ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone()),
        (
            ACCESS_CONTROL_EXPOSE_HEADERS,
            HeaderValue::from_static("WWW-Authenticate, Mcp-Session-Id, Retry-After"),
        ),
        (VARY, HeaderValue::from_static("Origin")),
    ]);
}

/// The host of `name:port`, in the one spelling that is compared.
fn host_name(authority: &str) -> Option<String> {
    let parsed = authority
        .parse::<Authority>()
        .ok()
        .filter(|_| !authority.contains(['@', '*']))?;
    Some(parsed.host().trim_end_matches('.').to_ascii_lowercase())
}

fn checked_host(given: &str) -> Result<String> {
    host_name(given).ok_or_else(|| {
        Error::new(format!("--allow-host `{given}` is not one host name")).help("write it as in mcp.example.com")
    })
}

/// `given` as a browser writes it.
fn checked_origin(given: &str) -> Result<HeaderValue> {
    let url = Url::parse(given)
        .ok()
        .filter(|url| url.has_host() && !given.contains(['*', '@']));
    let bare = url
        .as_ref()
        .filter(|url| matches!(&url[Position::BeforePath..], "" | "/"));
    bare.and_then(|url| HeaderValue::from_str(&url[..Position::BeforePath]).ok())
        .ok_or_else(|| {
            Error::new(format!("--allow-origin `{given}` is not one origin")).help(
                "write the scheme, the host and any port, as in https://app.example.com, with no path or wildcard",
            )
        })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_exposed_gateway_answers_to_any_name_until_it_is_given_some() {
        let exposed = |hosts: &[&str]| {
            let settings = Settings {
                host: "0.0.0.0".to_owned(),
                port: 0,
                path: String::new(),
                origins: Vec::new(),
                hosts: hosts.iter().map(|host| (*host).to_owned()).collect(),
                timeout: Duration::ZERO,
                grace: Duration::ZERO,
            };
            Sites::new(&settings, None, true).unwrap()
        };
        assert!(exposed(&[]).answers_to("other.test"));
        assert!(!exposed(&["mcp.test"]).answers_to("other.test"));
        assert!(exposed(&["mcp.test"]).answers_to("MCP.test.:443"));
    }
}
