//! What a server has beside its tools: instructions, roots, resources, prompts and questions.

mod callers;
mod instructions;
mod questions;
mod resources;
mod roots;

use serde_json::{Value, json};

use crate::remote::server::Server as Remote;
use crate::support::Project;

const PERMIT_ALL: &str = "permit (principal, action, resource);";

/// With one child, `a`, that has `more` in its entry.
fn project_with(more: Value) -> Project {
    let project = Project::empty();
    project.child("a", more);
    project
}

/// With the remote `server` as `a`.
fn project_of(server: &Remote, mut entry: Value) -> Project {
    entry["url"] = json!(format!("{}/mcp", server.origin));
    let project = Project::empty();
    project.server("a", entry);
    project
}

fn form(message: &str) -> Value {
    let fields = json!({"name": {"type": "string"}, "age": {"type": "integer", "default": 30}});
    json!({"message": message, "requestedSchema": {"type": "object", "properties": fields}})
}

/// The act of a child that asks as one does up to 2025-11-25, and answers the call with the reply that it gets.
fn asks(message: &str) -> Value {
    json!({"ask": "elicitation/create", "with": form(message)})
}

/// The act of a child of 2026-07-28 that first needs the input `requests`, and then is done.
fn needs(requests: Value) -> Value {
    let wanting = json!({"resultType": "input_required", "inputRequests": requests, "requestState": "its state"});
    json!({"inTurn": [{"result": wanting}, {}]})
}

/// The reply that a child which [`asks`] has got.
#[track_caller]
fn reply_in(result: &Value) -> Value {
    serde_json::from_str(crate::support::text(result)).unwrap_or_else(|_| panic!("{result}"))
}

fn accept(name: &str) -> Value {
    json!({"action": "accept", "content": {"name": name}})
}

#[track_caller]
fn assert_no_question_is_recorded(project: &Project) {
    for outcome in project.records("outcome") {
        assert_eq!(outcome.get("questions"), None);
    }
}
