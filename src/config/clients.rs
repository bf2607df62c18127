//! The MCP clients that we know: where each lists its servers, and reading those lists.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use etcetera::BaseStrategy;
use regex::Regex;
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item};

use super::entry::Entry;
use super::places::SHARED_CONFIG;
use super::sandbox::with_shared_rules;
use crate::core::error::{Error, Result};
use crate::core::files;
use crate::core::json::edited::parse_edited;
use crate::core::json::{Json, JsonBuf, Kind};

/// The name of the gateway's entry in a client's list.
pub const GATEWAY: &str = "metamcp";

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Client {
    #[value(aliases = ["claude", "claude code", "claude_code", "claudecode"])]
    ClaudeCode,
    #[value(aliases = ["claude desktop", "claude_desktop", "claudedesktop"])]
    ClaudeDesktop,
    Cursor,
    #[value(aliases = ["vs-code", "vs code", "visual studio code", "code", "copilot"])]
    Vscode,
    #[value(aliases = ["codex-cli", "codex cli"])]
    Codex,
    #[value(aliases = ["gemini-cli", "gemini cli"])]
    Gemini,
    Windsurf,
    Zed,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scope {
    User,
    Project,
    /// For one project, but kept in the user's file.
    Local,
}

/// A place where a client lists servers. The file need not exist.
#[derive(Debug, Clone)]
pub struct List {
    pub client: Client,
    pub scope: Scope,
    pub path: PathBuf,
    /// The keys that lead to the list.
    pub root: Vec<String>,
}

impl Client {
    pub const ALL: [Self; 8] = [
        Self::ClaudeCode,
        Self::ClaudeDesktop,
        Self::Cursor,
        Self::Vscode,
        Self::Codex,
        Self::Gemini,
        Self::Windsurf,
        Self::Zed,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Windsurf => "Windsurf",
            Self::Zed => "Zed",
        }
    }

    /// Whether it is started from the desktop, and so may lack the shell's PATH and variables.
    pub fn is_desktop(self) -> bool {
        !matches!(self, Self::ClaudeCode | Self::Codex | Self::Gemini)
    }

    /// The lists that it reads when it works in `project`; within a scope, the usual one first.
    pub fn lists(self, project: &Path) -> Vec<List> {
        let list = |scope, path, root: &[&str]| List {
            client: self,
            scope,
            path,
            root: root.iter().map(|key| (*key).to_owned()).collect(),
        };
        let root = |path: &Path| match self {
            Self::Vscode if path.ends_with("mcp.json") => "servers",
            Self::Codex => "mcp_servers",
            Self::Zed => "context_servers",
            _ => "mcpServers",
        };
        let user = self.user_files().unwrap_or_default();
        // This is where `claude mcp add` puts a server unless it is told otherwise.
        let mut local = Vec::new();
        if let Some(path) = user.first()
            && self == Self::ClaudeCode
        {
            let keys = project_keys(project).into_iter();
            local.extend(keys.map(|key| list(Scope::Local, path.clone(), &["projects", &key, "mcpServers"])));
        }
        let in_project = self
            .project_files()
            .iter()
            .map(|name| (Scope::Project, project.join(name)));
        let all = user.into_iter().map(|path| (Scope::User, path)).chain(in_project);
        all.map(|(scope, path)| list(scope, path.clone(), &[root(&path)]))
            .chain(local)
            .collect()
    }

    fn project_files(self) -> &'static [&'static str] {
        match self {
            Self::ClaudeCode => &[SHARED_CONFIG],
            Self::Cursor => &[".cursor/mcp.json"],
            Self::Vscode => &[SHARED_CONFIG, ".vscode/mcp.json"],
            Self::Codex => &[".codex/config.toml"],
            Self::Gemini => &[".gemini/settings.json"],
            Self::Zed => &[".zed/settings.json"],
            Self::ClaudeDesktop | Self::Windsurf => &[],
        }
    }

    /// `None` if the user has no home folder.
    pub(super) fn user_files(self) -> Option<Vec<PathBuf>> {
        let base = etcetera::choose_base_strategy().ok()?;
        let home = base.home_dir();
        let config = base.config_dir();
        let apps = applications_folder()?;
        Some(match self {
            Self::ClaudeCode => vec![moved("CLAUDE_CONFIG_DIR", home.into()).join(".claude.json")],
            Self::ClaudeDesktop => {
                // The Microsoft Store's build has a folder of its own.
                let packages = cfg!(windows)
                    .then(|| files::list(&base.cache_dir().join("Packages")).ok())
                    .flatten();
                let packages = packages
                    .into_iter()
                    .flatten()
                    .filter(|(name, _)| name.starts_with("Claude_"));
                let folders = packages
                    .map(|(_, package)| package.join("LocalCache/Roaming"))
                    .chain([apps]);
                folders
                    .map(|folder| folder.join("Claude/claude_desktop_config.json"))
                    .collect()
            }
            Self::Cursor => vec![home.join(".cursor/mcp.json")],
            Self::Vscode => {
                vec![
                    moved("COPILOT_HOME", home.join(".copilot")).join("mcp-config.json"),
                    apps.join("Code/User/mcp.json"),
                ]
            }
            Self::Codex => vec![moved("CODEX_HOME", home.join(".codex")).join("config.toml")],
            Self::Gemini => vec![moved("GEMINI_CLI_HOME", home.into()).join(".gemini/settings.json")],
            Self::Windsurf => {
                vec![
                    home.join(".codeium/windsurf/mcp_config.json"),
                    config.join("devin/mcp_config.json"),
                ]
            }
            Self::Zed => vec![config.join("zed/settings.json")],
        })
    }
}

