//! What each server's tools were when it was last listed, in memory and on disk, and search over them.
//!
//! The cache serves discovery only. A call is decided on what the running child says.

mod cached;
pub mod search;
pub mod semantic;
mod terms;
mod vector;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use self::semantic::Semantic;
use crate::config::{Entry, Server};
use crate::core::digest::Digest;
use crate::core::error::Result;
use crate::core::json::{Json, JsonBuf};
use crate::tool::{Listing, Tool};
use crate::{disk, workers};

pub use self::cached::CachedListing;

/// How many principals' catalogs are in memory before all are left to be read from disk again.
const REMEMBERED_PRINCIPALS: usize = 1_024;

pub struct Catalog {
    folder: PathBuf,
    known: Mutex<HashMap<String, Arc<CachedListing>>>,
    /// For isolated servers, each principal has a catalog of its own.
    principals: Mutex<HashMap<String, Arc<Catalog>>>,
    semantic: Mutex<Option<Result<Arc<Semantic>>>>,
}

impl Catalog {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            known: Mutex::default(),
            principals: Mutex::default(),
            semantic: Mutex::default(),
        }
    }

    /// The catalog that has the listing of `server` as `principal` gets it.
    pub fn of(self: &Arc<Self>, server: &Server, principal: &str) -> Arc<Self> {
        match server.owner(principal) {
            Some(owner) => self.of_principal(owner),
            None => self.clone(),
        }
    }

    /// The last listing of `server` that `principal` may see.
    pub fn listing_of(self: &Arc<Self>, server: &Server, principal: &str) -> Option<Arc<CachedListing>> {
        self.of(server, principal).get(&server.name, &server.fingerprint)
    }

    /// The same, for a command that has only the server's entry as written.
    pub fn listing_of_entry(&self, name: &str, entry: &Entry, principal: &str) -> Option<Arc<CachedListing>> {
        if entry.is_isolated() {
            self.of_principal(principal).get(name, &entry.fingerprint)
        } else {
            self.get(name, &entry.fingerprint)
        }
    }

    fn of_principal(&self, principal: &str) -> Arc<Self> {
        let mut principals = self.principals.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(catalog) = principals.get(principal) {
            return catalog.clone();
        }
        if principals.len() >= REMEMBERED_PRINCIPALS {
            principals.clear();
        }
        let folder = self.folder.join("principals").join(Digest::of(&[principal]).as_str());
        let catalog = Arc::new(Self::new(folder));
        principals.insert(principal.to_owned(), catalog.clone());
        catalog
    }

    /// `None` as long as nobody has asked for it. It is set up when it is first needed, so start-up pays for none of it.
    pub fn semantic(&self) -> Option<Result<Arc<Semantic>>> {
        let mut semantic = self.semantic.lock().unwrap_or_else(PoisonError::into_inner);
        if semantic.is_none() {
            *semantic = Semantic::set_up(self.folder.join("vectors.sqlite"));
        }
        semantic.clone()
    }

    fn known(&self) -> MutexGuard<'_, HashMap<String, Arc<CachedListing>>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn path(&self, server: &str) -> PathBuf {
        self.folder.join(format!("{server}.json"))
    }

    fn written(&self, server: &str) -> Option<SystemTime> {
        self.path(server)
            .metadata()
            .and_then(|metadata| metadata.modified())
            .ok()
    }

    /// The last listing of `server`, unless its config entry no longer has `fingerprint`.
    fn get(&self, server: &str, fingerprint: &str) -> Option<Arc<CachedListing>> {
        let written = self.written(server);
        let in_memory = self
            .known()
            .get(server)
            .filter(|known| known.fingerprint == fingerprint)
            .cloned();
        if in_memory.as_ref().is_some_and(|known| known.written == written) {
            return in_memory;
        }
        self.read(server, fingerprint)
            .map(|listing| self.keep(server, fingerprint, Arc::new(listing), written))
            .or(in_memory)
    }

    /// [`Self::get`], for a thread that runs calls, which a large file must not hold up.
    pub async fn load(self: &Arc<Self>, server: &str, fingerprint: &str) -> Option<Arc<CachedListing>> {
        let file = self.path(server).metadata().ok();
        let written = file.as_ref().and_then(|file| file.modified().ok());
        let is_read = self.known().get(server).is_some_and(|known| known.written == written);
        let bytes = file
            .filter(|_| !is_read)
            .map_or(0, |file| usize::try_from(file.len()).unwrap_or(usize::MAX));
        let catalog = self.clone();
        let server = server.to_owned();
        let fingerprint = fingerprint.to_owned();
        workers::run_by_size(bytes, move || catalog.get(&server, &fingerprint)).await
    }

    /// A cache file that cannot be read is as good as none.
    fn read(&self, server: &str, fingerprint: &str) -> Option<Listing> {
        let text = std::fs::read_to_string(self.path(server)).ok()?;
        let [entry, tools, aliases, instructions] =
            Json::parse(&text)
                .ok()?
                .pick(["entry", "tools", "aliases", "instructions"]);
        let tools = tools.filter(|_| entry.and_then(Json::as_str).as_deref() == Some(fingerprint))?;
        let mut aliases: HashMap<String, Vec<Digest>> = aliases.and_then(|json| json.to().ok()).unwrap_or_default();
        let mut listing = Listing::new(instructions.and_then(Json::as_str).map(Into::into));
        for mut tool in tools.items().filter_map(Tool::new) {
            tool.aliases = aliases.remove(&tool.name).unwrap_or_default();
            listing.add(tool);
        }
        Some(listing)
    }

    /// Takes in a listing that a child has just given, already masked.
    pub async fn remember(self: &Arc<Self>, server: &str, fingerprint: &str, listing: &Arc<Listing>) {
        if self
            .load(server, fingerprint)
            .await
            .is_some_and(|known| known.listing.same_as(listing))
        {
            return;
        }
        let bytes = listing.tools().iter().map(|tool| tool.definition.text().len()).sum();
        let catalog = self.clone();
        let server = server.to_owned();
        let fingerprint = fingerprint.to_owned();
        let listing = listing.clone();
        workers::run_by_size(bytes, move || catalog.write(&server, &fingerprint, &listing)).await;
    }

    fn write(&self, server: &str, fingerprint: &str, listing: &Arc<Listing>) {
        let with_aliases = listing.tools().iter().filter(|tool| !tool.aliases.is_empty());
        let aliases: HashMap<_, _> = with_aliases.map(|tool| (&tool.name, &tool.aliases)).collect();
        let file = JsonBuf::object([
            ("entry", JsonBuf::of(&fingerprint).view()),
            ("tools", listing.to_json().view()),
            ("aliases", JsonBuf::of(&aliases).view()),
            ("instructions", JsonBuf::of(&listing.instructions).view()),
        ]);
        if let Err(error) = disk::replace(&self.path(server), file.text().as_bytes()) {
            tracing::warn!("the tools of `{server}` are not cached: {error}");
        }
        self.keep(server, fingerprint, listing.clone(), self.written(server));
    }

    fn keep(
        &self,
        server: &str,
        fingerprint: &str,
        listing: Arc<Listing>,
        written: Option<SystemTime>,
    ) -> Arc<CachedListing> {
        let known = CachedListing::new(server, fingerprint, listing, written);
        self.known().insert(server.to_owned(), known.clone());
        known
    }
}
