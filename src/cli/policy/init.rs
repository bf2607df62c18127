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
    /// Make each write ask the user first
    #[arg(long)]
    ask: bool,
}

impl Init {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let folder = self.folder_argument.places(context)?.policies.path;
        let (contents, effect) = if self.ask {
            (
                starter::ASKING_FILES,
                "Each write now asks the user first. The gateway still needs --allow-writes for it.",
            )
        } else {
            (
                starter::FILES,
                "A tool of unknown effect now needs --allow-writes, unless a Method calls it.",
            )
        };
        starter::create(&folder, &contents)?;
        let folder = folder.display().to_string();
        let files = contents.map(|(name, _)| name);
        if context.flags.json {
            return Answer::Yes.saying(&json_line(&json!({"folder": folder, "files": files})));
        }
        Answer::Yes.saying(&format!(
            "Wrote {} in {folder}.\n{effect}\nAfter an edit, run `metamcp policy check` and `metamcp policy test`.",
            files.join(", ")
        ))
    }
}
