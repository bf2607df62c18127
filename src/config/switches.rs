//! The servers that a client has switched off outside their entries. `--adopt` and `--import` must not switch them on.
//!
//! Claude Desktop, Codex, Windsurf and Zed keep the switch in the entry, where [`Entry`] reads it. A project's entry in
//! Codex or Zed also switches off the user's server of that name.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, OptionalExtension};

use super::clients::{self, Client, List, Scope};
use super::dialect;
use super::entry::Entry;
use super::places::SHARED_CONFIG;
use crate::core::error::{Error, Result};
use crate::core::files;
use crate::core::json::edited::parse_edited;
use crate::core::json::{Json, JsonBuf, Kind};

/// All the switches that bear on one list.
#[derive(Default)]
pub struct Switches {
    /// The servers that are off, each with the file that says so.
    denied: Vec<(Pattern, PathBuf)>,
    /// Lists of the only servers that are on.
    allowed: Vec<(Vec<Pattern>, PathBuf)>,
}

enum Pattern {
    Name(String),
    Command(Vec<String>),
    /// `*` stands for any text.
    Url(String),
}

impl Switches {
    /// A file of switches that cannot be read is an error, since it may switch off any server.
    pub fn read(list: &List, project: &Path) -> Result<Self> {
        let mut switches = Self::default();
        let roots = clients::project_roots(project);
        let user_file = |client: Client| client.user_files().into_iter().flatten().next().unwrap_or_default();
        let is_shared = list.path.ends_with(SHARED_CONFIG);
        if list.client == Client::ClaudeCode || is_shared {
            switches.of_claude_code(&user_file(Client::ClaudeCode), project, is_shared)?;
        }
        if list.client == Client::Vscode || is_shared {
            switches.of_vscode(list, &user_file(Client::Vscode), &roots)?;
        }
        match list.client {
            Client::Cursor => switches.of_cursor(list, &user_file(Client::Cursor), &roots)?,
            Client::Gemini => switches.of_gemini(&user_file(Client::Gemini), project)?,
            Client::Codex | Client::Zed if list.scope == Scope::User => {
                for own in clients::existing(&[list.client], project)
                    .iter()
                    .filter(|own| own.scope == Scope::Project)
                {
                    let off = own
                        .read()?
                        .into_iter()
                        .filter(|(_, entry)| dialect::is_disabled(entry.view()));
                    switches.deny_names(off.map(|(name, _)| name), &own.path);
                }
            }
            _ => {}
        }
        Ok(switches)
    }

    /// The file that switches off the server `name`, if one does.
    pub fn off(&self, name: &str, entry: Json<'_>) -> Option<&Path> {
        let entry = Entry::as_written(entry).unwrap_or_default();
        let fits = |pattern: &Pattern| pattern.fits(name, &entry);
        let denied = self
            .denied
            .iter()
            .filter(|(pattern, _)| fits(pattern))
            .map(|(_, file)| file);
        let unlisted = self
            .allowed
            .iter()
            .filter(|(patterns, _)| !patterns.iter().any(fits))
            .map(|(_, file)| file);
        denied.chain(unlisted).next().map(PathBuf::as_path)
    }

    fn deny(&mut self, list: Option<Json<'_>>, file: &Path) {
        self.denied
            .extend(patterns(list).into_iter().map(|pattern| (pattern, file.to_owned())));
    }

    fn deny_names(&mut self, names: impl Iterator<Item = String>, file: &Path) {
        self.denied
            .extend(names.map(|name| (Pattern::Name(name), file.to_owned())));
    }

    fn allow_only(&mut self, list: Option<Json<'_>>, file: &Path) {
        self.allowed.extend(
            list.filter(|list| list.kind() == Kind::Array)
                .map(|_| (patterns(list), file.to_owned())),
        );
    }

