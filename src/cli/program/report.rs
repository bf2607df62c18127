//! `metamcp report`.

use std::path::PathBuf;

use super::flags::Context;
use crate::cli::output::Answer;
use crate::cli::verify::{self, Checks};
use crate::error::Result;
use crate::json::JsonBuf;
use crate::{evidence, files};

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
        let inputs = [bundle].into_iter().chain(&checks.keys).chain(&checks.after);
        files::refuse_to_overwrite(out, inputs.map(PathBuf::as_path))?;
        let found = checks.run(bundle, approved, &mut |_| {})?;
        evidence::Report { bundle, found: &found }.write(out)?;
        Answer::of(found.ok).saying(&match context.flags.json {
            true => {
                JsonBuf::of(&found).view().with("out", Some(JsonBuf::of(&out.to_string_lossy()).view())).into_text()
            }
            false => format!("{}\nWrote {}", verify::describe(bundle, &found), out.display()),
        })
    }
}
