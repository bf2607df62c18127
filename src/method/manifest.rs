//! A manifest as it is written. The doc comments here are what an editor shows.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::core::json::JsonBuf;

/// A Method: a reviewed sequence of calls that runs as one.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "metamcp Method")]
pub struct Manifest {
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: ManifestKind,
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Deserialize, JsonSchema)]
enum ApiVersion {
    #[serde(rename = "metamcp.io/v1alpha1")]
    V1Alpha1,
}

#[derive(Deserialize, JsonSchema)]
enum ManifestKind {
    Method,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    #[schemars(regex(pattern = r"^[a-z][a-z0-9]*([._-][a-z0-9]+)*$"), length(max = 128))]
    pub name: String,
    #[schemars(length(min = 1, max = 128))]
    pub version: String,
    pub description: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Spec {
    pub effects: Effects,
    /// JSON Schema 2020-12, with no outside `$ref`.
    #[schemars(with = "Value")]
    pub input_schema: JsonBuf,
    #[schemars(with = "Option<Value>")]
    pub output_schema: Option<JsonBuf>,
    /// The deadline of the whole run. The default is 120000.
    #[schemars(range(min = 1, max = 600_000))]
    #[serde(default, deserialize_with = "crate::json::whole")]
    pub timeout_ms: Option<u64>,
    /// The default is 1 MiB.
    #[schemars(range(min = 1, max = 10_485_760))]
    #[serde(default, deserialize_with = "crate::json::whole")]
    pub max_output_bytes: Option<u64>,
    /// A template. The default is the last step's result.
    #[schemars(with = "Option<Value>")]
    pub output: Option<JsonBuf>,
    /// Run in order.
    #[schemars(length(min = 1, max = 64))]
    pub steps: Vec<StepManifest>,
}

/// `write` and `mixed` need `--allow-writes`. A `read` Method cannot use a tool that writes.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effects {
    Read,
    Write,
    Mixed,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "Step")]
pub struct StepManifest {
    #[schemars(regex(pattern = r"^[a-z][a-z0-9_-]*$"))]
    pub id: String,
    pub server: String,
    pub tool: String,
    /// A template, in which strings may hold `${input.a}` and `${steps.ID.json.x}`.
    #[schemars(with = "Option<Value>")]
    pub args: Option<JsonBuf>,
    /// Earlier steps.
    #[serde(default)]
    pub depends_on: Vec<String>,
    /// For each attempt. The default is the server's own.
    #[schemars(range(min = 1, max = 600_000))]
    #[serde(default, deserialize_with = "crate::json::whole")]
    pub timeout_ms: Option<u64>,
    pub idempotency: Option<Idempotency>,
    #[serde(default)]
    pub on_error: OnError,
    pub retry: Option<Retry>,
    pub poll: Option<Poll>,
}

/// `safe` says that calling twice does no harm. `retry` and `poll` need it.
#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Idempotency {
    Safe,
    Unsafe,
}

/// With `gap`, a failure is reported and the run goes on.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Fail,
    Gap,
}

/// Call again after a failure. A denial is never retried.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Retry {
    #[schemars(range(min = 2, max = 5))]
    #[serde(deserialize_with = "crate::json::whole")]
    pub max_attempts: u64,
    /// The wait before each new attempt. The default is 0.
    #[schemars(range(max = 30_000))]
    #[serde(default, deserialize_with = "crate::json::whole")]
    pub backoff_ms: Option<u64>,
}

/// Call again until the result has a value.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Poll {
    /// A path in the result, such as `structuredContent.status` or `json.status`.
    pub path: String,
    #[schemars(with = "Value")]
    pub equals: JsonBuf,
    #[schemars(range(min = 1, max = 100))]
    #[serde(deserialize_with = "crate::json::whole")]
    pub max_attempts: u64,
    /// The default is 1000.
    #[schemars(range(max = 30_000))]
    #[serde(default, deserialize_with = "crate::json::whole")]
    pub interval_ms: Option<u64>,
}

/// The JSON Schema of a manifest, for editors.
pub fn json_schema() -> schemars::Schema {
    schemars::schema_for!(Manifest)
}
