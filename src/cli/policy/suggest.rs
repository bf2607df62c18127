//! `metamcp policy suggest`.

use std::path::PathBuf;

use serde_json::json;

use super::shared::DateRange;
use crate::cli::flags::Context;
use crate::core::error::Result;
use crate::core::output::Answer;
use crate::core::text::count;
use crate::json::json_line;
use crate::ledger::store_of;
use crate::policy::Folder;
use crate::review::suggest::Suggestion;

#[derive(clap::Args)]
pub struct Suggest {
    /// Write a new policy folder, with argument types and the present pins and servers.json [default: print the policy]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    dates: DateRange,
}

impl Suggest {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let places = context.places()?;
        let suggestion = Suggestion::draw(&*store_of(&places), &self.dates.range()?)?;
        if let Some(out) = &self.out {
            suggestion.write(out, &Folder::read(places.policies.present())?)?;
        }
        let calls = suggestion.calls;
        let permits = suggestion.permits();
        let cedar = suggestion.cedar(self.out.is_some());
        Answer::Yes.saying(&match self.out.map(|out| out.display().to_string()) {
            folder if context.flags.json => {
                json_line(&json!({"calls": calls, "permits": permits, "cedar": cedar, "folder": folder}))
            }
            Some(folder) => format!(
                "Wrote {} for {} in {folder}.\nRead it, then run `metamcp policy replay` on it.",
                count(permits, "permit"),
                count(calls, "allowed call")
            ),
            None => cedar,
        })
    }
}
