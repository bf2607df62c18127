//! `discover`, `call` and `run`: the three tools, from a shell.

use serde_json::json;

use super::flags::Context;
use super::runtime;
use crate::cli::output::{self, Answer};
use crate::error::{Error, Result};
use crate::gateway::{Door, Reply};
use crate::json::{Json, JsonBuf};
use crate::refusal::{Code, Refusal};
use crate::text::printable;

#[derive(clap::Args)]
pub struct Discover {
    /// What you want to do. With none, the servers and Methods are listed
    query: Vec<String>,
    /// Only this server. With no query, all its tools
    #[arg(long)]
    server: Option<String>,
    /// Only results of this kind
    #[arg(long, value_parser = ["all", "server", "tool", "method"])]
    kind: Option<String>,
    /// The most results [default: 5]
    #[arg(long)]
    limit: Option<std::num::NonZero<usize>>,
}

#[derive(clap::Args)]
pub struct Call {
    server: String,
    tool: String,
    /// The tool's arguments, as a JSON object
    #[arg(value_name = "JSON", default_value = "{}")]
    args: String,
    /// How long to wait [default: the server's timeoutMs]
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u64>,
}

#[derive(clap::Args)]
pub struct Run {
    method: String,
    /// The Method's input, as a JSON object
    #[arg(value_name = "JSON", default_value = "{}")]
    input: String,
}

impl Discover {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let arguments =
            json!({"query": self.query.join(" "), "server": self.server, "kind": self.kind, "limit": self.limit});
        ask(context, Door::Discover, JsonBuf::of(&arguments), |found| {
            let rows = |key| found.get(key).into_iter().flat_map(Json::items);
            let field = |row: Json<'_>, key| {
                printable(&row.get(key).map(words).unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" "))
            };
            let tools = rows("tools").map(|row| {
                format!(
                    "{}/{}  [{}]\n    {}",
                    field(row, "server"),
                    field(row, "tool"),
                    field(row, "effect"),
                    field(row, "description")
                )
            });
            let methods = rows("methods").map(|row| {
                format!("Method {}  [{}]\n    {}", field(row, "name"), field(row, "effects"), field(row, "description"))
            });
            let servers = rows("servers").map(|row| match field(row, "schemaSource").as_str() {
                "unknown" => format!("Server {0}: never listed; run `metamcp refresh {0}`", field(row, "name")),
                _ => format!("Server {}: {}", field(row, "name"), crate::text::count(field(row, "toolCount"), "tool")),
            });
            let lines: Vec<_> = tools.chain(methods).chain(servers).collect();
            let lines = if lines.is_empty() { vec!["Nothing was found.".to_owned()] } else { lines };
            lines.into_iter().chain(rows("notes").map(words)).collect::<Vec<_>>().join("\n")
        })
    }
}

impl Call {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let arguments = JsonBuf::of(&json!({"server": self.server, "tool": self.tool, "timeoutMs": self.timeout_ms}));
        ask(context, Door::Call, arguments.view().with("args", Some(given(&self.args)?)), |result| {
            let blocks = result.get("content").into_iter().flat_map(Json::items);
            let blocks: Vec<_> = blocks.map(|block| words(block.get("text").unwrap_or(block))).collect();
            if blocks.is_empty() { words(result.get("structuredContent").unwrap_or(result)) } else { blocks.join("\n") }
        })
    }
}

impl Run {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let arguments = JsonBuf::of(&json!({"method": self.method})).view().with("input", Some(given(&self.input)?));
        ask(context, Door::Run, arguments, words)
    }
}

fn given(text: &str) -> Result<Json<'_>> {
    Json::parse(text).map_err(|invalid| {
        Error::new(format!("the last argument is {invalid}"))
            .help(r#"quote it for the shell, as in '{"path": "a.md"}'"#)
    })
}

/// A string's text, or any other value's JSON.
fn words(json: Json<'_>) -> String {
    json.as_str().map_or_else(|| json.compact().into_text(), Into::into)
}

/// With `--json`, `call` prints the whole MCP result, and the others their structured content.
fn ask(context: &Context, door: Door, arguments: JsonBuf, describe: impl Fn(Json<'_>) -> String) -> Result<Answer> {
    let reply: Reply = runtime::with_gateway(context, async |gateway, caller| {
        Ok(gateway.answer(door, Ok(arguments.view()), caller).await)
    })?;
    let (refusal, described) = (reply.refusal().map(as_error), reply.facts().map(describe));
    let result = reply.into_result();
    let answer = Answer::of(result.view().get("isError").and_then(Json::as_bool) != Some(true));
    let shown = result.view().get("structuredContent").filter(|_| door != Door::Call).unwrap_or(result.view());
    if let Some(text) = if context.flags.json { Some(output::json(&shown)) } else { described } {
        answer.saying(&text)?;
    }
    refusal.map_or(Ok(answer), Err)
}

/// A refusal on the merits is a no. Any other means that the job could not be done.
pub fn as_error(refusal: &Refusal) -> Error {
    let error = Error::new(refusal);
    match refusal.code {
        Code::Denied
        | Code::PolicyError
        | Code::InvalidArguments
        | Code::MethodFailed
        | Code::ChildError
        | Code::TooLarge => error.negative(),
        Code::UnknownServer
        | Code::UnknownTool
        | Code::UnknownMethod
        | Code::LedgerUnavailable
        | Code::Unavailable
        | Code::OutcomeUnknown => error,
    }
}
