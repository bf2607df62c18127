//! `metamcp checkpoint`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::MissedTickBehavior;

use super::flags::Context;
use super::runtime;
use crate::core::duration;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::output::{self, Answer};
use crate::core::text::{count, printable, quoted};
use crate::core::tlog::trust::Trust;
use crate::json::json_line;
use crate::ledger::tlog::{Checkpointer, Round};
use crate::ledger::{keys, store_of};

/// Between two rounds, however long those take, so that a prune gets the lock.
const LEAST_PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Checkpoint {
    /// The log's private key
    #[arg(long, value_name = "KEY")]
    sign_key: PathBuf,
    /// The trust file, which names the log, the witnesses with their URLs, and the quorum
    #[arg(long, value_name = "FILE")]
    trust: PathBuf,
    /// Go on, and make one this often, as in 30s
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    every: Option<Duration>,
}

fn interval(text: &str) -> Result<Duration> {
    let interval = duration::parse(text)?.unsigned_abs();
    if interval.is_zero() {
        return Err(Error::new("it must be at least 1s"));
    }
    Ok(interval)
}

impl Checkpoint {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let store = store_of(&context.places_with(None)?);
        let key = keys::read_private(&self.sign_key)?;
        let checkpointer = Arc::new(Checkpointer::new(store, key, Trust::read(&self.trust)?)?);
        let json = context.flags.json;
        let Some(interval) = self.every else {
            let round = runtime::run(checkpointer.round())?;
            tell(&round, json)?;
            return verdict(&round).map(|()| Answer::Yes);
        };
        runtime::block_on(async |stop| {
            let stopped = stop.run_until_cancelled(repeat(checkpointer, interval, json)).await;
            stopped.unwrap_or(Ok(Answer::Yes))
        })
    }
}

/// It ends only at a contradiction. One witness's word ends nothing while the others make a quorum.
async fn repeat(checkpointer: Arc<Checkpointer>, interval: Duration, json: bool) -> Result<Answer> {
    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut last_clean_size = None;
    loop {
        tokio::join!(ticks.tick(), tokio::time::sleep(LEAST_PAUSE));
        let checkpointer = checkpointer.clone();
        let round = tokio::task::spawn_blocking(move || runtime::run(checkpointer.round()));
        let round = match round.await.map_err(Error::new)? {
            Ok(round) => round,
            Err(error) if error.exit_status == ExitStatus::No => return Err(error),
            Err(error) => {
                output::remark(&printable(&format!("error: {error}")));
                continue;
            }
        };
        let clean_size = (round.failed.is_empty() && round.warnings.is_empty()).then_some(round.size);
        if clean_size.is_none() || clean_size != last_clean_size {
            // Witnessing goes on even if nobody reads of it.
            let _ = tell(&round, json);
        }
        last_clean_size = clean_size;
        match verdict(&round) {
            Err(error) if round.is_contradicted() && !round.has_a_quorum => return Err(error),
            Err(error) => output::remark(&printable(&format!("error: {error}"))),
            Ok(()) => {}
        }
    }
}

fn tell(round: &Round, json: bool) -> Result<()> {
    let failures = round
        .failed
        .iter()
        .map(|(name, error)| format!("the witness `{name}` {error}"));
    for warning in failures.chain(round.warnings.iter().cloned()) {
        output::remark(&printable(&format!("warning: {warning}")));
    }
    let records = count(round.size, "record");
    if json {
        let failed = round.failed.iter().map(|(name, error)| {
            json!({"witness": name, "contradicts": error.is_a_contradiction(), "message": error.to_string()})
        });
        output::say(&json_line(&json!({
            "origin": round.origin, "size": round.size, "root": round.root, "quorum": round.has_a_quorum,
            "cosigned": round.cosigned, "failed": Vec::from_iter(failed), "warnings": round.warnings, "checkpoint": round.note,
        })))
    } else if round.size == 0 {
        output::say("The ledger has no records yet, so there is nothing to sign.")
    } else if !round.has_a_quorum {
        Ok(())
    } else if round.cosigned.is_empty() {
        output::say(&format!(
            "Signed {records} of {}. The trust file asks for no witness.",
            round.origin
        ))
    } else {
        output::say(&format!(
            "Witnessed {records} of {}, by {}",
            round.origin,
            quoted(&round.cosigned)
        ))
    }
}

fn verdict(round: &Round) -> Result<()> {
    if let Some((name, error)) = round.failed.iter().find(|(_, error)| error.is_a_contradiction()) {
        return Err(Error::new(format!("A WITNESS CONTRADICTS THE LEDGER: `{name}` {error}"))
            .help("treat this as an incident: keep every file as it is, and find out what else has signed for this origin")
            .exit_with(ExitStatus::No));
    }
    if round.size > 0 && !round.has_a_quorum {
        let error = Error::new(format!(
            "the quorum was not reached for the checkpoint of size {}",
            round.size
        ));
        return Err(error.help("nothing is lost, and a later checkpoint covers these records"));
    }
    Ok(())
}
