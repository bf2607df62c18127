//! The servers that `add` offers. They are data, in `gallery.json`.
//!
//! An entry's package or address comes from the maker's own `source`, and a package is pinned to one version: a
//! guessed name, or `latest`, would let a stranger choose what runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::config::{Entry, SandboxEntry};
use crate::core::error::{Error, Result};
use crate::core::json::JsonBuf;
use crate::core::json::edited::parse_edited;
use crate::spelling::did_you_mean;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GalleryEntry {
    pub name: String,
    pub category: String,
    pub description: String,
    /// The maker's own page that gives the package or the address.
    pub source: String,
    #[serde(skip_deserializing)]
    pub hosted: bool,
    pub entry: JsonBuf,
    /// What to put in each variable that the entry refers to.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The tools of the pinned version that do not say whether they write. A hosted server's are known only once listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unannotated: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confinement: Option<Confinement>,
    /// Why a local server has no `confinement`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unconfinable: Option<String>,
}

/// What changes when a server gets a sandbox.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Confinement {
    /// Without the package registry.
    pub sandbox: SandboxEntry,
    /// What that leaves open, for people.
    pub summary: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// It stands in place of the server's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

fn all() -> Result<Vec<GalleryEntry>> {
    let servers: Vec<GalleryEntry> = parse_edited(include_str!("gallery.json"))?.view().to()?;
    Ok(servers
        .into_iter()
        .map(|server| GalleryEntry {
            hosted: server.entry.view().get("url").is_some(),
            ..server
        })
        .collect())
}

/// The whole gallery, or one category of it.
pub fn list(category: Option<&str>) -> Result<Vec<GalleryEntry>> {
    let all = all()?;
    let Some(category) = category else { return Ok(all) };
    let categories = Vec::from_iter(BTreeSet::from_iter(all.iter().map(|server| server.category.as_str()))).join(", ");
    let servers: Vec<_> = all
        .into_iter()
        .filter(|server| server.category.eq_ignore_ascii_case(category))
        .collect();
    if servers.is_empty() {
        return Err(Error::new(format!("there is no category `{category}`")).help(format!("use one of: {categories}")));
    }
    Ok(servers)
}

pub fn find(name: &str) -> Result<GalleryEntry> {
    let all = all()?;
    all.iter()
        .find(|server| server.name.eq_ignore_ascii_case(name))
        .cloned()
        .ok_or_else(|| {
            let near = did_you_mean(name, all.iter().map(|server| server.name.as_str()));
            Error::new(format!("`{name}` is not in the gallery.{near}"))
                .help("see `metamcp add --list`, or write the server's entry in the config")
        })
}

impl GalleryEntry {
    /// The command that starts it, or its address.
    pub fn target(&self) -> String {
        let entry = Entry::parse(self.entry.view()).unwrap_or_default();
        let words = entry
            .url
            .into_iter()
            .chain(entry.command)
            .chain(entry.args.into_iter().map(|arg| arg.0));
        words.collect::<Vec<_>>().join(" ")
    }
}
