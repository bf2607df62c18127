//! `metamcp verify` and `metamcp-verify`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;

use super::bundle::signature::read_public_key;
use super::error::Result;
use super::output::{self, Answer};
use super::policy::folder::PolicyFolder;
use super::text::{count, printable};
use super::verify::findings::Signed;
use super::verify::{Expectations, Verification, verify};

/// What a bundle is held against.
#[derive(clap::Args)]
pub struct Checks {
    /// Require a signature by this public key (repeatable)
    #[arg(long = "key", value_name = "PUB")]
    pub keys: Vec<PathBuf>,
    /// An earlier bundle, which this one continues or contains
    #[arg(long, value_name = "EARLIER")]
    pub after: Option<PathBuf>,
}

impl Checks {
    /// Verifies `bundle`. With `approved` folders, every decision must have been made under one of them.
    pub fn run(&self, bundle: &Path, approved: &[PathBuf]) -> Result<Verification> {
        let keys = self
            .keys
            .iter()
            .map(|path| read_public_key(path))
            .collect::<Result<Vec<_>>>()?;
        let approved = approved
            .iter()
            .map(|path| PolicyFolder::read(Some(path)))
            .collect::<Result<Vec<_>>>()?;
        verify(
            bundle,
            &Expectations {
                keys: &keys,
                after: self.after.as_deref(),
                approved: &approved,
            },
        )
    }
}

#[derive(clap::Args)]
pub struct Verify {
    bundle: PathBuf,
    #[command(flatten)]
    checks: Checks,
}

impl Verify {
    pub fn run(&self, approved: &[PathBuf], json: bool) -> Result<Answer> {
        let verification = self.checks.run(&self.bundle, approved)?;
        let text = if json {
            verification.to_json().into_text()
        } else {
            describe(&self.bundle, &verification)
        };
        Answer::of(verification.is_ok()).saying(&text)
    }
}

pub fn describe(bundle: &Path, verification: &Verification) -> String {
    let found = verification.findings();
    let mut lines = vec![format!(
        "{}: {}",
        if verification.is_ok() { "VERIFIED" } else { "FAILED" },
        bundle.display()
    )];
    lines.extend(
        found
            .problems
            .iter()
            .map(|problem| format!("  {}", printable(&problem.to_string()))),
    );
    if !verification.is_ok() {
        return lines.join("\n");
    }
    let first = found
        .manifest
        .as_ref()
        .map(|manifest| manifest.first)
        .filter(|first| *first > 0);
    let from = first.map(|first| format!(" from record {first}")).unwrap_or_default();
    lines.push(format!(
        "  {}{from}, head {}",
        count(found.records, "record"),
        found.head
    ));
    lines.push(match found.manifest {
        Some(_) => format!(
            "  {} replayed, each with the recorded result",
            count(found.replayed, "decision")
        ),
        None => "  a bundle of the TypeScript MetaMCP, which has no decisions to replay".to_owned(),
    });
    if found.approved {
        lines.push("  each was made under an approved policy folder".to_owned());
    }
    if found.continued {
        lines.push("  it continues the earlier bundle, with no gap and no rewrite".to_owned());
    }
    if found.open > 0 {
        let listed: Vec<_> = found.open_calls.iter().take(10).map(u64::to_string).collect();
        let more = if found.open > listed.len() { ", …" } else { "" };
        lines.push(format!(
            "  {} open, with no outcome here: record {}{more}",
            count(found.open, "allowed call"),
            listed.join(", ")
        ));
    }
    let recoveries = found
        .recoveries
        .iter()
        .map(|it| format!("recovery at record {}: {it}", it.seq));
    lines.extend(first_few(recoveries, found.recovery_count));
    lines.extend(first_few(
        found.warnings.iter().map(|warning| format!("warning: {warning}")),
        found.warning_count,
    ));
    lines.push(match (found.signature, found.signer.as_deref().unwrap_or_default()) {
        (Signed::Trusted, signer) => format!("  signed by the trusted key {signer}"),
        (Signed::Unchecked, signer) => format!("  signed by {signer}, but the signer was not checked: pass --key"),
        (Signed::None, _) => {
            "  not signed, so the signer was not checked: anyone could have made this bundle".to_owned()
        }
    });
    lines.join("\n")
}

/// Lines for `listed`, which are the first of `total`.
fn first_few(listed: impl ExactSizeIterator<Item = String>, total: u64) -> impl Iterator<Item = String> {
    let more = total - listed.len() as u64;
    listed
        .chain((more > 0).then(|| format!("and {more} more")))
        .map(|line| format!("  {}", printable(&line)))
}

/// Verify a metamcp evidence bundle offline: its chain, its signature, and every policy decision in it
#[derive(Parser)]
#[command(
    name = "metamcp-verify",
    version,
    after_help = "Example:\n  metamcp-verify bundle.json --key signer.pub.pem --policies approved/"
)]
struct Standalone {
    #[command(flatten)]
    verify: Verify,
    /// Require every decision to have been made under this policy folder (repeatable)
    #[arg(long, value_name = "DIR")]
    policies: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn main() -> ExitCode {
    // `metamcp-verify verify BUNDLE` works too, so that either binary can stand in a script.
    let mut words: Vec<_> = std::env::args_os().collect();
    if words.get(1).is_some_and(|word| word == "verify") && !Path::new("verify").is_file() {
        words.remove(1);
    }
    let Standalone { verify, policies, json } = Standalone::parse_from(words);
    output::conclude(|| verify.run(&policies, json), str::to_owned)
}
