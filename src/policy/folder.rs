//! A policy folder as the gateway needs it: with its path, its schema, and the whole definition of each pinned tool.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cedar_policy::{Schema, SchemaFragment};

use super::args::{DeclaredArguments, is_absolute, normal_path};
use super::schema::SchemaAdditions;
use super::tallies::FolderTallies;
use crate::core::error::{Error, Result};
use crate::core::json::Json;
use crate::core::policy::builtin;
use crate::core::policy::diagnostics::locate;
use crate::core::policy::entities::Pin;
use crate::core::policy::folder::{ARGS_FILE, PolicyFolder, SERVERS_FILE};
use crate::core::policy::protocol_tool::ProtocolTool;
use crate::core::policy::rules::label;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::tool::Tool;

#[derive(Debug)]
pub struct Folder {
    /// `None` for the built-in default.
    pub path: Option<PathBuf>,
    files: PolicyFolder<Tool>,
    /// Those of the pin files that have them, by server name.
    pub instructions: BTreeMap<String, String>,
}

/// Tool name to the reviewed definition.
pub type Pins = BTreeMap<String, Tool>;

impl Deref for Folder {
    type Target = PolicyFolder<Tool>;

    fn deref(&self) -> &Self::Target {
        &self.files
    }
}

impl Folder {
    /// Reads the folder at `path`, or with none, the built-in default.
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let mut instructions = BTreeMap::new();
        let files = PolicyFolder::read(path, |server, pin_file| {
            instructions.extend(pinned_instructions(pin_file).map(|text| (server.to_owned(), text)));
        })?;
        let folder = Self {
            path: path.map(Path::to_owned),
            files,
            instructions,
        };
        folder.check_bases()?;
        Ok(folder)
    }

    /// The definition whose digest goes on record: the pin if `tool` matches that, so that an auditor can compare the two.
    pub fn as_recorded<'a>(&'a self, server: &str, tool: &'a Tool) -> &'a Tool {
        match self.pinned(server, &tool.name) {
            Some(pinned) if tool.matches(pinned) => pinned,
            _ => tool,
        }
    }

    /// Whether this is a reviewer's folder that does not turn `tool` on for `server`. With no folder, the config does that.
    pub fn lacks(&self, server: &str, tool: ProtocolTool) -> bool {
        self.path.is_some() && self.protocol_tool(server, tool.name()).is_none()
    }

    /// The one definition with which `tool` can be allowed, if this folder says so: the gateway's own, or the pinned one.
    pub fn fixed_definition(&self, server: &str, tool: &str) -> Option<&Tool> {
        match self.protocol_tool(server, tool) {
            Some(protocol_tool) => protocol_tool.definition(),
            None => self.pinned(server, tool),
        }
    }

    pub fn pin_of(&self, server: &str, tool: &Tool) -> Pin {
        self.pin(server, &tool.name, Some(&self.as_recorded(server, tool).digest))
    }

    /// This folder, with `schema` as the built-in schema that goes on record.
    pub(super) fn with_schema(mut self, schema: &str) -> Self {
        if schema != builtin::SCHEMA.1 {
            let PolicySnapshot { mut sources, data, .. } = Arc::unwrap_or_clone(self.files.snapshot);
            sources.insert(builtin::SCHEMA.0.to_owned(), schema.to_owned());
            self.files.snapshot = Arc::new(PolicySnapshot::new(sources, data));
        }
        self
    }

    /// The built-in schema with these `additions`, merged with the folder's arguments, which are `declared`.
    pub fn schema(&self, additions: &SchemaAdditions, declared: &DeclaredArguments) -> Result<Schema> {
        let (file, text) = self.args_source();
        let fragments = [
            fragment(builtin::SCHEMA.0, &additions.text(declared))?,
            fragment(&file, text)?,
        ];
        Schema::from_schema_fragments(fragments).map_err(|problem| Error::new(problem).at(file))
    }

    /// [`Self::schema`] in the form that can be printed, with all that a policy may come to read.
    pub fn schema_document(&self) -> Result<SchemaFragment> {
        let sources = &self.snapshot.sources;
        let declared = DeclaredArguments::of(sources, self.path.as_deref())?;
        let tallies = FolderTallies::of(sources, self.path.as_deref(), &declared)?;
        let additions = SchemaAdditions {
            consent: true,
            new_types: true,
            url_query: true,
            sandbox: true,
            history: tallies.map(|tallies| tallies.types),
        };
        self.schema(&additions, &declared)?;
        let (file, text) = self.args_source();
        fragment(&file, &(additions.text(&declared) + text))
    }

    /// A relative `base` would mean one folder to the gateway, and another to the server.
    fn check_bases(&self) -> Result<()> {
        for (server, settings) in &self.servers {
            let fault = match settings.base.as_deref().map(normal_path) {
                Some(Err(fault)) => fault,
                Some(Ok(base)) if !is_absolute(&base) => "must be an absolute path",
                _ => continue,
            };
            let error = Error::new(format!("the `base` of `{server}` {fault}"));
            return Err(error
                .at(label(self.path.as_deref(), SERVERS_FILE))
                .help("name the folder in which that server works"));
        }
        Ok(())
    }

    fn args_source(&self) -> (String, &str) {
        let (file, text) = self
            .snapshot
            .sources
            .get(ARGS_FILE)
            .map_or(builtin::NO_ARGS, |text| (ARGS_FILE, text));
        (label(self.path.as_deref(), file), text)
    }
}

impl DeclaredArguments {
    /// The arguments that a policy's `sources` declare.
    pub fn of(sources: &BTreeMap<String, String>, folder: Option<&Path>) -> Result<Self> {
        let Some(text) = sources.get(ARGS_FILE) else {
            return Ok(Self::default());
        };
        let file = label(folder, ARGS_FILE);
        Self::new(fragment(&file, text)?).map_err(|error| error.at(file))
    }
}

pub fn pinned_instructions(pin_file: Json<'_>) -> Option<String> {
    pin_file.get_str("instructions").map(Into::into)
}

fn fragment(label: &str, text: &str) -> Result<SchemaFragment> {
    SchemaFragment::from_cedarschema_str(text)
        .map(|(fragment, _)| fragment)
        .map_err(|problem| locate(label, text, &problem))
}
