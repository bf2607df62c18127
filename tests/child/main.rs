//! A scriptable MCP server over stdio, for the tests and benchmarks.
//!
//! `child` alone is a near-free echo. `child PREFIX` also reads a [`Script`] from `PREFIX.script` whenever it needs
//! it, and appends its start and every message that it gets to `PREFIX.journal`. A call's arguments say what the call
//! does: see [`Act`].

#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::disallowed_methods)]

mod act;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::act::{Act, Calls, say};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Script {
    /// Of the 2026-07-28 era only: it refuses `initialize`, and any request without that era's `_meta`.
    stateless: bool,
    /// What an older server does on `server/discover`: `ignore`, `die`, or by default refuse it.
    on_discover: String,
    /// The name that it gives itself.
    name: Option<String>,
    /// Done before it reads anything.
    start: Act,
    /// In place of `read`, `write` and `plain`.
    tools: Option<Vec<Value>>,
    /// Whole `tools/list` results. A cursor is an index into them.
    pages: Vec<Value>,
    /// Every page is empty and names a new one.
    endless_pages: bool,
    instructions: Option<String>,
    /// In place of `tools`. With no `tools` among them, it refuses `tools/list`.
    capabilities: Option<Value>,
    /// The result of each further method.
    results: HashMap<String, Value>,
    /// It sends `roots/list` as soon as the handshake is over.
    asks_for_roots: bool,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<&'a str>,
    #[serde(borrow, default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
    cursor: Option<String>,
    #[serde(rename = "_meta", default)]
    meta: Value,
}

fn main() {
    let prefix = std::env::args().nth(1);
    let script = || -> Script {
        let text = prefix
            .as_ref()
            .and_then(|prefix| fs::read_to_string(format!("{prefix}.script")).ok());
        text.map(|text| serde_json::from_str(&text).unwrap())
            .unwrap_or_default()
    };
    let open = |prefix| {
        File::options()
            .append(true)
            .create(true)
            .open(format!("{prefix}.journal"))
            .unwrap()
    };
    let journal = prefix.as_ref().map(open);
    let note = |line: &str| {
        journal
            .iter()
            .for_each(|mut file| file.write_all(line.as_bytes()).unwrap())
    };
    note(&format!("{}\n", json!({"method": "start", "pid": std::process::id()})));
    let Script { stateless, start, .. } = script();
    start.prelude("null", &Value::Null);

    let mut input = BufReader::new(std::io::stdin().lock());
    let mut line = String::new();
    let mut calls = Calls::default();
    while input.read_line(&mut line).unwrap_or(0) > 0 {
        note(&line);
        match serde_json::from_str(&line).unwrap() {
            Message {
                id: Some(id),
                method: Some(method),
                params,
            } => {
                let id = id.get();
                let has_version = params.meta["io.modelcontextprotocol/protocolVersion"].is_string();
                match method {
                    _ if stateless && !has_version => refuse(id, "this server speaks only 2026-07-28"),
                    "tools/call" => calls.take(id, params.arguments.map_or("{}", RawValue::get), params.meta),
                    _ => protocol(id, method, params.cursor, script()),
                }
            }
            Message {
                id: Some(id),
                method: None,
                ..
            } => calls.answered(id.get(), &line),
            Message {
                method: Some("notifications/initialized"),
                ..
            } if script().asks_for_roots => say(r#"{"jsonrpc":"2.0","id":"0","method":"roots/list"}"#),
            Message { id: None, .. } => {}
        }
        line.clear();
    }
}

fn protocol(id: &str, method: &str, cursor: Option<String>, script: Script) {
    let info = json!({"name": script.name.as_deref().unwrap_or("child"), "version": "1"});
    let capabilities = script.capabilities.unwrap_or(json!({"tools": {"listChanged": true}}));
    let page = cursor.map_or(0, |cursor| cursor.parse().unwrap());
    let mut result = match (method, script.on_discover.as_str()) {
        ("initialize", _) => json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info}),
        ("server/discover", _) if script.stateless => json!({
            "resultType": "complete",
            "supportedVersions": ["2026-07-28"],
            "capabilities": capabilities,
            "_meta": {"io.modelcontextprotocol/serverInfo": info},
        }),
        ("server/discover", "ignore") | ("subscriptions/listen", _) => return,
        ("server/discover", "die") => std::process::exit(1),
        ("tools/list", _) if capabilities["tools"].is_null() => return refuse(id, "no tools"),
        ("tools/list", _) if script.endless_pages => json!({"tools": [], "nextCursor": (page + 1).to_string()}),
        ("tools/list", _) if !script.pages.is_empty() => script.pages[page].clone(),
        ("tools/list", _) => json!({"tools": script.tools.unwrap_or_else(usual_tools)}),
        ("ping", _) => json!({}),
        _ if let Some(result) = script.results.get(method) => result.clone(),
        _ => return refuse(id, "no such method"),
    };
    if let ("initialize" | "server/discover", Some(instructions)) = (method, script.instructions) {
        result["instructions"] = json!(instructions);
    }
    say(&format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#));
}

fn refuse(id: &str, message: &str) {
    say(&format!(
        r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":-32601,"message":"{message}"}}}}"#
    ));
}

fn usual_tools() -> Vec<Value> {
    let tool = |name, description, annotations| json!({"name": name, "description": description, "inputSchema": {"type": "object"}, "annotations": annotations});
    vec![
        tool("read", "Read something.", json!({"readOnlyHint": true})),
        tool("write", "Write something.", json!({"readOnlyHint": false})),
        tool("plain", "Do something of unknown effect.", json!({})),
    ]
}
