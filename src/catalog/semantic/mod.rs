//! Search by meaning, for those who ask for it, mixed with the keyword score.
//!
//! A service gets the query, and the server, name and description of tools that the caller is shown, all masked. With the
//! local model, nothing leaves the gateway.

mod embedder;
pub mod local;
mod service;
mod store;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use self::embedder::{Embedder, TEXT_BYTES};
use self::local::LocalModel;
use self::service::{Service, Settings};
use self::store::VectorStore;
use super::cached::CachedListing;
use super::search::{self, Hit};
use super::vector::{Vector, dot};
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::text;
use crate::secrets::Masker;

/// How long a search waits, before it makes do with keywords.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a service that has hung is left alone, so that not every search waits for it.
const COOLDOWN: Duration = Duration::from_secs(60);

pub struct Semantic {
    embedder: Embedder,
    store: VectorStore,
    /// Held while tools are embedded, so that none is paid for twice.
    filling: Arc<tokio::sync::Mutex<()>>,
    hung_at: Mutex<Option<Instant>>,
}

/// A tool that has no vector in memory yet.
struct Missing {
    known: Arc<CachedListing>,
    document: usize,
    texts: Vec<String>,
    key: String,
}

impl Semantic {
    /// With the service that the environment asks for, or else with the local model. `None` if there is neither.
    pub fn set_up(store: PathBuf) -> Option<Result<Arc<Self>>> {
        let variable = |name: &str| Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty());
        let embedder = match Settings::read(variable) {
            Some(settings) => settings.and_then(Service::new).map(Box::new).map(Embedder::Service),
            None => LocalModel::start(local::files::fetched()?).map(Embedder::Local),
        };
        Some(embedder.map(|embedder| {
            Arc::new(Self {
                embedder,
                store: VectorStore(store),
                filling: Arc::default(),
                hung_at: Mutex::default(),
            })
        }))
    }

    /// Gives every tool of `known` its vector, ahead of a search. Hidden tools get one too, so with a service it is `None`.
    pub fn embed_ahead(
        self: Arc<Self>,
        known: Arc<CachedListing>,
        masker: Masker,
    ) -> Option<impl Future<Output = Result<()>>> {
        matches!(self.embedder, Embedder::Local(_)).then_some(async move {
            let _turn = self.filling.lock().await;
            let missing = (0..known.vectors.len()).filter_map(|document| self.missing(&known, document, &masker));
            self.fill(missing.collect(), local::DIMENSIONS).await
        })
    }

    /// The `keywords` hits, mixed with the [nearness](Self::nearness) of each tool.
    pub async fn search(
        self: &Arc<Self>,
        query: &str,
        keywords: &[Hit],
        listings: &[&Arc<CachedListing>],
        is_shown: impl Fn(usize, usize) -> bool,
        masker: &Masker,
    ) -> Result<Vec<Hit>> {
        let meaning = self.nearness(query, listings, is_shown, masker).await?;
        Ok(mix(keywords, meaning, self.embedder.share_of_meaning()))
    }

    /// How near each tool that `is_shown` is to `query`. No other tool's text leaves the gateway.
    async fn nearness(
        self: &Arc<Self>,
        query: &str,
        listings: &[&Arc<CachedListing>],
        is_shown: impl Fn(usize, usize) -> bool,
        masker: &Masker,
    ) -> Result<Vec<Hit>> {
        let places = listings.iter().enumerate();
        let places = places.flat_map(|(index, known)| (0..known.vectors.len()).map(move |document| (index, document)));
        let shown: Vec<_> = places.filter(|&(index, document)| is_shown(index, document)).collect();
        if shown.is_empty() {
            return Ok(Vec::new());
        }
        let deadline = Instant::now() + TIMEOUT;
        let query = self
            .embed_query(&text::cut(&masker.text_and_patterns(query), TEXT_BYTES), deadline)
            .await?;
        let vector = |&(index, document): &(usize, usize)| listings.get(index)?.vectors.get(document)?.get();
        if !shown.iter().all(|place| vector(place).is_some()) {
            let deadline = deadline.min(Instant::now() + self.embedder.patience().unwrap_or(TIMEOUT));
            let busy = |_| Error::new("the tools are still being embedded").help(self.embedder.meanwhile());
            let turn = timeout_at(deadline, self.filling.clone().lock_owned())
                .await
                .map_err(busy)?;
            let missing = shown
                .iter()
                .filter_map(|&(index, document)| self.missing(listings.get(index)?, document, masker));
            let this = self.clone();
            let missing = missing.collect();
            let dimensions = query.len();
            // A task of its own goes on after this search has stopped waiting.
            let filled = tokio::spawn(async move {
                let _turn = turn;
                this.fill(missing, dimensions).await
            });
            timeout_at(deadline, filled)
                .await
                .map_err(busy)?
                .map_err(Error::new)??;
        }
        let hits = shown.iter().map(|place @ &(index, document)| {
            let vector = vector(place).filter(|vector| vector.len() == query.len())?;
            // Not quite 1, which only a tool's own name gets.
            Some(Hit {
                index,
                document,
                confidence: dot(&query, vector).clamp(0.0, 0.99),
            })
        });
        hits.collect::<Option<_>>().ok_or_else(resized)
    }

    async fn embed_query(&self, query: &str, deadline: Instant) -> Result<Vector> {
        let hung_at = || self.hung_at.lock().unwrap_or_else(PoisonError::into_inner);
        let hung = || {
            Error::new(format!("{} did not answer in time", self.embedder.name()))
                .help("it is asked again after a minute")
        };
        if hung_at().is_some_and(|then| then.elapsed() < COOLDOWN) {
            return Err(hung());
        }
        let answered = timeout_at(deadline, self.embedder.embed_query(query)).await;
        *hung_at() = answered.is_err().then(Instant::now);
        answered.map_err(|_| hung())?
    }

    /// `None` if the tool has its vector.
    fn missing(&self, known: &Arc<CachedListing>, document: usize, masker: &Masker) -> Option<Missing> {
        if known.vectors.get(document)?.get().is_some() {
            return None;
        }
        let tool = known.listing.tools().get(document)?;
        let texts = self.embedder.texts(&known.server, tool, masker);
        Some(Missing {
            known: known.clone(),
            document,
            key: Digest::of(&[&self.embedder.space(), "\n", &texts.join("\n")]).to_string(),
            texts,
        })
    }

    /// Each batch is kept as it comes, so a failure or an exit loses little.
    async fn fill(&self, mut missing: Vec<Missing>, dimensions: usize) -> Result<()> {
        let stored = self
            .store
            .load(missing.iter().map(|tool| tool.key.clone()).collect(), dimensions)
            .await;
        let mut stored = stored.into_iter();
        missing.retain(|tool| stored.next().flatten().map(|vector| tool.set(vector)).is_none());
        let mut rest = missing.as_slice();
        while let Some(batch) = rest.split_off(..self.embedder.batch_length(rest.iter().map(|tool| &*tool.texts))) {
            let texts: Vec<_> = batch.iter().map(|tool| &*tool.texts).collect();
            let vectors = self.embedder.embed_tools(&texts).await?;
            if vectors.iter().any(|vector| vector.len() != dimensions) {
                return Err(resized());
            }
            for (tool, vector) in batch.iter().zip(&vectors) {
                tool.set(vector.clone());
            }
            self.store
                .save(batch.iter().map(|tool| tool.key.clone()).zip(vectors).collect())
                .await;
        }
        Ok(())
    }
}

