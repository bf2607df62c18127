//! The demo's child: a small MCP server over the files in `notes/`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::core::error::{Error, Result};
use crate::core::output::{self, Answer};

pub fn run() -> Result<Answer> {
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line.map_err(Error::new)?).map_err(Error::new)?;
        let text = |pointer| request.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let Some(id) = request.get("id") else { continue };
        let result = match text("/method") {
            "initialize" => {
                json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}})
            }
            "tools/list" => json!({"tools": [
                tool("list_notes", "List the names of all notes.", true, json!({})),
                tool("read_note", "Read the text of one note.", true, json!({"name": {"type": "string"}})),
                tool("write_note", "Create or replace a note.", false, json!({"name": {"type": "string"}, "text": {"type": "string"}})),
                tool("delete_note", "Delete a note for good.", false, json!({"name": {"type": "string"}})),
            ]}),
            _ => {
                let done = call(
                    text("/params/name"),
                    text("/params/arguments/name"),
                    text("/params/arguments/text"),
                );
                json!({"isError": done.is_err(), "content": [{"type": "text", "text": done.unwrap_or_else(|error| error.message)}]})
            }
        };
        output::say(&json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string())?;
    }
    Ok(Answer::Yes)
}

fn tool(name: &str, description: &str, read_only: bool, properties: Value) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}, "annotations": {"readOnlyHint": read_only}})
}

fn call(tool: &str, name: &str, text: &str) -> Result<String> {
    let notes = Path::new("notes");
    let note = notes.join(Path::new(name).file_name().unwrap_or_default());
    match tool {
        "list_notes" => Ok(json!(
            crate::core::files::list(notes)?
                .into_iter()
                .map(|(name, _)| name)
                .collect::<Vec<_>>()
        )
        .to_string()),
        "read_note" => crate::core::files::read_text(&note),
        "write_note" => fs::write(&note, text)
            .map(|()| "written".to_owned())
            .map_err(Error::new),
        "delete_note" => fs::remove_file(&note)
            .map(|()| "deleted".to_owned())
            .map_err(Error::new),
        _ => Err(Error::new("there is no such tool")),
    }
}
