//! `mcp_discover`: search over what is known. It starts nothing, unless it is asked to refresh one server.

mod budget;
mod describe;
mod found;
mod notes;

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use self::describe::{Describer, Detail, VisibleServer};
use self::found::FoundMethod;
use super::Gateway;
use super::caller::Caller;
use super::input::read_input;
use super::reply::Reply;
use super::surface::{DiscoverInput, ResultKind};
use crate::catalog::search::{self, Document, Hit, Index};
use crate::children::CallOptions;
use crate::core::json::Json;
use crate::core::limits::KIB;
use crate::core::policy::entities::Effect;
use crate::core::record::GatewayTool;
use crate::core::text;
use crate::method::Method;
use crate::policy::Requester;
use crate::refusal::{Code, Delivery, Refusal};
use crate::tool::Tool;

pub use self::found::Found;

const DEFAULT_LIMIT: usize = 5;
const QUERY_BYTES: usize = 4 * KIB;
/// How long a running child gets to list tools that it says have changed.
const CATCH_UP: Duration = Duration::from_secs(1);

/// One request, and all that its caller may be shown.
struct Discovery<'a> {
    gateway: &'a Gateway,
    describer: Describer<'a>,
    input: &'a DiscoverInput,
    seen: Vec<VisibleServer<'a>>,
    /// The servers on which the caller can call nothing. Only a guard's part in that is told.
    unusable: Vec<VisibleServer<'a>>,
    methods: Vec<Arc<Method>>,
    /// The Methods that the caller could run with `--allow-writes`, and cannot without.
    writing_methods: Vec<Arc<Method>>,
}

impl Gateway {
    pub(super) async fn discover(self: &Arc<Self>, arguments: Json<'_>, caller: &Caller) -> Reply {
        let input = match read(arguments) {
            Ok(input) => input,
            Err(refusal) => return self.refusal_reply(refusal, None),
        };
        let decision = match input.refresh {
            Some(true) => match self.refresh(input.server.as_deref(), caller).await {
                Ok(decision) => Some(decision),
                Err(reply) => return *reply,
            },
            _ => None,
        };
        let options = CallOptions {
            token: caller.token.as_ref(),
            ..CallOptions::new(CATCH_UP, &caller.cancel)
        };
        self.children.catch_up(caller.principal(), &options).await;

        let state = self.state();
        if let Some(name) = input
            .server
            .as_ref()
            .filter(|name| !state.servers.active.contains_key(*name))
        {
            return self.refusal_reply(self.unknown_server(caller, name).await, None);
        }
        let is_asked = |name: &String| input.server.as_ref().is_none_or(|asked| asked == name);
        let asked = state.servers.active.values().filter(|server| is_asked(&server.name));
        let seen = asked.map(|server| VisibleServer {
            server,
            view: self.view(&state, &caller.requester, server),
            state: self.children.state(&server.name, Some(caller.principal())),
        });
        let (seen, unusable) = seen.partition(|seen| seen.view.usable);
        let methods_for = |requester: &Requester| {
            let mut methods = self.runnable(&state, requester);
            methods.retain(|method| method.steps.iter().any(|step| is_asked(&step.server)));
            methods
        };
        let methods = methods_for(&caller.requester);
        let mut writing_methods = Vec::new();
        if !caller.requester.allow_writes && state.methods().any(|method| method.facts.effect != Effect::Read) {
            writing_methods = methods_for(&caller.requester.with_writes());
            writing_methods.retain(|method| method.facts.effect != Effect::Read);
        }

        let describer = Describer {
            gateway: self,
            policy: &state.policy,
            is_about_one_server: input.server.is_some(),
        };
        let discovery = Discovery {
            gateway: self,
            describer,
            input: &input,
            seen,
            unusable,
            methods,
            writing_methods,
        };
        self.own_reply(&discovery.find(caller).await, None, decision)
    }
}

fn read(arguments: Json<'_>) -> Result<DiscoverInput, Refusal> {
    let input: DiscoverInput = read_input(GatewayTool::Discover, arguments)?;
    // Some models fill in every argument, with an empty string for those that they do not mean.
    let query = input
        .query
        .map(|query| query.trim().to_owned())
        .filter(|query| !query.is_empty());
    if query.as_ref().is_some_and(|query| query.len() > QUERY_BYTES) {
        let message = format!(
            "`query` is over the limit of {} KiB. Say what you want in a few words.",
            QUERY_BYTES / KIB
        );
        return Err(Refusal::new(Code::TooLarge, Delivery::NotACall, message));
    }
    Ok(DiscoverInput {
        query,
        server: input.server.filter(|server| !server.is_empty()),
        ..input
    })
}

