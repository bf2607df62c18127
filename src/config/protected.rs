//! Gathering the [`GatewayFiles`] of a set-up.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::clients::Client;
use super::entry::Entry;
use super::expand::Expander;
use super::gateway_files::{GatewayFile, GatewayFiles, ItsFolder};
use super::ledger::LedgerPlace;
use super::places::{Places, STATE, user_folder};
use crate::disk;

const MOVE_IT: &str = "move it into .metamcp/, or leave its folder out of the sandbox";

impl GatewayFiles {
    pub fn new<'a>(places: &Places, entries: impl Iterator<Item = &'a Entry> + Clone, expander: &Expander<'_>) -> Self {
        let sandboxes: Vec<_> = entries.clone().filter_map(Entry::sandbox).collect();
        if sandboxes.is_empty() {
            return Self::default();
        }
        let mut edited_folders = vec![places.policies.path.clone(), places.methods.path.clone()];
        edited_folders.extend(places.shadow.iter().flat_map(std::path::absolute));
        // A gateway that is started with no flags would believe whatever it found in the default folder.
        let mut folders = vec![places.state.clone(), disk::parent(&places.own_config()).to_owned()];
        folders.extend(user_folder());
        folders.extend(edited_folders.iter().cloned());
        // An entry whose paths cannot be resolved never starts.
        let writable = sandboxes.iter().flat_map(|rules| rules.writable(expander)).flatten();
        let writable: Vec<_> = writable.collect();
        // A client may work in any of these, and not only in this gateway's project.
        let projects = BTreeSet::from_iter(writable.iter().chain([&places.home]));
        let start_a_gateway =
            |project: &PathBuf| client_lists(project).chain([project.join(STATE)]).collect::<Vec<_>>();
        Self {
            folders,
            edited_folders,
            files: files(places, entries, expander),
            client_lists: projects.into_iter().flat_map(start_a_gateway).collect(),
            ledger: places.ledger.file().map(PathBuf::from),
            writable,
            sandboxes: places.state.join("sandbox"),
        }
    }
}

fn files<'a>(places: &Places, entries: impl Iterator<Item = &'a Entry>, expander: &Expander<'_>) -> Vec<GatewayFile> {
    let mut files = Vec::new();
    let mut add = |paths: Vec<PathBuf>, role, remedy, folder| {
        files.extend(paths.into_iter().map(|path| GatewayFile {
            path,
            role,
            remedy,
            folder,
        }));
    };
    let config = vec![places.config.path.clone()];
    let remedy = "move it to .metamcp/mcp.json, as `metamcp init --adopt` does";
    add(config, "the config", remedy, ItsFolder::MayBeHidden);
    match &places.ledger {
        LedgerPlace::File(path) => {
            // The arguments of held calls lie beside the ledger's name, even if that is a link.
            let paths = vec![path.clone(), path.with_added_extension("held")];
            let remedy = "give the ledger a folder that the server does not need";
            add(paths, "a part of the ledger", remedy, ItsFolder::MustBeHidden);
        }
        LedgerPlace::Database(database) => {
            let tls = [&database.tls.roots, &database.tls.certificate, &database.tls.key];
            let paths = tls.into_iter().flatten().flat_map(std::path::absolute).collect();
            add(paths, "a TLS file of the ledger's database", MOVE_IT, ItsFolder::Stays);
        }
    }
    let written = entries.filter_map(|entry| entry.env_file.as_ref());
    let expanded = written.flat_map(|path| expander.expand("envFile", path));
    let env_files = expanded.map(|path| places.home.join(path)).collect();
    add(env_files, "an `envFile`", MOVE_IT, ItsFolder::Stays);
    if places.import {
        let lists = client_lists(&places.home).collect();
        let remedy = "move the servers into .metamcp/ with `metamcp init --adopt`, and leave out --import";
        add(lists, "a file that --import reads", remedy, ItsFolder::MayBeHidden);
    }
    files
}

fn client_lists(project: &Path) -> impl Iterator<Item = PathBuf> {
    let lists = Client::ALL.into_iter().flat_map(|client| client.lists(project));
    lists.map(|list| list.path)
}
