//! `discover`, `call` and `run`: the three tools, from a shell.

use std::io;
use std::path::Path;

use serde_json::json;

use super::flags::Context;
use super::runtime;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::files;
use crate::core::json::{Json, JsonBuf, word};
use crate::core::output::Answer;
use crate::core::record::GatewayTool;
use crate::core::text::printable;
use crate::gateway::Reply;
use crate::json::json_line;
use crate::limits::MESSAGE_BYTES;
use crate::readable::one_line;
use crate::refusal::{Audience, Code, Refusal};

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
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
}

#[derive(clap::Args)]
pub struct Call {
    /// The server, or SERVER/TOOL in place of both
    server: String,
    tool: Option<String>,
    /// The tool's arguments, as a JSON object, or - to read them from stdin [default: {}]
    #[arg(value_name = "JSON")]
    args: Option<String>,
    /// How long to wait [default: the server's timeoutMs]
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u64>,
}

#[derive(clap::Args)]
pub struct Run {
    method: String,
    /// The Method's input, as a JSON object, or - to read it from stdin
    #[arg(value_name = "JSON", default_value = "{}")]
    input: String,
}

impl Discover {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let arguments =
            json!({"query": self.query.join(" "), "server": self.server, "kind": self.kind, "limit": self.limit});
        ask(context, GatewayTool::Discover, JsonBuf::of(&arguments), |found| {
            let rows = |key| found.get(key).into_iter().flat_map(Json::items);
            let field = |row: Json<'_>, key| printable(&one_line(&row.get(key).map(words).unwrap_or_default()));
            let tools = rows("tools").map(|row| {
                let [server, tool, effect, about] =
                    ["server", "tool", "effect", "description"].map(|key| field(row, key));
                format!("{server}/{tool}  [{effect}]\n    {about}{}", takes(row))
            });
            let methods = rows("methods").map(|row| {
                let [name, effects, about] = ["name", "effects", "description"].map(|key| field(row, key));
                format!("Method {name}  [{effects}]\n    {about}{}", takes(row))
            });
            let servers = rows("servers").map(|row| match field(row, "schemaSource").as_str() {
                "unknown" => format!(
                    "Server {0}: never listed; run `metamcp refresh {0}`",
                    field(row, "name")
                ),
                _ => format!(
                    "Server {}: {}",
                    field(row, "name"),
                    crate::core::text::count(field(row, "toolCount"), "tool")
                ),
            });
            let instructions = rows("servers").filter_map(|row| row.get_str("instructions"));
            let instructions =
                instructions.map(|text| format!("Its instructions:\n    {}", text.replace('\n', "\n    ")));
            let lines: Vec<_> = tools.chain(methods).chain(servers).chain(instructions).collect();
            let lines = if lines.is_empty() {
                vec!["Nothing was found.".to_owned()]
            } else {
                lines
            };
            lines
                .into_iter()
                .chain(rows("notes").map(words))
                .collect::<Vec<_>>()
                .join("\n")
        })
    }
}

impl Call {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let (server, tool, args) = match (self.server.split_once('/'), self.tool.as_deref(), self.args.as_deref()) {
            (Some((server, tool)), args, None) => (server, tool, args),
            (_, Some(tool), args) => (self.server.as_str(), tool, args),
            _ => return Err(Error::new("no tool is named").help("write `metamcp call SERVER TOOL [JSON]`")),
        };
        let arguments = JsonBuf::of(&json!({"server": server, "tool": tool, "timeoutMs": self.timeout_ms}));
        ask(
            context,
            GatewayTool::Call,
            arguments.view().with("args", Some(given(args.unwrap_or("{}"))?.view())),
            |result| {
                let blocks = result.get("content").into_iter().flat_map(Json::items);
                let text = |block| words(text_of(block).unwrap_or(block));
                let blocks: Vec<_> = blocks.map(text).collect();
                if blocks.is_empty() {
                    words(result.get("structuredContent").unwrap_or(result))
                } else {
                    blocks.join("\n")
                }
            },
        )
    }
}

impl Run {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let arguments = JsonBuf::of(&json!({"method": self.method}))
            .view()
            .with("input", Some(given(&self.input)?.view()));
        ask(context, GatewayTool::Run, arguments, words)
    }
}

/// A line with the arguments of a tool or Method that was found: their names or, for an exact hit, the whole schema.
fn takes(found: Json<'_>) -> String {
    let Some(schema) = found.get("inputSchema") else {
        return String::new();
    };
    if found.get("confidence").and_then(|confidence| confidence.to().ok()) == Some(1.0) {
        return format!("\n    takes {}", printable(schema.text()));
    }
    let required: Vec<String> = schema
        .get("required")
        .and_then(|names| names.to().ok())
        .unwrap_or_default();
    let names = schema.get("properties").into_iter().flat_map(Json::members);
    let names: Vec<_> = names
        .map(|(name, _)| {
            if required.iter().any(|it| *it == name) {
                name.into_owned()
            } else {
                format!("{name}?")
            }
        })
        .collect();
    format!("\n    takes {{{}}}", printable(&names.join(", ")))
}

fn given(argument: &str) -> Result<JsonBuf> {
    let text = if argument == "-" {
        files::read_limited(io::stdin(), Path::new("stdin"), MESSAGE_BYTES)?
    } else {
        argument.to_owned()
    };
    Json::parse(&text).map(Json::to_buf).map_err(|invalid| {
        Error::new(format!("the last argument is {invalid}"))
            .help(r#"quote it for the shell, as in '{"path": "a.md"}'"#)
    })
}

/// The text of a block of content, or of the resource in it.
fn text_of(block: Json<'_>) -> Option<Json<'_>> {
    block.get("text").or_else(|| block.follow(&["resource", "text"]))
}

/// A string's text, or any other value's JSON.
fn words(json: Json<'_>) -> String {
    json.as_str().map_or_else(|| json.compact().into_text(), Into::into)
}

/// With `--json`, `call` prints the whole MCP result, and the others their structured content.
fn ask(
    context: &Context,
    tool: GatewayTool,
    arguments: JsonBuf,
    describe: impl Fn(Json<'_>) -> String,
) -> Result<Answer> {
    let reply: Reply = runtime::with_gateway(context, async |gateway, caller| {
        Ok(gateway.answer(tool, Ok(arguments), caller).await)
    })?;
    let refusal = reply.refusal().map(as_error);
    let described = reply.facts().map(describe);
    let result = reply.into_result(false);
    let answer = Answer::of(!crate::tool::is_error(result.view()));
    let shown = result
        .view()
        .get("structuredContent")
        .filter(|_| tool != GatewayTool::Call)
        .unwrap_or(result.view());
    if let Some(text) = if context.flags.json {
        Some(json_line(&shown))
    } else {
        described
    } {
        answer.saying(&text)?;
    }
    refusal.map_or(Ok(answer), Err)
}

/// A refusal on the merits is a no. Any other means that the job could not be done.
pub fn as_error(refusal: &Refusal) -> Error {
    let error = Error::new(format!(
        "{}: {}",
        word(&refusal.code),
        refusal.message_for(Audience::Shell)
    ));
    match refusal.code {
        Code::Denied
        | Code::PolicyError
        | Code::ApprovalRequired
        | Code::ApprovalRefused
        | Code::InvalidArguments
        | Code::MethodFailed
        | Code::ChildError
        | Code::TooLarge => error.exit_with(ExitStatus::No),
        Code::UnknownServer
        | Code::UnknownTool
        | Code::UnknownMethod
        | Code::LedgerUnavailable
        | Code::Unavailable
        | Code::OutcomeUnknown => error,
    }
}
