//! The policies, pins and Methods, held against the config and the cached tools.

use super::{Doctor, Level, Report};
use crate::catalog::Catalog;
use crate::config::Config;
use crate::core::policy::entities::Pin;
use crate::core::policy::protocol_tool::ProtocolTool;
use crate::core::text::count;
use crate::method;
use crate::policy::Policy;
use crate::review::pins::instructions_drift;
use crate::review::{self, Inventory};
use crate::setup::{quoted, unannotated_warning};
use crate::spelling::did_you_mean;

impl Doctor<'_> {
    pub(super) fn policies(&self, report: &mut Report<'_>) -> Option<Policy> {
        let (policy, cedars) = match Policy::check(self.places.policies.present()) {
            Ok(valid) => valid,
            Err(errors) => {
                return errors
                    .into_iter()
                    .next()
                    .and_then(|first| report.unless(Level::Error, Err(first)));
            }
        };
        let Some(path) = &policy.folder.path else {
            let message = "the built-in default is in force: it denies tools that write unless the gateway has \
                --allow-writes, and permits all others";
            report.add(
                Level::Note,
                message,
                format!("for a stricter start, {}", self.run("policy init")),
            );
            return Some(policy);
        };
        report.ok(format!("{}: valid", path.display()));
        // A fault in the config or in a Method has a finding of its own.
        let ours = Inventory::read(self.places)
            .map(|known| review::warnings(&policy, &known))
            .unwrap_or_default();
        for warning in cedars
            .iter()
            .filter_map(|warning| Some(warning.message.lines().next()?.to_owned()))
            .chain(ours)
        {
            report.add(
                Level::Warning,
                warning,
                format!("mend that, and {}", self.run("policy check")),
            );
        }
        Some(policy)
    }

    pub(super) fn unannotated(&self, config: &Config, policy: &Policy, catalog: &Catalog, report: &mut Report<'_>) {
        for (server, entry) in config.selected(self.toolsets).unwrap_or_default() {
            let Some(known) = catalog.listing_of_entry(server, entry, &self.places.principal) else {
                continue;
            };
            let warning = unannotated_warning(self.places, server, &policy.unguarded(server, &known.listing));
            report.unless(Level::Warning, warning.map_or(Ok(()), Err));
        }
    }

    pub(super) fn pins(&self, config: &Config, policy: &Policy, catalog: &Catalog, report: &mut Report<'_>) {
        for server in policy.folder.pins.keys() {
            let Some(entry) = config.entries.get(server) else {
                continue;
            };
            let check = self.run(&format!("pin {server} --check"));
            let Some(known) = catalog.listing_of_entry(server, entry, &self.places.principal) else {
                report.add(
                    Level::Note,
                    format!("`{server}` has not been listed, so its pins are not checked"),
                    check,
                );
                continue;
            };
            let tools = known.listing.tools().iter();
            let changed = tools.filter(|tool| policy.folder.pin_of(server, tool) == Pin::Changed);
            match quoted(changed.map(|tool| &tool.name)) {
                Some(names) => {
                    let message = format!("`{server}` has tools that differ from its pins, and are denied: {names}");
                    report.add(
                        Level::Error,
                        message,
                        format!("{check}, and pin it again once you have reviewed that"),
                    );
                }
                None if instructions_drift(policy.folder.instructions.get(server), &known.listing).is_some() => {
                    let message =
                        format!("`{server}` has other instructions than the pinned ones, which the model gets");
                    report.add(Level::Warning, message, check);
                }
                None => report.ok(format!("`{server}` matched its pins when it was last listed")),
            }
        }
    }

    pub(super) fn methods(&self, config: Option<&Config>, catalog: &Catalog, report: &mut Report<'_>) {
        let Some(path) = self.places.methods.present() else {
            return;
        };
        let Some(methods) = report.unless(Level::Error, method::load(Some(path))) else {
            return;
        };
        report.ok(format!("{}: {}", path.display(), count(methods.len(), "Method")));
        let Some(config) = config else { return };
        for (name, step) in methods
            .iter()
            .flat_map(|(name, method)| method.steps.iter().map(move |step| (name, step)))
        {
            let place = format!("step `{}` of `{name}`", step.id);
            let server = &step.server;
            let tool = &step.tool;
            let Some(entry) = config.entries.get(server) else {
                let near = did_you_mean(server, config.entries.keys().map(String::as_str));
                let message = format!("{place} uses the server `{server}`, which is not configured.{near}");
                report.add(Level::Error, message, "correct the step, or add the server");
                continue;
            };
            if let Some(known) = catalog
                .listing_of_entry(server, entry, &self.places.principal)
                .filter(|known| known.listing.get(tool).is_none() && ProtocolTool::named(tool).is_none())
            {
                let near = did_you_mean(tool, known.listing.tools().iter().map(|tool| tool.name.as_str()));
                let message = format!("{place} uses the tool `{tool}`, which `{server}` did not list.{near}");
                report.add(
                    Level::Warning,
                    message,
                    format!("correct the step, or {}", self.run(&format!("refresh {server}"))),
                );
            }
        }
    }
}
