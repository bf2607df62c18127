//! A policy folder's files, read from disk.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::builtin;
use super::request::Effect;
use crate::error::{Error, Result};
use crate::files;
use crate::json::{self, Json, JsonBuf};
use crate::limits::{LEDGER_LINE_BYTES, MIB};
use crate::tool::Tool;

pub const ARGS_FILE: &str = "args.cedarschema";
pub const SERVERS_FILE: &str = "servers.json";
/// How far down a misplaced policy is looked for.
const SUBFOLDERS: usize = 16;

/// All that is in force, as a `policy` record and a bundle state it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicySnapshot {
    pub digest: String,
    /// File name to text.
    pub sources: BTreeMap<String, String>,
    /// File name to digest.
    pub data: BTreeMap<String, String>,
}

impl PolicySnapshot {
    /// What `digest` should be.
    pub fn content_digest(&self) -> String {
        JsonBuf::of(&BTreeMap::from([("sources", &self.sources), ("data", &self.data)])).view().digest()
    }

    /// The sources that came from a reviewer's folder.
    pub fn own_sources(&self) -> impl Iterator<Item = (&String, &String)> {
        self.sources.iter().filter(|(name, _)| !name.starts_with(builtin::PREFIX))
    }
}

#[derive(Debug, Default)]
pub struct Folder {
    /// `None` for the built-in default.
    pub path: Option<PathBuf>,
    pub snapshot: Arc<PolicySnapshot>,
    pub servers: BTreeMap<String, ServerSettings>,
    /// By server name.
    pub pins: BTreeMap<String, Pins>,
}

/// Tool name to the reviewed definition.
pub type Pins = BTreeMap<String, Tool>;

/// A server's entry in `servers.json`.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    pub scopes: BTreeSet<String>,
    pub effects: BTreeMap<String, StatedEffect>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StatedEffect {
    Read,
    Write,
}

