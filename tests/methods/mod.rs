//! Methods: the rules of a manifest, and what a run does.

mod manifest;
mod offer;
mod repeat;
mod run;
mod values;

use serde_json::{Value, json};

/// A step that calls `a/read`, unless `more` says otherwise.
fn step(id: &str, more: Value) -> Value {
    let mut step = json!({"id": id, "server": "a", "tool": "read"});
    step.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
    step
}

/// Arguments that make the child give its own error.
fn tool_error() -> Value {
    json!({"result": {"content": [{"type": "text", "text": "the child's own words"}], "isError": true}})
}

/// Each step of a run's trace, as `id status attempts`.
fn trace(result: &Value) -> Vec<String> {
    let line = |entry: &Value| format!("{} {} {}", entry["step"], entry["status"], entry["attempts"]).replace('"', "");
    result["structuredContent"]["trace"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}
