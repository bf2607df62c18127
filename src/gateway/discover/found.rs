//! The reply of `mcp_discover`.

use std::borrow::Cow;

use serde::Serialize;

use crate::config::ServerTransport;
use crate::core::json::JsonBuf;
use crate::core::policy::entities::Effect;

#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct Found<'a> {
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    pub(super) servers: Vec<FoundServer<'a>>,
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    pub(super) tools: Vec<FoundTool<'a>>,
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    pub(super) methods: Vec<FoundMethod<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FoundServer<'a> {
    pub(super) name: &'a str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) description: String,
    pub(super) state: &'static str,
    pub(super) tool_count: usize,
    pub(super) schema_source: &'static str,
    pub(super) transport: ServerTransport,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) instructions: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FoundTool<'a> {
    pub(super) server: &'a str,
    pub(super) tool: Cow<'a, str>,
    pub(super) description: String,
    pub(super) effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) input_schema: Option<JsonBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) confidence: Option<f32>,
    pub(super) schema_source: &'static str,
    /// Whether it is a hit whose description or schema is not given in full.
    #[serde(skip)]
    pub(super) is_abridged: bool,
    /// Whether the query is its name.
    #[serde(skip)]
    pub(super) is_named: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FoundMethod<'a> {
    pub(super) name: &'a str,
    pub(super) version: &'a str,
    pub(super) description: String,
    pub(super) effects: Effect,
    pub(super) step_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) input_schema: Option<JsonBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) output_schema: Option<JsonBuf>,
    /// Whether the query is its name.
    #[serde(skip)]
    pub(super) is_named: bool,
}
