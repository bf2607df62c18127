//! The gateway's own files, which a sandbox keeps out of reach whatever its profile allows.

use std::collections::BTreeSet;
use std::path::PathBuf;

/// It is empty unless some entry has a sandbox.
#[derive(Debug, Default, PartialEq)]
pub struct GatewayFiles {
    /// Each is hidden whole.
    pub folders: Vec<PathBuf>,
    /// Those of `folders` that people fill, and in which a link may lead to a file that lies elsewhere.
    pub edited_folders: Vec<PathBuf>,
    pub files: Vec<GatewayFile>,
    /// The clients' lists and other projects' `.metamcp/`, which say how a gateway is started. They may be read.
    pub client_lists: BTreeSet<PathBuf>,
    /// The ledger's segments and kept content lie beside it, under names that start with its own.
    pub ledger: Option<PathBuf>,
    /// What any sandboxed server may write. A link in there may be that server's work.
    pub writable: Vec<PathBuf>,
    /// Where the private folders of the sandboxed servers are kept.
    pub sandboxes: PathBuf,
}

/// A file cannot be hidden by itself, since an editor replaces it when it saves.
#[derive(Debug, Clone, PartialEq)]
pub struct GatewayFile {
    pub path: PathBuf,
    /// What it is, for a message.
    pub role: &'static str,
    /// What to do if a sandbox would show it.
    pub remedy: &'static str,
    pub folder: ItsFolder,
}

/// What may be done with a file's folder, in order to hide the file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ItsFolder {
    /// It is likely to hold a project's work.
    Stays,
    /// If it exists, and the child needs nothing in it.
    MayBeHidden,
    /// As that, and it is created if need be. The gateway is about to write the file.
    MustBeHidden,
}
