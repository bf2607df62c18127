//! The config file, turned into checked servers once.
//!
//! [`Config::read`] needs no secret, so the reviewer's commands can use it. [`Config::resolve`] fills in `${NAME}`.

pub mod clients;
mod dialect;
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux builds a sandbox"))]
mod domain;
mod entry;
mod expand;
mod gateway_files;
mod import;
mod ledger;
mod name;
mod places;
mod protected;
mod sandbox;
mod server;
mod settings;
mod switches;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::core::error::{Error, Result};
use crate::core::json::edited::read_edited;
use crate::core::json::{Json, JsonBuf, Kind};
use crate::secrets::{self, Credential, Masker, SecretProvider};

pub use self::domain::{Domain, Target};
pub use self::entry::{Entry, Era, ServerTransport};
pub use self::expand::Expander;
pub use self::gateway_files::{GatewayFile, GatewayFiles, ItsFolder};
pub use self::import::{ImportStatus, arrival, movable};
pub use self::ledger::{Database, LedgerPlace, PASSWORD_VARIABLE};
pub use self::name::check_name;
pub use self::places::{Place, Places, SHARED_CONFIG, user_folder};
#[cfg(target_os = "linux")]
pub use self::sandbox::Network;
pub use self::sandbox::{Profile, SandboxEntry};
pub use self::server::{Endpoint, Lifecycle, Local, Remote, Server, TokenExchange};
pub use self::switches::Switches;

/// The config as written.
#[derive(Debug, Default)]
pub struct Config {
    pub path: PathBuf,
    pub entries: BTreeMap<String, Entry>,
    pub warnings: Vec<Error>,
    /// The names of the entries that are switched off. `--import` does not bring them back.
    disabled: BTreeSet<String>,
    /// The entries that are never started, whose credentials are masked all the same.
    unused: Vec<(String, Entry)>,
    /// The `sandbox` at the top of the file, whose denials hold for imported servers too.
    shared_rules: Option<JsonBuf>,
    /// The client's file that each imported entry came from.
    pub imported: BTreeMap<String, PathBuf>,
}

