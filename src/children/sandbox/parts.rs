//! The gateway's files as they now lie on the disk.

use std::fs;
use std::path::{Path, PathBuf};

use super::mounts::{Access, Mounts};
use super::route::Route;
use crate::config::{GatewayFile, GatewayFiles, ItsFolder};
use crate::{core::files, disk};

/// Deep enough for the pin files in a policy folder.
const LINK_DEPTH: usize = 2;

/// Whether `mounts` keep all of them out of reach.
pub fn are_hidden(gateway: &GatewayFiles, mounts: &Mounts) -> bool {
    let (folders, files) = with_their_parts(gateway);
    let mut paths = folders.into_iter().chain(files.into_iter().map(|file| file.path));
    paths.all(|path| {
        let route = Route::to(&path);
        match mounts.access(&route.end) {
            Access::Hidden => true,
            Access::Read => !route.is_present(),
            Access::Write => false,
        }
    })
}

/// The gateway's folders and files, with what lies beside the ledger and what its links lead to.
pub fn with_their_parts(gateway: &GatewayFiles) -> (Vec<PathBuf>, Vec<GatewayFile>) {
    let mut parts = Vec::new();
    for folder in &gateway.edited_folders {
        parts.extend(links_in(folder, LINK_DEPTH));
    }
    if let Some(ledger) = gateway.ledger.as_deref().map(|path| Route::to(path).end) {
        let beside = disk::list_if_present(disk::parent(&ledger)).unwrap_or_default();
        let beside = beside.into_iter().map(|(_, path)| path);
        parts.extend(beside.filter(|path| path.with_extension("") == ledger && path.is_dir()));
    }
    let (folders, files): (Vec<_>, Vec<_>) = parts.into_iter().partition(|path| path.is_dir());
    let files = files.into_iter().map(|path| GatewayFile {
        path,
        role: "a link to a policy or a Method that lies elsewhere",
        remedy: "put the file itself in place of the link",
        folder: ItsFolder::Stays,
    });
    let mut folders = [gateway.folders.clone(), folders].concat();
    let to_be_written = gateway
        .files
        .iter()
        .filter(|file| file.folder == ItsFolder::MustBeHidden);
    let their_folders = to_be_written.map(|file| disk::parent(&Route::to(&file.path).end).to_owned());
    folders.extend(their_folders.filter(|folder| !folder.exists()));
    folders.sort_by_cached_key(|folder| Route::to(folder).end);
    (folders, gateway.files.iter().cloned().chain(files).collect())
}

fn links_in(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut links = Vec::new();
    for (_, path) in files::list(folder).unwrap_or_default() {
        if depth > 1 && path.is_dir() {
            links.extend(links_in(&path, depth - 1));
        }
        links.extend(fs::read_link(&path).is_ok().then_some(path));
    }
    links
}