/// The folder that `variable` names, or else the `usual` one.
pub(super) fn moved(variable: &str, usual: PathBuf) -> PathBuf {
    std::env::var_os(variable)
        .and_then(|folder| std::path::absolute(folder).ok())
        .unwrap_or(usual)
}

/// Where desktop programs keep their settings.
pub(super) fn applications_folder() -> Option<PathBuf> {
    let base = etcetera::choose_base_strategy().ok()?;
    Some(if cfg!(target_os = "macos") {
        base.home_dir().join("Library/Application Support")
    } else {
        base.config_dir()
    })
}

/// The folders by which a client may know `project`: itself, its git root, and in a worktree, the main checkout.
pub(super) fn project_roots(project: &Path) -> Vec<PathBuf> {
    let root = project.ancestors().find(|folder| folder.join(".git").exists());
    let main_checkout = root.and_then(|root| {
        let link = files::read_text(&root.join(".git")).ok()?;
        let worktree = root
            .join(link.trim().strip_prefix("gitdir:")?.trim())
            .canonicalize()
            .ok()?;
        let worktrees = worktree.parent().filter(|parent| parent.ends_with(".git/worktrees"))?;
        Some(worktrees.parent()?.parent()?.to_owned())
    });
    let mut roots: Vec<_> = [project]
        .into_iter()
        .chain(root)
        .map(Path::to_owned)
        .chain(main_checkout)
        .collect();
    roots.dedup();
    roots
}

/// The keys under which Claude Code may have `project` in its `projects`. It writes `/` on every system.
pub(super) fn project_keys(project: &Path) -> Vec<String> {
    let key = |root: &PathBuf| root.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    project_roots(project).iter().map(key).collect()
}

/// Each list of `clients` whose file exists, once.
pub fn existing(clients: &[Client], project: &Path) -> Vec<List> {
    let mut found: Vec<List> = Vec::new();
    for list in clients.iter().flat_map(|client| client.lists(project)) {
        if list.path.exists() && !found.iter().any(|earlier| earlier.is(&list)) {
            found.push(list);
        }
    }
    found
}

impl List {
    /// Whether both are one list, which two clients or two scopes may share.
    pub fn is(&self, other: &Self) -> bool {
        self.root == other.root && same_file(&self.path, &other.path)
    }

