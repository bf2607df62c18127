//! Which era of the protocol a request speaks, and whether its headers agree with its body.
//!
//! A proxy may route or refuse by the headers alone, so a request whose body says something else is turned away.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, StatusCode};
use rmcp::ErrorData;
use rmcp::model::{ClientRequest, ErrorCode, ProtocolVersion};

use super::headers::header;
use crate::serve::message::{Request, RequestBody, supported_version};

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    /// Up to 2025-11-25: the client begins with `initialize`, and cancels with a notification.
    Handshake,
    /// From 2026-07-28: each request stands alone, and the client cancels by closing the connection.
    Stateless,
}

impl Era {
    pub fn of(request: &Request, headers: &HeaderMap) -> Result<Self, ErrorData> {
        let meta = &request.meta;
        let announced = header(headers, "mcp-protocol-version");
        let declared = meta.protocol_version();
        if let Some(declared) = &declared {
            agree("MCP-Protocol-Version", announced, declared.as_str())?;
        } else if matches!(request.as_other(), Some(ClientRequest::InitializeRequest(_))) {
            // The version is in its parameters, and open to negotiation.
            return Ok(Self::Handshake);
        }
        let version = announced.map(supported_version).transpose()?;
        if version.is_none_or(ProtocolVersion::has_initialize)
            && !matches!(request.as_other(), Some(ClientRequest::DiscoverRequest(_)))
        {
            return Ok(Self::Handshake);
        }
        let missing = meta.missing_required_keys(&ProtocolVersion::V_2026_07_28);
        if !missing.is_empty() {
            return Err(ErrorData::invalid_params(
                format!("`_meta` lacks a valid {}.", missing.join(" and ")),
                None,
            ));
        }
        agree("Mcp-Method", header(headers, "mcp-method"), request.method())?;
        if let Some(name) = name_in(request) {
            agree("Mcp-Name", header(headers, "mcp-name").map(decoded).as_deref(), name)?;
        }
        Ok(Self::Stateless)
    }

    /// The status of a response that holds the handler's `error`.
    pub fn status(self, error: &ErrorData) -> StatusCode {
        match (self, error.code) {
            (Self::Stateless, ErrorCode::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
            _ => StatusCode::OK,
        }
    }
}

fn agree(name: &str, header: Option<&str>, body: &str) -> Result<(), ErrorData> {
    match header {
        Some(header) if header == body => Ok(()),
        Some(_) => Err(ErrorData::header_mismatch(
            format!("The {name} header does not match the body."),
            None,
        )),
        None => Err(ErrorData::header_mismatch(
            format!("The {name} header is missing."),
            None,
        )),
    }
}

fn name_in(request: &Request) -> Option<&str> {
    match &request.body {
        RequestBody::ToolCall(call) => Some(&call.name),
        RequestBody::Other(other) => match &**other {
            ClientRequest::GetPromptRequest(get) => Some(&get.params.name),
            _ => None,
        },
    }
}

/// A name that a header cannot hold travels as `=?base64?…?=`.
fn decoded(value: &str) -> String {
    let encoded = value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?="));
    let text = encoded.and_then(|encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok());
    text.unwrap_or_else(|| value.to_owned())
}