impl Folder {
    /// Reads the folder at `path`, or with none, the built-in default.
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let mut folder = Self { path: path.map(Path::to_owned), ..Self::default() };
        let mut snapshot = PolicySnapshot::default();
        if let Some(path) = path {
            for (name, file) in files::list(path)? {
                folder.take(&mut snapshot, name, &file)?;
            }
        }
        let no_args = (!snapshot.sources.contains_key(ARGS_FILE)).then_some(builtin::NO_ARGS);
        let builtin = [builtin::SCHEMA, builtin::GUARDS]
            .into_iter()
            .chain(no_args)
            .chain(path.is_none().then_some(builtin::DEFAULT));
        snapshot.sources.extend(builtin.map(|(name, text)| (name.to_owned(), text.to_owned())));
        if JsonBuf::of(&snapshot).text().len() > LEDGER_LINE_BYTES - MIB {
            let limit = LEDGER_LINE_BYTES / MIB;
            return Err(
                Error::new(format!("the policies do not fit one ledger line of {limit} MiB")).help("remove some")
            );
        }
        snapshot.digest = snapshot.content_digest();
        Ok(Self { snapshot: Arc::new(snapshot), ..folder })
    }

    /// A file that looks like policy and would not be in force is an error: an ignored `forbid` is a silent hole.
    fn take(&mut self, snapshot: &mut PolicySnapshot, name: String, file: &Path) -> Result<()> {
        let misplaced = |message: &str, help: &str| Err(Error::new(message).at(file.display()).help(help));
        let earlier = match name.to_lowercase().as_str() {
            _ if is_policy(&name) => snapshot.sources.insert(name, files::read_text(file)?),
            ARGS_FILE => snapshot.sources.insert(ARGS_FILE.to_owned(), files::read_text(file)?),
            SERVERS_FILE => {
                let json = json::read_edited(file)?;
                let terms =
                    if json.view().get("$schema").is_some() { json.view().with("$schema", None) } else { json.clone() };
                self.servers = terms.view().to().map_err(|error| error.at(file.display()))?;
                snapshot.data.insert(SERVERS_FILE.to_owned(), json.view().digest())
            }
            "pins" => return self.take_pins(snapshot, file),
            other if other.ends_with(".cedarschema") => {
                return misplaced(
                    "a policy folder has one schema file",
                    "declare arguments in args.cedarschema, and keep other schemas elsewhere",
                );
            }
            _ if holds_policy(file, SUBFOLDERS)? => {
                return misplaced(
                    "policies in a subfolder would not be in force",
                    "move them up, or out of the policy folder",
                );
            }
            _ => None,
        };
        earlier.map_or(Ok(()), |_| Err(twice(file)))
    }

    fn take_pins(&mut self, snapshot: &mut PolicySnapshot, folder: &Path) -> Result<()> {
        for (name, file) in files::list(folder)? {
            let Some(server) = files::strip_suffix(&name, ".json") else { continue };
            let (pins, digest) =
                read_pins(&file).map_err(|error| error.help(format!("write it anew with `metamcp pin {server}`")))?;
            snapshot.data.insert(format!("pins/{server}.json"), digest);
            if self.pins.insert(server.to_owned(), pins).is_some() {
                return Err(twice(&file));
            }
        }
        Ok(())
    }

    /// The scopes that a caller needs for `server`.
    pub fn scopes(&self, server: &str) -> &BTreeSet<String> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        self.servers.get(server).map_or(&NONE, |terms| &terms.scopes)
    }

    /// The effect that `servers.json` gives a tool, which outranks the tool's own hints.
    pub fn stated_effect(&self, server: &str, tool: &str) -> Option<Effect> {
        let effects = &self.servers.get(server)?.effects;
        effects.get(tool).or_else(|| effects.get("*")).map(|stated| match stated {
            StatedEffect::Read => Effect::Read,
            StatedEffect::Write => Effect::Write,
        })
    }

    pub fn pinned(&self, server: &str, tool: &str) -> Option<&Tool> {
        self.pins.get(server)?.get(tool)
    }

    /// The `toolDigest` that goes on record: its pin's if `tool` matches that, so that an auditor can compare the two.
    pub fn digest_of<'a>(&'a self, server: &str, tool: &'a Tool) -> &'a str {
        &self.pinned(server, &tool.name).filter(|pinned| tool.matches(pinned)).unwrap_or(tool).digest
    }

    pub fn pin_of(&self, server: &str, tool: &Tool) -> super::Pin {
        self.pin(server, &tool.name, Some(self.digest_of(server, tool)))
    }

    /// How a tool whose definition has `digest` stands to its server's pin file.
    pub fn pin(&self, server: &str, tool: &str, digest: Option<&str>) -> super::Pin {
        match self.pins.get(server) {
            None => super::Pin::None,
            Some(pins) if pins.get(tool).is_some_and(|pinned| Some(pinned.digest.as_str()) == digest) => {
                super::Pin::Match
            }
            Some(_) => super::Pin::Changed,
        }
    }
}

fn is_policy(name: &str) -> bool {
    files::strip_suffix(name, ".cedar").is_some()
}

/// Whether `path` is a folder with a policy in it, at most `depth` folders down.
fn holds_policy(path: &Path, depth: usize) -> Result<bool> {
    if depth == 0 || !path.is_dir() {
        return Ok(false);
    }
    let found = |(name, path): &(String, PathBuf)| {
        // Following links could go round in circles.
        Ok(is_policy(name) || !path.is_symlink() && holds_policy(path, depth - 1)?)
    };
    files::list(path)?.iter().map(found).find(|found| *found != Ok(false)).unwrap_or(Ok(false))
}

fn twice(file: &Path) -> Error {
    Error::new("another file has this name in another letter case").at(file.display()).help("keep one of them")
}

/// A pin file's tools, and its digest.
pub fn read_pins(file: &Path) -> Result<(Pins, String)> {
    #[derive(Deserialize)]
    struct PinFile<'a> {
        #[serde(borrow)]
        tools: BTreeMap<String, Json<'a>>,
    }
    let json = json::read_edited(file)?;
    let pin = |(name, definition)| match Tool::new(definition) {
        Some(tool) if tool.name == name => Ok((name, tool)),
        _ => Err(Error::new(format!("tools.{name} is not a tool of that name"))),
    };
    let pins = json.view().to::<PinFile<'_>>().and_then(|file| file.tools.into_iter().map(pin).collect());
    Ok((pins.map_err(|error| error.at(file.display()))?, json.view().digest()))
}
