//! The reply of `mcp_discover`. A model pays for every byte of it, so each thing is told only as fully as is needed.

use std::borrow::Cow;

use serde::Serialize;

use super::VisibleServer;
use crate::gateway::Gateway;
use crate::gateway::surface::Object;
use crate::json::JsonBuf;
use crate::limits::KIB;
use crate::method::Method;
use crate::policy::{Effect, Policy};
use crate::text;
use crate::tool::Tool;

const BRIEF_BYTES: usize = 120;
const DESCRIPTION_BYTES: usize = 300;
const SCHEMA_BYTES: usize = 8 * KIB;

#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct Found<'a> {
    #[schemars(with = "Vec<Object>")]
    pub(super) servers: Vec<FoundServer<'a>>,
    #[schemars(with = "Vec<Object>")]
    pub(super) tools: Vec<FoundTool<'a>>,
    #[schemars(with = "Vec<Object>")]
    pub(super) methods: Vec<FoundMethod<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FoundServer<'a> {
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
pub(super) struct FoundTool<'a> {
    server: &'a str,
    tool: Cow<'a, str>,
    description: String,
    effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_schema: Option<JsonBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    confidence: Option<f32>,
    schema_source: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FoundMethod<'a> {
    name: &'a str,
    version: &'a str,
    description: String,
    effects: Effect,
    step_count: usize,
    input_schema: JsonBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<JsonBuf>,
}

/// How much is told of a tool.
#[derive(Clone, Copy)]
pub(super) enum Detail {
    /// In a list: the start of its description.
    Brief,
    /// As a hit: more of that, and its schema unless that is huge.
    Hit(f32),
    /// To someone who asked for it by name.
    Whole,
}

pub(super) struct Describer<'a> {
    pub gateway: &'a Gateway,
    pub policy: &'a Policy,
}

impl Describer<'_> {
    fn fit(&self, description: &str, max: usize) -> String {
        // Indentation and blank lines would use up a short description.
        let masked = self.gateway.masked_text(description);
        text::cut(&masked.split_whitespace().collect::<Vec<_>>().join(" "), max).into_owned()
    }

    pub fn server<'a>(&self, seen: &VisibleServer<'a>) -> FoundServer<'a> {
        FoundServer {
            name: &seen.server.name,
            description: self.fit(&seen.server.description, BRIEF_BYTES),
            state: seen.state,
            tool_count: seen.view.tools().count(),
            schema_source: seen.source(),
            transport: seen.server.transport(),
        }
    }

    pub fn tool<'a>(&self, seen: &VisibleServer<'a>, tool: &'a Tool, detail: Detail) -> FoundTool<'a> {
        let (description, schema) = (tool.description(), || Some(self.gateway.masked_schema(tool.input_schema())));
        let (description, input_schema, confidence) = match detail {
            Detail::Brief => (self.fit(&description, BRIEF_BYTES), None, None),
            Detail::Hit(confidence) => (
                self.fit(&description, DESCRIPTION_BYTES),
                schema().filter(|schema| schema.text().len() <= SCHEMA_BYTES),
                Some((confidence.min(1.0) * 100.0).ceil() / 100.0),
            ),
            Detail::Whole => (self.gateway.masked_text(description.trim()), schema(), Some(1.0)),
        };
        FoundTool {
            server: &seen.server.name,
            tool: self.gateway.settings.masker.name(&tool.name),
            description,
            effect: self.policy.facts(&seen.server.name, tool).effect,
            input_schema,
            confidence,
            schema_source: seen.source(),
        }
    }

    pub fn method<'a>(&self, method: &'a Method) -> FoundMethod<'a> {
        FoundMethod {
            name: &method.facts.name,
            version: &method.facts.version,
            description: self.fit(&method.description, 2 * DESCRIPTION_BYTES),
            effects: method.facts.effect,
            step_count: method.steps.len(),
            input_schema: self.gateway.masked_schema(method.input_schema.json.view()),
            output_schema: method.output_schema.as_ref().map(|schema| self.gateway.masked_schema(schema.json.view())),
        }
    }
}

impl FoundTool<'_> {
    /// Whether it is a hit that was not told in full.
    pub fn is_abridged(&self) -> bool {
        self.confidence.is_some() && (self.input_schema.is_none() || self.description.ends_with('…'))
    }
}
