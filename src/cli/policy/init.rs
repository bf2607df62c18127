//! `metamcp policy init`.

use serde_json::json;

use super::shared::FolderArgument;
use crate::cli::flags::Context;
use crate::core::error::Result;
use crate::core::output::Answer;
use crate::json::json_line;
use crate::review::starter;

#[derive(clap::Args)]
pub struct Init {
    #[command(flatten)]
    folder_argument: FolderArgument,
}

impl Init {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let folder = self.folder_argument.places(context)?.policies.path;
        starter::create(&folder, &starter::FILES)?;
        let folder = folder.display().to_string();
        let files = starter::FILES.map(|(name, _)| name);
        Answer::Yes.saying(&if context.flags.json { json_line(&json!({"folder": folder, "files": files})) } else { format!(
            "Wrote {} in {folder}.\nA tool of unknown effect now needs --allow-writes, unless a Method calls it.\nAfter an edit, run `metamcp policy check` and `metamcp policy test`.",
            files.join(", ")
        ) })
    }
}
