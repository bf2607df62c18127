//! The HTTP client for OAuth requests. It reads token responses as issuers really write them.
//!
//! The server chooses where these requests go, so they are kept out of the user's own network unless the user allows it.

use std::error::Error as StdError;
use std::net::SocketAddr;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Request, Response, StatusCode};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::{Attempt, Policy};
use rmcp::transport::OAuthAddressPolicy;
use rmcp::transport::auth::{OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRedirectPolicy, OAuthHttpRequest};
use url::Url;

use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf};
use crate::core::limits::MIB;
use crate::web::{self, BodyError};

const TIMEOUT: Duration = Duration::from_secs(30);
const REDIRECTS: usize = 10;
const PROXIES: [&str; 6] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
];

type Failure = Box<dyn StdError + Send + Sync>;

pub struct Client {
    addresses: OAuthAddressPolicy,
    following: reqwest::Client,
    staying: reqwest::Client,
}

impl Client {
    pub fn new(server: &Url, private_issuer: bool) -> Result<Self> {
        let addresses = OAuthAddressPolicy::new(server);
        let addresses = if private_issuer {
            addresses.allowing_private_addresses()
        } else {
            addresses
        };
        let redirects = Policy::custom(move |attempt: Attempt<'_>| {
            let url = attempt.url();
            if attempt.previous().len() <= REDIRECTS && addresses.allows_url(url) && web::is_secure(url) {
                attempt.follow()
            } else {
                attempt.error("a redirect leads where OAuth requests may not go")
            }
        });
        let builder = || web::client().timeout(TIMEOUT).dns_resolver(Resolver(addresses));
        let following = builder().redirect(redirects).build().map_err(Error::new)?;
        Ok(Self {
            addresses,
            following,
            staying: builder().build().map_err(Error::new)?,
        })
    }

    async fn send(&self, request: Request<Vec<u8>>, client: &reqwest::Client) -> Result<Response<Vec<u8>>, Failure> {
        // Only a token request is a form.
        let is_for_tokens = request
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|it| it == "application/x-www-form-urlencoded");
        let request = reqwest::Request::try_from(request)?;
        if !self.addresses.allows_url(request.url()) {
            return Err(not_allowed(request.url().host_str().unwrap_or_default()));
        }
        let response = client.execute(request).await?;
        let mut status = response.status();
        let headers = response.headers().clone();
        let mut body = web::text(response, MIB).await.map_err(|unread| match unread {
            BodyError::TooLarge => "the answer is over the limit of 1 MiB".to_owned(),
            BodyError::Cut(cause) => cause,
        })?;
        if is_for_tokens && status.is_success() {
            // RFC 6749 says 200, and Supabase answers 201.
            status = StatusCode::OK;
            body = with_whole_expiry(&body).map_or(body, JsonBuf::into_text);
        }
        let mut response = Response::new(body.into_bytes());
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        Ok(response)
    }
}

impl OAuthHttpClient for Client {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        let follows = matches!(request.redirect_policy, OAuthHttpRedirectPolicy::Follow);
        Box::pin(self.send(request.request, if follows { &self.following } else { &self.staying }))
    }
}

/// A token response whose `expires_in` is a whole number, where the issuer wrote `"3599"` or `3599.5`.
fn with_whole_expiry(body: &str) -> Option<JsonBuf> {
    let tokens = Json::parse(body).ok()?;
    let given = tokens.get("expires_in")?;
    let seconds: f64 = given.as_str().unwrap_or(given.text().into()).trim().parse().ok()?;
    Some(tokens.with("expires_in", Some(JsonBuf::of(&(seconds as u64)).view())))
}

/// Gives only the addresses that are allowed, so that a name cannot lead where a literal address may not.
struct Resolver(OAuthAddressPolicy);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let addresses = self.0;
        Box::pin(async move {
            let host = name.as_str();
            let mut found: Vec<SocketAddr> = tokio::net::lookup_host((host, 0)).await?.collect();
            found.retain(|address| addresses.allows_resolved_ip(address.ip()) || is_proxy(host));
            if found.is_empty() {
                Err(not_allowed(host))
            } else {
                Ok(Box::new(found.into_iter()) as Addrs)
            }
        })
    }
}

/// The user's own proxy is usually at a private address.
fn is_proxy(host: &str) -> bool {
    let proxies = PROXIES
        .iter()
        .filter_map(|name| std::env::var(name).ok()?.parse::<http::Uri>().ok());
    proxies
        .into_iter()
        .any(|proxy| proxy.host().is_some_and(|proxy| proxy.eq_ignore_ascii_case(host)))
}

fn not_allowed(host: &str) -> Failure {
    format!("no address of `{host}` is allowed for this server's OAuth requests").into()
}