impl Missing {
    fn set(&self, vector: Vector) {
        self.known
            .vectors
            .get(self.document)
            .map(|slot| slot.get_or_init(|| vector));
    }
}

fn resized() -> Error {
    Error::new("the service's vectors have changed in size").help("after a change of model, restart the gateway")
}

/// A weighted sum, with each kind of score divided by its best, since models differ in how near they put things.
///
/// The sum is scaled back, so a query that nothing fits gets low confidences. A tool's own name still comes first.
fn mix(keywords: &[Hit], meaning: Vec<Hit>, share_of_meaning: f32) -> Vec<Hit> {
    let (named, keywords): (Vec<_>, Vec<_>) = keywords.iter().copied().partition(Hit::is_exact);
    let best = |hits: &[Hit]| hits.iter().map(|hit| hit.confidence).fold(f32::MIN_POSITIVE, f32::max);
    let parts = [
        (share_of_meaning, best(&meaning), meaning),
        (1.0 - share_of_meaning, best(&keywords), keywords),
    ];
    let scale: f32 = parts.iter().map(|(share, best, _)| share * best).sum();
    let scaled = parts.into_iter().flat_map(|(share, best, hits)| {
        hits.into_iter().map(move |hit| Hit {
            confidence: scale * share * hit.confidence / best,
            ..hit
        })
    });
    search::merge(
        scaled.filter(|hit| hit.confidence > 0.0).chain(named).collect(),
        |a, b| a + b,
    )
}