/// The servers that exist for this process.
#[derive(Debug, Default)]
pub struct Servers {
    pub active: BTreeMap<String, Arc<Server>>,
    /// Those that `--toolsets` left out.
    pub unselected: BTreeSet<String>,
    /// Those of every entry, in use or not.
    pub credentials: Vec<Credential>,
    pub warnings: Vec<Error>,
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
            let warning =
                Error::new(format!("there is no {}, so no servers are configured", path.display())).help(help);
            return Ok(Self {
                path: path.clone(),
                warnings: vec![warning],
                ..Self::default()
            });
        }
        Self::parse(path, read_edited(path)?.view())
    }

    /// The config in `file`, which is or will be at `path`.
    pub fn parse(path: &Path, file: Json<'_>) -> Result<Self> {
        let root = root_key(file).map_err(|error| error.at(path.display()))?;
        let shared_rules = file.get("sandbox");
        let mut config = Self {
            path: path.to_owned(),
            warnings: Vec::from_iter(shared_rules.and_then(sandbox::ignored_allowances)),
            shared_rules: shared_rules.map(Json::to_buf),
            ..Self::default()
        };
        // Valid names come first, so that a renamed entry takes none of them.
        let entries = file.get(root).into_iter().flat_map(Json::members);
        let (valid, invalid): (Vec<_>, Vec<_>) = entries.partition(|(name, _)| check_name(name).is_ok());
        for (written, json) in valid.into_iter().chain(invalid) {
            let json = sandbox::with_shared_rules(json, shared_rules).map_err(|error| error.at(path.display()))?;
            let json = json.view();
            let entry =
                Entry::parse(json).map_err(|error| error.at(format!("{}: {root}.{written}", path.display())))?;
            let name = config.name_for(&written);
            if name != written && !entry.disabled {
                let warning = format!("`{written}` is not a valid server name, so that server is `{name}` here");
                config
                    .warnings
                    .push(Error::new(warning).help("give it that name in the config, since policies go by it"));
            }
            config.add(&name, entry, json);
        }
        Ok(config)
    }

    /// `written` if that is a valid name, and otherwise a valid one that no entry has yet.
    fn name_for(&self, written: &str) -> String {
        if check_name(written).is_ok() {
            return written.to_owned();
        }
        let name = name::valid_name(written);
        let mut names = [name.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{name}-{number}")));
        names
            .find(|name| !self.entries.contains_key(name) && !self.disabled.contains(name))
            .unwrap_or_default()
    }

    /// Takes in an entry, which is `json` as parsed. It is not used if it is switched off or would start this gateway.
    fn add(&mut self, name: &str, entry: Entry, json: Json<'_>) {
        if entry.disabled {
            self.disabled.insert(name.to_owned());
            return self.set_aside(name, json);
        }
        if entry.gateway_flags().is_some() {
            self.warnings.push(Error::new(format!(
                "server `{name}` is metamcp itself, so it is skipped"
            )));
            return self.set_aside(name, json);
        }
        self.warnings.extend(
            entry
                .warnings
                .iter()
                .map(|warning| warning.clone().at(format!("server `{name}`"))),
        );
        self.entries.insert(name.to_owned(), entry);
    }

    fn set_aside(&mut self, name: &str, entry: Json<'_>) {
        self.unused
            .extend(Entry::as_written(entry).map(|entry| (name.to_owned(), entry)));
    }

    /// Also those that are never started.
    pub fn all_entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.entries.values().chain(self.unused.iter().map(|(_, entry)| entry))
    }

    /// The entries that `toolsets` selects: all, if it is empty.
    pub fn selected(&self, toolsets: &[String]) -> Result<Vec<(&String, &Entry)>> {
        let known: BTreeSet<_> = self
            .entries
            .values()
            .flat_map(|entry| &entry.toolsets)
            .map(String::as_str)
            .collect();
        if let Some(unknown) = toolsets.iter().find(|name| !known.contains(name.as_str())) {
            let known = if known.is_empty() {
                "none".to_owned()
            } else {
                Vec::from_iter(known).join(", ")
            };
            let help = format!("the toolsets in {} are: {known}", self.path.display());
            return Err(Error::new(format!("no server has the toolset `{unknown}`")).help(help));
        }
        let is_selected =
            |sets: &[String]| toolsets.is_empty() || sets.is_empty() || sets.iter().any(|set| toolsets.contains(set));
        Ok(self
            .entries
            .iter()
            .filter(|(_, entry)| is_selected(&entry.toolsets))
            .collect())
    }

    /// The credentials of every entry, in use or not, and a warning for each name in `secrets` that matches nothing.
    pub fn credentials(&self, expander: &Expander<'_>) -> (Vec<Credential>, Vec<Error>) {
        let mut all = Vec::new();
        let mut warnings = Vec::new();
        for (name, entry) in &self.entries {
            let given = settings::of_entry(name, entry, expander);
            warnings.extend(settings::unknown_names(entry, &given).into_iter().map(|unknown| {
                Error::new(format!(
                    "server `{name}` has no variable, header, flag or reference `{unknown}`"
                ))
                .help("correct its `secrets` or `notSecrets`")
            }));
            all.push(given);
        }
        all.extend(
            self.unused
                .iter()
                .map(|(name, entry)| settings::of_entry(name, entry, expander)),
        );
        (secrets::credentials(&all, &expander.home.to_string_lossy()), warnings)
    }

    /// Resolves the selected servers, and teaches `masker` all the credentials.
    pub fn resolve(
        &self,
        places: &Places,
        toolsets: &[String],
        secrets: &dyn SecretProvider,
        masker: &Masker,
    ) -> Result<Servers> {
        let expander = Expander::new(&places.home, secrets);
        let files = Arc::new(GatewayFiles::new(places, self.all_entries(), &expander));
        let (credentials, warnings) = self.credentials(&expander);
        masker.learn_all(&credentials);
        let unselected = self.entries.keys().cloned().collect();
        let mut servers = Servers {
            active: BTreeMap::new(),
            unselected,
            credentials,
            warnings,
        };
        for (name, entry) in self.selected(toolsets)? {
            let file = self.imported.get(name).unwrap_or(&self.path);
            let server = Server::new(name, entry, &expander, &files);
            match server.map_err(|error| error.at(format!("{}: server `{name}`", file.display()))) {
                Ok(server) => {
                    servers.warnings.extend(
                        server
                            .unusable()
                            .map(|why| why.clone().at(format!("server `{name}` is unavailable"))),
                    );
                    servers.active.insert(name.clone(), Arc::new(server));
                }
                // A fault in another program's file must not stop the servers of our own.
                Err(error) if self.imported.contains_key(name) => servers.warnings.push(error.at("not imported")),
                Err(error) => return Err(error),
            }
            servers.unselected.remove(name);
        }
        Ok(servers)
    }
}

/// Whether a credential is written out in the entry `json`, and not only referred to.
pub fn holds_credential(json: Json<'_>) -> bool {
    struct Blank;
    impl SecretProvider for Blank {
        fn get(&self, _: &str) -> std::io::Result<Option<String>> {
            Ok(Some(String::new()))
        }
    }
    let entry = Entry::as_written(json).unwrap_or_default();
    let masker = Masker::default();
    masker.learn_all(&secrets::credentials(
        &[settings::of_entry("", &entry, &Expander::new(Path::new(""), &Blank))],
        "",
    ));
    masker.masked(json, true).is_some()
}

/// A warning if `.mcp.json` lists servers that the default config, being elsewhere, does not load.
pub fn overlooked(places: &Places) -> Option<Error> {
    let shared = Place {
        path: places.home.join(SHARED_CONFIG),
        named: false,
    };
    let is_passed_over = !places.config.named && !places.import && places.config.path != shared.path;
    let config = is_passed_over.then(|| Config::read(&shared).ok()).flatten()?;
    let shared = shared.path.display();
    let own = places.config.path.display();
    (!config.entries.is_empty()).then(|| {
        Error::new(format!("{shared} is not loaded, since the config is {own}"))
            .help("`metamcp init --adopt` moves its servers")
    })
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

/// The JSON Schema of the config file, for editors.
pub fn schema() -> schemars::Schema {
    /// A metamcp config.
    #[derive(schemars::JsonSchema)]
    #[schemars(rename = "metamcp config", rename_all = "camelCase")]
    #[expect(dead_code, reason = "only its schema is used")]
    struct File {
        /// The child servers, by name.
        mcp_servers: BTreeMap<String, Entry>,
        /// What is denied here is denied to every sandboxed server. What is allowed here is ignored, as in VS Code.
        sandbox: Option<SandboxEntry>,
    }
    schemars::schema_for!(File)
}
