//! `mcp_discover`: search over what is known. It starts nothing, unless it is asked to refresh one server.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use super::state::State;
use super::surface::{DiscoverInput, Sought};
use super::visible::View;
use super::{Caller, Door, Gateway, Reply};
use crate::catalog::search::{self, Document, Index};
use crate::children::Terms;
use crate::config::Server;
use crate::json::Json;
use crate::ledger::{Attempt, Ending, Receipt, Status};
use crate::method::Method;
use crate::policy::Effect;
use crate::refusal::{Code, Refusal};
use crate::text;
use crate::tool::Tool;

const DEFAULT_LIMIT: usize = 5;
const DESCRIPTION_BYTES: usize = 400;
const BRIEF_BYTES: usize = 120;
/// How long a running child gets to list tools that it says have changed.
const CATCH_UP: Duration = Duration::from_secs(1);

#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct Found<'a> {
    #[schemars(with = "Vec<super::surface::Object>")]
    servers: Vec<FoundServer<'a>>,
    #[schemars(with = "Vec<super::surface::Object>")]
    tools: Vec<FoundTool<'a>>,
    #[schemars(with = "Vec<super::surface::Object>")]
    methods: Vec<FoundMethod<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FoundServer<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "String::is_empty")]
    description: String,
    state: &'static str,
    tool_count: usize,
    schema_source: &'static str,
    transport: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FoundTool<'a> {
    server: &'a str,
    tool: &'a str,
    description: String,
    effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_schema: Option<Json<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    confidence: Option<f32>,
    schema_source: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FoundMethod<'a> {
    name: &'a str,
    version: &'a str,
    description: String,
    effects: Effect,
    step_count: usize,
    input_schema: Json<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<Json<'a>>,
}

/// A server that the caller may use.
struct Seen<'a> {
    server: &'a Server,
    view: View,
    state: &'static str,
}

impl Gateway {
    pub(super) async fn discover(&self, arguments: Json<'_>, caller: &Caller) -> Reply {
        let input: DiscoverInput = match Door::Discover.read(arguments) {
            Ok(input) => input,
            Err(refusal) => return self.refusal(refusal, None),
        };
        let receipt = match input.refresh {
            Some(true) => match self.refresh(input.server.as_deref(), caller).await {
                Ok(receipt) => Some(receipt),
                Err(reply) => return *reply,
            },
            _ => None,
        };
        self.children.catch_up(&Terms::new(CATCH_UP, &caller.cancel)).await;

        let state = self.state();
        if let Some(name) = input.server.as_ref().filter(|name| !state.servers.active.contains_key(*name)) {
            return self.refusal(self.unknown_server(&state, caller, name), None);
        }
        let is_asked = |name: &String| input.server.as_ref().is_none_or(|asked| asked == name);
        let asked = state.servers.active.values().filter(|server| is_asked(&server.name));
        let seen = asked.map(|server| Seen {
            server,
            view: self.view(&state, &caller.asker, server),
            state: self.children.state(&server.name),
        });
        let seen: Vec<_> = seen.filter(|seen| seen.view.usable).collect();
        let mut methods = self.runnable(&caller.asker);
        methods.retain(|method| method.steps.iter().any(|step| is_asked(&step.server)));
        self.report(&find(&state, &input, &seen, &methods), None, receipt)
    }

    /// Starts one server and lists its tools, on the record.
    async fn refresh(&self, server: Option<&str>, caller: &Caller) -> Result<Receipt, Box<Reply>> {
        let attempt = Attempt { server, ..caller.attempt(Door::Discover) };
        let server = match self.may_refresh(server, caller) {
            Ok(server) => server,
            Err(refusal) => return Err(self.refuse(attempt, refusal.into()).await.into()),
        };
        let receipt =
            self.ledger.record_start(attempt, None).await.map_err(|unrecorded| self.refusal(unrecorded, None))?;
        let (started, terms) = (Instant::now(), self.terms(caller, server, None, None));
        let listed = async { self.children.lease(server, &terms).await?.tools(Some(started), &terms).await }.await;
        let (status, error) = if listed.is_ok() {
            (Status::Ok, None)
        } else {
            (Status::Failed, Some("the server did not list its tools"))
        };
        self.ledger.record_outcome(&receipt, Ending { status, duration: started.elapsed(), result: None, error }).await;
        match listed {
            Ok(_) => Ok(receipt),
            Err(refusal) => Err(self.refusal(refusal, Some(receipt)).into()),
        }
    }

    fn may_refresh<'a>(&self, name: Option<&'a str>, caller: &Caller) -> Result<&'a str, Refusal> {
        let (state, asker) = (self.state(), &caller.asker);
        let name = name.ok_or_else(|| {
            Refusal::invalid("`refresh` starts one server, so name it in `server`. Nothing was started.")
        })?;
        let server = state.servers.active.get(name).ok_or_else(|| self.unknown_server(&state, caller, name))?;
        let through = |method: &Arc<Method>| {
            let uses_it = method.steps.iter().any(|step| step.server == name);
            uses_it
                && state.policy.may_run(asker, &method.facts)
                && state.policy.may_use(asker, name, Some(&method.facts))
        };
        if self.view(&state, asker, server).usable || state.methods().any(through) {
            return Ok(name);
        }
        let message = format!(
            "Policy lets `{}` call nothing on `{name}`, so it was not started. A reviewer can change that.",
            asker.principal.name
        );
        Err(Refusal::new(Code::Denied, message))
    }
}

