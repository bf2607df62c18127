//! Whether the clients reach the gateway, and whether they reach anything round it.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Doctor, Level, Report};
use crate::config::clients::{self, Client, List, Scope};
use crate::config::{Config, Entry};
use crate::core::error::Result;
use crate::core::json::{JsonBuf, word};
use crate::method;
use crate::policy::Policy;
use crate::setup::{self, launch, quoted};

impl Doctor<'_> {
    pub(super) fn clients(&self, config: &Config, report: &mut Report<'_>) {
        let mut connected = false;
        for list in clients::existing(&Client::ALL, &self.places.home) {
            let is_config = clients::same_file(&list.path, &self.places.config.path);
            // A fault in the config has been reported.
            let entries = if is_config {
                list.read().ok()
            } else {
                report.unless(Level::Warning, list.read())
            };
            let entries = entries.unwrap_or_default();
            if let Some(message) = setup::reached_directly(&list, &entries, &self.places.home) {
                report.add(Level::Warning, message, self.run(&format!("{} --adopt", init(&list))));
            }
            for (_, entry) in entries
                .iter()
                .filter(|(name, entry)| clients::is_gateway(name, entry.view()))
            {
                connected |= self.gateway_entry(&list, entry, config, report);
            }
        }
        if !connected {
            report.add(
                Level::Warning,
                "no client starts a gateway on this config",
                self.run("init"),
            );
        }
    }

    /// Checks a client's entry for a gateway, and says whether that may be the gateway on our config.
    fn gateway_entry(&self, list: &List, entry: &JsonBuf, config: &Config, report: &mut Report<'_>) -> bool {
        let who = format!("{} ({})", list.readers(), list.path.display());
        let again = self.run(&format!("{} --yes", init(list)));
        let entry = Entry::parse(entry.view()).map_err(|error| error.at(&who));
        let Some(entry) = report.unless(Level::Warning, entry).filter(|entry| !entry.disabled) else {
            return false;
        };
        if entry.gateway_flags().is_none() {
            report.ok(format!(
                "{who} has an entry `metamcp` of your own, which is not checked"
            ));
            return true;
        }
        let named = launch::config_of(&entry).map(Path::new);
        let is_ours = |path: &Path| clients::same_file(&self.places.home.join(path), &self.places.config.path);
        let program = entry.command.as_deref().unwrap_or_default();
        match named {
            _ if which::which(program).is_err() => {
                report.add(
                    Level::Error,
                    format!("{who} starts `{program}`, which was not found"),
                    again,
                );
            }
            Some(path) if path.is_absolute() && !path.exists() => {
                report.add(
                    Level::Error,
                    format!("{who} names the config {}, which is gone", path.display()),
                    again,
                );
            }
            Some(path) if !is_ours(path) => {
                let message = format!("{who} uses another config, {}", path.display());
                report.add(Level::Note, message, format!("to use this one, {again}"));
                return false;
            }
            _ if list.scope == Scope::User && !named.is_some_and(Path::is_absolute) => {
                report.add(
                    Level::Warning,
                    format!("{who} finds its config only from the right folder"),
                    again,
                );
            }
            _ if let Err(error) = check_flags(&entry, config) => {
                report.add(
                    Level::Error,
                    format!("{who} starts a gateway that fails: {}", error.message),
                    "correct its flags there",
                );
            }
            _ => match lacks(list.client, &entry, config) {
                Some((what, true)) => report.add(Level::Error, format!("{who} {what}"), again),
                Some((what, false)) => {
                    report.add(
                        Level::Error,
                        format!("{who} {what}"),
                        format!("remove that PATH, and {again}"),
                    );
                }
                None => report.ok(format!("{who} starts the gateway{}", own_rules(&entry))),
            },
        }
        true
    }
}

/// Loads what the flags of a gateway's `entry` name. A relative path depends on the client, and is not checked.
fn check_flags(entry: &Entry, config: &Config) -> Result<()> {
    let place = |flag| {
        launch::value_of(entry, flag)
            .map(Path::new)
            .filter(|path| path.is_absolute())
    };
    Policy::load(place("--policies"))?;
    method::load(place("--methods"))?;
    let toolsets = launch::value_of(entry, "--toolsets")
        .into_iter()
        .flat_map(|names| names.split(','));
    config
        .selected(
            &toolsets
                .map(|name| name.trim().to_owned())
                .filter(|name| !name.is_empty())
                .collect::<Vec<_>>(),
        )
        .map(drop)
}

/// How the flags of a gateway's `entry` change what it permits, with a leading comma; or nothing.
fn own_rules(entry: &Entry) -> String {
    let writes = entry
        .gateway_flags()
        .unwrap_or_default()
        .iter()
        .any(|flag| flag.0 == "--allow-writes");
    let policies = launch::value_of(entry, "--policies").map(|folder| format!(", under the policies in {folder}"));
    policies.unwrap_or_default() + if writes { ", with --allow-writes" } else { "" }
}

/// What the gateway that `entry` starts would lack, and whether `init` mends that by itself.
fn lacks(client: Client, entry: &Entry, config: &Config) -> Option<(String, bool)> {
    let variables = BTreeSet::from_iter(config.entries.values().flat_map(Entry::variables));
    if let Some(names) = quoted(launch::withheld(client, entry, variables.into_iter())) {
        return Some((format!("does not pass on {names}"), true));
    }
    let path = entry.env.get("PATH").filter(|path| !path.0.contains('$'))?;
    let commands = config.entries.values().filter(|child| !child.env.contains_key("PATH"));
    let commands = BTreeSet::from_iter(commands.filter_map(|child| child.command.as_deref()));
    let is_lost =
        |command: &&str| which::which(command).is_ok() && which::which_in(command, Some(&path.0), ".").is_err();
    quoted(commands.into_iter().filter(is_lost))
        .map(|names| (format!("gives the gateway a PATH without {names}"), false))
}

/// The `init` that edits `list`.
fn init(list: &List) -> String {
    let project = if list.scope == Scope::Project { " --project" } else { "" };
    format!("init --client {}{project}", word(&list.client))
}
