//! The config, and whether each server could start.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Doctor, Level, Report};
use crate::catalog::Catalog;
use crate::children;
use crate::config::{Config, Endpoint, Entry, Expander, GatewayFiles, Local, Server};
use crate::core::error::{Error, Result};
use crate::core::json::JsonBuf;
use crate::core::text::{self, count};
use crate::setup::{PROXY_VARIABLES, quoted, set_here};

impl Doctor<'_> {
    pub(super) fn config(&self, report: &mut Report<'_>) -> Option<Config> {
        let config = report.unless(Level::Error, Config::load(self.places))?;
        if config.entries.is_empty() {
            let remedy = "choose some from `metamcp add --list`, or move your clients' with `metamcp init --adopt`";
            report.add(
                Level::Warning,
                format!("no servers are configured in {}", config.path.display()),
                remedy,
            );
        } else {
            report.ok(format!(
                "{}: {}",
                config.path.display(),
                count(config.entries.len(), "server")
            ));
        }
        if self.places.import || !self.places.config.is_absent() {
            for warning in &config.warnings {
                report.warn(warning);
            }
        }
        Some(config)
    }

    /// It gives those with no fault.
    pub(super) fn servers(
        &self,
        config: &Config,
        expander: &Expander<'_>,
        files: &Arc<GatewayFiles>,
        catalog: &Catalog,
        report: &mut Report<'_>,
    ) -> Vec<Server> {
        let mut servers = Vec::new();
        let mut unlisted = Vec::new();
        let mut unproxied = BTreeMap::<_, Vec<_>>::new();
        for (name, entry) in report
            .unless(Level::Error, config.selected(self.toolsets))
            .unwrap_or_default()
        {
            // The gateway carries on without such a server.
            let is_optional = config.imported.contains_key(name) || entry.unusable.is_some();
            let level = if is_optional { Level::Warning } else { Level::Error };
            let ready = resolve(name, entry, expander, files).and_then(|server| Ok((self.way_to(&server)?, server)));
            let Some((way, server)) = report.unless(level, ready.map_err(|error| error.at(format!("`{name}`")))) else {
                continue;
            };
            match catalog.listing_of_entry(name, entry, &self.places.principal) {
                Some(known) => report.ok(format!(
                    "`{name}`: {way}, {}",
                    count(known.listing.tools().len(), "tool")
                )),
                None => {
                    report.ok(format!("`{name}`: {way}"));
                    unlisted.extend(server.token_exchange().is_none().then_some(name));
                }
            }
            if let Endpoint::Local(local) = &server.endpoint {
                server.missing_roots().for_each(|warning| report.warn(&warning));
                unproxied.entry(lacking_proxy_variables(local)).or_default().push(name);
            }
            servers.push(server);
        }
        if let Some(names) = quoted(unlisted) {
            let message = format!("never started, so a search does not find their tools yet: {names}");
            report.add(Level::Note, message, self.run("refresh --all"));
        }
        for (variables, names) in unproxied.into_iter().filter(|(variables, _)| !variables.is_empty()) {
            let lacking = text::quoted(&variables);
            let names = text::quoted(names);
            let message = format!("children do not inherit {lacking}, so these servers lack what is set here: {names}");
            let list = JsonBuf::of(&variables).into_text();
            report.add(
                Level::Note,
                message,
                format!(r#"give each that needs the network "inheritEnv": {list}"#),
            );
        }
        servers
    }

    /// How the server is reached, if nothing stands in the way.
    fn way_to(&self, server: &Server) -> Result<String> {
        match &server.endpoint {
            Endpoint::Local(local) => Ok(children::locate(local)?.display().to_string()),
            Endpoint::Remote(remote) if remote.oauth.is_some() && !children::oauth::is_logged_in(server)? => {
                Err(Error::new("nobody is signed in to it").help(self.run(&format!("login {}", server.name))))
            }
            Endpoint::Remote(remote) => Ok(remote.url.origin().ascii_serialization()),
            Endpoint::Unusable { why, .. } => Err(why.clone().at("it is unavailable")),
        }
    }
}

/// Resolving stops at the first variable that is not set. A person wants them all.
fn resolve(name: &str, entry: &Entry, expander: &Expander<'_>, files: &Arc<GatewayFiles>) -> Result<Server> {
    Server::new(name, entry, expander, files).or_else(|error| {
        let needed = entry
            .references()?
            .into_iter()
            .filter(|it| it.default.is_none() && !entry.child_can_fill(it));
        let unset = needed
            .map(|reference| reference.name)
            .filter(|name| matches!(expander.variable(name), Ok(None)));
        let help = r#"set each in the environment that starts the gateway, or give the server "disabled": true"#;
        let all = |names| Error::new(format!("these variables are not set: {names}")).help(help);
        Err(quoted(BTreeSet::from_iter(unset)).map_or(error, all))
    })
}

fn lacking_proxy_variables(child: &Local) -> Vec<&'static str> {
    // Windows ignores the case of a name, and most programs elsewhere read either spelling.
    set_here(PROXY_VARIABLES)
        .filter(|name| !child.env.keys().any(|given| given.eq_ignore_ascii_case(name)))
        .collect()
}