    fn of_claude_code(&mut self, user_file: &Path, project: &Path, is_shared: bool) -> Result<()> {
        let state = read(user_file)?;
        for key in clients::project_keys(project) {
            let settings = state.view().follow(&["projects", &key]).unwrap_or(Json::EMPTY_OBJECT);
            self.deny(settings.get("disabledMcpServers"), user_file);
            self.deny(settings.get("disabledMcpjsonServers").filter(|_| is_shared), user_file);
        }
        let own_folder = clients::moved("CLAUDE_CONFIG_DIR", user_file.with_file_name(".claude"));
        let folders = clients::project_roots(project)
            .into_iter()
            .map(|root| root.join(".claude"))
            .chain([own_folder]);
        for file in folders.flat_map(|folder| ["settings.json", "settings.local.json"].map(|name| folder.join(name))) {
            let settings = read(&file)?;
            self.deny(
                settings.view().get("disabledMcpjsonServers").filter(|_| is_shared),
                &file,
            );
            self.deny(settings.view().get("deniedMcpServers"), &file);
            self.allow_only(settings.view().get("allowedMcpServers"), &file);
        }
        Ok(())
    }

    fn of_gemini(&mut self, user_file: &Path, project: &Path) -> Result<()> {
        for file in [user_file.to_owned(), project.join(".gemini/settings.json")] {
            let settings = read(&file)?;
            for path in [&["mcp", "excluded"][..], &["excludeMCPServers"]] {
                self.deny(settings.view().follow(path), &file);
            }
            // To Gemini CLI an empty list allows all.
            for path in [&["mcp", "allowed"][..], &["allowMCPServers"]] {
                self.allow_only(
                    settings
                        .view()
                        .follow(path)
                        .filter(|list| list.items().next().is_some()),
                    &file,
                );
            }
        }
        let file = user_file.with_file_name("mcp-server-enablement.json");
        let enablement = read(&file)?;
        let off = enablement
            .view()
            .members()
            .filter(|(_, state)| dialect::is_disabled(*state));
        self.deny_names(off.map(|(name, _)| name.into_owned()), &file);
        Ok(())
    }

    /// VS Code's own switches are pairs such as `["mcp.config.usrlocal.NAME", false]`. Copilot CLI shares its files.
    fn of_vscode(&mut self, list: &List, user_file: &Path, roots: &[PathBuf]) -> Result<()> {
        for file in ["config.json", "settings.json"].map(|name| user_file.with_file_name(name)) {
            self.deny(read(&file)?.view().get("disabledMcpServers"), &file);
        }
        for database in editor_databases("Code", roots) {
            let enablement = stored(&database, "mcp.enablement")?;
            let off = enablement
                .view()
                .items()
                .filter_map(|pair| pair.to::<(String, bool)>().ok())
                .filter(|(_, on)| !on);
            let name_in = |(id, _): (String, bool)| {
                let (origin, name) = id
                    .strip_prefix("mcp.config.")
                    .or(id.strip_prefix("workspace-dot-mcp."))?
                    .split_once('.')?;
                (origin.starts_with("usr") == (list.scope == Scope::User)).then(|| name.to_owned())
            };
            self.deny_names(off.filter_map(name_in), &database);
        }
        Ok(())
    }

    /// The editor lists `user-NAME` and `project-0-FOLDER-NAME`. Its command line has a file of names for each project.
    fn of_cursor(&mut self, list: &List, user_file: &Path, roots: &[PathBuf]) -> Result<()> {
        let mut prefixes = vec!["user-".to_owned()];
        if list.scope == Scope::Project {
            let folders = roots.iter().filter_map(|root| root.file_name());
            prefixes = folders
                .map(|folder| format!("project-0-{}-", folder.to_string_lossy()))
                .collect();
        }
        for database in editor_databases("Cursor", roots) {
            for key in ["cursor/disabledMcpServers", "cursor/disabledGlobalMcpServers"] {
                let ids: Vec<String> = stored(&database, key)?.view().to().unwrap_or_default();
                let names = ids
                    .iter()
                    .filter_map(|id| prefixes.iter().find_map(|prefix| id.strip_prefix(prefix)));
                self.deny_names(names.map(str::to_owned), &database);
            }
        }
        for root in roots.iter().map(|root| root.to_string_lossy()) {
            let words: Vec<_> = root
                .split(|c: char| !c.is_ascii_alphanumeric())
                .filter(|word| !word.is_empty())
                .collect();
            let file = user_file
                .with_file_name("projects")
                .join(words.join("-"))
                .join("mcp-disabled.json");
            self.deny(Some(read(&file)?.view()), &file);
        }
        Ok(())
    }
}

