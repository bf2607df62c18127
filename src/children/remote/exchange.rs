//! OAuth token exchange (RFC 8693): a token for one remote server, made from the caller's token for the gateway.
//!
//! Guarantee: the server never gets the caller's own token, and no token is used once the one that it was made from has expired.

use std::collections::HashMap;
use std::sync::{Arc, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use http::header::{ACCEPT, CONTENT_TYPE};
use reqwest::Client;
use tokio::sync::Mutex;
use url::form_urlencoded;

use crate::children::link::Fault;
use crate::config;
use crate::core::digest::Digest;
use crate::core::json::Json;
use crate::core::limits::KIB;
use crate::core::text::{MASK, cut};
use crate::secrets::{CallerToken, Masker};
use crate::web::{self, BodyError, root_cause};

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";

const TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES: usize = 64 * KIB;
const QUOTED_BYTES: usize = 300;
/// How long a token is used if the issuer does not say how long it lasts, and how long it is used at most.
const UNSTATED_LIFE: Duration = Duration::from_secs(300);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);
/// A token is renewed this long before its end, or a fifth of its life if that is less.
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);
/// A token stays masked for so long after its end, since the server's clock may be behind.
const MASKED_AFTERWARDS: Duration = Duration::from_secs(3600);
/// How many of one principal's tokens are remembered before all are forgotten.
const REMEMBERED: usize = 32;

/// The tokens of one principal for one server.
pub struct TokenExchange {
    settings: config::TokenExchange,
    masker: Masker,
    client: OnceLock<Result<Client, String>>,
    /// By the digest of the caller's token. It is locked during an exchange, so that calls which come together share one.
    grants: Mutex<HashMap<Digest, Grant>>,
    /// For the requests that belong to no call, such as the handshake.
    latest: std::sync::Mutex<Option<Arc<CallerToken>>>,
}

struct Grant {
    token: Arc<str>,
    good_until: SystemTime,
}

impl TokenExchange {
    pub fn new(settings: config::TokenExchange, masker: Masker) -> Self {
        Self {
            settings,
            masker,
            client: OnceLock::new(),
            grants: Mutex::default(),
            latest: std::sync::Mutex::default(),
        }
    }

    fn latest(&self) -> MutexGuard<'_, Option<Arc<CallerToken>>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_caller(&self, caller: &Arc<CallerToken>) {
        *self.latest() = Some(caller.clone());
    }

    /// A token for `caller`, or with none, for the latest. It is not the one that the server has just `rejected`.
    pub async fn token(&self, caller: Option<&Arc<CallerToken>>, rejected: Option<&str>) -> Result<Arc<str>, Fault> {
        let caller = caller.cloned().or_else(|| self.latest().clone());
        let mut grants = self.grants.lock().await;
        let now = SystemTime::now();
        let caller = caller.filter(|caller| now < caller.expires).ok_or_else(|| {
            Fault::Unauthorized("the caller's token has expired; send the call again with a new one".to_owned())
        })?;
        let key = Digest::of(&[&caller.text]);
        grants.retain(|_, grant| now < grant.good_until && Some(&*grant.token) != rejected);
        if let Some(grant) = grants.get(&key) {
            return Ok(grant.token.clone());
        }

        let (token, life) = self.exchange(&caller.text).await.map_err(|why| {
            let issuer = self.settings.token_url.origin().ascii_serialization();
            Fault::Unauthorized(format!("the token exchange at {issuer} failed: {why}"))
        })?;
        self.masker.learn_for(&token, life + MASKED_AFTERWARDS);
        if grants.len() >= REMEMBERED {
            grants.clear();
        }
        let grant = Grant {
            token: token.clone(),
            good_until: caller.expires.min(now + life - RENEWAL_MARGIN.min(life / 5)),
        };
        grants.insert(key, grant);
        Ok(token)
    }

    /// Asks the issuer once. It gives the token, and how long that lasts.
    async fn exchange(&self, subject: &str) -> Result<(Arc<str>, Duration), String> {
        let settings = &self.settings;
        let optional = [("audience", &settings.audience), ("scope", &settings.scope)];
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", GRANT_TYPE)
            .append_pair("subject_token", subject)
            .append_pair("subject_token_type", ACCESS_TOKEN)
            .append_pair("requested_token_type", ACCESS_TOKEN)
            .extend_pairs(
                optional
                    .iter()
                    .filter_map(|(name, value)| Some((name, value.as_ref()?))),
            )
            .finish();
        // RFC 6749 has both form-encoded before they go into the header.
        let encoded = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
        let request = self
            .client()?
            .post(settings.token_url.clone())
            .basic_auth(encoded(&settings.client_id), Some(encoded(&settings.client_secret)))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json")
            .body(form);
        let response = request.send().await.map_err(|error| root_cause(&error.without_url()))?;
        let status = response.status();
        let text = web::text(response, ANSWER_BYTES).await.map_err(|unread| match unread {
            BodyError::TooLarge => format!("its answer is over the limit of {} KiB", ANSWER_BYTES / KIB),
            BodyError::Cut(cause) => cause,
        })?;
        let answer = Json::parse(&text).unwrap_or(Json::NULL);
        if status.is_success() {
            return read_grant(answer, subject).map_err(str::to_owned);
        }
        let said = answer.pick(["error", "error_description"]).into_iter().flatten();
        let said = Vec::from_iter(said.filter_map(Json::as_str))
            .join(": ")
            .replace(subject, MASK);
        let said = self.masker.text_and_patterns(&said);
        Err(format!(
            "it answered HTTP {status} ({}); check the entry's `tokenExchange`, and what the issuer lets this caller have",
            cut(&said, QUOTED_BYTES)
        ))
    }

    fn client(&self) -> Result<&Client, String> {
        let url = &self.settings.token_url;
        let build = || {
            let client = web::with_roots_for(url, web::client_for(url)).timeout(TIMEOUT);
            client.build().map_err(|error| root_cause(&error))
        };
        self.client.get_or_init(build).as_ref().map_err(String::clone)
    }
}

fn read_grant(answer: Json<'_>, subject: &str) -> Result<(Arc<str>, Duration), &'static str> {
    let [token, token_type, expires_in] = answer.pick(["access_token", "token_type", "expires_in"]);
    let token = token.and_then(Json::as_str);
    let token = token.filter(|token| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()));
    let token = token.ok_or("its answer has no `access_token` that a header can carry")?;
    if token_type
        .and_then(Json::as_str)
        .is_some_and(|it| !it.eq_ignore_ascii_case("bearer"))
    {
        return Err("what it gave is not a bearer token");
    }
    if token == subject {
        return Err("it gave the caller's own token back, which no server may get");
    }
    // Some issuers give the number as a string.
    let seconds = expires_in.and_then(|it| it.text().trim_matches('"').parse::<f64>().ok());
    let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Ok((token.into(), life.unwrap_or(UNSTATED_LIFE).min(LONGEST_LIFE)))
}
