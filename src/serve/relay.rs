//! Carrying a tool call's JSON through rmcp untouched.
//!
//! rmcp's types round large numbers, drop unknown fields and refuse lone surrogates. So a transport lifts the arguments
//! out before rmcp sees the request, and the handler gives back the result as one text block, which the transport
//! opens again.

use std::sync::Arc;

use rmcp::model::{CallToolResult, ContentBlock};

use crate::json::{Invalid, Json, JsonBuf};
use crate::refusal::Refusal;

/// A tool call's arguments as the client wrote them, or why they could not be read.
#[derive(Clone)]
pub struct Lifted {
    pub arguments: Arc<Result<JsonBuf, Refusal>>,
    /// Whatever must live as long as the request does.
    pub _held: Option<Arc<tokio::sync::OwnedSemaphorePermit>>,
}

/// A client's message, taken apart.
pub enum Incoming<'a> {
    Call { id: Json<'a>, name: String, meta: Option<Json<'a>>, arguments: Result<JsonBuf, Refusal> },
    Other(Json<'a>),
    Unreadable(Invalid),
}

pub fn lift(text: &str) -> Incoming<'_> {
    let (message, too_deep) = match Json::parse(text) {
        Ok(message) => (message, false),
        Err(Invalid::TooDeep) => match Json::parse_any_depth(text) {
            Some(message) => (message, true),
            None => return Incoming::Unreadable(Invalid::TooDeep),
        },
        Err(invalid) => return Incoming::Unreadable(invalid),
    };
    let [id, method, params] = message.pick(["id", "method", "params"]);
    let [name, arguments, meta] = params.unwrap_or(Json::NULL).pick(["name", "arguments", "_meta"]);
    match (id, method.and_then(Json::as_str).as_deref(), name.and_then(Json::as_str)) {
        (Some(id), Some("tools/call"), Some(name)) => {
            let arguments = match too_deep {
                true => Err(Refusal::unreadable("The message", &Invalid::TooDeep)),
                false => Ok(arguments.and_then(Json::present).unwrap_or(Json::EMPTY_OBJECT).to_buf()),
            };
            Incoming::Call { id, name: name.into_owned(), meta: meta.and_then(Json::present), arguments }
        }
        _ if too_deep => Incoming::Unreadable(Invalid::TooDeep),
        _ => Incoming::Other(message),
    }
}

pub fn wrap(result: JsonBuf) -> CallToolResult {
    CallToolResult::success(vec![ContentBlock::text(result.into_text())])
}

/// The text of the result that [`wrap`] was given, marked as rmcp marked the wrapper for the client's era.
pub fn unwrap(mut wrapper: CallToolResult) -> Option<String> {
    let ContentBlock::Text(block) = wrapper.content.pop()? else { return None };
    match wrapper.result_type {
        Some(kind) => {
            Some(Json::parse_any_depth(&block.text)?.with("resultType", Some(JsonBuf::of(&kind).view())).into_text())
        }
        None => Some(block.text),
    }
}