/// The items of `list`: names, or Claude Code's `{serverName}`, `{serverCommand}` and `{serverUrl}`.
fn patterns(list: Option<Json<'_>>) -> Vec<Pattern> {
    let pattern = |item: Json<'_>| match item.pick(["serverName", "serverCommand", "serverUrl"]) {
        [_, Some(command), _] => command.to().ok().map(Pattern::Command),
        [_, _, Some(url)] => url.to().ok().map(Pattern::Url),
        [name, ..] => name.unwrap_or(item).to().ok().map(Pattern::Name),
    };
    list.into_iter().flat_map(Json::items).filter_map(pattern).collect()
}

impl Pattern {
    fn fits(&self, name: &str, entry: &Entry) -> bool {
        match self {
            Self::Name(wanted) => wanted.trim().eq_ignore_ascii_case(name.trim()),
            Self::Command(words) => words
                .iter()
                .eq(entry.command.iter().chain(entry.args.iter().map(|arg| &arg.0))),
            Self::Url(wanted) => {
                let pattern = format!(
                    "^{}$",
                    wanted.split('*').map(regex::escape).collect::<Vec<_>>().join(".*")
                );
                entry
                    .url
                    .as_ref()
                    .is_some_and(|url| regex::Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(url)))
            }
        }
    }
}

/// A client's JSON file. One that is missing or blank switches nothing off.
fn read(file: &Path) -> Result<JsonBuf> {
    let text = if file.is_file() {
        files::read_text(file)?
    } else {
        String::new()
    };
    if text.trim().is_empty() {
        return Ok(Json::EMPTY_OBJECT.to_buf());
    }
    parse_edited(&text).map_err(|error| error.at(file.display()))
}

/// The databases in which VS Code, or an `editor` built on it, keeps its state: the user's, and those of `roots`.
fn editor_databases(editor: &str, roots: &[PathBuf]) -> Vec<PathBuf> {
    let user = clients::applications_folder()
        .unwrap_or_default()
        .join(editor)
        .join("User");
    let is_ours = |storage: &PathBuf| {
        let workspace = read(&storage.join("workspace.json")).ok();
        let folder = workspace.and_then(|it| url::Url::parse(&it.view().get_str("folder")?).ok()?.to_file_path().ok());
        folder.is_some_and(|folder| roots.iter().any(|root| clients::same_file(root, &folder)))
    };
    let workspaces = files::list(&user.join("workspaceStorage"))
        .unwrap_or_default()
        .into_iter()
        .map(|(_, path)| path);
    let storages = workspaces.filter(is_ours).chain([user.join("globalStorage")]);
    storages
        .map(|storage| storage.join("state.vscdb"))
        .filter(|database| database.is_file())
        .collect()
}

/// The JSON under `key` in an editor's `database`, or `null`.
fn stored(database: &Path, key: &str) -> Result<JsonBuf> {
    let query = "SELECT CAST(value AS TEXT) FROM ItemTable WHERE key = ?";
    let text = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .and_then(|db| db.query_row(query, [key], |row| row.get::<_, String>(0)).optional())
        .map_err(|cause| {
            Error::new(format!("cannot read {}: {cause}", database.display())).help("close the editor, and try again")
        })?;
    Ok(text
        .as_deref()
        .and_then(|text| Json::parse(text).ok())
        .unwrap_or(Json::NULL)
        .to_buf())
}
