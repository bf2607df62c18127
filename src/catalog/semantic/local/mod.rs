//! The local model. It has a thread of its own, which loads it when the first text comes, so no call ever waits for it.

pub mod download;
pub mod files;
mod model;
mod tokens;

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use tokio::sync::oneshot;

pub use self::model::DIMENSIONS;
use self::model::Model;
use crate::catalog::vector::{self, Vector};
use crate::core::error::{Error, Result};

pub struct LocalModel(mpsc::Sender<Job>);

struct Job {
    text: String,
    vector: oneshot::Sender<Result<Vector>>,
}

impl LocalModel {
    pub fn start(folder: PathBuf) -> Result<Self> {
        let (jobs, queue) = mpsc::channel();
        std::thread::Builder::new()
            .name("model".to_owned())
            .spawn(move || work(&folder, queue))
            .map_err(Error::new)?;
        Ok(Self(jobs))
    }

    /// Each text takes its own turn, so that a query never waits behind many tools.
    pub async fn embed(&self, text: &str) -> Result<Vector> {
        let (vector, embedded) = oneshot::channel();
        let text = text.to_owned();
        let _ = self.0.send(Job { text, vector });
        let stopped = |_| Error::new("the model has stopped").help("restart the gateway");
        embedded.await.map_err(stopped)?
    }

    /// The mean of the vectors of `texts`.
    pub async fn embed_together(&self, texts: &[String]) -> Result<Vector> {
        let mut vectors = Vec::new();
        // A description of one sentence is its own first sentence, and is embedded once.
        for same in texts.chunk_by(|a, b| a == b) {
            if let Some(text) = same.first() {
                vectors.extend(std::iter::repeat_n(self.embed(text).await?, same.len()));
            }
        }
        vector::mean(vectors.iter().map(|vector| &**vector)).ok_or_else(|| Error::new("the model gave no vector"))
    }
}

fn work(folder: &Path, queue: mpsc::Receiver<Job>) {
    let mut model = None;
    for Job { text, vector } in queue.into_iter().filter(|job| !job.vector.is_closed()) {
        let _ = vector.send(loaded(&mut model, folder).and_then(|model| model.embed(&text)));
    }
}

/// A model that could not be loaded is tried again, since the user may have fetched it anew.
fn loaded<'a>(model: &'a mut Option<Model>, folder: &Path) -> Result<&'a Model> {
    match model {
        Some(model) => Ok(model),
        None => {
            let loaded = Model::load(folder).map_err(|error| error.help("run `metamcp model fetch`"))?;
            Ok(model.insert(loaded))
        }
    }
}
