//! One server's last listing, with what searches have worked out from it.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::search;
use super::vector::Vector;
use crate::tool::Listing;

/// One server's last listing.
pub struct CachedListing {
    pub listing: Arc<Listing>,
    pub(super) server: String,
    pub(super) fingerprint: String,
    /// When its cache file was written. Another process may write a newer one.
    pub(super) written: Option<SystemTime>,
    pub(super) index: OnceLock<search::Index>,
    /// For each tool, once a search by meaning has needed it.
    pub(super) vectors: Vec<OnceLock<Vector>>,
}

impl CachedListing {
    pub fn index(&self) -> &search::Index {
        self.index.get_or_init(|| {
            search::Index::new(
                self.listing
                    .tools()
                    .iter()
                    .map(|tool| search::Document::of_tool(&self.server, tool)),
            )
        })
    }
}
