//! Which era a connection speaks. Its first real request settles that.

use rmcp::ErrorData;
use rmcp::model::{ClientRequest, PingRequestMethod, ProtocolVersion};

use crate::serve::handler::client_name;
use crate::serve::message::{Request, supported_version};

pub enum Lifecycle {
    Undecided,
    /// Up to 2025-11-25: the client began with `initialize`, and gave this name there.
    Handshake {
        client: String,
    },
    /// From 2026-07-28: each request says who makes it, and in which revision.
    Stateless,
}

impl Lifecycle {
    /// Checks that `request` may be made now, and moves on to the era that it implies.
    pub fn admit(&mut self, request: &Request) -> Result<(), ErrorData> {
        match (&*self, request.other()) {
            (Self::Stateless, Some(ClientRequest::InitializeRequest(_))) => Ok(()),
            (_, Some(ClientRequest::InitializeRequest(initialize))) => {
                *self = Self::Handshake {
                    client: client_name(&initialize.params.client_info),
                };
                Ok(())
            }
            (Self::Undecided, Some(ClientRequest::PingRequest(_))) => Ok(()),
            // A client that only asks which revisions there are may still choose either era.
            (Self::Undecided, Some(ClientRequest::DiscoverRequest(_))) => check_stands_alone(request),
            (Self::Stateless, Some(ClientRequest::PingRequest(_))) => {
                check_stands_alone(request)?;
                Err(ErrorData::method_not_found::<PingRequestMethod>())
            }
            (Self::Undecided | Self::Stateless, _) => {
                check_stands_alone(request)?;
                *self = Self::Stateless;
                Ok(())
            }
            (Self::Handshake { .. }, _) => match request.meta.protocol_version() {
                Some(version) if !supported_version(version.as_str())?.has_initialize() => check_stands_alone(request),
                _ => Ok(()),
            },
        }
    }

    pub fn client_name(&self) -> Option<String> {
        match self {
            Self::Handshake { client } => Some(client.clone()),
            Self::Undecided | Self::Stateless => None,
        }
    }
}

/// With no handshake to go by, a request's own `_meta` must give its revision and the client's capabilities.
fn check_stands_alone(request: &Request) -> Result<(), ErrorData> {
    if let Some(version) = request.meta.protocol_version() {
        supported_version(version.as_str())?;
    }
    let missing = request.meta.missing_required_keys(&ProtocolVersion::V_2026_07_28);
    if missing.is_empty() {
        return Ok(());
    }
    let message = format!(
        "request _meta is missing or has malformed required fields: {}",
        missing.join(", ")
    );
    Err(ErrorData::invalid_params(message, None))
}
