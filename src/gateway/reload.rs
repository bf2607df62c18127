//! Taking in changes to the config, the policies and the Methods. A broken edit leaves the last valid state in force.
//!
//! Files are polled: that works alike on every platform, on network disks, and through a swapped symlink.

#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, SystemTime};

use super::Gateway;
use super::state::{self, State};
use crate::config::Place;
use crate::error::{Error, Result};
use crate::policy::Policy;
use crate::{files, method};

/// A change is loaded once two looks this far apart agree, so that half of an edit is not.
const INTERVAL: Duration = Duration::from_millis(300);

/// Each file's path, and what changes when the file does.
type Stamp = Vec<(PathBuf, Option<Version>)>;

#[derive(Clone, PartialEq)]
struct Version {
    size: u64,
    modified: Option<SystemTime>,
    /// `cp -p` and `rsync -t` set the time of change back, and `chmod` leaves it. Nothing can do so with this one.
    #[cfg(unix)]
    status_changed: (i64, i64),
}

#[derive(Clone, Copy)]
enum Part {
    Config,
    Policies,
    Methods,
}

/// One place, as it was when it was loaded and at the last look.
pub struct Watch {
    part: Part,
    loaded: Stamp,
    seen: Stamp,
}

impl Part {
    fn place(self, settings: &super::Settings) -> &Place {
        match self {
            Self::Config => &settings.places.config,
            Self::Policies => &settings.places.policies,
            Self::Methods => &settings.places.methods,
        }
    }
}

impl super::Settings {
    /// Notes how the files stand. It comes before [`Gateway::new`], so that an edit during start-up is not missed.
    pub fn watch(&self) -> [Watch; 3] {
        [Part::Config, Part::Policies, Part::Methods].map(|part| {
            let loaded = stamp(&part.place(self).path, 2);
            Watch { part, seen: loaded.clone(), loaded }
        })
    }
}

impl Gateway {
    /// Reloads whatever changes, until the gateway is dropped.
    pub fn keep_current(self: &Arc<Self>, mut watches: [Watch; 3]) -> Result<()> {
        let gateway = Arc::downgrade(self);
        let watching = move || {
            loop {
                std::thread::sleep(INTERVAL);
                let Some(gateway) = gateway.upgrade() else { return };
                watches.iter_mut().for_each(|watch| gateway.look(watch));
            }
        };
        std::thread::Builder::new()
            .name("reload".to_owned())
            .stack_size(crate::limits::STACK_BYTES)
            .spawn(watching)
            .map(drop)
            .map_err(Error::new)
    }

    fn look(&self, watch: &mut Watch) {
        let path = &watch.part.place(&self.settings).path;
        let before = std::mem::replace(&mut watch.seen, stamp(path, 2));
        if watch.seen != before || watch.seen == watch.loaded {
            return;
        }
        let loaded = self.load(watch.part);
        if stamp(path, 2) != watch.seen {
            return;
        }
        watch.loaded = before;
        match loaded {
            Ok(state) => {
                self.children.configure(&state.servers.active);
                *self.state.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(state);
                tracing::info!("reloaded {}", path.display());
            }
            Err(error) => tracing::warn!("the change is not loaded, and the last valid state stays in force: {error}"),
        }
    }

    fn load(&self, part: Part) -> Result<State> {
        let (state, place) = (State::clone(&self.state()), part.place(&self.settings));
        if !place.path.exists() {
            // Losing the policy folder must never bring back the permissive default.
            return Err(
                Error::new(format!("{} is gone", place.path.display())).help("put it back, or restart the gateway")
            );
        }
        Ok(match part {
            Part::Config => State { servers: Arc::new(state::load_servers(&self.settings)?), ..state },
            Part::Policies => State { policy: Arc::new(Policy::load(Some(&place.path))?), ..state },
            Part::Methods => State { methods: Arc::new(method::load(Some(&place.path))?), ..state },
        })
    }
}

fn stamp(path: &Path, depth: usize) -> Stamp {
    let Ok(metadata) = path.metadata() else { return Stamp::new() };
    if !metadata.is_dir() {
        let version = Version {
            size: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            status_changed: (metadata.ctime(), metadata.ctime_nsec()),
        };
        return vec![(path.canonicalize().unwrap_or_else(|_| path.to_owned()), Some(version))];
    }
    let inside = if depth > 0 { files::list(path).unwrap_or_default() } else { Vec::new() };
    [(path.to_owned(), None)].into_iter().chain(inside.iter().flat_map(|(_, path)| stamp(path, depth - 1))).collect()
}
