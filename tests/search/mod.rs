//! `mcp_discover`: its replies, keyword search, and search by meaning.

mod budget;
mod hidden;
mod keywords;
mod model;
mod replies;
mod semantic;
mod service;

use serde_json::{Value, json};

use crate::support::{Client, Project, ok};

fn tool(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}})
}

/// A project whose servers have each been listed once.
fn listed(servers: Value) -> Project {
    let project = Project::empty();
    for (name, tools) in servers.as_object().unwrap() {
        project.child(name, json!({})).script(name, json!({"tools": tools}));
    }
    project.run(&["refresh", "--all"]).ok();
    project
}

#[track_caller]
fn discover(client: &mut Client, arguments: Value) -> Value {
    ok(&client.discover(arguments)).clone()
}

#[track_caller]
fn search(client: &mut Client, query: &str) -> Value {
    discover(client, json!({"query": query}))
}

/// The tools of a reply, as `server/tool`.
fn tools(found: &Value) -> Vec<String> {
    let name = |tool: &Value| {
        format!(
            "{}/{}",
            tool["server"].as_str().unwrap(),
            tool["tool"].as_str().unwrap()
        )
    };
    found["tools"].as_array().unwrap().iter().map(name).collect()
}
