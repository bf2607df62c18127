//! `verify --policies`: holding a recorded policy, and each request under it, against the approved folders.

use std::collections::BTreeSet;

use crate::ledger::Record;
use crate::policy::{About, Folder, PolicySnapshot, builtin};
use crate::text::quoted;

/// The folder among `approved` that `snapshot` states, or why there is none.
pub fn find<'a>(approved: &'a [Folder], snapshot: &PolicySnapshot) -> Result<&'a Folder, String> {
    /// Each with whether it is a source: a policy that is stated as data is not in force.
    fn files(snapshot: &PolicySnapshot) -> BTreeSet<(bool, (&String, &String))> {
        snapshot.own_sources().map(|file| (true, file)).chain(snapshot.data.iter().map(|file| (false, file))).collect()
    }
    if snapshot.sources.contains_key(builtin::DEFAULT.0) {
        return Err("its policy is the built-in default, which is none of the approved folders; \
            `export-evidence --since` leaves out what came before the first folder"
            .to_owned());
    }
    if !builtin::are_released(&snapshot.sources) {
        return Err("its policy's built-in files are not those of a release that this verifier knows".to_owned());
    }
    let differing = |folder: &'a Folder| {
        let (theirs, ours) = (files(snapshot), files(&folder.snapshot));
        (folder, theirs.symmetric_difference(&ours).map(|(_, (name, _))| name.to_string()).collect::<BTreeSet<_>>())
    };
    match approved.iter().map(differing).min_by_key(|(_, names)| names.len()) {
        Some((folder, names)) if names.is_empty() => Ok(folder),
        nearest => Err(format!(
            "its policy is none of the approved folders; the nearest differs in {}",
            quoted(nearest.iter().flat_map(|(_, names)| names.iter().take(5)))
        )),
    }
}

/// Whether a request has the scopes, effects and pins that `folder` sets.
pub fn follows(folder: &Folder, about: &About, record: &Record<'_>) -> Result<(), &'static str> {
    let Some(tool) = &about.tool else { return Ok(()) };
    if tool.scopes != *folder.scopes(&tool.server) {
        return Err("its request has other scopes for the server than servers.json");
    }
    if folder.stated_effect(&tool.server, &tool.name).is_some_and(|stated| stated != tool.facts.effect) {
        return Err("its request has another effect for the tool than servers.json");
    }
    if tool.facts.pin != folder.pin(&tool.server, &tool.name, record.tool_digest.as_deref()) {
        return Err("its request's `pin` is not what the pin file and its `toolDigest` give");
    }
    Ok(())
}
