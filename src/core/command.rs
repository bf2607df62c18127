//! `metamcp verify` and `metamcp-verify`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;

use super::bundle::signature::read_public_key;
use super::error::Result;
use super::output::{self, Answer};
use super::policy::folder::PolicyFolder;
use super::verify::describe::describe;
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
