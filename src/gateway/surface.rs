//! All that the model sees before it calls anything: three tools and the instructions, the same for every config.
//!
//! The doc comments on the input types' fields are sent to the model, so each word is paid for in context.

use std::num::NonZero;

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, ReplaceBoolSchemas};
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::discover::Found;
use crate::core::json::Json;
use crate::core::record::GatewayTool;
use crate::method::Report;
use crate::refusal::Refusal;

pub const INSTRUCTIONS: &str = "A gateway to many MCP servers. Search with mcp_discover, then pass the server, tool and arguments \
that it gives to mcp_call. If a Method fits the task, prefer mcp_run. Policy decides every call and a ledger records it. Try a denied call \
again only if the denial says that other arguments may help, and those still do what the user asked. Otherwise tell the user why, \
and do not look for a way round. After `unavailable` a retry is safe. After `outcome_unknown` the call may \
have taken effect, so check before you repeat it.";

/// Any JSON object, in a schema.
pub type Object = Map<String, Value>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiscoverInput {
    /// What you want to do, in a few words
    pub query: Option<String>,
    pub kind: Option<ResultKind>,
    /// Only this server; with no query, its tools and instructions
    pub server: Option<String>,
    /// Start `server` and list its tools anew
    pub refresh: Option<bool>,
    /// Default 5
    #[serde(default, deserialize_with = "crate::json::whole")]
    pub limit: Option<NonZero<usize>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ResultKind {
    All,
    Server,
    Tool,
    Method,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CallInput<'a> {
    pub server: String,
    pub tool: String,
    /// The tool's arguments, as its inputSchema gives them
    #[serde(borrow)]
    #[schemars(with = "Option<Object>")]
    pub args: Option<Json<'a>>,
    #[schemars(range(min = 1, max = 600_000))]
    #[serde(default, deserialize_with = "crate::json::whole")]
    pub timeout_ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunInput<'a> {
    pub method: String,
    /// As the Method's inputSchema gives it
    #[serde(borrow)]
    #[schemars(with = "Option<Object>")]
    pub input: Option<Json<'a>>,
}

impl GatewayTool {
    pub const ALL: [Self; 3] = [Self::Discover, Self::Call, Self::Run];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    /// The tool, as `tools/list` gives it.
    pub fn definition(self) -> Value {
        match self {
            Self::Discover => json!({
                "name": self.name(),
                "description": "Search the tools and Methods of all servers, best first, with their input schemas. With no query, list the servers and Methods.",
                "inputSchema": schema::<DiscoverInput>(),
                "outputSchema": output_schema::<Found<'_>>(),
                "annotations": {"readOnlyHint": true},
            }),
            Self::Call => json!({
                "name": self.name(),
                "description": "Call a tool that mcp_discover found, and get its result. The server starts on demand.",
                "inputSchema": schema::<CallInput<'_>>(),
            }),
            Self::Run => json!({
                "name": self.name(),
                "description": "Run a Method: a reviewed sequence of calls. The trace says what ran, even after a failure.",
                "inputSchema": schema::<RunInput<'_>>(),
                "outputSchema": output_schema::<Report>(),
            }),
        }
    }
}

/// Inline, and with only the keywords that every client understands.
fn schema<T: JsonSchema>() -> Value {
    let plain = |schema: &mut Schema| {
        for key in ["title", "format", "default"] {
            schema.remove(key);
        }
        if let Some(Value::Array(options)) = schema.get_mut("enum") {
            options.retain(|option| !option.is_null());
        }
        if let Some(first) = schema.get("type").and_then(|types| types.get(0)).cloned() {
            schema.insert("type".to_owned(), first);
        }
    };
    let mut replace_bools = ReplaceBoolSchemas::default();
    replace_bools.skip_additional_properties = true;
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings
        .with_transform(replace_bools)
        .with_transform(RecursiveTransform(plain))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Nothing is required, and `error` is there, so that a refusal fits too.
fn output_schema<T: JsonSchema>() -> Value {
    let mut properties = schema::<T>()
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .map(std::mem::take)
        .unwrap_or_default();
    properties.insert("error".to_owned(), schema::<Refusal>());
    json!({"type": "object", "properties": properties})
}
