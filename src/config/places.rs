//! Where the gateway's files are. All paths are absolute, so nothing depends on the working directory afterwards.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use super::ledger::LedgerPlace;
use crate::core::error::{Error, Result};
use crate::disk;

pub(super) const STATE: &str = ".metamcp";
/// The default config. Claude Code and VS Code read this file too, and connect to its servers directly.
pub const SHARED_CONFIG: &str = ".mcp.json";
/// The config within the default state folder, which no client reads. If it exists, it is the default.
const OWN_CONFIG: &str = "mcp.json";
const LEDGER_FILE: &str = "ledger.jsonl";

#[derive(Debug, Clone)]
pub struct Places {
    pub config: Place,
    /// Where children run, and where the config's relative paths start.
    pub home: PathBuf,
    pub state: PathBuf,
    pub ledger: LedgerPlace,
    pub methods: Place,
    pub policies: Place,
    /// A policy folder under which each call is decided too, to no effect.
    pub shadow: Option<PathBuf>,
    /// Whether the servers in the clients' own files are loaded too.
    pub import: bool,
    /// Whose cached listing of an isolated server a reviewer's command reads.
    pub principal: String,
}

/// A path that may be missing only if the user did not name it.
#[derive(Debug, Clone)]
pub struct Place {
    pub path: PathBuf,
    pub named: bool,
}

impl Place {
    fn new(named: Option<&Path>, default: PathBuf) -> Result<Self> {
        let path = named.unwrap_or(&default);
        let path = std::path::absolute(path).map_err(|cause| Error::io("find", path, &cause))?;
        Ok(Self {
            path,
            named: named.is_some(),
        })
    }

    /// Whether this is a default place with nothing there. A dangling link or an unreadable parent is not nothing.
    pub fn is_absent(&self) -> bool {
        !self.named
            && self
                .path
                .symlink_metadata()
                .is_err_and(|cause| cause.kind() == std::io::ErrorKind::NotFound)
    }

    /// The path, unless [`Self::is_absent`].
    pub fn present(&self) -> Option<&Path> {
        (!self.is_absent()).then_some(&self.path)
    }
}

impl Places {
    pub fn new(
        config: Option<&Path>,
        state: Option<&Path>,
        ledger: Option<&Path>,
        methods: Option<&Path>,
        policies: Option<&Path>,
    ) -> Result<Self> {
        let mut config = Place::new(config, SHARED_CONFIG.into())?;
        let own = Place {
            path: config.path.with_file_name(STATE).join(OWN_CONFIG),
            named: false,
        };
        if !config.named && own.path.symlink_metadata().is_ok() {
            config = own;
        }
        let folder = disk::parent(&config.path);
        let home = if folder.ends_with(STATE) {
            disk::parent(folder)
        } else {
            folder
        }
        .to_owned();
        let state = Place::new(state, home.join(STATE))?.path;
        Ok(Self {
            ledger: LedgerPlace::new(ledger.unwrap_or(&state.join(LEDGER_FILE)))?,
            methods: Place::new(methods, state.join("methods"))?,
            policies: Place::new(policies, state.join("policies"))?,
            config,
            home,
            state,
            shadow: None,
            import: false,
            principal: String::new(),
        })
    }

    /// Where the config can be out of the clients' sight, with the same home and state folder as now.
    pub fn own_config(&self) -> PathBuf {
        self.home.join(STATE).join(OWN_CONFIG)
    }

    pub fn default_ledger(&self) -> LedgerPlace {
        LedgerPlace::File(self.state.join(LEDGER_FILE))
    }

    pub fn cache(&self) -> PathBuf {
        self.state.join("cache")
    }
}

/// The gateway's folder among the user's own settings, which holds the OAuth tokens.
pub fn user_folder() -> Result<PathBuf> {
    let folders = etcetera::choose_base_strategy()
        .map_err(|cause| Error::new(format!("there is nowhere to keep OAuth tokens: {cause}")).help("set HOME"))?;
    Ok(folders.config_dir().join("metamcp"))
}
