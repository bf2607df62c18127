//! `metamcp export-evidence`.

use std::path::{Path, PathBuf};

use time::UtcDateTime;

use super::flags::Context;
use crate::clock;
use crate::config::Places;
use crate::core::command::Checks;
use crate::core::error::{Error, Result};
use crate::core::json::JsonBuf;
use crate::core::output::{self, Answer};
use crate::core::text::{count, printable};
use crate::core::tlog::trust::Trust;
use crate::core::verify::Nobody;
use crate::core::verify::Verification;
use crate::core::verify::describe::describe;
use crate::ledger::{Export, check_ledger_holds, keys, store_of};

#[derive(clap::Args)]
pub struct ExportEvidence {
    /// The bundle [default: STATE/evidence-bundle.json]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Sign with this private key
    #[arg(long, value_name = "KEY", conflicts_with = "verify")]
    sign_key: Option<PathBuf>,
    /// Start at this UTC date or RFC 3339 time
    #[arg(long, value_name = "T", value_parser = clock::since, conflicts_with_all = ["verify", "after"])]
    since: Option<UtcDateTime>,
    /// End with this UTC date or RFC 3339 time, itself included
    #[arg(long, value_name = "T", value_parser = clock::until, conflicts_with = "verify")]
    until: Option<UtcDateTime>,
    /// End at a checkpoint, and add the checkpoints. With --trust, end at one that counts under that file
    #[arg(long, conflicts_with = "verify")]
    witnessed: bool,
    /// Verify the bundle at --out, and write nothing. With --ledger, check that the ledger still holds it
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    checks: Checks,
}

impl ExportEvidence {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let places = context.places_with(context.flags.policies.first())?;
        let out = self
            .out
            .clone()
            .unwrap_or_else(|| places.state.join("evidence-bundle.json"));
        if self.verify {
            self.check(context, &places, &out)
        } else {
            self.export(context, &places, &out)
        }
    }

    fn export(&self, context: &Context, places: &Places, out: &Path) -> Result<Answer> {
        if !self.checks.keys.is_empty() {
            return Err(Error::new("--key is for verifying").help("sign with --sign-key, or add --verify"));
        }
        let bounds_a_time = self.checks.max_delay.is_some() || self.checks.witnessed_since.is_some();
        if bounds_a_time {
            let error = Error::new("--max-delay and --witnessed-since are for verifying");
            return Err(error.help("leave them out, or add --verify"));
        }
        if self.checks.trust.is_some() && !self.witnessed {
            return Err(Error::new("--trust does nothing by itself").help("add --witnessed, or --verify"));
        }
        if self.since.zip(self.until).is_some_and(|(since, until)| since > until) {
            return Err(Error::new("--since is later than --until").help("swap them"));
        }
        let inputs = [
            places.ledger.file(),
            self.sign_key.as_deref(),
            self.checks.after.as_deref(),
            self.checks.trust.as_deref(),
        ];
        crate::disk::refuse_to_overwrite(out, inputs.into_iter().flatten())?;
        let key = self.sign_key.as_deref().map(keys::read_private).transpose()?;
        let trust = self.checks.trust.as_deref().map(Trust::read).transpose()?;
        let done = Export {
            ledger: &*store_of(places),
            out,
            key: key.as_ref(),
            since: self.since,
            until: self.until,
            after: self.checks.after.as_deref(),
            witnessed: self.witnessed,
            trust: trust.as_ref(),
            policies: places.policies.present(),
        }
        .run()?;
        for warning in &done.warnings {
            output::remark(&format!("warning: {}", printable(warning)));
        }
        note_unfinished_line(done.unfinished_bytes);
        if let Some(unwitnessed) = done.unwitnessed.filter(|records| *records > 0) {
            let records = count(unwitnessed, "later record");
            output::remark(&format!(
                "note: the bundle ends at a checkpoint, and leaves out {records}"
            ));
        }
        let signed = if done.signed { "signed" } else { "not signed" };
        Answer::Yes.saying(&if context.flags.json {
            JsonBuf::of(&done)
                .view()
                .with("out", Some(JsonBuf::of(&out.to_string_lossy()).view()))
                .into_text()
        } else {
            format!(
                "Exported {} to {}, {signed}\n  head {}",
                count(done.records, "record"),
                out.display(),
                done.head
            )
        })
    }

    fn check(&self, context: &Context, places: &Places, bundle: &Path) -> Result<Answer> {
        if !bundle.exists() {
            let flag = |name, path: &Option<PathBuf>| {
                path.as_ref()
                    .map(|path| format!(" --{name} {}", path.display()))
                    .unwrap_or_default()
            };
            let flags = &context.flags;
            let flags = [
                flag("config", &flags.config),
                flag("state-dir", &flags.state_dir),
                flags
                    .ledger
                    .as_ref()
                    .map(|given| match places.ledger.file() {
                        Some(_) => format!(" --ledger {}", given.display()),
                        None => " --ledger URL".to_owned(),
                    })
                    .unwrap_or_default(),
                flag("out", &self.out),
            ];
            let help = format!("export one first, with `metamcp export-evidence{}`", flags.concat());
            return Err(Error::new(format!("there is no bundle at {}", bundle.display())).help(help));
        }
        let mut verification = self.checks.run(&[bundle], &context.flags.policies, &mut Nobody)?;
        refuse_a_receipt(&verification)?;
        let held = match context.named_ledger() {
            Some(_) => check_ledger_holds(&*store_of(places), &mut verification)?,
            None => None,
        };
        let text = if context.flags.json {
            let unexported = held.map(|held| JsonBuf::of(&held.newer));
            verification
                .to_json()
                .view()
                .with("unexported", unexported.as_ref().map(JsonBuf::view))
                .into_text()
        } else {
            let mut text = describe(&[bundle], &verification);
            if let Some(held) = held {
                let pruned = if held.has_pruned_some {
                    " or has pruned them"
                } else {
                    ""
                };
                text += &format!(
                    "\n  the ledger holds these{pruned}, and {} not exported",
                    count(held.newer, "newer record")
                );
            }
            text
        };
        Answer::of(verification.is_ok()).saying(&text)
    }
}

/// For a command that is about a bundle.
pub fn refuse_a_receipt(verification: &Verification) -> Result<()> {
    match verification.findings().receipt {
        Some(_) => Err(Error::new("this is a receipt, and not a bundle").help("`metamcp verify` checks it")),
        None => Ok(()),
    }
}

pub(super) fn note_unfinished_line(bytes: u64) {
    if bytes > 0 {
        let bytes = count(bytes, "byte");
        output::remark(&format!("note: an unfinished last line of {bytes} is left out"));
    }
}
