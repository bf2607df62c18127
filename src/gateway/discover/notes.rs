//! Why a discovery may lack what its caller wants, and the remedy.
//!
//! A note may say that a guard hides tools, since the user can lift that. Nothing is said of what a reviewer's policy
//! hides, and no hidden tool is named.

use std::collections::BTreeSet;

use super::describe::VisibleServer;
use super::{DEFAULT_LIMIT, Discovery, best, method_document};
use crate::catalog::search;
use crate::children::{self, ServerState};
use crate::core::text;
use crate::gateway::surface::ResultKind;
use crate::policy::Visibility;
use crate::refusal::Audience;

const NAMED_SERVERS: usize = 50;

impl Discovery<'_> {
    pub(super) fn notes(&self, audience: Audience) -> Vec<String> {
        let mut notes = Vec::from_iter(self.never_listed(audience));
        for VisibleServer { server, .. } in self.seen.iter().filter(|seen| seen.state == ServerState::Unavailable) {
            let why = children::why_unavailable(server)
                .map(|why| format!("`{}` is unavailable until its entry is corrected: {why}.", server.name));
            notes.extend(why.map(|why| self.gateway.masked_text(&why)));
        }
        notes.extend(self.needs_allow_writes());
        for seen in self.all_servers().filter(|_| self.wants(ResultKind::Tool)) {
            let name = &seen.server.name;
            let changed = seen.view.count(Visibility::ChangedSincePinned);
            if changed > 0 {
                notes.push(format!(
                    "The guard `guard-pins` hides {} of `{name}`, new or changed since it was pinned. A reviewer can see how with `metamcp pin {name} --check`.",
                    text::count(changed, "tool")
                ));
            }
        }
        notes
    }

    /// They are too long for every search, so the model is only told where they are.
    pub(super) fn has_instructions(&self, seen: &VisibleServer<'_>, audience: Audience) -> Option<String> {
        self.describer.instructions(seen)?;
        let name = &seen.server.name;
        let remedy = match audience {
            Audience::Model => format!(r#"call mcp_discover with {{"server": "{name}", "kind": "server"}}"#),
            Audience::Shell => format!("run `metamcp discover --server {name}`"),
        };
        Some(format!(
            "`{name}` has instructions for its use. To read them, {remedy}."
        ))
    }

    fn all_servers(&self) -> impl Iterator<Item = &VisibleServer<'_>> {
        self.seen.iter().chain(&self.unusable)
    }

    fn never_listed(&self, audience: Audience) -> Option<String> {
        let unlisted = self
            .seen
            .iter()
            .filter(|seen| seen.view.known.is_none() && seen.state != ServerState::Unavailable);
        let unlisted: Vec<_> = unlisted.map(|seen| seen.server.name.as_str()).collect();
        let first = unlisted.first()?;
        let remedy = match audience {
            Audience::Model => format!(r#"call mcp_discover with {{"server": "{first}", "refresh": true}}"#),
            Audience::Shell => "run `metamcp refresh SERVER`".to_owned(),
        };
        let mut names = Vec::from_iter(unlisted.iter().copied().take(NAMED_SERVERS)).join(", ");
        if let more @ 1.. = unlisted.len().saturating_sub(NAMED_SERVERS) {
            names += &format!(" and {more} more");
        }
        Some(format!(
            "Never listed, so not searched: {names}. To list one, {remedy}."
        ))
    }

    fn needs_allow_writes(&self) -> Option<String> {
        let servers = if self.wants(ResultKind::Tool) {
            self.servers_with_hidden_writes()
        } else {
            BTreeSet::new()
        };
        let has_method = self.wants(ResultKind::Method)
            && match &self.input.query {
                Some(query) => !best(query, &self.writing_methods, 1, method_document).is_empty(),
                None => !self.writing_methods.is_empty(),
            };
        let tools = (!servers.is_empty()).then(|| format!("tools of {}", text::quoted(servers)));
        let hidden: Vec<_> = tools
            .into_iter()
            .chain(has_method.then(|| "Methods".to_owned()))
            .collect();
        (!hidden.is_empty()).then(|| {
            let hidden = hidden.join(" and ");
            format!("The guard `guard-writes` hides {hidden} that write. The user can start the gateway with --allow-writes.")
        })
    }

    /// The servers that would have had a tool in this reply, but for the guard on writes.
    fn servers_with_hidden_writes(&self) -> BTreeSet<&str> {
        let has_some = |seen: &VisibleServer<'_>| seen.view.count(Visibility::NeedsAllowWrites) > 0;
        let with_some = self
            .all_servers()
            .filter(|seen| has_some(seen))
            .map(|seen| seen.server.name.as_str());
        let with_some: BTreeSet<_> = with_some.collect();
        let Some(query) = self.input.query.as_ref().filter(|_| !with_some.is_empty()) else {
            let lists_tools = self.input.server.is_some() || self.input.kind == Some(ResultKind::Tool);
            return if lists_tools { with_some } else { BTreeSet::new() };
        };
        let (servers, indexes): (Vec<_>, Vec<_>) = self
            .all_servers()
            .filter_map(|seen| Some((seen, seen.view.known.as_ref()?.index())))
            .unzip();
        let visibility = |index: usize, document| servers.get(index).map(|seen| seen.view.visibility(document));
        let would_be_shown = |index, document| {
            matches!(
                visibility(index, document),
                Some(Visibility::Shown | Visibility::NeedsAllowWrites)
            )
        };
        let mut hits = search::best(
            search::matches(query, &indexes, would_be_shown),
            self.limit(DEFAULT_LIMIT),
        );
        hits.retain(|hit| visibility(hit.index, hit.document) == Some(Visibility::NeedsAllowWrites));
        hits.iter()
            .filter_map(|hit| servers.get(hit.index))
            .map(|seen| seen.server.name.as_str())
            .collect()
    }
}
