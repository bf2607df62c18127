//! `metamcp policy test`.

use super::shared::{FolderArgument, existing_folder, verdict_json};
use crate::cli::flags::Context;
use crate::core::error::{ExitStatus, Result};
use crate::core::output::Answer;
use crate::policy::Policy;
use crate::review::{self, Inventory};

#[derive(clap::Args)]
pub struct Test {
    #[command(flatten)]
    folder_argument: FolderArgument,
    /// Fail too if some policy decides no case
    #[arg(long)]
    strict: bool,
}

impl Test {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let places = self.folder_argument.places(context)?;
        let folder = existing_folder(&places)?;
        let policy = Policy::load(Some(folder)).map_err(|error| error.exit_with(ExitStatus::No))?;
        let tested = review::run_cases(folder, &policy, &Inventory::of_methods(&places)?)?;
        let ok = tested.failures.is_empty() && (tested.unexercised.is_empty() || !self.strict);
        if context.flags.json {
            return verdict_json(ok, &tested);
        }
        let failures = tested
            .failures
            .iter()
            .map(|case| format!("FAILED {}: {}\n    {}", case.file, case.name, case.message));
        let unexercised = tested
            .unexercised
            .iter()
            .map(|name| format!("No case exercises `{name}`."));
        let summary = format!("{} passed, {} failed.", tested.passed, tested.failures.len());
        Answer::of(ok).saying(
            &failures
                .chain(unexercised)
                .chain([summary])
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}
