//! The policy files that were in force at one time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::builtin;
use crate::core::digest::Digest;
use crate::core::json::JsonBuf;

/// All that is in force, as a `policy` record and a bundle state it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicySnapshot {
    pub digest: Digest,
    /// File name to text.
    pub sources: BTreeMap<String, String>,
    /// File name to digest.
    pub data: BTreeMap<String, Digest>,
}

impl PolicySnapshot {
    pub fn new(sources: BTreeMap<String, String>, data: BTreeMap<String, Digest>) -> Self {
        let unnamed = Self {
            digest: Digest::zero(),
            sources,
            data,
        };
        Self {
            digest: unnamed.content_digest(),
            ..unnamed
        }
    }

    /// What `digest` should be.
    pub fn content_digest(&self) -> Digest {
        let sources = JsonBuf::of(&self.sources);
        let data = JsonBuf::of(&self.data);
        JsonBuf::object([("sources", sources.view()), ("data", data.view())])
            .view()
            .digest()
    }

    /// The sources that came from a reviewer's folder.
    pub fn own_sources(&self) -> impl Iterator<Item = (&String, &String)> {
        self.sources
            .iter()
            .filter(|(name, _)| !name.starts_with(builtin::PREFIX))
    }
}
