//! The entry with which a client starts the gateway.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::document::Document;
use super::program::Program;
use crate::config::clients::{self, Client, GATEWAY, List, Scope};
use crate::config::{Config, Entry, SHARED_CONFIG};
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf};

/// What the gateway reads from its environment, apart from the config's references and the flags' variables.
const OWN_VARIABLES: [&str; 6] = [
    "METAMCP_VOYAGE_API_KEY",
    "METAMCP_VOYAGE_URL",
    "METAMCP_EMBEDDINGS_URL",
    "METAMCP_EMBEDDINGS_MODEL",
    "METAMCP_EMBEDDINGS_API_KEY",
    "XDG_CONFIG_HOME",
];

/// One of the gateway's flags, with a value for each time that it is given. A switch has none.
#[derive(Clone)]
pub struct Flag {
    pub name: String,
    pub values: Vec<String>,
}

#[derive(Clone)]
pub struct Launch {
    command: String,
    config: PathBuf,
    /// `--config` first.
    flags: Vec<Flag>,
    variables: BTreeSet<String>,
    /// This shell's PATH, for a client that has none to speak of. Windows gives every program the same one.
    path: Option<String>,
    /// The longest that any server's call may take, in milliseconds.
    longest_call: u64,
}

impl Launch {
    pub fn new(program: &Program, config: &Config, flags: &[Flag]) -> Result<Self> {
        let config_flag = Flag {
            name: "--config".to_owned(),
            values: vec![text(&config.path)?],
        };
        let own = super::set_here(OWN_VARIABLES.into_iter().chain(super::PROXY_VARIABLES));
        let path = if cfg!(windows) { None } else { std::env::var_os("PATH") };
        let path = path.and_then(|path| {
            let mut seen = BTreeSet::new();
            let folders = std::env::split_paths(&path).filter(|folder| {
                folder.is_absolute() && !program.is_lent_by_a_runner(folder) && seen.insert(folder.clone())
            });
            std::env::join_paths(folders).ok()?.into_string().ok()
        });
        Ok(Self {
            command: text(&program.path)?,
            config: config.path.clone(),
            flags: [config_flag].into_iter().chain(flags.iter().cloned()).collect(),
            variables: config
                .entries
                .values()
                .flat_map(Entry::variables)
                .chain(own)
                .map(str::to_owned)
                .collect(),
            path,
            longest_call: config.entries.values().map(Entry::timeout_ms).max().unwrap_or_default(),
        })
    }

    /// This launch with no flag but `--config`.
    pub fn plain(&self) -> Self {
        Self {
            flags: self.flags.iter().take(1).cloned().collect(),
            ..self.clone()
        }
    }

    /// The values that it writes, none of which is a secret.
    pub fn values(&self) -> BTreeSet<String> {
        let flags = self.flags.iter().flat_map(Flag::arguments);
        flags
            .chain([self.command.clone(), "*".to_owned()])
            .chain(self.path.clone())
            .collect()
    }

    /// Adds the gateway to `list`, or brings its entry up to date and keeps what the user has added to it.
    /// `former` is where the config was until now. The result is notes for the user.
    pub fn connect(&self, list: &List, document: &mut Document, former: &Path) -> Result<Vec<String>> {
        let entries = list.entries(document.json()?.view())?;
        let is_ours = |entry: &JsonBuf| starts_on(entry.view(), &self.config) || starts_on(entry.view(), former);
        let ours = entries.iter().find(|(_, entry)| is_ours(entry));
        let is_original = |entry: &JsonBuf| Entry::parse(entry.view()).is_ok_and(|entry| entry.starts_the_original());
        let found = ours
            .or_else(|| entries.iter().find(|(name, _)| name == GATEWAY))
            .or_else(|| entries.iter().find(|(_, entry)| is_original(entry)));
        let (name, written) = found.map_or((GATEWAY, Json::EMPTY_OBJECT), |(name, entry)| (name, entry.view()));

        let old = Entry::parse(written).unwrap_or_default();
        let is_this_program = old.command.as_ref() == Some(&self.command);
        let Some(old_flags) = old
            .gateway_flags()
            .or((found.is_none() || is_this_program).then_some(&old.args))
        else {
            let path = list.path.display();
            return Ok(vec![format!(
                "`{name}` in {path} is switched off or starts something else, so it is left alone"
            )]);
        };
        let mut args: Vec<_> = old_flags.iter().map(|flag| flag.0.clone()).collect();
        for flag in &self.flags {
            flag.put_in(&mut args);
        }

        let at = [list.root.as_slice(), &[name.to_owned()]].concat();
        let mut set = |key: &str, value: serde_json::Value| {
            if written.get(key).and_then(|old| old.to().ok()).as_ref() != Some(&value) {
                document.set(&at, key, JsonBuf::of(&value).view());
            }
        };
        if found.is_none() && matches!(list.client, Client::ClaudeCode | Client::Vscode) {
            set("type", json!("stdio"));
        }
        set("command", json!(self.command));
        set("args", json!(args));
        // Copilot CLI shares this file, and offers only the tools that it names.
        if found.is_none() && list.path.ends_with("mcp-config.json") {
            set("tools", json!(["*"]));
        }
        // Otherwise Claude Code hides the three tools behind a search of its own.
        let is_for_claude_code = list.client == Client::ClaudeCode || list.path.ends_with(SHARED_CONFIG);
        if is_for_claude_code && written.get("alwaysLoad").is_none() {
            set("alwaysLoad", json!(true));
        }
        if let Some((key, needed)) = self.longer_timeout(list.client, written) {
            set(key, json!(needed));
        }
        let withheld = withheld(list.client, &old, self.variables.iter().map(String::as_str));
        if list.client == Client::Codex && !withheld.is_empty() {
            set(
                "env_vars",
                old.inherit_env
                    .iter()
                    .map(String::as_str)
                    .chain(withheld.iter().copied())
                    .collect(),
            );
        }
        let forwarded = withheld.iter().filter(|_| list.client == Client::Gemini);
        // A project's file is shared with people whose PATH is another.
        let needs_path = list.client.is_desktop() && list.scope == Scope::User && !old.env.contains_key("PATH");
        let path = self.path.clone().filter(|_| needs_path).map(|path| ("PATH", path));
        for (name, value) in forwarded.map(|name| (*name, format!("${{{name}}}"))).chain(path) {
            document.set(
                &[at.as_slice(), &["env".to_owned()]].concat(),
                name,
                JsonBuf::of(&value).view(),
            );
        }

        let other = if ours.is_none() { config_of(&old) } else { None };
        let title = list.client.title();
        let other = other.map(|other| {
            format!("{title} stops using the config {other}; with --project, each project can have its own")
        });
        let is_given = |name: &str| self.flags.iter().any(|flag| flag.name == name);
        let kept = old_flags.iter().filter_map(|flag| flag.0.split('=').next());
        let kept = super::quoted(kept.filter(|name| name.starts_with("--") && !is_given(name)));
        let kept = kept.map(|names| format!("{title} keeps {names}; to drop a flag, edit {}", list.path.display()));
        Ok(other.into_iter().chain(kept).collect())
    }

