//! `metamcp pin`.

use std::path::Path;

use serde_json::json;

use super::flags::Context;
use super::policy::existing_folder;
use super::runtime;
use crate::config::Config;
use crate::core::error::{Error, Result};
use crate::core::output::Answer;
use crate::core::text::{count, printable};
use crate::gateway::list_for_review;
use crate::json::json_line;
use crate::policy::{Folder, Transport};
use crate::review::pins::{self, Drift, InstructionsDrift};
use crate::tool::Listing;

#[derive(clap::Args)]
pub struct Pin {
    /// With --check, all that are pinned if none is named
    #[arg(value_name = "SERVER", required_unless_present_any = ["all", "check"], conflicts_with = "all")]
    servers: Vec<String>,
    /// Every configured server
    #[arg(long)]
    all: bool,
    /// Write nothing, and show what has drifted from the pins
    #[arg(long)]
    check: bool,
}

/// What was found for one server.
struct Row {
    pinned: bool,
    drift: Vec<Drift>,
    instructions: Option<InstructionsDrift>,
    summary: String,
}

impl Pin {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let settings = context.settings()?;
        // A folder that held only pins would deny everything.
        let folder = &existing_folder(&settings.places)?.to_owned();
        let current = self.check.then(|| Folder::read(Some(folder))).transpose()?;
        let names: Vec<_> = match &current {
            _ if self.all => Config::load(&settings.places)?
                .selected(&settings.toolsets)?
                .into_iter()
                .map(|(name, _)| name.clone())
                .collect(),
            Some(current) if self.servers.is_empty() => current.pins.keys().cloned().collect(),
            _ => self.servers,
        };
        if names.is_empty() {
            return Err(Error::new("there is no server to look at").help("configure one, and run `metamcp pin SERVER`"));
        }
        let principal = context.requester(Transport::Cli)?.principal.name;
        let listings = runtime::block_on(async |stop| list_for_review(settings, &principal, &names, &stop).await)?;

        let mut rows = Vec::new();
        let mut lines = Vec::new();
        let mut failures = Vec::new();
        let mut as_pinned = true;
        let mut overview = Vec::new();
        for (name, listing) in names.iter().zip(listings) {
            let row = listing.and_then(|listing| match &current {
                Some(current) => Ok(check(current, name, &listing)),
                None => write(folder, name, &listing),
            });
            match row {
                Ok(Row {
                    pinned,
                    drift,
                    instructions,
                    summary,
                }) => {
                    if self.check && !drift.is_empty() {
                        overview.push(overview_of(name, &drift));
                    }
                    as_pinned &= !self.check || pinned && drift.is_empty() && instructions.is_none();
                    let tools = drift
                        .iter()
                        .map(|it| (format!("{name}/{}", it.tool), it.change, &it.diff));
                    let about =
                        (instructions.iter()).map(|it| (format!("The instructions of {name}"), it.change, &it.diff));
                    for (what, change, diff) in tools.chain(about).filter(|_| pinned) {
                        lines.push(printable(&format!("{what}: {change}")));
                        lines.extend(diff.lines().filter(|_| self.check).map(|line| format!("    {line}")));
                    }
                    lines.push(format!("{name}: {summary}"));
                    rows.push(match instructions {
                        Some(it) => json!({"name": name, "wasPinned": pinned, "drift": drift, "instructions": it}),
                        None => json!({"name": name, "wasPinned": pinned, "drift": drift}),
                    });
                }
                Err(error) => {
                    rows.push(json!({"name": name, "error": error.to_string()}));
                    failures.push(error.to_string());
                }
            }
        }
        // After an upgrade the differences run to many screens, so what they come to stands first.
        if !overview.is_empty() {
            lines.insert(0, overview.join("\n") + "\n");
        }
        let ok = as_pinned && failures.is_empty();
        let text = if context.flags.json {
            json_line(&json!({"ok": ok, "servers": rows}))
        } else {
            lines.join("\n")
        };
        let answer = if text.is_empty() {
            Answer::No
        } else {
            Answer::of(ok).saying(&text)?
        };
        if failures.is_empty() {
            Ok(answer)
        } else {
            Err(Error::new(failures.join("\n")))
        }
    }
}

/// How many tools are changed, new and removed, and which.
fn overview_of(server: &str, drift: &[Drift]) -> String {
    let mut counts = Vec::new();
    let mut lists = String::new();
    for change in ["changed", "new", "removed"] {
        let tools: Vec<_> = drift
            .iter()
            .filter(|it| it.change == change)
            .map(|it| printable(&it.tool))
            .collect();
        counts.push(format!("{} {change}", tools.len()));
        if !tools.is_empty() {
            lists.push_str(&format!("\n  {change:8} {}", tools.join(", ")));
        }
    }
    format!(
        "Summary of `{server}`: {} drifted ({}){lists}",
        count(drift.len(), "tool"),
        counts.join(", ")
    )
}

fn check(folder: &Folder, server: &str, listing: &Listing) -> Row {
    let pins = folder.pins.get(server);
    let drift = pins.map(|pins| pins::drift(pins, listing)).unwrap_or_default();
    let instructions = pins::instructions_drift(folder.instructions.get(server), listing);
    let summary = match (pins, drift.len()) {
        (None, _) => format!("not pinned. Run `metamcp pin {server}`."),
        (_, 0) if instructions.is_some() => {
            format!(
                "its instructions drifted, and the model gets the pinned ones. To accept the new, run `metamcp pin {server}`."
            )
        }
        (Some(pins), 0) => format!("{}, as pinned.", count(pins.len(), "tool")),
        (_, drifted) => format!(
            "{} drifted. To accept that, run `metamcp pin {server}`.",
            count(drifted, "tool")
        ),
    };
    Row {
        pinned: pins.is_some(),
        drift,
        instructions,
        summary,
    }
}

fn write(folder: &Path, server: &str, listing: &Listing) -> Result<Row> {
    let path = pins::path(folder, server);
    let summary = format!(
        "pinned {} in {}. Read it before you commit it.",
        count(listing.tools().len(), "tool"),
        path.display()
    );
    let pinned = path.exists();
    let (drift, instructions) = pins::write(folder, server, listing)?;
    Ok(Row {
        pinned,
        drift,
        instructions,
        summary,
    })
}
