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

    /// The mean of the vectors of `texts`. Each takes its own turn, so that a query never waits behind many tools.
    pub async fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Vector> {
        let mut vectors = Vec::new();
        for text in texts {
            let (vector, embedded) = oneshot::channel();
            let text = text.as_ref().to_owned();
            let _ = self.0.send(Job { text, vector });
            let stopped = |_| Error::new("the model has stopped").help("restart the gateway");
            vectors.push(embedded.await.map_err(stopped)??);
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
