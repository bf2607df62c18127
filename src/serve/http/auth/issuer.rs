//! Keeping up with the issuer's signing keys. One task does all the fetching, from URLs that no token can influence.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::jwt::Keys;
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf};
use crate::core::limits::MIB;
use crate::core::text;
use crate::web::{self, BodyError, is_loopback, root_cause};

/// How soon a key that the issuer has withdrawn stops working.
const REFRESH: Duration = Duration::from_secs(60);
/// Tokens with unknown keys cause at most one fetch in this time.
const PAUSE: Duration = Duration::from_secs(2);
/// How long the last keys serve while the issuer cannot be reached.
const STALE: Duration = Duration::from_secs(3600);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const DOCUMENT_BYTES: usize = MIB;

pub struct Issuer {
    latest: watch::Receiver<Latest>,
    wanted: Arc<Notify>,
}

#[derive(Default)]
struct Latest {
    /// The last keys that came, and when.
    keys: Option<(Arc<Keys>, Instant)>,
    failed: bool,
}

struct Source {
    client: reqwest::Client,
    name: String,
    url: Url,
    jwks: Option<Url>,
}

impl Issuer {
    /// Starts fetching. An issuer that is down does not stop start-up; callers are told to come back.
    pub fn follow(name: String, url: Url, jwks: Option<Url>) -> Result<Self> {
        let client = web::client_for(jwks.as_ref().unwrap_or(&url)).build();
        let source = Source {
            client: client.map_err(|cause| Error::new(root_cause(&cause)))?,
            name,
            url,
            jwks,
        };
        let (publish, latest) = watch::channel(Latest::default());
        let wanted = Arc::new(Notify::new());
        tokio::spawn(source.keep_fetching(publish, wanted.clone()));
        Ok(Self { latest, wanted })
    }

    pub fn keys(&self) -> Option<Arc<Keys>> {
        self.latest
            .borrow()
            .keys
            .as_ref()
            .filter(|(_, came)| came.elapsed() < STALE)
            .map(|(keys, _)| keys.clone())
    }

    /// Waits for the next fetch, and says whether it worked.
    pub async fn look_again(&self) -> bool {
        let mut latest = self.latest.clone();
        latest.mark_unchanged();
        self.wanted.notify_one();
        latest.changed().await.is_ok() && !latest.borrow().failed
    }
}

impl Source {
    async fn keep_fetching(self, publish: watch::Sender<Latest>, wanted: Arc<Notify>) {
        loop {
            let fetched = timeout(FETCH_TIMEOUT, self.fetch()).await;
            let fetched = fetched.unwrap_or_else(|_| Err(Error::new("it did not answer in time")));
            publish.send_modify(|latest| match fetched {
                Ok(keys) => {
                    *latest = Latest {
                        keys: Some((Arc::new(keys), Instant::now())),
                        failed: false,
                    }
                }
                Err(error) => {
                    tracing::warn!("cannot get the signing keys of {}: {error}", self.name);
                    latest.failed = true;
                }
            });
            sleep(PAUSE).await;
            let _ = timeout(REFRESH - PAUSE, wanted.notified()).await;
        }
    }

    async fn fetch(&self) -> Result<Keys> {
        let url = match &self.jwks {
            Some(url) => url.clone(),
            None => self.discover().await?,
        };
        Keys::read(self.get(&url).await?.view()).map_err(|error| error.at(url))
    }

    /// Finds the keys' URL in the issuer's metadata: OpenID Connect's, or else RFC 8414's.
    async fn discover(&self) -> Result<Url> {
        let mut appended = self.url.clone();
        appended.set_path(&format!(
            "{}/.well-known/openid-configuration",
            self.url.path().trim_end_matches('/')
        ));
        let metadata = match self.get(&appended).await {
            Ok(metadata) => metadata,
            Err(first) => {
                let second = self
                    .get(&well_known(&self.url, "/.well-known/oauth-authorization-server"))
                    .await;
                second.map_err(|_| first.help("check METAMCP_AUTH_ISSUER, or set METAMCP_AUTH_JWKS_URI"))?
            }
        };
        let field = |name| metadata.view().get_str(name).unwrap_or_default();
        if field("issuer") != self.name {
            let error = Error::new(format!(
                "its metadata is that of `{}`",
                text::cut(&field("issuer"), 256)
            ));
            return Err(error.help("METAMCP_AUTH_ISSUER must match it exactly, any closing slash included"));
        }
        let jwks = secure_url(&field("jwks_uri")).map_err(|error| error.at("its jwks_uri"))?;
        if is_loopback(&jwks) && !is_loopback(&self.url) {
            return Err(Error::new("its jwks_uri is on loopback").help("if that is meant, set METAMCP_AUTH_JWKS_URI"));
        }
        Ok(jwks)
    }

    async fn get(&self, url: &Url) -> Result<JsonBuf> {
        let failed = |cause: reqwest::Error| Error::new(root_cause(&cause.without_url())).at(url);
        let response = self.client.get(url.clone()).send().await.map_err(failed)?;
        if !response.status().is_success() {
            return Err(Error::new(format!("it answered {}", response.status())).at(url));
        }
        let text = web::text(response, DOCUMENT_BYTES)
            .await
            .map_err(|unread| match unread {
                BodyError::TooLarge => {
                    Error::new(format!("it is over the limit of {} MiB", DOCUMENT_BYTES / MIB)).at(url)
                }
                BodyError::Cut(cause) => Error::new(cause).at(url),
            })?;
        Json::parse(&text)
            .map(Json::to_buf)
            .map_err(|invalid| Error::new(format!("it is {invalid}")).at(url))
    }
}

/// A URL whose answers nobody on the way can change.
pub fn secure_url(text: &str) -> Result<Url> {
    let url = Url::parse(text)
        .map_err(|cause| Error::new(format!("it is not a URL: {cause}")).help("begin it with https://"))?;
    let exposed = || Error::new("it is not an https URL").help("plain http is accepted only on loopback");
    Some(url).filter(web::is_secure).ok_or_else(exposed)
}

/// `url` with `prefix` before its path, which is how RFC 8414 and RFC 9728 place their documents.
pub fn well_known(url: &Url, prefix: &str) -> Url {
    let mut placed = url.clone();
    placed.set_path(&format!("{prefix}{}", url.path().trim_end_matches('/')));
    placed
}
