//! `metamcp policy`: the reviewer's commands.

mod check;
mod diff;
mod explain;
mod init;
mod replay;
mod schema;
mod shared;
mod suggest;
mod test;

pub use self::shared::existing_folder;
use super::flags::Context;
use crate::core::error::Result;
use crate::core::output::Answer;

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
