//! Each Method as an MCP prompt, which clients show as a slash command. A prompt runs nothing: it asks for `mcp_run`.

use rmcp::model::{GetPromptResult, JsonObject, Prompt, PromptArgument, PromptMessage, Role};
use serde_json::Value;

use crate::core::json::{Json, JsonBuf};
use crate::method::Method;

pub fn describe(method: &Method) -> Prompt {
    let arguments = method
        .input_schema
        .properties()
        .unwrap_or_default()
        .into_iter()
        .map(|(name, schema)| {
            let mut argument = PromptArgument::new(&name).with_required(method.input_schema.requires(&name));
            argument.description = schema.get_str("description").map(Into::into);
            argument
        });
    Prompt::new(
        &method.facts.name,
        Some(&method.description).filter(|text| !text.is_empty()),
        Some(arguments.collect()),
    )
}

/// Prompt arguments are always text, so each is read as the type that the Method's schema gives it.
pub fn fill(method: &Method, given: &JsonObject) -> Result<GetPromptResult, String> {
    let properties = method.input_schema.properties().unwrap_or_default();
    let typed = |(name, value): (&String, &Value)| {
        let wanted = properties
            .iter()
            .find(|(known, _)| known == name)
            .and_then(|(_, schema)| schema.get("type"));
        let as_json = if wanted.is_some_and(|wanted| !wanted.text().contains(r#""string""#)) {
            value.as_str()
        } else {
            None
        };
        (
            name.clone(),
            as_json
                .and_then(|text| Json::parse(text).ok())
                .map_or_else(|| JsonBuf::of(value), Json::compact),
        )
    };
    // Clients send an empty string for a field that was left blank.
    let members: Vec<_> = given
        .iter()
        .filter(|(name, value)| *value != "" || method.input_schema.requires(name))
        .map(typed)
        .collect();
    let input = JsonBuf::object(members.iter().map(|(name, value)| (name, value.view())));
    let filled = method.input_schema.with_defaults(input.view());
    if let Err(violations) = method
        .input_schema
        .check("input", filled.as_ref().unwrap_or(&input).view())
    {
        return Err(format!(
            "The arguments do not fit the Method's inputSchema: {violations}."
        ));
    }
    let arguments = JsonBuf::object([
        ("method", JsonBuf::of(&method.facts.name).view()),
        ("input", input.view()),
    ]);
    let text = format!(
        "Call the tool mcp_run with these arguments, and report its output and any gaps:\n{}",
        arguments.text()
    );
    Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]))
}
