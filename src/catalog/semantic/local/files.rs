//! The model's files: where they come from, where they are kept, and what they must be.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};

use crate::core::error::{Error, Result};

pub const NAME: &str = "all-MiniLM-L6-v2";
/// The ONNX export of `sentence-transformers/all-MiniLM-L6-v2` on Hugging Face, and its commit.
pub const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
pub const REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";

pub const TOKENIZER: ModelFile = ModelFile {
    path: "tokenizer.json",
    bytes: 711_661,
    sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
};
pub const WEIGHTS: ModelFile = ModelFile {
    path: "onnx/model.onnx",
    bytes: 90_387_606,
    sha256: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
};
pub const FILES: [ModelFile; 2] = [TOKENIZER, WEIGHTS];

pub struct ModelFile {
    /// Within the repository, and within a copy of it.
    pub path: &'static str,
    pub bytes: usize,
    pub sha256: &'static str,
}

/// The model's folder in the user's cache.
pub fn folder() -> Result<PathBuf> {
    let folders = etcetera::choose_base_strategy()
        .map_err(|cause| Error::new(format!("there is nowhere to keep the model: {cause}")).help("set HOME"))?;
    Ok(folders.cache_dir().join("metamcp").join("models").join(NAME))
}

/// That folder, if the model has been fetched.
pub fn fetched() -> Option<PathBuf> {
    let folder = folder().ok()?;
    folder.join(WEIGHTS.path).exists().then_some(folder)
}

impl ModelFile {
    /// The file in `folder`, if it is the pinned one. Nothing else is ever parsed or run.
    pub fn read(&self, folder: &Path) -> Result<Vec<u8>> {
        let path = folder.join(self.path);
        let mut content = Vec::with_capacity(self.bytes + 1);
        File::open(&path)
            .and_then(|file| file.take(self.bytes as u64 + 1).read_to_end(&mut content))
            .map_err(|cause| Error::io("read", &path, &cause))?;
        self.check(&content).map_err(|error| error.at(path.display()))?;
        Ok(content)
    }

    pub fn check(&self, content: &[u8]) -> Result<()> {
        if content.len() == self.bytes && hex::encode(Sha256::digest(content)) == self.sha256 {
            return Ok(());
        }
        Err(Error::new(format!(
            "it is not the pinned file, which has {} bytes and the SHA-256 {}",
            self.bytes, self.sha256
        )))
    }
}
