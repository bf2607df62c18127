//! `verify --policies`: holding a recorded policy, and each request under it, against the approved folders.

use std::collections::BTreeSet;

use crate::core::policy::builtin;
use crate::core::policy::entities::RequestEntities;
use crate::core::policy::folder::PolicyFolder;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::Decision;
use crate::core::text::quoted;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Unapproved {
    #[error(
        "its policy is the built-in default, which is none of the approved folders; \
         `export-evidence --since TIME` leaves out what came before the first folder"
    )]
    BuiltinDefault,
    #[error("its policy's built-in files are not those of a release that this verifier knows")]
    UnknownBuiltins,
    #[error("its policy is none of the approved folders; the nearest differs in {}", quoted(.0))]
    OtherFiles(Vec<String>),
    #[error("its request has other scopes for the server than servers.json")]
    OtherScopes,
    #[error("its request has another effect for the tool than servers.json")]
    OtherEffect,
    #[error("its request's `pin` is not what the pin file and its `toolDigest` give")]
    OtherPin,
    #[error("its `protocolTool` is not what the `resources` and `prompts` of servers.json give")]
    OtherProtocolTool,
}

/// The folder among `approved` that has the files of `snapshot`.
pub fn find<'a>(approved: &'a [PolicyFolder], snapshot: &PolicySnapshot) -> Result<&'a PolicyFolder, Unapproved> {
    if snapshot.sources.contains_key(builtin::DEFAULT.0) {
        return Err(Unapproved::BuiltinDefault);
    }
    if !builtin::are_released(&snapshot.sources) {
        return Err(Unapproved::UnknownBuiltins);
    }
    let compared = approved
        .iter()
        .map(|folder| (folder, differing_files(snapshot, &folder.snapshot)));
    match compared.min_by_key(|(_, names)| names.len()) {
        Some((folder, names)) if names.is_empty() => Ok(folder),
        Some((_, names)) => Err(Unapproved::OtherFiles(names.into_iter().take(5).collect())),
        None => Err(Unapproved::OtherFiles(Vec::new())),
    }
}

/// Sources and data are compared apart, since a policy that is stated as data is not in force.
fn differing_files(one: &PolicySnapshot, other: &PolicySnapshot) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (one, other) in [(one, other), (other, one)] {
        let sources = one
            .own_sources()
            .filter(|(name, text)| other.sources.get(*name) != Some(text));
        names.extend(sources.map(|(name, _)| name.clone()));
        let data = one
            .data
            .iter()
            .filter(|(name, digest)| other.data.get(*name) != Some(digest));
        names.extend(data.map(|(name, _)| name.clone()));
    }
    names
}

/// Whether a request has the scopes, protocol tools, effects and pins that `folder` sets.
pub fn check_request(folder: &PolicyFolder, entities: &RequestEntities, decision: &Decision) -> Result<(), Unapproved> {
    let Some(tool) = entities.target.tool() else {
        return Ok(());
    };
    if tool.server_scopes != *folder.scopes(&tool.server) {
        return Err(Unapproved::OtherScopes);
    }
    if decision.protocol_tool != folder.protocol_tool(&tool.server, &tool.name).is_some() {
        return Err(Unapproved::OtherProtocolTool);
    }
    if folder
        .stated_effect(&tool.server, &tool.name)
        .is_some_and(|stated| stated != tool.facts.effect)
    {
        return Err(Unapproved::OtherEffect);
    }
    if tool.facts.pin != folder.pin(&tool.server, &tool.name, decision.tool_digest.as_ref()) {
        return Err(Unapproved::OtherPin);
    }
    Ok(())
}
