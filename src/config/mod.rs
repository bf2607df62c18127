//! The config file, turned into checked servers once.
//!
//! [`Config::read`] needs no secret, so the reviewer's commands can use it. [`Config::resolve`] fills in `${NAME}`.

pub mod clients;
mod dialect;
mod entry;
mod expand;
mod import;
mod places;
mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::entry::Entry;
pub use self::import::{Arrival, arrival, movable};
pub use self::places::{Place, Places, SHARED_CONFIG};
pub use self::server::{Endpoint, Lifecycle, Local, Remote, Server};
use crate::error::{Error, Result};
use crate::json::{self, Json, Kind};
use crate::secrets::{Masker, SecretProvider};

/// The config as written.
#[derive(Debug, Default)]
pub struct Config {
    pub path: PathBuf,
    pub entries: BTreeMap<String, Entry>,
    pub warnings: Vec<String>,
    /// The names of the entries that are switched off. `--import` does not bring them back.
    disabled: BTreeSet<String>,
    /// The client's file that each imported entry came from.
    pub imported: BTreeMap<String, PathBuf>,
}

/// The servers that exist for this process.
#[derive(Debug, Default)]
pub struct Servers {
    pub active: BTreeMap<String, Arc<Server>>,
    /// Those that `--toolsets` left out.
    pub unselected: BTreeSet<String>,
    /// Why each imported server that could not be resolved is left out.
    pub skipped: Vec<Error>,
}

impl Config {
    /// The config file, and with `--import`, the clients' servers too.
    pub fn load(places: &Places) -> Result<Self> {
        let mut config = Self::read(&places.config)?;
        if places.import {
            config.warnings.retain(|_| !places.config.is_absent());
            config.import(&places.home);
        }
        Ok(config)
    }

    /// The config file alone.
    pub fn read(place: &Place) -> Result<Self> {
        let path = &place.path;
        if place.is_absent() {
            let help = "create it, run `metamcp add`, or pass --config";
            let warning = format!("there is no {}, so no servers are configured; {help}", path.display());
            return Ok(Self { path: path.clone(), warnings: vec![warning], ..Self::default() });
        }
        Self::parse(path, json::read_edited(path)?.view())
    }

    /// The config in `file`, which is or will be at `path`.
    pub fn parse(path: &Path, file: Json<'_>) -> Result<Self> {
        let root = root_key(file).map_err(|error| error.at(path.display()))?;
        let mut config = Self { path: path.to_owned(), ..Self::default() };
        for (name, entry) in file.get(root).into_iter().flat_map(Json::members) {
            let entry = check_name(&name).and_then(|()| Entry::parse(entry));
            config.add(&name, entry.map_err(|error| error.at(format!("{}: {root}.{name}", path.display())))?);
        }
        Ok(config)
    }

    /// Takes in an entry, unless it is switched off or would start this gateway again.
    fn add(&mut self, name: &str, entry: Entry) {
        if entry.disabled {
            self.disabled.insert(name.to_owned());
            return;
        }
        if entry.gateway_flags().is_some() {
            return self.warnings.push(format!("server `{name}` is metamcp itself, so it is skipped"));
        }
        self.warnings.extend(entry.warnings.iter().map(|warning| format!("server `{name}`: {warning}")));
        self.entries.insert(name.to_owned(), entry);
    }

    /// The entries that `toolsets` selects: all, if it is empty.
    pub fn selected(&self, toolsets: &[String]) -> Result<Vec<(&String, &Entry)>> {
        let known: BTreeSet<_> = self.entries.values().flat_map(|entry| &entry.toolsets).map(String::as_str).collect();
        if let Some(unknown) = toolsets.iter().find(|name| !known.contains(name.as_str())) {
            let known = if known.is_empty() { "none".to_owned() } else { Vec::from_iter(known).join(", ") };
            let help = format!("the toolsets in {} are: {known}", self.path.display());
            return Err(Error::new(format!("no server has the toolset `{unknown}`")).help(help));
        }
        let is_selected =
            |sets: &[String]| toolsets.is_empty() || sets.is_empty() || sets.iter().any(|set| toolsets.contains(set));
        Ok(self.entries.iter().filter(|(_, entry)| is_selected(&entry.toolsets)).collect())
    }

