//! `metamcp verify` and `metamcp-verify`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use time::{Duration, UtcDateTime};

use super::bundle::signature::read_public_key;
use super::error::{Error, Result};
use super::output::{self, Answer};
use super::policy::folder::PolicyFolder;
use super::tlog::trust::Trust;
use super::verify::describe::describe;
use super::verify::{Expectations, Nobody, Observer, Verification, verify};
use super::{duration, timestamp};

/// What evidence is held against.
#[derive(clap::Args)]
pub struct Checks {
    /// Require a signature by this public key (repeatable)
    #[arg(long = "key", value_name = "PUB")]
    pub keys: Vec<PathBuf>,
    /// An earlier bundle, which this one continues or contains
    #[arg(long, value_name = "EARLIER")]
    pub after: Option<PathBuf>,
    /// Require every record to be cosigned by a quorum of this trust file's witnesses
    #[arg(long, value_name = "FILE")]
    pub trust: Option<PathBuf>,
    /// Require that to have happened this soon after each record, as in 5m
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, requires = "trust")]
    pub max_delay: Option<Duration>,
    /// Require the last quorum to be no older than this UTC date or RFC 3339 time
    #[arg(long, value_name = "T", value_parser = timestamp::since, requires = "trust")]
    pub witnessed_since: Option<UtcDateTime>,
}

impl Checks {
    /// Verifies the files at `paths`. With `approved` folders, every decision must have been made under one of them.
    pub fn run(&self, paths: &[&Path], approved: &[PathBuf], observer: &mut dyn Observer) -> Result<Verification> {
        let keys = self
            .keys
            .iter()
            .map(|path| read_public_key(path))
            .collect::<Result<Vec<_>>>()?;
        let approved = approved
            .iter()
            .map(|path| PolicyFolder::read(Some(path), |_, _| {}))
            .collect::<Result<Vec<_>>>()?;
        let trust = self.trust.as_deref().map(Trust::read).transpose()?;
        let bounds_a_time = self.max_delay.is_some() || self.witnessed_since.is_some();
        if bounds_a_time && trust.as_ref().is_some_and(|trust| trust.quorum.is_none()) {
            let error = Error::new("the trust file asks for no quorum, so no witness's time can be checked");
            return Err(error.help("name a witness or a group in its `quorum` line"));
        }
        verify(
            paths,
            Expectations {
                keys: &keys,
                after: self.after.as_deref(),
                approved: &approved,
                trust: trust.as_ref(),
                max_delay: self.max_delay,
                witnessed_since: self.witnessed_since,
            },
            observer,
        )
    }
}

#[derive(clap::Args)]
pub struct Verify {
    /// A bundle, several bundles that are one history, or a receipt
    #[arg(required = true, value_name = "BUNDLE")]
    bundles: Vec<PathBuf>,
    #[command(flatten)]
    checks: Checks,
}

impl Verify {
    pub fn run(&self, approved: &[PathBuf], json: bool) -> Result<Answer> {
        let paths: Vec<_> = self.bundles.iter().map(PathBuf::as_path).collect();
        let verification = self.checks.run(&paths, approved, &mut Nobody)?;
        let text = if json {
            verification.to_json().into_text()
        } else {
            describe(&paths, &verification)
        };
        Answer::of(verification.is_ok()).saying(&text)
    }
}

/// Verify metamcp evidence offline: its chain, its signature, its witnesses, and every policy decision in it
#[derive(Parser)]
#[command(
    name = "metamcp-verify",
    version,
    after_help = "Examples:\n  metamcp-verify bundle.json --key signer.pub.pem --policies approved/\n  metamcp-verify bundles/*.json --trust trust.txt --max-delay 5m\n  metamcp-verify receipt.json --trust trust.txt"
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
