//! The pack for a coding agent, made to fit one workspace.

use std::collections::BTreeSet;
use std::path::Path;

use super::cedar;
use crate::config::Places;
use crate::core::error::{Error, Result};
use crate::core::json::JsonBuf;
use crate::core::policy::folder::SERVERS_FILE;

macro_rules! pack_files {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../policies/packs/coding-agent/", $name)))),+] };
}

const FILES: [(&str, &str); 11] = pack_files!(
    "README.md",
    "args.cedarschema",
    "files.cedar",
    "git.cedar",
    "limits.cedar",
    "pack.test.json",
    "protected.cedar",
    "secrets.cedar",
    "servers.json",
    "tallies.toml",
    "web.cedar"
);
/// What stands for the workspace in those files, always at the start of a string.
const WORKSPACE: &str = "\"/WORKSPACE";
/// The gateway's files that the pack protects by name.
const USUAL_NAMES: [&str; 2] = [".metamcp", ".mcp.json"];

/// Each file's name and text. The workspace is the folder in which the config's servers run.
pub fn coding_agent(places: &Places) -> Result<Vec<(&'static str, String)>> {
    let unusable = || {
        Error::new(format!("{} cannot be a workspace", places.home.display())).help("run this in a project's folder")
    };
    let home = places
        .home
        .canonicalize()
        .map_err(|cause| Error::io("find", &places.home, &cause))?;
    let workspace = home.to_str().filter(|_| home.parent().is_some()).ok_or_else(unusable)?;
    let left_open = |literal: String| literal.strip_suffix('"').unwrap_or_default().to_owned();
    let mut files = Vec::from(FILES.map(|(name, text)| {
        let fitted = if name == SERVERS_FILE {
            text.replace(WORKSPACE, &left_open(JsonBuf::of(&workspace).into_text()))
        } else {
            let as_pattern = format!("like {}", left_open(cedar::pattern(&[workspace])));
            let parts = text
                .split("like \"/WORKSPACE")
                .map(|part| part.replace(WORKSPACE, &left_open(cedar::string(workspace))));
            parts.collect::<Vec<_>>().join(&as_pattern)
        };
        (name, fitted)
    }));
    files.extend(protect_own_files(places, workspace).map(|policy| ("gateway.cedar", policy)));
    Ok(files)
}

/// A `forbid` for the gateway's files that lie in the workspace under other names than the usual ones.
fn protect_own_files(places: &Places, workspace: &str) -> Option<String> {
    let own: [&Path; 4] = [
        &places.config.path,
        &places.state,
        &places.methods.path,
        &places.policies.path,
    ];
    let top_names = own
        .into_iter()
        .chain(places.ledger.file())
        .filter_map(|path| path.strip_prefix(&places.home).ok()?.iter().next()?.to_str());
    let names: BTreeSet<_> = top_names.filter(|name| !USUAL_NAMES.contains(name)).collect();
    let set = names
        .iter()
        .map(|name| cedar::string(name))
        .reduce(|all, next| format!("{all}, {next}"))?;
    let patterns = names.iter().flat_map(|name| {
        let path = format!("{workspace}/{name}");
        [
            cedar::pattern(&[&path]),
            cedar::pattern(&[&format!("{path}/"), ""]),
            cedar::pattern(&[&format!("{path}."), ""]),
        ]
    });
    let patterns: Vec<_> = patterns
        .map(|pattern| format!("context.args.path like {pattern}"))
        .collect();
    Some(format!(
        r#"@id("gateway-files")
@reason("The gateway's own files are neither read nor written.")
forbid (principal, action == Action::"call", resource in Server::"filesystem")
when {{
  context.args has path && (
    {}
  ) ||
  context.args has paths && context.args.paths.names.containsAny([{set}]) ||
  context.args has source && context.args.source.names.containsAny([{set}]) ||
  context.args has destination && context.args.destination.names.containsAny([{set}])
}};
"#,
        patterns.join(" ||\n    ")
    ))
}