    /// Resolves the selected servers, and teaches `masker` their credentials. Relative paths start at `home`.
    pub fn resolve(
        &self,
        home: &Path,
        toolsets: &[String],
        secrets: &dyn SecretProvider,
        masker: &Masker,
    ) -> Result<Servers> {
        let mut servers = Servers { unselected: self.entries.keys().cloned().collect(), ..Servers::default() };
        for (name, entry) in self.selected(toolsets)? {
            let file = self.imported.get(name).unwrap_or(&self.path);
            let server = Server::new(name, entry, home, secrets, masker);
            match server.map_err(|error| error.at(format!("{}: server `{name}`", file.display()))) {
                Ok(server) => drop(servers.active.insert(name.clone(), Arc::new(server))),
                // A fault in another program's file must not stop the servers of our own.
                Err(error) if self.imported.contains_key(name) => servers.skipped.push(error),
                Err(error) => return Err(error),
            }
            servers.unselected.remove(name);
        }
        Ok(servers)
    }
}

/// A warning if `.mcp.json` lists servers that the default config, being elsewhere, does not load.
pub fn overlooked(places: &Places) -> Option<String> {
    let shared = Place { path: places.home.join(SHARED_CONFIG), named: false };
    let is_passed_over = !places.config.named && !places.import && places.config.path != shared.path;
    let config = is_passed_over.then(|| Config::read(&shared).ok()).flatten()?;
    let (shared, own) = (shared.path.display(), places.config.path.display());
    (!config.entries.is_empty())
        .then(|| format!("{shared} is not loaded, since the config is {own}; `metamcp init --adopt` moves its servers"))
}

/// The key under which a config file lists its servers.
pub fn root_key(file: Json<'_>) -> Result<&'static str> {
    let shape = r#"write {"mcpServers": {"NAME": {"command": "..."}}}"#;
    let is_blank = file.kind() == Kind::Object && file.members().all(|(key, _)| key == "$schema");
    let (root, entries) = match file.pick(["mcpServers", "servers"]) {
        [Some(_), Some(_)] => {
            return Err(Error::new("it has both `mcpServers` and `servers`").help("merge them under `mcpServers`"));
        }
        [Some(entries), None] => ("mcpServers", entries),
        [None, Some(entries)] => ("servers", entries),
        [None, None] if is_blank => ("mcpServers", Json::EMPTY_OBJECT),
        [None, None] => return Err(Error::new("it has no `mcpServers`").help(shape)),
    };
    if entries.kind() == Kind::Object {
        Ok(root)
    } else {
        Err(Error::new(format!("`{root}` is not an object")).help(shape))
    }
}

/// A server's name becomes a file name and the first half of a Cedar id, so it is kept plain.
pub fn check_name(name: &str) -> Result<()> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-'));
    if plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.len() <= 128 && !name.contains("..") {
        return Ok(());
    }
    Err(Error::new(format!("`{name}` is not a valid server name"))
        .help("use up to 128 letters, digits, `.`, `_` and `-`, starting with a letter or digit, and no `..`"))
}

/// The JSON Schema of the config file, for editors.
pub fn schema() -> schemars::Schema {
    /// A metamcp config.
    #[derive(schemars::JsonSchema)]
    #[schemars(rename = "metamcp config", rename_all = "camelCase")]
    #[expect(dead_code, reason = "only its schema is used")]
    struct File {
        /// The child servers, by name.
        mcp_servers: BTreeMap<String, Entry>,
    }
    schemars::schema_for!(File)
}
