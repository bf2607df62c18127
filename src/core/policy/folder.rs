//! A policy folder's files, read from disk.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::builtin;
use super::entities::{Effect, Pin};
use super::protocol_tool::{ProtocolTool, ProtocolTools};
use super::snapshot::PolicySnapshot;
use crate::core::approval::approvers::APPROVERS_FILE;
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::files;
use crate::core::history::tallies::TALLIES_FILE;
use crate::core::json::edited::read_edited;
use crate::core::json::{Json, JsonBuf};
use crate::core::limits::{LEDGER_LINE_BYTES, MIB, NAME_BYTES};

pub const ARGS_FILE: &str = "args.cedarschema";
pub const SERVERS_FILE: &str = "servers.json";
/// How far down a misplaced policy is looked for.
const SUBFOLDERS: usize = 16;

/// `T` is what is kept of each pinned tool. The verifier needs only its digest.
#[derive(Debug)]
pub struct PolicyFolder<T = Digest> {
    pub snapshot: Arc<PolicySnapshot>,
    pub servers: BTreeMap<String, ServerSettings>,
    /// By server name, and then by tool name.
    pub pins: BTreeMap<String, BTreeMap<String, T>>,
}

/// A tool's definition as a reviewer has approved it.
pub trait PinnedTool: Sized {
    fn read(definition: Json<'_>) -> Option<Self>;
    fn digest(&self) -> &Digest;
}

impl PinnedTool for Digest {
    fn read(definition: Json<'_>) -> Option<Self> {
        Some(definition.digest())
    }

    fn digest(&self) -> &Digest {
        self
    }
}

/// A server's entry in `servers.json`.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ServerSettings {
    pub scopes: BTreeSet<String>,
    pub effects: BTreeMap<String, StatedEffect>,
    /// The folder against which the server resolves a relative path.
    pub base: Option<String>,
    pub sql_dialect: Option<SqlDialect>,
    pub resources: bool,
    pub prompts: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SqlDialect {
    Postgres,
    Mysql,
    Sqlite,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StatedEffect {
    Read,
    Write,
}

impl<T: PinnedTool> PolicyFolder<T> {
    /// Reads the folder at `path`, or with none, the built-in default. `on_pin_file` is shown each server's whole pin file.
    pub fn read(path: Option<&Path>, mut on_pin_file: impl FnMut(&str, Json<'_>)) -> Result<Self> {
        let mut found = FoundFiles {
            sources: BTreeMap::new(),
            data: BTreeMap::new(),
            servers: BTreeMap::new(),
            pins: BTreeMap::new(),
            on_pin_file: &mut on_pin_file,
        };
        match path {
            Some(path) => {
                for (name, file) in files::list(path)? {
                    found.add(name, &file)?;
                }
            }
            None => found.add_builtin(builtin::DEFAULT),
        }
        found.add_builtin(builtin::SCHEMA);
        found.add_builtin(builtin::GUARDS);
        if !found.sources.contains_key(ARGS_FILE) {
            found.add_builtin(builtin::NO_ARGS);
        }
        let snapshot = PolicySnapshot::new(found.sources, found.data);
        if JsonBuf::of(&snapshot).text().len() > LEDGER_LINE_BYTES - MIB {
            let error = Error::new(format!(
                "the policies do not fit one ledger line of {} MiB",
                LEDGER_LINE_BYTES / MIB
            ));
            return Err(error.help("remove some"));
        }
        Ok(Self {
            snapshot: Arc::new(snapshot),
            servers: found.servers,
            pins: found.pins,
        })
    }

    /// The scopes that a caller needs for `server`.
    pub fn scopes(&self, server: &str) -> &BTreeSet<String> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        self.servers.get(server).map_or(&NONE, |settings| &settings.scopes)
    }

    pub fn protocol_tools(&self, server: &str) -> ProtocolTools {
        let turned_on = |settings: &ServerSettings| ProtocolTools {
            resources: settings.resources,
            prompts: settings.prompts,
        };
        self.servers.get(server).map(turned_on).unwrap_or_default()
    }

    /// The protocol tool that `tool` means on `server`, if any. It hides a child's tool of that name, and its pin.
    pub fn protocol_tool(&self, server: &str, tool: &str) -> Option<ProtocolTool> {
        self.protocol_tools(server).get(tool)
    }

    /// The effect that `servers.json` gives a tool, which outranks the tool's own hints. `*` is for the child's own tools.
    pub fn stated_effect(&self, server: &str, tool: &str) -> Option<Effect> {
        let effects = &self.servers.get(server)?.effects;
        let otherwise = || match self.protocol_tool(server, tool) {
            Some(_) => Some(&StatedEffect::Read),
            None => effects.get("*"),
        };
        match effects.get(tool).or_else(otherwise)? {
            StatedEffect::Read => Some(Effect::Read),
            StatedEffect::Write => Some(Effect::Write),
        }
    }

    pub fn pinned(&self, server: &str, tool: &str) -> Option<&T> {
        let pinned = self.pins.get(server)?.get(tool);
        pinned.filter(|_| self.protocol_tool(server, tool).is_none())
    }

    /// How a tool whose definition has `digest` compares with its server's pin file.
    pub fn pin(&self, server: &str, tool: &str, digest: Option<&Digest>) -> Pin {
        if !self.pins.contains_key(server) || self.protocol_tool(server, tool).is_some() {
            return Pin::None;
        }
        match self.pinned(server, tool) {
            Some(pinned) if Some(pinned.digest()) == digest => Pin::Match,
            _ => Pin::Changed,
        }
    }
}

/// A folder that is being read.
struct FoundFiles<'a, T> {
    sources: BTreeMap<String, String>,
    data: BTreeMap<String, Digest>,
    servers: BTreeMap<String, ServerSettings>,
    pins: BTreeMap<String, BTreeMap<String, T>>,
    on_pin_file: &'a mut dyn FnMut(&str, Json<'_>),
}