impl Discovery<'_> {
    fn wants(&self, kind: ResultKind) -> bool {
        self.input
            .kind
            .is_none_or(|wanted| wanted == kind || wanted == ResultKind::All)
    }

    fn limit(&self, default: usize) -> usize {
        self.input.limit.map_or(default, NonZero::get)
    }

    async fn find(&self, caller: &Caller) -> Found<'_> {
        let mut found = match &self.input.query {
            Some(query) => self.search(query, caller).await,
            None => self.list(),
        };
        found.servers.retain(|_| self.wants(ResultKind::Server));
        found.tools.retain(|_| self.wants(ResultKind::Tool));
        found.methods.retain(|_| self.wants(ResultKind::Method));

        if found.tools.iter().any(|tool| tool.is_abridged) {
            found
                .notes
                .push("For a tool's whole description and schema, search for SERVER/TOOL.".to_owned());
        }
        found.notes.extend(self.notes(caller.audience));
        if self.input.query.is_some() {
            found.fit(self.limit(DEFAULT_LIMIT));
        }
        found
    }

    /// With no query: the servers and Methods; all the tools of one server; or, if asked for, a few tools of all.
    fn list(&self) -> Found<'_> {
        let one_server = self.input.server.is_some();
        let mut found = Found {
            servers: self.seen.iter().map(|seen| self.describer.server(seen)).collect(),
            methods: self
                .methods
                .iter()
                .map(|method| self.describer.method(method))
                .collect(),
            ..Found::default()
        };
        if self.wants(ResultKind::Tool) && (one_server || self.input.kind == Some(ResultKind::Tool)) {
            let mut tools = self
                .seen
                .iter()
                .flat_map(|seen| seen.view.tools().map(move |tool| (seen, tool)));
            let first = tools
                .by_ref()
                .take(self.limit(if one_server { usize::MAX } else { DEFAULT_LIMIT }));
            found.tools = first
                .map(|(seen, tool)| self.describer.tool(seen, tool, Detail::Brief))
                .collect();
            if let more @ 1.. = tools.count() {
                found.notes.push(format!(
                    "Not listed: {}. Give a query, or a higher `limit`.",
                    text::count(more, "more tool")
                ));
            }
        }
        found
    }

    async fn search<'a>(&'a self, query: &str, caller: &Caller) -> Found<'a> {
        let limit = self.limit(DEFAULT_LIMIT);
        let mut found = Found::default();
        let hits = match self.input.kind {
            Some(ResultKind::Method) => Vec::new(),
            _ => self.search_tools(query, caller, &mut found.notes).await,
        };
        found.tools = (hits.iter().enumerate())
            .map(|(rank, (seen, tool, hit))| {
                let detail = if rank == 0 && hit.is_exact() {
                    Detail::Whole
                } else {
                    Detail::Hit(hit.confidence)
                };
                self.describer.tool(seen, tool, detail)
            })
            .collect();

        let methods = best(query, &self.methods, limit, method_document);
        let describe = |method: &'a Arc<Method>| FoundMethod {
            is_named: method.facts.name.eq_ignore_ascii_case(query),
            ..self.describer.method(method)
        };
        found.methods = methods.into_iter().map(describe).collect();

        let mut servers = best(query, &self.seen, limit, |seen| {
            Document::new(&seen.server.name, "", &seen.server.description, Json::EMPTY_OBJECT)
        });
        for (seen, ..) in &hits {
            if !servers.iter().any(|listed| std::ptr::eq(*listed, *seen)) {
                servers.push(seen);
            }
        }
        if let Some((best, ..)) = hits.first().filter(|_| self.input.server.is_none()) {
            found.notes.extend(self.has_instructions(best, caller.audience));
        }
        found.servers = servers.into_iter().map(|seen| self.describer.server(seen)).collect();
        found
    }

    /// The best tools, by keywords and, if there is a model or a service that works, by meaning.
    async fn search_tools(
        &self,
        query: &str,
        caller: &Caller,
        notes: &mut Vec<String>,
    ) -> Vec<(&VisibleServer<'_>, &Tool, Hit)> {
        let (servers, listings): (Vec<_>, Vec<_>) = self
            .seen
            .iter()
            .filter_map(|seen| Some((seen, seen.view.known.as_ref()?)))
            .unzip();
        let tool = |index: usize, document| {
            servers
                .get(index)
                .and_then(|&seen| Some((seen, seen.view.tool(document)?)))
        };
        let is_shown = |index, document| tool(index, document).is_some();
        let indexes: Vec<_> = listings.iter().map(|known| known.index()).collect();
        let mut hits = search::matches(query, &indexes, is_shown);
        if let Some(semantic) = self.gateway.catalog.semantic() {
            let masker = &self.gateway.settings.masker;
            let mixed = async { semantic?.search(query, &hits, &listings, is_shown, masker).await };
            match caller.cancel.run_until_cancelled(mixed).await {
                Some(Ok(mixed)) => hits = mixed,
                Some(Err(error)) => notes.push(
                    self.gateway
                        .masked_text(&format!("Searched by keywords only, and not by meaning: {error}.")),
                ),
                None => {}
            }
        }
        let hits = search::best(hits, self.limit(DEFAULT_LIMIT)).into_iter();
        hits.filter_map(|hit| tool(hit.index, hit.document).map(|(seen, tool)| (seen, tool, hit)))
            .collect()
    }
}

fn method_document(method: &Arc<Method>) -> Document {
    Document::new(
        &method.facts.name,
        "",
        &method.description,
        method.input_schema.json.view(),
    )
}

/// The `most` best of a few `items`, by keywords.
fn best<'a, T>(query: &str, items: &'a [T], most: usize, document: impl Fn(&T) -> Document) -> Vec<&'a T> {
    let hits = search::matches(query, &[&Index::new(items.iter().map(document))], |_, _| true);
    search::best(hits, most)
        .iter()
        .filter_map(|hit| items.get(hit.document))
        .collect()
}
