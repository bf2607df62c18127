//! Getting started: `add`, `init` and `doctor`. Only a person at a shell reaches this; no MCP call does.
//!
//! None of it starts a server or uses the network.

pub mod add;
mod adopt;
pub mod doctor;
mod document;
pub mod gallery;
pub mod init;
mod launch;
mod preview;

use std::path::PathBuf;

use crate::config::clients::{self, Client, List};
use crate::config::{Entry, Places};
use crate::json::JsonBuf;
use crate::text;

/// What a program needs to reach the network from behind a company's proxy.
const PROXY_VARIABLES: [&str; 7] =
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE"];

/// The config to write to. A first one goes where no client reads it, so that it opens no way round the gateway.
fn config_to_write(places: &Places) -> PathBuf {
    if places.config.is_absent() { places.own_config() } else { places.config.path.clone() }
}

/// The client's list that the config also is, if there is one.
fn shared_list(places: &Places) -> Option<List> {
    let mut lists = Client::ALL.iter().flat_map(|client| client.lists(&places.home));
    lists.find(|list| clients::same_file(&list.path, &places.config.path))
}

/// A sentence on the servers among `entries` that the client of `list` connects to by itself, if there are any.
fn reached_directly(list: &List, entries: &[(String, JsonBuf)]) -> Option<String> {
    let is_off = |entry: &JsonBuf| Entry::parse(entry.view()).is_ok_and(|entry| entry.disabled);
    let direct = entries.iter().filter(|(name, entry)| !clients::is_gateway(name, entry.view()) && !is_off(entry));
    let names = quoted(direct.map(|(name, _)| name))?;
    let (path, readers) = (list.path.display(), list.readers());
    Some(format!("{path} lets {readers} reach {names} directly, round the policy and the ledger"))
}

/// [`text::quoted`], or `None` if there are no names.
fn quoted(names: impl IntoIterator<Item = impl std::fmt::Display>) -> Option<String> {
    Some(text::quoted(names)).filter(|names| !names.is_empty())
}

/// A command to suggest, which finds the same config as this one did.
pub fn command(places: &Places, arguments: &str) -> String {
    let path = places.config.path.to_string_lossy();
    let quote = if path.contains(' ') { "\"" } else { "" };
    let config = if places.config.named { format!(" --config {quote}{path}{quote}") } else { String::new() };
    format!("`metamcp {arguments}{config}`")
}

/// Those of `names` that are set in this environment.
fn set_here<'a>(names: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    names.into_iter().filter(|name| std::env::var_os(name).is_some())
}
