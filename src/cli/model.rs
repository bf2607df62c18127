//! `metamcp model`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::flags::Context;
use super::runtime;
use crate::catalog::semantic::local::download::{download, hub};
use crate::catalog::semantic::local::files::{self, FILES, ModelFile, NAME, REPOSITORY};
use crate::core::error::{Error, Result};
use crate::core::output::{self, Answer};
use crate::disk;
use crate::json::json_line;

#[derive(clap::Args)]
pub struct Model {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Download all-MiniLM-L6-v2 (91 MB) from Hugging Face, or from the mirror in HF_ENDPOINT
    #[command(after_help = "Examples:\n  metamcp model fetch\n  metamcp model fetch --from /media/all-MiniLM-L6-v2")]
    Fetch {
        /// Take it from this folder, which holds tokenizer.json and onnx/model.onnx
        #[arg(long, value_name = "DIR")]
        from: Option<PathBuf>,
    },
    /// Delete the model, so that search goes by keywords again
    #[command(after_help = "Example:\n  metamcp model remove")]
    Remove,
}

impl Model {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let folder = files::folder()?;
        let (changed, words) = match self.command {
            Command::Fetch { from } => fetch(&folder, from.as_deref())?,
            Command::Remove => remove(&folder)?,
        };
        Answer::Yes.saying(&if context.flags.json {
            json_line(&json!({"model": NAME, "folder": folder.to_string_lossy(), "changed": changed}))
        } else {
            words
        })
    }
}

/// Nothing is written until every file has been checked. A file that is in place and whole is not fetched again.
fn fetch(folder: &Path, from: Option<&Path>) -> Result<(bool, String)> {
    let mut contents = Vec::new();
    let mut is_new = false;
    for file in &FILES {
        let in_place = file.read(folder);
        is_new |= in_place.is_err();
        contents.push(in_place.or_else(|_| content_of(file, from))?);
    }
    if is_new {
        // An interrupted fetch may have left part of a file.
        remove(folder)?;
        for (file, content) in FILES.iter().zip(&contents) {
            disk::replace(&folder.join(file.path), content)?;
        }
    }
    let now = if is_new { "now" } else { "already" };
    let words = format!(
        "{NAME} is {now} in {}.\nSearch uses it from now on. To embed your servers' tools ahead, run `metamcp refresh --all`.",
        folder.display()
    );
    Ok((is_new, words))
}

fn content_of(file: &ModelFile, from: Option<&Path>) -> Result<Vec<u8>> {
    if let Some(from) = from {
        let help = format!("give a folder with tokenizer.json and onnx/model.onnx of {REPOSITORY}, unchanged");
        return file.read(from).map_err(|error| error.help(help));
    }
    let hub = hub()?;
    let megabytes = file.bytes as f64 / 1e6;
    let origin = hub.origin().ascii_serialization();
    output::remark(&format!("Fetching {} ({megabytes:.1} MB) from {origin}", file.path));
    runtime::run(download(&hub, file))
}

fn remove(folder: &Path) -> Result<(bool, String)> {
    let removed = disk::if_present(std::fs::remove_dir_all(folder));
    Ok(match removed.map_err(|cause| Error::io("delete", folder, &cause))? {
        Some(()) => (true, format!("Deleted {}.", folder.display())),
        None => (false, format!("There is no model in {}.", folder.display())),
    })
}
