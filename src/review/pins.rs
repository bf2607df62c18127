//! Pin files: writing down the tool definitions that were reviewed, and showing how a server has drifted from them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::inventory::Inventory;
use crate::core::error::{Error, Result};
use crate::core::json::edited::parse_edited;
use crate::core::json::{Json, JsonBuf, Kind};
use crate::core::limits::{FILE_BYTES, MIB};
use crate::core::policy::folder::read_pins;
use crate::core::text;
use crate::disk;
use crate::policy::{Folder, Pins, pinned_instructions};
use crate::tool::{Listing, Tool};

/// Past it, a diff is still right, only longer than it need be.
const DIFF_TIME: std::time::Duration = std::time::Duration::from_secs(1);

/// One tool that is not as it was pinned.
#[derive(Serialize)]
pub struct Drift {
    pub tool: String,
    /// `changed`, `new` or `removed`.
    pub change: &'static str,
    /// From the pinned definition to the listed one.
    pub diff: String,
}

/// How a server's instructions differ from those in its pin file.
#[derive(Serialize)]
pub struct InstructionsDrift {
    /// `changed` or `removed`.
    pub change: &'static str,
    pub diff: String,
}

pub fn path(folder: &Path, server: &str) -> PathBuf {
    folder.join("pins").join(format!("{server}.json"))
}

/// Pins `listing`, and says how that differs from the pin file that was there.
pub fn write(folder: &Path, server: &str, listing: &Listing) -> Result<(Vec<Drift>, Option<InstructionsDrift>)> {
    let tools = JsonBuf::object(listing.tools().iter().map(|tool| (&tool.name, tool.definition.view())));
    let instructions = listing.instructions.as_ref().map(JsonBuf::of);
    let pinned = JsonBuf::object([("tools", tools.view())]);
    let text = laid_out(
        pinned
            .view()
            .with("instructions", instructions.as_ref().map(JsonBuf::view))
            .view(),
    );
    if text.len() > FILE_BYTES {
        let error = Error::new(format!(
            "the tools of `{server}` are over the limit of {} MiB for one file",
            FILE_BYTES / MIB
        ));
        return Err(error.help("configure the server to offer fewer"));
    }
    parse_edited(&text).map_err(|error| Error::new(format!("the tools of `{server}` are {}", error.message)))?;
    let path = path(folder, server);
    // A pin file that cannot be read is mended this way, so it counts as empty.
    let (tools, instructions) = read_pins(&path)
        .map(|(tools, file)| (tools, pinned_instructions(file.view())))
        .unwrap_or_default();
    if path.exists() {
        disk::replace(&path, text.as_bytes())?;
    } else {
        // Not private, as `replace` would make it: the gateway may run as a user who can only read this folder.
        disk::create(&path, &text)?;
    }
    Ok((
        drift(&tools, listing),
        instructions_drift(instructions.as_ref(), listing),
    ))
}

/// How `listing` differs from `pins`, by tool name.
pub fn drift(pins: &Pins, listing: &Listing) -> Vec<Drift> {
    let listed = listing.tools().iter().map(|tool| &tool.name);
    let pairs: BTreeMap<_, _> = pins
        .keys()
        .chain(listed)
        .map(|name| (name, (pins.get(name), listing.get(name))))
        .collect();
    let drifted = pairs.into_iter().filter_map(|(name, (pinned, listed))| {
        let change = match (pinned, listed) {
            (Some(pinned), Some(listed)) if listed.matches(pinned) => return None,
            (Some(_), Some(_)) => "changed",
            (None, _) => "new",
            (_, None) => "removed",
        };
        let [before, after] = [pinned, listed]
            .map(|tool: Option<&Tool>| tool.map(|tool| laid_out(tool.definition.view())).unwrap_or_default());
        Some(Drift {
            tool: name.clone(),
            change,
            diff: diff(&before, &after),
        })
    });
    drifted.collect()
}

/// A pin file with no instructions shows none to a model, so whatever the server says is no drift.
pub fn instructions_drift(pinned: Option<&String>, listing: &Listing) -> Option<InstructionsDrift> {
    let listed = listing.instructions.as_ref();
    let lines = |text: &String| String::from_iter(text.lines().map(|line| text::printable(line) + "\n"));
    (pinned.is_some() && pinned != listed).then(|| InstructionsDrift {
        change: if listed.is_some() { "changed" } else { "removed" },
        diff: diff(
            &pinned.map(lines).unwrap_or_default(),
            &listed.map(lines).unwrap_or_default(),
        ),
    })
}

fn diff(before: &str, after: &str) -> String {
    let diff = similar::TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_lines(before, after);
    diff.unified_diff().context_radius(2).to_string()
}

/// One sentence for each pinned server whose cached listing is not as it was pinned. It starts nothing.
pub fn stale(folder: &Folder, inventory: &Inventory) -> Vec<String> {
    let stale = folder.pins.iter().filter_map(|(server, pins)| {
        let drift = Some(drift(pins, inventory.listing(server)?)).filter(|drift| !drift.is_empty())?;
        let tools = text::count(drift.len(), "tool");
        Some(format!(
            "`{server}` last listed {tools} otherwise than pinned. See how with `metamcp pin {server} --check`."
        ))
    });
    stale.collect()
}

/// `json` in the form that diffs well: keys sorted, one value a line, and every invisible character as an escape.
fn laid_out(json: Json<'_>) -> String {
    fn add(out: &mut String, json: Json<'_>, indent: usize) {
        let parts: Vec<_> = match json.kind() {
            Kind::Object => json.pairs().map(|(key, value)| (Some(key), value)).collect(),
            _ => json.items().map(|item| (None, item)).collect(),
        };
        if parts.is_empty() {
            return out.push_str(&text::printable(json.text()));
        }
        let (mut before, close) = if json.kind() == Kind::Object {
            ("{", "}")
        } else {
            ("[", "]")
        };
        for (key, value) in parts {
            out.extend([std::mem::replace(&mut before, ","), "\n", &"  ".repeat(indent + 1)]);
            out.extend(key.map(|key| text::printable(key.text()) + ": "));
            add(out, value, indent + 1);
        }
        out.extend(["\n", &"  ".repeat(indent), close]);
    }
    let mut out = String::new();
    add(&mut out, json.canonical().json.view(), 0);
    out + "\n"
}
