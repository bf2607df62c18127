//! `metamcp policy`: the reviewer's commands.

mod check;
mod diff;
mod explain;
mod init;
mod replay;
mod schema;
mod suggest;
mod test;

use std::path::PathBuf;

use super::flags::Context;
use crate::cli::output::{self, Answer};
use crate::clock;
use crate::config::Places;
use crate::error::{Error, Result};
use crate::json::JsonBuf;
use crate::review::Range;

#[derive(clap::Args)]
pub struct Policy {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write the strict starter and its test cases. It overwrites nothing
    #[command(after_help = "Example:\n  metamcp policy init")]
    Init(init::Init),
    /// Validate the policy folder, and warn of names that match nothing
    #[command(after_help = "Example:\n  metamcp policy check --strict")]
    Check(check::Check),
    /// Run the folder's *.test.json cases
    #[command(after_help = "Example:\n  metamcp policy test")]
    Test(test::Test),
    /// Decide one request, and show why. Nothing is started or recorded
    #[command(
        after_help = "Examples:\n  metamcp policy explain fs read_text_file '{\"path\": \"/srv/docs/a.md\"}' --principal ana\n  metamcp policy explain --method docs.survey '{\"path\": \"/srv/docs\"}'"
    )]
    Explain(explain::Explain),
    /// Print the Cedar schema, with the folder's arguments, for Cedar's own tools
    #[command(after_help = "Example:\n  metamcp policy schema > metamcp.cedarschema")]
    Schema(schema::Schema),
    /// Show which of the ledger's decisions would change under a folder
    #[command(after_help = "Example:\n  metamcp policy replay --policies candidate/ --since 2026-03-01")]
    Replay(replay::Replay),
    /// Draw a least-privilege policy from the ledger's allowed calls
    #[command(after_help = "Example:\n  metamcp policy suggest --out candidate/")]
    Suggest(suggest::Suggest),
    /// Prove that NEW allows nothing that OLD did not, or show a request that it does. Needs cvc5
    #[command(after_help = "Example:\n  metamcp policy diff approved/ .metamcp/policies/")]
    Diff(diff::Diff),
}

impl Policy {
    pub fn run(self, context: &Context) -> Result<Answer> {
        match self.command {
            Command::Init(command) => command.run(context),
            Command::Check(command) => command.run(context),
            Command::Test(command) => command.run(context),
            Command::Explain(command) => command.run(context),
            Command::Schema(command) => command.run(context),
            Command::Replay(command) => command.run(context),
            Command::Suggest(command) => command.run(context),
            Command::Diff(command) => command.run(context),
        }
    }
}

/// The policy folder, for the commands that are about nothing else.
#[derive(clap::Args)]
struct FolderArgument {
    /// The policy folder, as with --policies
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl FolderArgument {
    fn places(&self, context: &Context) -> Result<Places> {
        match &self.folder {
            None => context.places(),
            folder if context.flags.policies.is_empty() => context.places_with(folder.as_ref()),
            _ => Err(Error::new("the policy folder is given twice").help("leave out --policies")),
        }
    }
}

#[derive(clap::Args)]
struct DateRange {
    /// Only decisions from this UTC date or RFC 3339 time on
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only decisions up to this date or time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

impl DateRange {
    fn range(&self) -> Result<Range> {
        let (since, until) = (self.since.as_deref().map(clock::since), self.until.as_deref().map(clock::until));
        Ok(Range { since: since.transpose()?, until: until.transpose()? })
    }
}

/// The policy folder, for a command that has nothing to do without one.
pub fn existing(places: &Places) -> Result<&std::path::Path> {
    let folder = &places.policies.path;
    let missing = || Error::new(format!("there is no policy folder at {}", folder.display()));
    folder.is_dir().then_some(folder.as_path()).ok_or_else(|| missing().help("create it with `metamcp policy init`"))
}

/// Prints `report` with `ok` as its first member, and answers as that says.
fn verdict_json(ok: bool, report: &impl serde::Serialize) -> Result<Answer> {
    let (yes, report) = (JsonBuf::of(&ok), JsonBuf::of(report));
    let members = [("ok".into(), yes.view())].into_iter().chain(report.view().members());
    Answer::of(ok).saying(&output::json(&JsonBuf::object(members)))
}
