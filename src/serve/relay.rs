//! Reading a client's message and writing the response, with a tool call's JSON carried through rmcp untouched.
//!
//! rmcp's types round large numbers, drop unknown fields and refuse lone surrogates. So [`read`] lifts the arguments
//! out before rmcp sees the request, and the handler gives back the result as one text block, which [`success`] opens
//! again.

use std::fmt::Display;
use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientJsonRpcMessage, ClientRequest, ContentBlock,
    ErrorCode, JsonRpcMessage, RequestMetaObject, ServerResult,
};

use crate::error::{Error, Result};
use crate::json::{Invalid, Json, JsonBuf};
use crate::limits::{ENVELOPE_VALUES, MESSAGE_BYTES, MIB};
use crate::refusal::Refusal;
use crate::wire;

/// A tool call's arguments as the client wrote them, or why they could not be read.
#[derive(Clone)]
pub struct Lifted(pub Arc<Result<JsonBuf, Refusal>>);

pub fn read(text: &str) -> Result<ClientJsonRpcMessage, ErrorData> {
    let invalid = |why: &dyn Display| unread(ErrorCode::INVALID_REQUEST, why);
    let too_deep = || invalid(&format_args!("it is {}", Invalid::TooDeep));
    let (message, is_too_deep) = match Json::parse(text) {
        Ok(message) => (message, false),
        Err(Invalid::TooDeep) => (Json::parse_any_depth(text).ok_or_else(too_deep)?, true),
        Err(syntax) => return Err(unread(ErrorCode::PARSE_ERROR, &format_args!("it is {syntax}"))),
    };
    let [version, id, method, params] = message.pick(["jsonrpc", "id", "method", "params"]);
    let [name, arguments, meta] = params.unwrap_or(Json::NULL).pick(["name", "arguments", "_meta"]);
    let read = match (id, method.and_then(Json::as_str).as_deref(), name.and_then(Json::as_str)) {
        (Some(id), Some("tools/call"), Some(name)) if version.and_then(Json::as_str).as_deref() == Some("2.0") => {
            let arguments = match is_too_deep {
                true => Err(Refusal::unreadable("The message", &Invalid::TooDeep)),
                false => Ok(arguments.and_then(Json::present).unwrap_or(Json::EMPTY_OBJECT).to_buf()),
            };
            call(id, name.into_owned(), meta.and_then(Json::present), Lifted(Arc::new(arguments)))
        }
        _ if is_too_deep => return Err(too_deep()),
        _ => other(message, id.and_then(Json::present).is_some()),
    };
    read.map_err(|error| invalid(&error.message))
}

fn call(id: Json<'_>, name: String, meta: Option<Json<'_>>, lifted: Lifted) -> Result<ClientJsonRpcMessage> {
    let mut request = CallToolRequest::new(CallToolRequestParams::new(name));
    if let Some(meta) = meta {
        request.extensions.insert(modest(meta)?.to::<RequestMetaObject>().map_err(|error| error.at("_meta"))?);
    }
    request.extensions.insert(lifted);
    let id = modest(id)?.to().map_err(|error| error.at("id"))?;
    Ok(JsonRpcMessage::request(ClientRequest::CallToolRequest(request), id))
}

fn other(message: Json<'_>, has_id: bool) -> Result<ClientJsonRpcMessage> {
    match modest(message)?.to_lossy() {
        Ok(JsonRpcMessage::Notification(_)) if has_id => Err(Error::new("its id is not a string or an integer")),
        read => read.map_err(|_| Error::new("it is not one MCP request or notification")),
    }
}

/// `json`, if it may be given to rmcp, which builds a tree of many times the text's size.
fn modest(json: Json<'_>) -> Result<Json<'_>> {
    if json.has_more_values_than(ENVELOPE_VALUES) {
        return Err(Error::new(format!("it is over the limit of {ENVELOPE_VALUES} values outside a tool's arguments")));
    }
    // A call that is nested too deeply gets this far, so that it is refused on the record.
    if json.is_too_deep() {
        return Err(Error::new(format!("it is {}", Invalid::TooDeep)));
    }
    Ok(json)
}

fn unread(code: ErrorCode, why: &dyn Display) -> ErrorData {
    ErrorData::new(code, format!("The message was not read: {why}."), None)
}

pub fn id_in_use() -> ErrorData {
    unread(ErrorCode::INVALID_REQUEST, &"a request with this id is still running")
}

pub fn too_large() -> String {
    format!("too_large: The message is over the limit of {} MiB. Nothing was sent.", MESSAGE_BYTES / MIB)
}

pub fn wrap(result: JsonBuf) -> CallToolResult {
    CallToolResult::success(vec![ContentBlock::text(result.into_text())])
}

/// The response that carries `result`.
pub fn success(id: Json<'_>, result: ServerResult) -> String {
    let result = match result {
        ServerResult::CallToolResult(wrapper) => unwrap(wrapper).unwrap_or_else(|| "{}".to_owned()),
        other => JsonBuf::of(&other).into_text(),
    };
    wire::response(id, &result)
}

/// The response that carries `error`.
pub fn failure(id: Json<'_>, error: &ErrorData) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{}}}"#, JsonBuf::of(error).text())
}

/// The text of the result that [`wrap`] was given, marked as rmcp marked the wrapper for the client's era.
fn unwrap(mut wrapper: CallToolResult) -> Option<String> {
    let ContentBlock::Text(block) = wrapper.content.pop()? else { return None };
    match wrapper.result_type {
        Some(kind) => {
            Some(Json::parse_any_depth(&block.text)?.with("resultType", Some(JsonBuf::of(&kind).view())).into_text())
        }
        None => Some(block.text),
    }
}
