//! The config in every dialect, `--import`, `add`, `init`, `doctor` and the help.
//!
//! A project's `home` folder is the user's, so no test sees a real client's files.

mod add;
mod adopt;
mod clients;
mod config;
mod doctor;
mod entries;
mod help;
mod import;
mod init;
mod switches;

use serde_json::{Value, json};

use crate::support::{Client, Project, column, ok};

const CURSOR: &str = "home/.cursor/mcp.json";
const CODEX: &str = "home/.codex/config.toml";
const GEMINI: &str = "home/.gemini/settings.json";
const OWN_CONFIG: &str = ".metamcp/mcp.json";

/// The `cwd`, `args` and `env` that the child `server` runs with.
#[track_caller]
fn whoami(client: &mut Client, server: &str) -> Value {
    ok(&client.call(server, "read", json!({"act": {"whoami": true}}))).clone()
}

/// The names of the servers that a gateway with `flags` has.
#[track_caller]
fn servers(project: &Project, flags: &[&str]) -> Vec<Value> {
    let found = project.run(&[&["discover", "--json"], flags].concat()).ok().json();
    column(found["servers"].as_array().unwrap(), "name")
}

/// A client's file with these servers.
fn listing(servers: Value) -> String {
    format!("{:#}\n", json!({"mcpServers": servers}))
}

/// A JSON file that may have comments.
#[track_caller]
fn read_jsonc(project: &Project, file: &str) -> Value {
    jsonc_parser::cst::CstRootNode::parse(&project.read(file), &Default::default())
        .unwrap()
        .to_serde_value()
        .unwrap()
}

/// Starts a gateway as a desktop client would from `entry`: in `/`, with nothing but the entry's own variables.
fn start(entry: &Value, variables: &[(&str, &str)]) -> Client {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut gateway = std::process::Command::new(text(&entry["command"]));
    gateway
        .args(entry["args"].as_array().unwrap().iter().map(text))
        .current_dir("/")
        .env_clear();
    gateway.envs(
        entry["env"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (name, text(value))),
    );
    Client::start(gateway.envs(variables.iter().copied()))
}
