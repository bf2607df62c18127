//! `metamcp policy diff`.

use std::path::PathBuf;
use std::time::Duration;

use super::shared::verdict_json;
use crate::cli::flags::Context;
use crate::cli::runtime;
use crate::core::error::{Error, Result};
use crate::core::output::Answer;
use crate::core::text::printable;
use crate::json::json_line;
use crate::policy::Policy;
use crate::review::diff;

#[derive(clap::Args)]
pub struct Diff {
    /// The policy folder as it was
    old: PathBuf,
    /// The policy folder as it would be
    new: PathBuf,
    /// How long the solver gets for each question
    #[arg(long, value_name = "MS", default_value_t = 60_000)]
    timeout_ms: u32,
}

impl Diff {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let old = Policy::load(Some(&self.old))?;
        let new = Policy::load(Some(&self.new))?;
        let found = runtime::block_on(async |stop| {
            let comparing = diff::compare(&old, &new, Duration::from_millis(self.timeout_ms.into()));
            stop.run_until_cancelled(comparing)
                .await
                .ok_or_else(|| Error::new("it was interrupted"))?
        })?;
        if context.flags.json {
            return verdict_json(found.is_proven(), &found);
        }
        let mut lines = Vec::new();
        for witness in &found.counterexamples {
            lines.push(format!("NEW lets this through: {}.", witness.request));
            lines.push(format!("    NEW:  {}", witness.new));
            lines.push(format!("    OLD:  {}", witness.old));
            lines.push(format!("    case: {}", json_line(&witness.case)));
        }
        lines.extend(
            found
                .changes
                .iter()
                .map(|change| format!("Outside the proof: {change}")),
        );
        lines.extend(found.doubts.iter().cloned());
        lines.push(
            match (found.is_proven(), found.counterexamples.is_empty()) {
                (true, _) => "Proven: NEW allows nothing that OLD did not.",
                (false, false) => "NEW allows more than OLD. The gateway's own evaluator confirmed each request above.",
                (false, true) => "No proof: a person must review what is listed above.",
            }
            .to_owned(),
        );
        Answer::of(found.is_proven()).saying(&lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"))
    }
}
