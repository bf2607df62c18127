//! Fitting a gallery server's sandbox to this machine and this project.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::gallery::Confinement;
use super::registry::Launcher;
use crate::children::{self, sandbox};
use crate::config::{Config, Domain, Entry, Expander, GatewayFiles, Places, Server};
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf};
use crate::web;

pub struct Confined {
    pub entry: JsonBuf,
    /// The paths that were taken out of `denyWrite`. Only what exists can be kept from being written.
    pub unprotected: Vec<String>,
}

/// `entry` with its sandbox, or why it cannot have one beside the servers of `config`.
pub fn confined(
    entry: Json<'_>,
    confinement: &Confinement,
    config: &Config,
    places: &Places,
    expander: &Expander<'_>,
) -> Result<Confined> {
    let mut rules = confinement.sandbox.clone();
    let mut env: BTreeMap<String, String> = entry.get("env").map_or(Ok(BTreeMap::new()), Json::to)?;
    env.extend(confinement.env.clone());
    let mut unprotected = Vec::new();
    for written in std::mem::take(&mut rules.filesystem.deny_write) {
        let path = places.home.join(expander.expand("denyWrite", &written)?);
        if let Some(file) = path.parent().filter(|parent| parent.is_file()) {
            let why = format!(
                "{} is a file, as in a git worktree, so what it needs lies elsewhere",
                file.display()
            );
            return Err(Error::new(why));
        }
        if path.exists() {
            rules.filesystem.deny_write.push(written);
        } else {
            unprotected.push(written);
        }
    }

    if let Some(launcher) = entry.get_str("command").and_then(|command| Launcher::of(&command)) {
        let domains = &mut rules.network.allowed_domains;
        domains.extend(launcher.public_domains().iter().map(|domain| (*domain).to_owned()));
        for domain in own_registry(launcher, places, &mut env)?.into_iter().map(String::from) {
            if !domains.contains(&domain) {
                domains.push(domain);
            }
        }
    }
    let env = (!env.is_empty()).then(|| JsonBuf::of(&env));
    let entry = entry.with("env", env.as_ref().map(JsonBuf::view));
    let entry = entry.view().with("sandboxEnabled", Some(JsonBuf::of(&true).view()));
    let entry = entry.view().with("sandbox", Some(JsonBuf::of(&rules).view()));
    check(&Entry::parse(entry.view())?, config, places, expander)?;
    Ok(Confined { entry, unprotected })
}

/// The domains of the user's own registry, if there is one. If a file names it, it is put in `env`.
fn own_registry(launcher: Launcher, places: &Places, env: &mut BTreeMap<String, String>) -> Result<Vec<Domain>> {
    let variables = launcher.variables();
    if let Some(inherited) = variables.iter().find_map(|name| std::env::var(name).ok()) {
        return Ok(web::parse_url(&inherited).iter().flat_map(Domain::all_for).collect());
    }
    let Some(written) = launcher.registry_in_files(&places.home) else {
        return Ok(Vec::new());
    };
    let [variable, _] = variables;
    // The config is meant to be committed.
    let is_public = |url: &url::Url| !url.authority().contains('@') && !written.contains('$');
    let Some(url) = web::parse_url(&written).filter(is_public) else {
        let error = Error::new("the address of your package registry holds a login or a variable");
        return Err(error.help(format!(
            "set {variable} to it, so that it need not be written in the config"
        )));
    };
    env.insert(variable.to_owned(), written);
    Ok(Domain::all_for(&url))
}

/// Whether `entry` could start in its sandbox. Of one that lacks a variable, only the machine is tried.
fn check(entry: &Entry, config: &Config, places: &Places, expander: &Expander<'_>) -> Result<()> {
    let entries = config.all_entries().chain([entry]);
    let files = Arc::new(GatewayFiles::new(places, entries, expander));
    sandbox::try_machine(&files)?;
    let server = Server::new("", entry, expander, &files).ok();
    server
        .and_then(|server| children::why_unavailable(&server))
        .map_or(Ok(()), Err)
}
