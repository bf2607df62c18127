//! The config file, turned into checked servers once.
//!
//! [`Config::read`] needs no secret, so the reviewer's commands can use it. [`Config::resolve`] fills in `${NAME}`.

mod entry;
mod expand;
mod places;
mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::entry::Entry;
pub use self::places::{Place, Places};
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
}

/// The servers that exist for this process.
#[derive(Debug, Default)]
pub struct Servers {
    pub active: BTreeMap<String, Arc<Server>>,
    /// Those that `--toolsets` left out.
    pub unselected: BTreeSet<String>,
}

impl Config {
    pub fn read(place: &Place) -> Result<Self> {
        let path = &place.path;
        if place.is_absent() {
            let warning =
                format!("there is no {}, so no servers are configured; create it, or pass --config", path.display());
            return Ok(Self { path: path.clone(), warnings: vec![warning], ..Self::default() });
        }
        Self::parse(path, json::read_edited(path)?.view()).map_err(|error| error.at(path.display()))
    }

    fn parse(path: &Path, file: Json<'_>) -> Result<Self> {
        let shape = r#"write {"mcpServers": {"NAME": {"command": "..."}}}"#;
        let (root, entries) = match file.pick(["mcpServers", "servers"]) {
            [Some(_), Some(_)] => {
                return Err(Error::new("it has both `mcpServers` and `servers`").help("merge them under `mcpServers`"));
            }
            [Some(entries), None] => ("mcpServers", entries),
            [None, Some(entries)] => ("servers", entries),
            [None, None] if file.text() == "{}" => ("mcpServers", file),
            [None, None] => return Err(Error::new("it has no `mcpServers`").help(shape)),
        };
        if entries.kind() != Kind::Object {
            return Err(Error::new(format!("`{root}` is not an object")).help(shape));
        }
        let mut config = Self { path: path.to_owned(), ..Self::default() };
        for (name, entry) in entries.members() {
            let place = format!("{root}.{name}");
            check_name(&name).map_err(|error| error.at(&place))?;
            config.add(&name, Entry::parse(entry).map_err(|error| error.at(&place))?);
        }
        Ok(config)
    }

    /// Takes in an entry, unless it is switched off or would start this gateway again.
    pub fn add(&mut self, name: &str, entry: Entry) {
        if entry.is_disabled() {
            return;
        }
        if entry.starts_metamcp() {
            return self.warnings.push(format!("server `{name}` is metamcp itself, so it is skipped"));
        }
        self.warnings.extend(entry.warnings().iter().map(|warning| format!("server `{name}`: {warning}")));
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
            let server = Server::resolve(name, entry, &expand::Expander { home, secrets, masker });
            let server = server.map_err(|error| error.at(format!("{}: server `{name}`", self.path.display())))?;
            servers.active.insert(name.clone(), Arc::new(server));
            servers.unselected.remove(name);
        }
        Ok(servers)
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
