//! One server's last listing, with what searches have worked out from it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::SystemTime;

use super::search;
use super::vector::Vector;
use crate::core::policy::protocol_tool::ProtocolTools;
use crate::tool::Listing;

/// One server's last listing.
pub struct CachedListing {
    pub listing: Arc<Listing>,
    pub(super) server: String,
    pub(super) fingerprint: String,
    /// When its cache file was written. Another process may write a newer one.
    pub(super) written: Option<SystemTime>,
    index: OnceLock<search::Index>,
    /// For each tool, once a search by meaning has needed it.
    pub(super) vectors: Vec<OnceLock<Vector>>,
    /// What [`Self::with`] has given.
    extended: Mutex<HashMap<ProtocolTools, Arc<CachedListing>>>,
}

impl CachedListing {
    pub(super) fn new(
        server: &str,
        fingerprint: &str,
        listing: Arc<Listing>,
        written: Option<SystemTime>,
    ) -> Arc<Self> {
        Arc::new(Self {
            vectors: vec![OnceLock::new(); listing.tools().len()],
            listing,
            server: server.to_owned(),
            fingerprint: fingerprint.to_owned(),
            written,
            index: OnceLock::new(),
            extended: Mutex::default(),
        })
    }

    /// This listing with `protocol_tools`. Those depend on the policy, so they are never stored with it.
    pub fn with(self: Arc<Self>, protocol_tools: ProtocolTools) -> Arc<Self> {
        if protocol_tools == ProtocolTools::default() {
            return self;
        }
        let mut extended = self.extended.lock().unwrap_or_else(PoisonError::into_inner);
        let extend = || {
            let listing = Arc::new(self.listing.with(protocol_tools));
            Self::new(&self.server, &self.fingerprint, listing, self.written)
        };
        extended.entry(protocol_tools).or_insert_with(extend).clone()
    }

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
