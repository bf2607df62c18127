//! The embeddings service: Voyage, or any server with OpenAI's `/embeddings`.

use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use crate::catalog::vector::{Vector, unit};
use crate::core::error::{Error, Result};
use crate::core::limits::MIB;
use crate::limits::MESSAGE_BYTES;
use crate::web::{self, BodyError};

const VOYAGE_MODEL: &str = "voyage-4-lite";
/// What Voyage's own client sends at once.
const VOYAGE_BATCH: usize = 128;
/// Voyage's free tier takes 10,000 tokens a minute, and refuses a larger request however long one waits. A token is
/// seldom under three bytes, so this leaves room for the queries.
const VOYAGE_BATCH_BYTES: usize = 24_000;
/// Small enough for a model on a CPU.
const BATCH: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Settings {
    url: Url,
    model: Option<String>,
    key: Option<String>,
    is_voyage: bool,
}

impl Settings {
    /// `None` unless one of our own variables asks for a service. A key that other programs read never does.
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Option<Result<Self>> {
        let model = variable("METAMCP_EMBEDDINGS_MODEL");
        // Each key goes to its own service only.
        if let Some(url) = variable("METAMCP_EMBEDDINGS_URL") {
            let key = variable("METAMCP_EMBEDDINGS_API_KEY");
            return Some(endpoint("METAMCP_EMBEDDINGS_URL", &url).map(|url| Self {
                url,
                model,
                key,
                is_voyage: false,
            }));
        }
        let key = variable("METAMCP_VOYAGE_API_KEY")?;
        // Keys from MongoDB Atlas have their own host.
        let home = if key.starts_with("al-") {
            "https://ai.mongodb.com/v1"
        } else {
            "https://api.voyageai.com/v1"
        };
        let url = endpoint(
            "METAMCP_VOYAGE_URL",
            variable("METAMCP_VOYAGE_URL").as_deref().unwrap_or(home),
        );
        let model = model.or_else(|| Some(VOYAGE_MODEL.to_owned()));
        Some(url.map(|url| Self {
            url,
            model,
            key: Some(key),
            is_voyage: true,
        }))
    }
}

/// People give the server's address, its base URL or the endpoint itself.
fn endpoint(variable: &str, given: &str) -> Result<Url> {
    let mut url = web::parse_url(given).ok_or_else(|| {
        Error::new(format!("{variable} is not an http or https URL")).help("write it as http://localhost:11434/v1")
    })?;
    let path = match url.path().trim_end_matches('/') {
        "" => "/v1/embeddings".to_owned(),
        base => format!("{}/embeddings", base.trim_end_matches("/embeddings")),
    };
    url.set_path(&path);
    Ok(url)
}

/// Voyage embeds the two differently.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Query,
    Document,
}

pub struct Service {
    settings: Settings,
    client: reqwest::Client,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Service {
    pub fn new(settings: Settings) -> Result<Self> {
        Ok(Self {
            client: web::client_for(&settings.url)
                .timeout(TIMEOUT)
                .build()
                .map_err(failed)?,
            settings,
        })
    }

    /// How many of the texts that have these `sizes` go into the next request.
    pub fn batch_length(&self, sizes: impl Iterator<Item = usize>) -> usize {
        let (most, mut room) = if self.settings.is_voyage {
            (VOYAGE_BATCH, VOYAGE_BATCH_BYTES)
        } else {
            (BATCH, usize::MAX)
        };
        let fitting = sizes
            .take(most)
            .map_while(|size| room.checked_sub(size).map(|left| room = left));
        fitting.count().max(1)
    }

    /// Vectors can be compared only if this is the same.
    pub fn space(&self) -> String {
        let Settings { url, model, .. } = &self.settings;
        format!(
            "{}{} {}",
            url.origin().ascii_serialization(),
            url.path(),
            model.as_deref().unwrap_or_default()
        )
    }

    /// A unit vector for each text. A model reads the error, so it never quotes the service.
    pub async fn embed(&self, texts: &[&str], role: Role) -> Result<Vec<Vector>> {
        let Settings {
            url,
            model,
            key,
            is_voyage,
        } = &self.settings;
        let members = [
            ("input", Some(json!(texts))),
            ("model", model.as_ref().map(|model| json!(model))),
            ("input_type", is_voyage.then(|| json!(role))),
        ];
        let body: serde_json::Map<_, _> = members
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .collect();
        let request = key.iter().fold(
            self.client.post(url.clone()).json(&body),
            reqwest::RequestBuilder::bearer_auth,
        );
        let response = request.send().await.map_err(failed)?;
        if !response.status().is_success() {
            return Err(self.refused(response.status()));
        }
        let text = web::text(response, MESSAGE_BYTES)
            .await
            .map_err(|unread| match unread {
                BodyError::TooLarge => Error::new(format!(
                    "the service's answer is over the limit of {} MiB",
                    MESSAGE_BYTES / MIB
                )),
                BodyError::Cut(cause) => unreachable(&cause),
            })?;
        let mut items = serde_json::from_str::<Answer>(&text)
            .map(|answer| answer.data)
            .unwrap_or_default();
        items.sort_by_key(|item| item.index);
        let vectors: Option<Vec<_>> = items.into_iter().map(|item| unit(&item.embedding)).collect();
        vectors.filter(|vectors| vectors.len() == texts.len()).ok_or_else(|| {
            Error::new("the service did not answer with one vector for each text").help("check its URL and model")
        })
    }

    fn refused(&self, status: StatusCode) -> Error {
        let error = Error::new(format!("the service answered HTTP {status}"));
        match status.as_u16() {
            401 | 403 if self.settings.is_voyage => error.help("check METAMCP_VOYAGE_API_KEY"),
            401 | 403 => error.help("check METAMCP_EMBEDDINGS_API_KEY"),
            429 => error.help("its rate limit is reached, and a later search tries again"),
            ..500 => error.help("check its URL and METAMCP_EMBEDDINGS_MODEL"),
            _ => error.help("a later search tries again"),
        }
    }
}

/// The URL is left out, since it may hold a credential.
fn failed(error: reqwest::Error) -> Error {
    unreachable(&web::root_cause(&error.without_url()))
}

fn unreachable(cause: &str) -> Error {
    Error::new(format!("the service could not be reached ({cause})")).help("check its URL, and that it is running")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| {
            variables
                .iter()
                .find(|pair| pair.0 == name)
                .map(|pair| pair.1.to_owned())
        };
        Settings::read(variable).map(|settings| settings.unwrap().url.into())
    }

    #[test]
    fn only_our_own_variables_choose_a_service() {
        assert_eq!(
            url(&[
                ("VOYAGE_API_KEY", "pa-1"),
                ("ANTHROPIC_API_KEY", "1"),
                ("OPENAI_API_KEY", "1")
            ]),
            None
        );
        assert_eq!(
            url(&[("METAMCP_VOYAGE_API_KEY", "pa-1")]).unwrap(),
            "https://api.voyageai.com/v1/embeddings"
        );
        assert_eq!(
            url(&[("METAMCP_VOYAGE_API_KEY", "al-1")]).unwrap(),
            "https://ai.mongodb.com/v1/embeddings"
        );
    }

    #[test]
    fn any_usual_form_of_the_url_gives_the_endpoint() {
        for end in ["", "/", "/v1", "/v1/", "/v1/embeddings", "/v1/embeddings/"] {
            let given = format!("http://localhost:1{end}");
            assert_eq!(
                url(&[("METAMCP_EMBEDDINGS_URL", &given)]).unwrap(),
                "http://localhost:1/v1/embeddings"
            );
        }
    }
}
