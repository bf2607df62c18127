//! `metamcp report`.

use std::path::PathBuf;

use super::export::refuse_a_receipt;
use super::flags::Context;
use crate::audit;
use crate::core::command::Checks;
use crate::core::error::Result;
use crate::core::json::JsonBuf;
use crate::core::output::Answer;
use crate::core::verify::describe::describe;
use crate::disk;

#[derive(clap::Args)]
pub struct Report {
    /// The bundle, as `export-evidence` wrote it
    bundle: PathBuf,
    /// The page to write
    #[arg(long, value_name = "FILE", default_value = "report.html")]
    out: PathBuf,
    #[command(flatten)]
    checks: Checks,
}

impl Report {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let Self { bundle, out, checks } = &self;
        let approved = &context.flags.policies;
        let inputs = [bundle]
            .into_iter()
            .chain(&checks.keys)
            .chain(&checks.after)
            .chain(&checks.trust);
        disk::refuse_to_overwrite(out, inputs.map(PathBuf::as_path))?;
        let mut report = audit::Report::default();
        let verification = checks.run(&[bundle], approved, &mut report)?;
        refuse_a_receipt(&verification)?;
        report.write(bundle, &verification, out)?;
        let text = if context.flags.json {
            verification
                .to_json()
                .view()
                .with("out", Some(JsonBuf::of(&out.to_string_lossy()).view()))
                .into_text()
        } else {
            format!("{}\nWrote {}", describe(&[bundle], &verification), out.display())
        };
        Answer::of(verification.is_ok()).saying(&text)
    }
}
