//! Reading a client's message.
//!
//! rmcp's types round large numbers, drop unknown fields and refuse lone surrogates, so a tool's arguments never become
//! one. They stay the text that the client wrote.

use std::fmt::Display;

use rmcp::ErrorData;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ErrorCode, GetMeta, JsonRpcMessage, ProtocolVersion,
    RequestId, RequestMetaObject,
};

use super::elicitation::{self, Response, Retry};
use crate::children::FormAnswer;
use crate::core::error::{Error, Result};
use crate::core::json::{Invalid, Json, JsonBuf};
use crate::core::limits::MIB;
use crate::limits::{ENVELOPE_VALUES, MESSAGE_BYTES};
use crate::refusal::Refusal;

pub enum Message {
    Request(Request),
    /// The client no longer waits for this request.
    Cancellation(RequestId),
    /// Any other notification, none of which the gateway acts on.
    Notification,
    /// The gateway asks its clients only to show forms.
    Response(Response),
}

pub struct Request {
    pub id: RequestId,
    pub meta: RequestMetaObject,
    pub body: RequestBody,
}

pub enum RequestBody {
    ToolCall(ToolCall),
    Other(Box<ClientRequest>),
}

pub struct ToolCall {
    pub name: String,
    /// As the client wrote them, or why they could not be read.
    pub arguments: Result<JsonBuf, Refusal>,
    /// What the user said, if the call is sent again after a question.
    pub retry: Option<Retry>,
}

pub fn read(text: &str) -> Result<Message, ErrorData> {
    let invalid = |why: &dyn Display| unread(ErrorCode::INVALID_REQUEST, why);
    let too_deep = || invalid(&format_args!("it is {}", Invalid::TooDeep));
    let (message, is_too_deep) = match Json::parse(text) {
        Ok(message) => (message, false),
        Err(Invalid::TooDeep) => (Json::parse_any_depth(text).ok_or_else(too_deep)?, true),
        Err(syntax) => return Err(unread(ErrorCode::PARSE_ERROR, &format_args!("it is {syntax}"))),
    };
    let [version, id, method, params] = message.pick(["jsonrpc", "id", "method", "params"]);
    let [name, arguments, meta, request_state, input_responses] =
        params
            .unwrap_or(Json::NULL)
            .pick(["name", "arguments", "_meta", "requestState", "inputResponses"]);
    let is_tool_call = version.and_then(Json::as_str).as_deref() == Some("2.0")
        && method.and_then(Json::as_str).as_deref() == Some("tools/call");
    let read = match (id, name.and_then(Json::as_str)) {
        (Some(id), Some(name)) if is_tool_call => {
            let arguments = if is_too_deep {
                Err(Refusal::unreadable("The message", &Invalid::TooDeep))
            } else {
                Ok(arguments.and_then(Json::present).unwrap_or(Json::EMPTY_OBJECT).to_buf())
            };
            tool_call(
                id,
                meta.and_then(Json::present),
                ToolCall {
                    name: name.into_owned(),
                    arguments,
                    retry: elicitation::retry_in(request_state, input_responses),
                },
            )
        }
        _ if is_too_deep => return Err(too_deep()),
        _ => other(message, id.and_then(Json::present).is_some()),
    };
    read.map_err(|error| invalid(&error.message))
}

fn tool_call(id: Json<'_>, meta: Option<Json<'_>>, call: ToolCall) -> Result<Message> {
    let meta = match meta {
        Some(meta) => within_limits(meta)?.to().map_err(|error| error.at("_meta"))?,
        None => RequestMetaObject::default(),
    };
    let id = within_limits(id)?.to().map_err(|error| error.at("id"))?;
    Ok(Message::Request(Request {
        id,
        meta,
        body: RequestBody::ToolCall(call),
    }))
}

fn other(message: Json<'_>, has_id: bool) -> Result<Message> {
    let typed = within_limits(message)?.to_lossy::<ClientJsonRpcMessage>();
    match typed.map_err(|_| Error::new("it is not one MCP request or notification"))? {
        JsonRpcMessage::Request(mut request) => {
            let meta = std::mem::take(request.request.get_meta_mut());
            Ok(Message::Request(Request {
                id: request.id,
                meta,
                body: RequestBody::Other(Box::new(request.request)),
            }))
        }
        JsonRpcMessage::Notification(_) if has_id => Err(Error::new("its id is not a string or an integer")),
        JsonRpcMessage::Notification(notice) => Ok(match notice.notification {
            ClientNotification::CancelledNotification(cancelled) => cancelled
                .params
                .request_id
                .map_or(Message::Notification, Message::Cancellation),
            _ => Message::Notification,
        }),
        JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => {
            let [id, result, error] = message.pick(["id", "result", "error"]);
            Ok(Message::Response(Response {
                id: id.and_then(Json::as_str).map(Into::into),
                answer: FormAnswer::read(result.filter(|_| error.is_none())),
            }))
        }
    }
}

impl Request {
    /// `None` for a tool call.
    pub fn as_other(&self) -> Option<&ClientRequest> {
        match &self.body {
            RequestBody::ToolCall(_) => None,
            RequestBody::Other(request) => Some(request),
        }
    }

    pub fn method(&self) -> &str {
        self.as_other().map_or("tools/call", ClientRequest::method)
    }
}

pub fn supported_version(version: &str) -> Result<&'static ProtocolVersion, ErrorData> {
    let known = ProtocolVersion::KNOWN_VERSIONS;
    known.iter().find(|known| known.as_str() == version).ok_or_else(|| {
        ErrorData::unsupported_protocol_version(serde_json::from_value(version.into()).unwrap_or_default(), known)
    })
}

/// `json`, if it may be given to rmcp, which builds a tree of many times the text's size.
fn within_limits(json: Json<'_>) -> Result<Json<'_>> {
    if json.has_more_values_than(ENVELOPE_VALUES) {
        return Err(Error::new(format!(
            "it is over the limit of {ENVELOPE_VALUES} values outside a tool's arguments"
        )));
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
    format!(
        "too_large: The message is over the limit of {} MiB. Nothing was sent.",
        MESSAGE_BYTES / MIB
    )
}

/// The response that carries `error`.
pub fn failure(id: Json<'_>, error: &ErrorData) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{}}}"#, JsonBuf::of(error).text())
}
