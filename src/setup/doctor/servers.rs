//! The config, and whether each server could start.

use std::collections::BTreeSet;

use super::{Doctor, Level, Report};
use crate::catalog::Catalog;
use crate::children;
use crate::config::{Config, Endpoint, Entry, Server};
use crate::error::{Error, Result};
use crate::setup::quoted;
use crate::text::count;

impl Doctor<'_> {
    pub(super) fn config(&self, report: &mut Report<'_>) -> Option<Config> {
        let config = report.unless(Level::Error, Config::load(self.places))?;
        if config.entries.is_empty() {
            let remedy = "choose some from `metamcp add --list`, or move your clients' with `metamcp init --adopt`";
            report.add(Level::Warning, format!("no servers are configured in {}", config.path.display()), remedy);
        } else {
            report.ok(format!("{}: {}", config.path.display(), count(config.entries.len(), "server")));
        }
        if self.places.import || !self.places.config.is_absent() {
            config.warnings.iter().for_each(|warning| report.warn(warning));
        }
        Some(config)
    }

    pub(super) fn servers(&self, config: &Config, catalog: &Catalog, report: &mut Report<'_>) {
        let mut unlisted = Vec::new();
        for (name, entry) in report.unless(Level::Error, config.selected(self.toolsets)).unwrap_or_default() {
            // The gateway leaves out an imported server that it cannot resolve, and carries on.
            let level = if config.imported.contains_key(name) { Level::Warning } else { Level::Error };
            let ready = self.ready(name, entry).map_err(|error| error.at(format!("`{name}`")));
            let Some(way) = report.unless(level, ready) else { continue };
            match catalog.get(name, &entry.fingerprint) {
                Some(known) => report.ok(format!("`{name}`: {way}, {}", count(known.listing.tools().len(), "tool"))),
                None => {
                    report.ok(format!("`{name}`: {way}"));
                    unlisted.push(name);
                }
            }
        }
        if let Some(names) = quoted(unlisted) {
            let message = format!("never started, so a search does not find their tools yet: {names}");
            report.add(Level::Note, message, self.run("refresh --all"));
        }
    }

    /// How the server is reached, if nothing stands in the way.
    fn ready(&self, name: &str, entry: &Entry) -> Result<String> {
        // Resolving stops at the first variable that is not set. A person wants them all.
        let needed = entry.references()?.into_iter().filter(|reference| reference.default.is_none());
        let unset = needed.map(|reference| reference.name).filter(|name| matches!(self.secrets.get(name), Ok(None)));
        if let Some(names) = quoted(BTreeSet::from_iter(unset)) {
            let help = r#"set each in the environment that starts the gateway, or give the server "disabled": true"#;
            return Err(Error::new(format!("these variables are not set: {names}")).help(help));
        }
        let server = Server::new(name, entry, &self.places.home, self.secrets, self.masker)?;
        match &server.endpoint {
            Endpoint::Local(local) => Ok(children::locate(local)?.display().to_string()),
            Endpoint::Remote(remote) if remote.oauth.is_some() && !children::oauth::is_logged_in(&server)? => {
                Err(Error::new("nobody is signed in to it").help(self.run(&format!("login {name}"))))
            }
            Endpoint::Remote(remote) => Ok(remote.url.origin().ascii_serialization()),
        }
    }
}
