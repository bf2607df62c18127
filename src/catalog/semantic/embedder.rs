//! What turns texts into vectors, and all that differs between a service and the local model.

use std::time::Duration;

use super::local::{LocalModel, files};
use super::service::{Role, Service};
use crate::catalog::terms;
use crate::catalog::vector::Vector;
use crate::core::error::Result;
use crate::core::json::Json;
use crate::core::limits::KIB;
use crate::core::text;
use crate::readable;
use crate::secrets::Masker;
use crate::tool::Tool;

/// Of one text. Small models read no further, and a batch stays within every service's token limit.
pub const TEXT_BYTES: usize = KIB;
/// The local model finds as much in half of that, and in half the time.
const LOCAL_TEXT_BYTES: usize = TEXT_BYTES / 2;
/// How many tools the local model embeds before their vectors are stored.
const LOCAL_BATCH: usize = 8;

pub enum Embedder {
    Service(Box<Service>),
    Local(LocalModel),
}

impl Embedder {
    /// For messages.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Service(_) => "the service",
            Self::Local(_) => "the model",
        }
    }

    /// The share of meaning in a tool's score. Keywords have the rest.
    pub fn share_of_meaning(&self) -> f32 {
        match self {
            Self::Service(_) => 0.7,
            Self::Local(_) => 0.85,
        }
    }

    /// How long a search waits for the vectors of tools, if not for all its time. The local model takes many seconds for
    /// hundreds of them.
    pub fn patience(&self) -> Option<Duration> {
        match self {
            Self::Service(_) => None,
            Self::Local(_) => Some(Duration::from_secs(1)),
        }
    }

    /// What to do about tools that are not embedded yet.
    pub fn meanwhile(&self) -> &'static str {
        match self {
            Self::Service(_) => "a later search will use them",
            Self::Local(_) => "a running gateway finishes that by itself, and so does `metamcp refresh --all`",
        }
    }

    /// Vectors can be compared only if this is the same.
    pub fn space(&self) -> String {
        match self {
            Self::Service(service) => service.space(),
            Self::Local(_) => files::WEIGHTS.sha256.to_owned(),
        }
    }

    /// The texts whose vector stands for `tool`. They are masked before they are split or cut, which would disguise a
    /// credential.
    pub fn texts(&self, server: &str, tool: &Tool, masker: &Masker) -> Vec<String> {
        let words = |name: &str| terms::words(&masker.text_and_patterns(name));
        let title = format!("{} {}", words(server), words(&tool.name));
        let description = masker.text_and_patterns(tool.description().trim()).into_owned();
        if let Self::Service(_) = self {
            return vec![text::cut(&format!("{title}: {description}"), TEXT_BYTES).into_owned()];
        }
        let properties = tool
            .input_schema()
            .get("properties")
            .into_iter()
            .flat_map(Json::members);
        let parameters = properties.map(|(name, schema)| {
            let about = schema.get_str("description").unwrap_or_default();
            format!("{} {}", words(&name), masker.text_and_patterns(&about))
        });
        let parameters = Vec::from_iter(parameters).join(", ");
        // A long description drowns what a tool is for, so its first sentence and its parameters each get a vector too.
        let text = |part: &str| {
            let part = readable::one_line(part);
            text::cut(&format!("{title}: {part}"), LOCAL_TEXT_BYTES).into_owned()
        };
        vec![
            text(&description),
            text(first_sentence(&description)),
            text(&parameters),
        ]
    }

    /// How many of the tools that have these `texts` are embedded next.
    pub fn batch_length<'a>(&self, texts: impl Iterator<Item = &'a [String]>) -> usize {
        match self {
            Self::Service(service) => service.batch_length(texts.flatten().map(String::len)),
            Self::Local(_) => texts.take(LOCAL_BATCH).count().max(1),
        }
    }

    pub async fn embed_query(&self, query: &str) -> Result<Vector> {
        match self {
            Self::Service(service) => Ok(service.embed(&[query], Role::Query).await?.pop().unwrap_or_default()),
            Self::Local(model) => model.embed(query).await,
        }
    }

    /// One vector for each of the tools that have these `texts`.
    pub async fn embed_tools(&self, texts: &[&[String]]) -> Result<Vec<Vector>> {
        match self {
            Self::Service(service) => {
                let texts: Vec<_> = texts.iter().copied().flatten().map(String::as_str).collect();
                service.embed(&texts, Role::Document).await
            }
            Self::Local(model) => {
                let mut vectors = Vec::new();
                for texts in texts {
                    vectors.push(model.embed_together(texts).await?);
                }
                Ok(vectors)
            }
        }
    }
}

fn first_sentence(text: &str) -> &str {
    let line = text.split(['\n', '。']).next().unwrap_or_default();
    line.split(". ").next().unwrap_or_default()
}
