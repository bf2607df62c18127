//! A policy folder as the gateway needs it: with its path, its schema, and the whole definition of each pinned tool.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cedar_policy::{Schema, SchemaFragment};

use super::DeclaredArguments;
use crate::core::error::{Error, Result};
use crate::core::policy::builtin;
use crate::core::policy::diagnostics::locate;
use crate::core::policy::entities::Pin;
use crate::core::policy::folder::{ARGS_FILE, PolicyFolder};
use crate::core::policy::rules::label;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::tool::Tool;

/// Which built-in schema is in force. A folder that asks nobody keeps that of 2.0.0, whose verifier knows no other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SchemaVersion {
    Original,
    WithConsent,
}

impl SchemaVersion {
    fn text(self) -> &'static str {
        match self {
            Self::Original => builtin::SCHEMA.1,
            Self::WithConsent => include_str!("../../policies/builtin/schema-with-consent.cedarschema"),
        }
    }
}

#[derive(Debug)]
pub struct Folder {
    /// `None` for the built-in default.
    pub path: Option<PathBuf>,
    files: PolicyFolder<Tool>,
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
        Ok(Self {
            path: path.map(Path::to_owned),
            files: PolicyFolder::read(path)?,
        })
    }

    /// The definition whose digest goes on record: the pin if `tool` matches that, so that an auditor can compare the two.
    pub fn as_recorded<'a>(&'a self, server: &str, tool: &'a Tool) -> &'a Tool {
        match self.pinned(server, &tool.name) {
            Some(pinned) if tool.matches(pinned) => pinned,
            _ => tool,
        }
    }

    pub fn pin_of(&self, server: &str, tool: &Tool) -> Pin {
        self.pin(server, &tool.name, Some(&self.as_recorded(server, tool).digest))
    }

    /// This folder, with `version` as the built-in schema that goes on record.
    pub(super) fn with_schema(mut self, version: SchemaVersion) -> Self {
        if version != SchemaVersion::Original {
            let PolicySnapshot { mut sources, data, .. } = Arc::unwrap_or_clone(self.files.snapshot);
            sources.insert(builtin::SCHEMA.0.to_owned(), version.text().to_owned());
            self.files.snapshot = Arc::new(PolicySnapshot::new(sources, data));
        }
        self
    }

    /// The built-in schema, merged with the folder's arguments.
    pub fn schema(&self, version: SchemaVersion) -> Result<Schema> {
        let (file, text) = self.args_source();
        let fragments = [fragment(builtin::SCHEMA.0, version.text())?, fragment(&file, text)?];
        Schema::from_schema_fragments(fragments).map_err(|problem| Error::new(problem).at(file))
    }

    /// [`Self::schema`] in the form that can be printed, with all that a policy may come to read.
    pub fn schema_document(&self) -> Result<SchemaFragment> {
        DeclaredArguments::of(&self.snapshot.sources, self.path.as_deref())?;
        let version = SchemaVersion::WithConsent;
        self.schema(version)?;
        let (file, text) = self.args_source();
        fragment(&file, &[version.text(), text].concat())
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

fn fragment(label: &str, text: &str) -> Result<SchemaFragment> {
    SchemaFragment::from_cedarschema_str(text)
        .map(|(fragment, _)| fragment)
        .map_err(|problem| locate(label, text, &problem))
}
