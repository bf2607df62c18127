//! An entry's `sandbox`, as written in VS Code's keys, and the profile that it resolves to.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::domain::{Domain, Domains};
use super::expand::Expander;
use super::gateway_files::GatewayFiles;
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf, Kind};
use crate::core::policy::entities::SandboxFacts;
use crate::limits::SANDBOX_RULES;
use crate::web;

// An unknown key is an error in all three, since a misspelt `denyRead` would be a silent hole.

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxEntry {
    pub filesystem: FilesystemEntry,
    pub network: NetworkEntry,
}

/// Paths of files and folders. A denial outranks what is allowed.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(inline)]
pub struct FilesystemEntry {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_read: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_write: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny_read: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny_write: Vec<String>,
}

/// `host`, `*.host` or `*`, with or without `:port`. A denial outranks what is allowed.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(inline)]
pub struct NetworkEntry {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed_domains: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied_domains: Vec<String>,
}

#[derive(PartialEq)]
pub struct Profile {
    pub filesystem: Filesystem,
    pub network: Network,
    /// Of `{filesystem, network}`.
    pub digest: Digest,
    pub gateway_files: Arc<GatewayFiles>,
    facts: SandboxFacts,
}

/// Absolute paths.
#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Filesystem {
    pub allow_read: Vec<PathBuf>,
    pub allow_write: Vec<PathBuf>,
    pub deny_read: Vec<PathBuf>,
    pub deny_write: Vec<PathBuf>,
}

#[derive(Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    pub allowed_domains: Domains,
    pub denied_domains: Domains,
}

impl SandboxEntry {
    pub(super) const NO_RULES: &Self = &Self {
        filesystem: FilesystemEntry {
            allow_read: Vec::new(),
            allow_write: Vec::new(),
            deny_read: Vec::new(),
            deny_write: Vec::new(),
        },
        network: NetworkEntry {
            allowed_domains: Vec::new(),
            denied_domains: Vec::new(),
        },
    };

    pub fn facts(&self) -> SandboxFacts {
        SandboxFacts {
            network: !self.network.allowed_domains.is_empty(),
            writes: !self.filesystem.allow_write.is_empty(),
        }
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        let Self { filesystem, network } = self;
        let lists = [
            &filesystem.allow_read,
            &filesystem.allow_write,
            &filesystem.deny_read,
            &filesystem.deny_write,
            &network.allowed_domains,
            &network.denied_domains,
        ];
        lists.into_iter().flatten().map(String::as_str)
    }

    pub(super) fn writable(&self, expander: &Expander<'_>) -> Result<Vec<PathBuf>> {
        paths("allowWrite", &self.filesystem.allow_write, expander)
    }
}

impl Profile {
    pub fn new(entry: &SandboxEntry, expander: &Expander<'_>, gateway_files: &Arc<GatewayFiles>) -> Result<Self> {
        if entry.texts().count() > SANDBOX_RULES {
            let error = Error::new(format!("it is over the limit of {SANDBOX_RULES} paths and domains"));
            return Err(error.help("name whole folders, and use *.host"));
        }
        let filesystem = Filesystem {
            allow_read: paths("allowRead", &entry.filesystem.allow_read, expander)?,
            allow_write: entry.writable(expander)?,
            deny_read: paths("denyRead", &entry.filesystem.deny_read, expander)?,
            deny_write: paths("denyWrite", &entry.filesystem.deny_write, expander)?,
        };
        let network = Network {
            allowed_domains: domains("allowedDomains", &entry.network.allowed_domains, expander)?,
            denied_domains: domains("deniedDomains", &entry.network.denied_domains, expander)?,
        };
        let whole = JsonBuf::object([
            ("filesystem", JsonBuf::of(&filesystem).view()),
            ("network", JsonBuf::of(&network).view()),
        ]);
        Ok(Self {
            digest: whole.view().digest(),
            filesystem,
            network,
            gateway_files: gateway_files.clone(),
            facts: entry.facts(),
        })
    }

    pub fn facts(&self) -> SandboxFacts {
        self.facts
    }
}

fn paths(key: &str, written: &[String], expander: &Expander<'_>) -> Result<Vec<PathBuf>> {
    written.iter().map(|written| expander.path(key, written)).collect()
}

/// A reference may give a URL, which then stands for its host and port. One that is written out would seem to limit the path.
fn domains(key: &str, written: &[String], expander: &Expander<'_>) -> Result<Domains> {
    let mut domains = Vec::new();
    for written in written {
        let text = expander.expand(key, written)?;
        let of_a_url = web::parse_url(&text).filter(|_| written.starts_with("${"));
        match of_a_url.map(|url| Domain::all_for(&url)) {
            Some(found) if !found.is_empty() => domains.extend(found),
            _ => domains.push(Domain::parse(&text).map_err(|error| error.at(key))?),
        }
    }
    Ok(Domains(domains))
}

/// `entry`, with the denials of `shared`, which is the `sandbox` at the top of a file.
pub(super) fn with_shared_rules(entry: Json<'_>, shared: Option<Json<'_>>) -> Result<JsonBuf> {
    let [is_enabled, own] = entry.pick(["sandboxEnabled", "sandbox"]);
    let is_enabled = is_enabled.and_then(Json::as_bool) == Some(true);
    // Gemini CLI has a switch of this name, which is about something else.
    let Some(shared) = shared.filter(|shared| is_enabled && shared.kind() == Kind::Object) else {
        return Ok(entry.to_buf());
    };
    let shared: SandboxEntry = shared.to().map_err(|error| error.at("sandbox"))?;
    let own = own.filter(|own| own.kind() == Kind::Object);
    // A fault in the entry's own rules is reported when the entry is parsed.
    let Ok(mut rules) = own.map_or(Ok(SandboxEntry::default()), Json::to) else {
        return Ok(entry.to_buf());
    };
    rules.filesystem.deny_read.extend(shared.filesystem.deny_read);
    rules.filesystem.deny_write.extend(shared.filesystem.deny_write);
    rules.network.denied_domains.extend(shared.network.denied_domains);
    Ok(entry.with("sandbox", Some(JsonBuf::of(&rules).view())))
}

/// A warning if `shared`, the `sandbox` at the top of a file, allows anything.
pub(super) fn ignored_allowances(shared: Json<'_>) -> Option<Error> {
    let SandboxEntry { filesystem, network } = shared.to().ok()?;
    let allowed = [filesystem.allow_read, filesystem.allow_write, network.allowed_domains].concat();
    (!allowed.is_empty()).then(|| {
        Error::new("the `sandbox` at the top of the config can only deny, so what it allows is ignored")
            .help("move that into each server's own `sandbox`")
    })
}