    /// Who reads it.
    pub fn readers(&self) -> &'static str {
        if self.path.ends_with(SHARED_CONFIG) {
            "Claude Code and VS Code"
        } else {
            self.client.title()
        }
    }

    pub fn read(&self) -> Result<Vec<(String, JsonBuf)>> {
        self.entries(parse(&self.path, &files::read_text(&self.path)?)?.view())
    }

    /// Its entries in `file`, which is this list's file, parsed.
    pub fn entries(&self, file: Json<'_>) -> Result<Vec<(String, JsonBuf)>> {
        let mut list = file;
        for key in &self.root {
            list = list.get(key).and_then(Json::present).unwrap_or(Json::EMPTY_OBJECT);
            if list.kind() != Kind::Object {
                return Err(Error::new(format!("`{key}` is not an object"))
                    .at(self.path.display())
                    .help("correct it"));
            }
        }
        let shared_rules = file.get("sandbox");
        let entries = list
            .members()
            .map(|(name, entry)| Ok((name.into_owned(), with_shared_rules(entry, shared_rules)?)));
        entries
            .collect::<Result<_>>()
            .map_err(|error| error.at(self.path.display()))
    }

    /// `entry`, with what this client assumes spelt out, so that it means the same in our config.
    pub fn spelt_out(&self, entry: Json<'_>) -> JsonBuf {
        static BARE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?-u)\$([A-Z_][A-Z0-9_]*)\b").ok());
        let bare = if self.client == Client::Gemini {
            BARE.as_ref()
        } else {
            None
        };
        let braced = entry.rewrite(|text, _| {
            Some(
                bare.filter(|bare| bare.is_match(text))?
                    .replace_all(text, "$${$1}")
                    .into(),
            )
        });
        let entry = braced.as_ref().map_or(entry, JsonBuf::view);
        // Clients find the old transport by trying it. Its address nearly always gives it away.
        let is_unstated = entry
            .pick(["type", "transport", "transportType"])
            .iter()
            .all(Option::is_none);
        let url = entry
            .get_str("url")
            .or_else(|| entry.get_str("serverUrl"))
            .unwrap_or_default();
        if is_unstated && url.split('?').next().is_some_and(|path| path.ends_with("/sse")) {
            entry.with("transportType", Some(JsonBuf::of(&"sse").view()))
        } else {
            entry.to_buf()
        }
    }
}

/// Whether a client's entry is a gateway, and not a server that it reaches directly.
pub fn is_gateway(name: &str, entry: Json<'_>) -> bool {
    name == GATEWAY || Entry::parse(entry).is_ok_and(|entry| entry.gateway_flags().is_some())
}

pub fn same_file(one: &Path, other: &Path) -> bool {
    one == other
        || one
            .canonicalize()
            .is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

pub fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "toml")
}

/// The `text` of the client's file at `path`, as a JSON object. Editors create these files empty.
pub fn parse(path: &Path, text: &str) -> Result<JsonBuf> {
    let file = match is_toml(path) {
        true => parse_toml(text).map(|file| JsonBuf::of(&from_toml(file.as_item()))),
        false if text.trim().is_empty() => Ok(Json::EMPTY_OBJECT.to_buf()),
        false => parse_edited(text),
    };
    let not_an_object = || Error::new("it is not a JSON object").help("correct it");
    file.and_then(|file| {
        if file.view().kind() == Kind::Object {
            Ok(file)
        } else {
            Err(not_an_object())
        }
    })
    .map_err(|error| error.at(path.display()))
}

pub fn parse_toml(text: &str) -> Result<DocumentMut> {
    // The parser's whole error quotes the line, which may hold a credential.
    text.parse().map_err(|error: toml_edit::TomlError| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        Error::new(format!("not valid TOML at line {line}: {}", error.message())).help("correct it there")
    })
}

fn from_toml(item: &Item) -> Value {
    use toml_edit::Value as Toml;
    match item {
        _ if let Some(table) = item.as_table_like() => table.iter().map(|(key, item)| (key, from_toml(item))).collect(),
        Item::Value(Toml::Array(items)) => items.iter().map(|item| from_toml(&item.into())).collect(),
        Item::Value(Toml::String(text)) => json!(text.value()),
        Item::Value(Toml::Integer(number)) => json!(number.value()),
        Item::Value(Toml::Float(number)) => json!(number.value()),
        Item::Value(Toml::Boolean(flag)) => json!(flag.value()),
        // No entry holds a date or an array of tables.
        _ => Value::Null,
    }
}
