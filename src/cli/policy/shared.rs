//! What the reviewer's commands have in common.

use std::path::PathBuf;

use crate::cli::flags::Context;
use crate::clock;
use crate::config::Places;
use crate::core::error::{Error, Result};
use crate::core::json::JsonBuf;
use crate::core::output::Answer;
use crate::json::json_line;
use crate::review::Range;

/// The policy folder, for the commands that are about nothing else.
#[derive(clap::Args)]
pub struct FolderArgument {
    /// The policy folder, as with --policies
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl FolderArgument {
    pub fn places(&self, context: &Context) -> Result<Places> {
        match &self.folder {
            None => context.places(),
            folder if context.flags.policies.is_empty() => context.places_with(folder.as_ref()),
            _ => Err(Error::new("the policy folder is given twice").help("leave out --policies")),
        }
    }
}

#[derive(clap::Args)]
pub struct DateRange {
    /// Only decisions from this UTC date or RFC 3339 time on
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only decisions up to this date or time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

impl DateRange {
    pub fn range(&self) -> Result<Range> {
        let since = self.since.as_deref().map(clock::since);
        let until = self.until.as_deref().map(clock::until);
        Ok(Range {
            since: since.transpose()?,
            until: until.transpose()?,
        })
    }
}

/// The policy folder, for a command that has nothing to do without one.
pub fn existing_folder(places: &Places) -> Result<&std::path::Path> {
    let folder = &places.policies.path;
    let missing = || Error::new(format!("there is no policy folder at {}", folder.display()));
    folder
        .is_dir()
        .then_some(folder.as_path())
        .ok_or_else(|| missing().help("create it with `metamcp policy init`"))
}

/// Prints `report` with `ok` as its first member, and answers as that says.
pub fn verdict_json(ok: bool, report: &impl serde::Serialize) -> Result<Answer> {
    let yes = JsonBuf::of(&ok);
    let report = JsonBuf::of(report);
    let members = [("ok".into(), yes.view())].into_iter().chain(report.view().members());
    Answer::of(ok).saying(&json_line(&JsonBuf::object(members)))
}
