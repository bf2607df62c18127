//! The definitions of the tools for resources and prompts, their arguments, and their results as those of a tool.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::json;

use super::{Tool, content_with_text};
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf};
use crate::core::policy::protocol_tool::{ProtocolTool, ProtocolTools};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListArguments {
    cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReadArguments {
    uri: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PromptArguments {
    name: String,
    arguments: Option<BTreeMap<String, String>>,
}

impl ProtocolTools {
    /// A child's `own` tools with these, which hide any of the same name.
    pub fn added_to<'a>(self, own: impl IntoIterator<Item = &'a Tool>) -> Vec<&'a Tool> {
        let mut tools = Vec::from_iter(own.into_iter().filter(|tool| self.get(&tool.name).is_none()));
        for definition in self.each().filter_map(ProtocolTool::definition) {
            tools.push(definition);
        }
        tools
    }
}

impl ProtocolTool {
    /// The setting that turns it on.
    pub fn key(self) -> &'static str {
        match self {
            Self::ListResources | Self::ReadResource => "resources",
            Self::ListPrompts | Self::GetPrompt => "prompts",
        }
    }

    pub fn definition(self) -> Option<&'static Tool> {
        static DEFINITIONS: LazyLock<Vec<Tool>> =
            LazyLock::new(|| ProtocolTool::ALL.into_iter().filter_map(ProtocolTool::define).collect());
        DEFINITIONS.iter().find(|tool| tool.protocol == Some(self))
    }

    fn define(self) -> Option<Tool> {
        let cursor = json!({"cursor": {"type": "string", "description": "The `nextCursor` of the last page"}});
        let (description, properties, required) = match self {
            Self::ListResources => (
                "List this server's resources, such as files and records, and its URI templates.",
                cursor,
                None,
            ),
            Self::ReadResource => (
                "Read one of this server's resources by its URI, such as that of a resource link in a result.",
                json!({"uri": {"type": "string"}}),
                Some("uri"),
            ),
            Self::ListPrompts => ("List this server's prompts, with their arguments.", cursor, None),
            Self::GetPrompt => (
                "Get the messages of one of this server's prompts.",
                json!({
                    "name": {"type": "string"},
                    "arguments": {"type": "object", "additionalProperties": {"type": "string"}},
                }),
                Some("name"),
            ),
        };
        let definition = json!({
            "name": self.name(),
            "description": description,
            "inputSchema": {"type": "object", "properties": properties, "required": Vec::from_iter(required)},
            "annotations": {"readOnlyHint": true},
        });
        Some(Tool {
            protocol: Some(self),
            ..Tool::new(JsonBuf::of(&definition).view())?
        })
    }

    /// The `params` of the request for a call with `args`. An argument that the tool does not take is an error, so nothing
    /// else can get into the request.
    pub fn params(self, args: Json<'_>) -> Result<JsonBuf> {
        Ok(JsonBuf::of(&match self {
            Self::ListResources | Self::ListPrompts => match args.to::<ListArguments>()?.cursor {
                // Some models fill in every argument, with an empty string for those that they do not mean.
                Some(cursor) if !cursor.is_empty() => json!({"cursor": cursor}),
                _ => json!({}),
            },
            Self::ReadResource => json!({"uri": without_detours(args.to::<ReadArguments>()?.uri)?}),
            Self::GetPrompt => {
                let PromptArguments { name, arguments } = args.to()?;
                json!({"name": name, "arguments": arguments.unwrap_or_default()})
            }
        }))
    }

    /// The server's `answer` to the request, as the result of a tool.
    pub fn result(self, answer: Json<'_>) -> JsonBuf {
        let members = |keys: &[&str]| JsonBuf::object(answer.members().filter(|(key, _)| keys.contains(&&**key)));
        let items = |key| answer.get(key).into_iter().flat_map(Json::items);
        let (content, structured) = match self {
            Self::ListResources | Self::ListPrompts => {
                let page = members(&["resources", "resourceTemplates", "prompts", "nextCursor"]);
                (content_with_text(None, page.view().compact().text()), Some(page))
            }
            Self::ReadResource => {
                let kind = JsonBuf::of(&"resource");
                let embedded = |resource| JsonBuf::object([("type", kind.view()), ("resource", resource)]);
                (JsonBuf::of(&Vec::from_iter(items("contents").map(embedded))), None)
            }
            Self::GetPrompt => {
                let blocks = items("messages").filter_map(|message| message.get("content"));
                (
                    JsonBuf::of(&Vec::from_iter(blocks)),
                    Some(members(&["description", "messages"])),
                )
            }
        };
        let structured = structured.as_ref().map(|it| ("structuredContent", it.view()));
        JsonBuf::object([("content", content.view())].into_iter().chain(structured))
    }
}

/// `uri`, if a server cannot resolve it to something outside of what it begins with. A policy on its start relies on that.
fn without_detours(uri: String) -> Result<String> {
    // A server may decode it twice: as a URL, and then as the value of a template.
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let decoded = decode(&decode(&uri));
    let mut segments = decoded.split(['/', '\\', '?', '#', ';']);
    // URL parsers drop tabs and line breaks, and spaces at the ends.
    if uri.contains(char::is_control) || uri.trim() != uri || segments.any(|it| matches!(it.trim(), "." | "..")) {
        let error = Error::new("`uri` has a `.` or `..` segment, a control character, or a space at an end");
        return Err(error.help("give it as the server lists it"));
    }
    Ok(uri)
}
