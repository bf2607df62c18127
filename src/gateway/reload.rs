//! Taking in changes to the config, the policies and the Methods.
//!
//! They change together or not at all. While any of them is broken, the last valid state of all three stays in force, so a
//! new server never goes live without the `forbid` that was written for it.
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
use crate::core::error::{Error, Result};
use crate::core::files;
use crate::method;
use crate::policy::Policy;

/// A change is loaded once two looks this far apart agree, so that half of an edit is not.
const INTERVAL: Duration = Duration::from_millis(300);

/// Deep enough for the pin files in a policy folder.
const FOLDER_DEPTH: usize = 2;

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

#[derive(Clone, PartialEq)]
struct Stamps {
    config: Stamp,
    policies: Stamp,
    shadow: Stamp,
    methods: Stamp,
}

pub struct Watch {
    /// How the files stood when the state in force was loaded.
    loaded: Stamps,
    /// At the last attempt to load, which is not repeated until something changes.
    tried: Stamps,
    /// At the last look.
    seen: Stamps,
}

impl super::Settings {
    /// Notes how the files stand. It comes before [`Gateway::new`], so that an edit during start-up is not missed.
    pub fn watch(&self) -> Watch {
        let loaded = self.stamps();
        Watch {
            tried: loaded.clone(),
            seen: loaded.clone(),
            loaded,
        }
    }

    fn stamps(&self) -> Stamps {
        let stamp_of = |place: &Place| stamp(&place.path, FOLDER_DEPTH);
        Stamps {
            config: stamp_of(&self.places.config),
            policies: stamp_of(&self.places.policies),
            shadow: self
                .places
                .shadow
                .as_ref()
                .map(|path| stamp(path, FOLDER_DEPTH))
                .unwrap_or_default(),
            methods: stamp_of(&self.places.methods),
        }
    }
}

impl Gateway {
    /// Reloads whatever changes, until the gateway is dropped.
    pub fn keep_current(self: &Arc<Self>, mut watch: Watch) -> Result<()> {
        let gateway = Arc::downgrade(self);
        let watching = move || {
            loop {
                std::thread::sleep(INTERVAL);
                let Some(gateway) = gateway.upgrade() else { return };
                gateway.look(&mut watch);
            }
        };
        std::thread::Builder::new()
            .name("reload".to_owned())
            .stack_size(crate::core::limits::STACK_BYTES)
            .spawn(watching)
            .map(drop)
            .map_err(Error::new)
    }

    fn look(&self, watch: &mut Watch) {
        let before = std::mem::replace(&mut watch.seen, self.settings.stamps());
        if watch.seen != before || watch.seen == watch.tried {
            return;
        }
        let loaded = self.load(&watch.loaded, &watch.seen);
        if self.settings.stamps() != watch.seen {
            return;
        }
        watch.tried = before;
        match loaded {
            Ok(state) => {
                state.warn_of_ignored_keys();
                // No request may see the new servers under the old policy, or the old servers under the new.
                let mut in_force = self.state.write().unwrap_or_else(PoisonError::into_inner);
                self.children.configure(&state.servers.active);
                self.settings.masker.relearn(&state.servers.credentials);
                let replaced = std::mem::replace(&mut *in_force, Arc::new(state));
                drop(in_force);
                drop(replaced);
                watch.loaded = watch.seen.clone();
                tracing::info!("reloaded the config, the policies and the Methods");
            }
            Err(errors) => {
                for error in errors {
                    tracing::warn!("no change is loaded, and the last valid state stays in force: {error}");
                }
            }
        }
    }

    /// The state with each part that differs between the two `Stamps` read anew, or the faults of all those parts.
    fn load(&self, loaded: &Stamps, now: &Stamps) -> Result<State, Vec<Error>> {
        let state = self.state();
        let places = &self.settings.places;
        let servers = reload_if(loaded.config != now.config, &places.config, &state.servers, |_| {
            state::load_servers(&self.settings)
        });
        let policy = reload_if(
            loaded.policies != now.policies,
            &places.policies,
            &state.policy,
            |path| Policy::load(Some(path)),
        );
        let methods = reload_if(loaded.methods != now.methods, &places.methods, &state.methods, |path| {
            method::load(Some(path))
        });
        match (servers, policy, methods) {
            (Ok(servers), Ok(policy), Ok(methods)) => Ok(State {
                servers,
                policy,
                shadow: self
                    .load_shadow(loaded.shadow != now.shadow)
                    .or_else(|| state.shadow.clone()),
                methods,
            }),
            (servers, policy, methods) => Err([servers.err(), policy.err(), methods.err()]
                .into_iter()
                .flatten()
                .collect()),
        }
    }

    /// A shadow decides nothing, so a broken one must not hold back a change to the policy in force.
    fn load_shadow(&self, has_changed: bool) -> Option<Arc<Policy>> {
        let path = self.settings.places.shadow.as_deref().filter(|_| has_changed)?;
        let loaded = Policy::load(Some(path))
            .inspect_err(|error| tracing::warn!("the last valid shadow stays on trial: {error}"));
        loaded.ok().map(Arc::new)
    }
}

fn reload_if<T>(
    has_changed: bool,
    place: &Place,
    current: &Arc<T>,
    load: impl FnOnce(&Path) -> Result<T>,
) -> Result<Arc<T>> {
    if !has_changed {
        return Ok(current.clone());
    }
    if !place.path.exists() {
        // Losing the policy folder must never bring back the permissive default.
        return Err(Error::new(format!("{} is gone", place.path.display())).help("put it back, or restart the gateway"));
    }
    load(&place.path).map(Arc::new)
}

fn stamp(path: &Path, depth: usize) -> Stamp {
    let Ok(metadata) = path.metadata() else {
        return Stamp::new();
    };
    if !metadata.is_dir() {
        let version = Version {
            size: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            status_changed: (metadata.ctime(), metadata.ctime_nsec()),
        };
        return vec![(path.canonicalize().unwrap_or_else(|_| path.to_owned()), Some(version))];
    }
    let inside = if depth > 0 {
        files::list(path).unwrap_or_default()
    } else {
        Vec::new()
    };
    [(path.to_owned(), None)]
        .into_iter()
        .chain(inside.iter().flat_map(|(_, path)| stamp(path, depth - 1)))
        .collect()
}
