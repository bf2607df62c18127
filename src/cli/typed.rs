//! The shared flags as they were typed, for what their parsed values do not show.

use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{ArgAction, ArgMatches, Command};

use crate::config::{LedgerPlace, PASSWORD_VARIABLE};
use crate::core::error::{Error, Result};
use crate::setup::init::Flag;

/// Refuses a repeatable flag on both sides of a subcommand. clap would keep one side, and a lost `--group` could
/// take a caller past a policy that forbids that group.
pub fn check_none_is_lost(program: &Command, matches: &ArgMatches) -> Result<()> {
    let repeatable = |flag: &&clap::Arg| flag.is_global_set() && matches!(flag.get_action(), ArgAction::Append);
    for flag in program.get_arguments().filter(repeatable) {
        let name = format!("--{}", flag.get_long().unwrap_or_default());
        let arguments = std::env::args_os().take_while(|argument| argument != "--");
        let typed = arguments
            .filter(|argument| argument.to_string_lossy().split('=').next() == Some(&name))
            .count();
        if typed
            > matches
                .get_raw_occurrences(flag.get_id().as_str())
                .map_or(0, Iterator::count)
        {
            return Err(
                Error::new(format!("{name} is given before and after the subcommand")).help("put them all after it")
            );
        }
    }
    Ok(())
}

/// The shared flags that were typed, but for `--config`, as a gateway that starts in another folder needs them.
pub fn for_gateway(program: &Command, matches: &ArgMatches) -> Result<Vec<Flag>> {
    let mut flags = Vec::new();
    for flag in program.get_arguments().filter(|flag| flag.is_global_set()) {
        let id = flag.get_id().as_str();
        let name = format!("--{}", flag.get_long().unwrap_or_default());
        if matches!(id, "json" | "config") || matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        let values = matches
            .get_raw(id)
            .filter(|_| flag.get_action().takes_values())
            .into_iter()
            .flatten();
        let is_place = flag.get_help_heading() == Some("Places") && !(id == "ledger" && names_a_database(matches)?);
        let values = values.map(|value| {
            if is_place {
                std::path::absolute(value).ok()
            } else {
                Some(value.into())
            }
        });
        let values: Option<_> = values.map(|value| value?.into_os_string().into_string().ok()).collect();
        let not_text = || Error::new(format!("{name} is not UTF-8, so no client's file can hold it")).help("rename it");
        flags.push(Flag {
            values: values.ok_or_else(not_text)?,
            name,
        });
    }
    Ok(flags)
}

/// Whether `--ledger` is a URL. Clients' files are often shared, so it must have no password.
fn names_a_database(matches: &ArgMatches) -> Result<bool> {
    match matches
        .get_one::<PathBuf>("ledger")
        .map(|given| LedgerPlace::new(given))
        .transpose()?
    {
        Some(LedgerPlace::Database(database)) if database.has_password_in_url => {
            let error = Error::new("--ledger has a password, which would be written into each client's file");
            Err(error.help(format!(
                "leave it out of the URL, and give the gateway {PASSWORD_VARIABLE}"
            )))
        }
        place => Ok(matches!(place, Some(LedgerPlace::Database(_)))),
    }
}