fn find<'a>(state: &State, input: &DiscoverInput, seen: &'a [Seen<'a>], methods: &'a [Arc<Method>]) -> Found<'a> {
    let query = input.query.as_deref().map(str::trim).filter(|query| !query.is_empty());
    let wants = |kind| input.kind.is_none_or(|wanted| wanted == kind || wanted == Sought::All);
    let limit = input.limit.map(std::num::NonZero::get);
    let mut found = Found::default();
    match query {
        Some(query) => {
            let limit = limit.unwrap_or(DEFAULT_LIMIT);
            let listed: Vec<_> =
                seen.iter().filter_map(|seen| Some((seen, seen.view.known.as_ref()?.index()))).collect();
            let hits = search::rank(query, &listed.iter().map(|(_, index)| *index).collect::<Vec<_>>());
            let hits = hits.iter().filter_map(|hit| {
                let (seen, _) = listed.get(hit.index)?;
                Some(seen.tool(state, seen.view.tool(hit.document)?, Some(hit.confidence)))
            });
            found.tools = hits.take(limit).collect();
            let documents = methods.iter().map(|method| {
                Document::new(&method.facts.name, "", &method.description, method.input_schema.json.view())
            });
            found.methods = best(query, documents, methods).take(limit).map(|method| describe(method)).collect();
            let documents = seen
                .iter()
                .map(|seen| Document::new(&seen.server.name, "", &seen.server.description, Json::EMPTY_OBJECT));
            let named: Vec<_> = best(query, documents, seen).take(limit).map(|seen| &seen.server.name).collect();
            let matters = |seen: &&Seen<'_>| {
                named.contains(&&seen.server.name) || found.tools.iter().any(|tool| tool.server == seen.server.name)
            };
            found.servers = seen.iter().filter(matters).map(Seen::server).collect();
        }
        None => {
            let listed = seen.iter().filter(|_| input.server.is_some() || input.kind == Some(Sought::Tool));
            let tools = listed.flat_map(|seen| seen.view.tools().map(|tool| seen.tool(state, tool, None)));
            found.tools =
                tools.take(limit.unwrap_or(if input.server.is_some() { usize::MAX } else { DEFAULT_LIMIT })).collect();
            found.methods = methods.iter().map(|method| describe(method)).collect();
            found.servers = seen.iter().map(Seen::server).collect();
        }
    }
    found.servers.retain(|_| wants(Sought::Server));
    found.tools.retain(|_| wants(Sought::Tool));
    found.methods.retain(|_| wants(Sought::Method));

    let unlisted: Vec<_> =
        seen.iter().filter(|seen| seen.view.known.is_none()).map(|seen| seen.server.name.as_str()).collect();
    if let Some(first) = unlisted.first() {
        let names = unlisted.join(", ");
        found.notes.push(format!(r#"Never listed, so not searched: {names}. To list one, call mcp_discover with {{"server": "{first}", "refresh": true}}."#));
    }
    found
}

/// The `items` whose `documents` match `query`, best first.
fn best<'a, T>(query: &str, documents: impl Iterator<Item = Document>, items: &'a [T]) -> impl Iterator<Item = &'a T> {
    search::rank(query, &[&Index::new(documents)]).into_iter().filter_map(|hit| items.get(hit.document))
}

impl<'a> Seen<'a> {
    fn source(&self) -> &'static str {
        match (&self.view.known, self.state) {
            (None, _) => "unknown",
            (_, "idle" | "active") => "live",
            _ => "cache",
        }
    }

    fn server(&self) -> FoundServer<'a> {
        FoundServer {
            name: &self.server.name,
            description: text::cut(&self.server.description, BRIEF_BYTES).into_owned(),
            state: self.state,
            tool_count: self.view.tools().count(),
            schema_source: self.source(),
            transport: self.server.transport(),
        }
    }

    /// A search hit has a confidence and its schema. Any other tool is told briefly.
    fn tool(&self, state: &State, tool: &'a Tool, confidence: Option<f32>) -> FoundTool<'a> {
        FoundTool {
            server: &self.server.name,
            tool: &tool.name,
            description: text::cut(tool.description().trim(), confidence.map_or(BRIEF_BYTES, |_| DESCRIPTION_BYTES))
                .into_owned(),
            effect: state.policy.facts(&self.server.name, tool).effect,
            input_schema: confidence.map(|_| tool.input_schema()),
            confidence: confidence.map(|confidence| (confidence * 100.0).ceil() / 100.0),
            schema_source: self.source(),
        }
    }
}

fn describe(method: &Method) -> FoundMethod<'_> {
    FoundMethod {
        name: &method.facts.name,
        version: &method.facts.version,
        description: text::cut(&method.description, DESCRIPTION_BYTES).into_owned(),
        effects: method.facts.effect,
        step_count: method.steps.len(),
        input_schema: method.input_schema.json.view(),
        output_schema: method.output_schema.as_ref().map(|schema| schema.json.view()),
    }
}