    /// The key and value that keep `client` from ending a call before the gateway would, if its `entry` needs them.
    fn longer_timeout(&self, client: Client, entry: Json<'_>) -> Option<(&'static str, u64)> {
        let (key, default, needed) = match client {
            Client::Codex => ("tool_timeout_sec", 60.0, self.longest_call.div_ceil(1000)),
            Client::Gemini => ("timeout", 600_000.0, self.longest_call),
            _ => return None,
        };
        let allowed = entry.get(key).and_then(Json::as_number).unwrap_or(default);
        (needed as f64 > allowed.max(default)).then_some((key, needed))
    }
}

impl Flag {
    fn arguments(&self) -> Vec<String> {
        let with = |value: &String| {
            if value.starts_with('-') {
                vec![format!("{}={value}", self.name)]
            } else {
                vec![self.name.clone(), value.clone()]
            }
        };
        if self.values.is_empty() {
            vec![self.name.clone()]
        } else {
            self.values.iter().flat_map(with).collect()
        }
    }

    /// Puts this flag where `args` have it, or else at their end.
    fn put_in(&self, args: &mut Vec<String>) {
        let joined = format!("{}=", self.name);
        let mut place = None;
        while let Some(index) = args
            .iter()
            .position(|arg| *arg == self.name || arg.starts_with(&joined))
        {
            if args.remove(index) == self.name && !self.values.is_empty() && index < args.len() {
                args.remove(index);
            }
            place.get_or_insert(index);
        }
        let place = place.unwrap_or(args.len());
        args.splice(place..place, self.arguments());
    }
}

/// The config that a gateway's entry names.
pub fn config_of(entry: &Entry) -> Option<&str> {
    entry.gateway_flags()?;
    value_of(entry, "--config").or_else(|| Some(&entry.env.get("METAMCP_CONFIG")?.0))
}

/// What a gateway's entry gives the flag `name`.
pub fn value_of<'a>(entry: &'a Entry, name: &str) -> Option<&'a str> {
    let mut flags = entry.gateway_flags()?.iter().map(|flag| flag.0.as_str());
    let rest = flags.find_map(|flag| {
        flag.strip_prefix(name)
            .filter(|rest| rest.is_empty() || rest.starts_with('='))
    })?;
    rest.strip_prefix('=').or_else(|| flags.next())
}

/// Whether `entry` starts a gateway on `config`.
pub fn starts_on(entry: Json<'_>, config: &Path) -> bool {
    Entry::parse(entry)
        .is_ok_and(|entry| config_of(&entry).is_some_and(|own| clients::same_file(Path::new(own), config)))
}

/// Those of `variables` that `client` keeps from the gateway that `entry` starts. Codex passes on only those that are
/// named, and Gemini CLI drops any whose name looks secret.
pub fn withheld<'a>(client: Client, entry: &Entry, variables: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let is_named = |name: &str| entry.env.contains_key(name) || entry.inherit_env.iter().any(|named| named == name);
    let filters = matches!(client, Client::Codex | Client::Gemini);
    variables.filter(|name| filters && !is_named(name)).collect()
}

fn text(path: &Path) -> Result<String> {
    let not_text = || {
        Error::new(format!(
            "{} is not UTF-8, so no client's file can hold it",
            path.display()
        ))
    };
    path.to_str()
        .map(str::to_owned)
        .ok_or_else(|| not_text().help("rename it"))
}
