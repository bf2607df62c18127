//! Which local servers are confined, and whether their sandboxes can be built.

use std::path::{Path, PathBuf};

use super::{Doctor, Level, Report};
use crate::children::sandbox::{self, Access, Plan};
use crate::config::{GatewayFiles, Local, Profile, Server};
use crate::setup::quoted;
use crate::setup::registry::Launcher;

const CONFINE: &str = r#"set "sandboxEnabled": true, and list the folders and domains that are needed in `sandbox`"#;

impl Doctor<'_> {
    pub(super) fn sandboxes(&self, servers: &[Server], files: &GatewayFiles, report: &mut Report<'_>) {
        let mut unconfined = Vec::new();
        for server in servers {
            match (server.local(), server.sandbox()) {
                (Some(local), Some(profile)) => try_out(&server.name, local, profile, report),
                (Some(local), None) => unconfined.push((&server.name, local)),
                (None, _) => {}
            }
        }
        if unconfined.is_empty() {
            return;
        }
        let remedy = match sandbox::try_machine(files) {
            Ok(()) => {
                report.ok("this machine can build a sandbox");
                CONFINE.to_owned()
            }
            Err(why) => format!("there can be no sandbox here yet, since {why}"),
        };
        let mut others = Vec::new();
        for (name, local) in unconfined {
            let Some(folder) = self.folder_given(local) else {
                others.push(name);
                continue;
            };
            let message = format!(
                "`{name}` is unconfined and is given {}, so its tools can reach the gateway's files",
                folder.display()
            );
            report.add(Level::Note, message, &remedy);
        }
        if let Some(names) = quoted(others) {
            let message = format!("unconfined, so their code can read and change the gateway's files: {names}");
            report.add(Level::Note, message, remedy);
        }
    }

    /// The first path among the arguments that holds one of the gateway's files.
    fn folder_given(&self, local: &Local) -> Option<PathBuf> {
        let places = self.places;
        let ours = [
            &places.config.path,
            &places.state,
            &places.policies.path,
            &places.methods.path,
        ];
        let ours = ours.into_iter().map(PathBuf::as_path).chain(places.ledger.file());
        let ours: Vec<_> = ours.flat_map(Path::canonicalize).collect();
        let values = local.args.iter().filter_map(|arg| arg.rsplit('=').next());
        let mut given = values
            .filter(|value| !value.is_empty())
            .flat_map(|value| local.cwd.join(value).canonicalize());
        given.find(|folder| ours.iter().any(|path| path.starts_with(folder)))
    }
}

fn try_out(name: &str, local: &Local, profile: &Profile, report: &mut Report<'_>) {
    let tried = sandbox::try_out(local, profile).map_err(|why| why.at(format!("`{name}` is unavailable")));
    let Some(plan) = report.unless(Level::Error, tried) else {
        return;
    };
    report.ok(format!(
        "`{name}`: its sandbox works, and allows {} (profile {})",
        profile.facts(),
        profile.digest
    ));
    for (surprise, remedy) in surprises(local, profile, &plan) {
        report.add(Level::Warning, format!("`{name}`: {surprise}"), remedy);
    }
}

/// What the profile's author is unlikely to have meant, each with its remedy.
fn surprises(local: &Local, profile: &Profile, plan: &Plan) -> Vec<(String, &'static str)> {
    let mut found = Vec::new();
    for path in &plan.overruled {
        found.push((
            format!("{} is allowed, and stays hidden", path.display()),
            "a denial and the gateway's own folders outrank what is allowed, so move it or narrow `denyRead`",
        ));
    }
    if std::env::home_dir().is_some_and(|home| plan.access(&home) != Access::Hidden) {
        found.push((
            "it can reach your whole home folder, with the keys in it".to_owned(),
            "narrow its `cwd` and what is allowed",
        ));
    }
    if Launcher::of(&local.command).is_some() && !profile.facts().network {
        found.push((
            format!("`{}` cannot download its package with no allowed domain", local.command),
            "put your package registry in `allowedDomains`",
        ));
    }
    if profile.network.allowed_domains.open_all_of_loopback() {
        found.push((
            "it can reach every port of this machine".to_owned(),
            "give the loopback address in `allowedDomains` a port",
        ));
    }
    found
}