impl<T: PinnedTool> FoundFiles<'_, T> {
    fn add_builtin(&mut self, (name, text): (&str, &str)) {
        self.sources.insert(name.to_owned(), text.to_owned());
    }

    /// A file that looks like policy and would not be in force is an error: an ignored `forbid` is a silent hole.
    fn add(&mut self, name: String, file: &Path) -> Result<()> {
        let misplaced = |message: &str, help: &str| Err(Error::new(message).at(file.display()).help(help));
        match name.to_lowercase().as_str() {
            _ if is_policy(&name) => insert_once(&mut self.sources, &name, files::read_text(file)?, file),
            ARGS_FILE => insert_once(&mut self.sources, ARGS_FILE, files::read_text(file)?, file),
            APPROVERS_FILE => insert_once(&mut self.sources, APPROVERS_FILE, files::read_text(file)?, file),
            TALLIES_FILE => insert_once(&mut self.sources, TALLIES_FILE, files::read_text(file)?, file),
            SERVERS_FILE => self.add_servers(file),
            "pins" => self.add_pins(file),
            other if other.ends_with(".cedarschema") => misplaced(
                "a policy folder has one schema file",
                "declare arguments in args.cedarschema, and keep other schemas elsewhere",
            ),
            _ if holds_policy(file, SUBFOLDERS)? => misplaced(
                "policies in a subfolder would not be in force",
                "move them up, or out of the policy folder",
            ),
            _ => Ok(()),
        }
    }

    fn add_servers(&mut self, file: &Path) -> Result<()> {
        let json = read_edited(file)?;
        let has_schema = json.view().get("$schema").is_some();
        let servers = if has_schema {
            json.view().with("$schema", None)
        } else {
            json.clone()
        };
        self.servers = servers.view().to().map_err(|error| error.at(file.display()))?;
        insert_once(&mut self.data, SERVERS_FILE, json.view().digest(), file)
    }

    fn add_pins(&mut self, folder: &Path) -> Result<()> {
        for (name, file) in files::list(folder)? {
            let Some(server) = files::strip_suffix(&name, ".json") else {
                continue;
            };
            let (pins, json) =
                read_pins(&file).map_err(|error| error.help(format!("write it anew with `metamcp pin {server}`")))?;
            (self.on_pin_file)(server, json.view());
            self.data.insert(format!("pins/{server}.json"), json.view().digest());
            insert_once(&mut self.pins, server, pins, &file)?;
        }
        Ok(())
    }
}

fn insert_once<V>(map: &mut BTreeMap<String, V>, name: &str, value: V, file: &Path) -> Result<()> {
    if map.insert(name.to_owned(), value).is_some() {
        let error = Error::new("another file has this name in another letter case");
        return Err(error.at(file.display()).help("keep one of them"));
    }
    Ok(())
}

fn is_policy(name: &str) -> bool {
    files::strip_suffix(name, ".cedar").is_some()
}

/// Whether `path` is a folder with a policy in it, at most `depth` folders down.
fn holds_policy(path: &Path, depth: usize) -> Result<bool> {
    if depth == 0 || !path.is_dir() {
        return Ok(false);
    }
    for (name, path) in files::list(path)? {
        // Following links could go round in circles.
        if is_policy(&name) || !path.is_symlink() && holds_policy(&path, depth - 1)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A pin file's tools by name, and the whole file.
pub fn read_pins<T: PinnedTool>(file: &Path) -> Result<(BTreeMap<String, T>, JsonBuf)> {
    #[derive(Deserialize)]
    struct PinFile<'a> {
        #[serde(borrow)]
        tools: BTreeMap<String, Json<'a>>,
    }
    let json = read_edited(file)?;
    let PinFile { tools } = json.view().to().map_err(|error| error.at(file.display()))?;
    let mut pins = BTreeMap::new();
    for (name, definition) in tools {
        let has_that_name = definition
            .get("name")
            .and_then(tool_name)
            .is_some_and(|own| own == name);
        match T::read(definition) {
            Some(tool) if has_that_name => pins.insert(name, tool),
            _ => return Err(Error::new(format!("tools.{name} is not a tool of that name")).at(file.display())),
        };
    }
    Ok((pins, json))
}

/// The `name` of a tool's definition, if a record can hold it exactly.
pub fn tool_name(name: Json<'_>) -> Option<Cow<'_, str>> {
    name.exact_str().filter(|name| (1..=NAME_BYTES).contains(&name.len()))
}
