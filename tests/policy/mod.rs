//! The policy gate, and the reviewer's commands.

mod arguments;
mod cases;
mod check;
mod guards;
mod history;
mod pack;
mod parsed;
mod pins;
mod reload;

use serde_json::{Value, json};

const PERMIT_ALL: &str = r#"@id("all") permit (principal, action, resource);"#;

/// The definition of a tool that reads.
fn reader(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}})
}

/// The policies that a refusal names.
fn denied_by(result: &Value) -> &Value {
    crate::support::refused(result, "denied");
    &result["structuredContent"]["error"]["policies"]
}
