//! `metamcp policy init`.

use serde_json::json;

use super::shared::FolderArgument;
use crate::cli::flags::Context;
use crate::core::error::Result;
use crate::core::output::Answer;
use crate::json::json_line;
use crate::review::{pack, starter};

#[derive(clap::Args)]
pub struct Init {
    #[command(flatten)]
    folder_argument: FolderArgument,
    /// Make each write ask the user first
    #[arg(long)]
    ask: bool,
    /// Write a whole policy for one job, in place of a starter
    #[arg(long, value_enum, conflicts_with = "ask")]
    pack: Option<Pack>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Pack {
    /// For the official filesystem, git and fetch servers
    CodingAgent,
}

impl Init {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let places = self.folder_argument.places(context)?;
        let owned = |files: [(&'static str, &str); 3]| Vec::from(files.map(|(name, text)| (name, text.to_owned())));
        let (contents, effect) = match self.pack {
            Some(Pack::CodingAgent) => (
                pack::coding_agent(&places)?,
                "It governs the servers `filesystem`, `git` and `fetch`. Name your hosts in web.cedar.\n\
                 It cannot see secrets in Git's history, or where a link leads. Its README.md lists the rest.",
            ),
            None if self.ask => (
                owned(starter::ASKING_FILES),
                "Each write now asks the user first. The gateway still needs --allow-writes for it.",
            ),
            None => (
                owned(starter::FILES),
                "A tool of unknown effect now needs --allow-writes, unless a Method calls it.",
            ),
        };
        starter::create(&places.policies.path, &contents)?;
        let folder = places.policies.path.display().to_string();
        let files: Vec<_> = contents.iter().map(|(name, _)| *name).collect();
        if context.flags.json {
            return Answer::Yes.saying(&json_line(&json!({"folder": folder, "files": files})));
        }
        Answer::Yes.saying(&format!(
            "Wrote {} in {folder}.\n{effect}\nAfter an edit, run `metamcp policy check` and `metamcp policy test`.",
            files.join(", ")
        ))
    }
}
