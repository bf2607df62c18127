//! Getting started: `add`, `init` and `doctor`. Only a person at a shell reaches this; no MCP call does.
//!
//! None of it starts a server or uses the network.

pub mod add;
mod adopt;
mod confine;
pub mod doctor;
mod document;
pub mod gallery;
pub mod init;
mod launch;
mod preview;
mod program;
mod registry;

use std::path::{Path, PathBuf};

use crate::config::clients::{self, Client, List};
use crate::config::{Entry, Places, SHARED_CONFIG, Switches};
use crate::core::error::{Error, Result};
use crate::core::json::JsonBuf;
use crate::core::text;
use crate::disk;

/// What a program needs to reach the network from behind a company's proxy, or with its private CA.
const PROXY_VARIABLES: [&str; 13] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

const TOOLS_NAMED: usize = 50;

const GITIGNORE: &str = "\
# What the gateway writes. The config, the policies and the Methods are meant to be committed.
/ledger*
/cache/
/evidence-bundle.json
*.bak
*.bak.*
";

/// The `.gitignore` of the project's `.metamcp/`, if it has none yet.
fn gitignore_to_write(places: &Places) -> Option<PathBuf> {
    Some(places.own_config().with_file_name(".gitignore")).filter(|path| path.symlink_metadata().is_err())
}

/// Gives a note that says what was written.
fn write_gitignore(path: &Path) -> Result<String> {
    disk::create(path, GITIGNORE)?;
    Ok(format!(
        "{} keeps the ledger and the cache out of version control",
        path.display()
    ))
}

/// The config to write to. A first one goes where no client reads it, so that it opens no way round the gateway.
fn config_to_write(places: &Places) -> PathBuf {
    if places.config.is_absent() {
        places.own_config()
    } else {
        places.config.path.clone()
    }
}

/// The client's list that the config also is, if there is one.
fn shared_list(places: &Places) -> Option<List> {
    let mut lists = Client::ALL.iter().flat_map(|client| client.lists(&places.home));
    lists.find(|list| clients::same_file(&list.path, &places.config.path))
}

/// A sentence on the servers among `entries` that the client of `list` connects to by itself, if there are any.
fn reached_directly(list: &List, entries: &[(String, JsonBuf)], project: &Path) -> Option<String> {
    // Two clients read the shared file, and one may reach what the other has switched off.
    let switches = Switches::read(list, project)
        .ok()
        .filter(|_| !list.path.ends_with(SHARED_CONFIG))
        .unwrap_or_default();
    let is_off = |name: &str, entry: &JsonBuf| {
        Entry::parse(entry.view()).is_ok_and(|entry| entry.disabled) || switches.off(name, entry.view()).is_some()
    };
    let direct = entries
        .iter()
        .filter(|(name, entry)| !clients::is_gateway(name, entry.view()) && !is_off(name, entry));
    let names = quoted(direct.map(|(name, _)| name))?;
    let path = list.path.display();
    let readers = list.readers();
    Some(format!(
        "{path} lets {readers} reach {names} directly, round the policy and the ledger"
    ))
}

/// What to say of the `tools` of `server` that have no annotations, under the default policy.
pub fn unannotated_warning(places: &Places, server: &str, tools: &[String]) -> Option<Error> {
    let (shown, more) = tools.split_at(tools.len().min(TOOLS_NAMED));
    let more = if more.is_empty() {
        String::new()
    } else {
        format!(", and {} more", more.len())
    };
    let warning = Error::new(format!(
        "`{server}` has tools with no annotations to say whether they write, and the default policy lets them run \
         without --allow-writes: {}{more}",
        quoted(shown)?
    ));
    Some(warning.help(format!(
        "run {}, and state their `effects` in servers.json",
        command(places, "policy init")
    )))
}

/// [`text::quoted`], or `None` if there are no names.
fn quoted(names: impl IntoIterator<Item = impl std::fmt::Display>) -> Option<String> {
    Some(text::quoted(names)).filter(|names| !names.is_empty())
}

/// A command to suggest, which finds the same config as this one did.
pub fn command(places: &Places, arguments: &str) -> String {
    let path = places.config.path.to_string_lossy();
    let quote = if path.contains(' ') { "\"" } else { "" };
    let config = if places.config.named {
        format!(" --config {quote}{path}{quote}")
    } else {
        String::new()
    };
    format!("`metamcp {arguments}{config}`")
}

/// Those of `names` that are set in this environment.
fn set_here<'a>(names: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    names.into_iter().filter(|name| std::env::var_os(name).is_some())
}
