//! `metamcp doctor`.

use serde_json::json;

use super::flags::Context;
use crate::core::error::Result;
use crate::core::json::word;
use crate::core::output::Answer;
use crate::core::text::{count, printable};
use crate::json::json_line;
use crate::setup::doctor::{self, Finding, Level};

#[derive(clap::Args)]
pub struct Doctor {
    /// Fail on warnings too, such as a server that a client reaches directly
    #[arg(long)]
    strict: bool,
}

impl Doctor {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let places = &context.places()?;
        let toolsets = &context.toolsets();
        let findings = doctor::Doctor {
            places,
            toolsets,
            secrets: &*context.secrets,
            masker: &context.masker,
        }
        .examine();
        let number = |level| findings.iter().filter(|finding| finding.level == level).count();
        let errors = number(Level::Error);
        let warnings = number(Level::Warning);
        let ok = errors == 0 && (warnings == 0 || !self.strict);
        Answer::of(ok).saying(&if context.flags.json {
            json_line(&json!({"ok": ok, "findings": findings}))
        } else {
            let lines: String = findings.iter().map(describe).collect();
            format!("{lines}\n{}, {}", count(errors, "error"), count(warnings, "warning"))
        })
    }
}

fn describe(finding: &Finding) -> String {
    let remedy = finding
        .remedy
        .iter()
        .map(|remedy| format!("{:18}-> {}\n", "", printable(remedy)));
    let first = format!(
        "{:8} {:8} {}\n",
        word(&finding.level),
        finding.check,
        printable(&finding.message)
    );
    [first].into_iter().chain(remedy).collect()
}
