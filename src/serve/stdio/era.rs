//! Which era a connection speaks. Its first real request settles that.

use rmcp::ErrorData;
use rmcp::model::{ClientRequest, PingRequestMethod, ProtocolVersion, RequestMetaObject};

use crate::serve::elicitation::has_forms;
use crate::serve::handler::client_name;
use crate::serve::message::{Request, supported_version};

pub enum ConnectionEra {
    Undecided,
    /// Up to 2025-11-25: the client began with `initialize`, and gave this name there.
    Handshake {
        client: String,
        has_forms: bool,
    },
    /// From 2026-07-28: each request says who makes it, and in which revision.
    Stateless,
}

impl ConnectionEra {
    /// Checks that `request` may be made now, and moves on to the era that it implies.
    pub fn admit(&mut self, request: &mut Request) -> Result<(), ErrorData> {
        match (&*self, request.as_other()) {
            (Self::Stateless, Some(ClientRequest::InitializeRequest(_))) => {}
            (_, Some(ClientRequest::InitializeRequest(initialize))) => {
                *self = Self::Handshake {
                    client: client_name(&initialize.params.client_info),
                    has_forms: has_forms(&initialize.params.capabilities),
                };
            }
            // Any client may ping before it has said anything else, whatever its `_meta` says.
            (Self::Undecided, Some(ClientRequest::PingRequest(_))) => request.meta = RequestMetaObject::default(),
            (Self::Undecided, other) => {
                check_meta_is_complete(request)?;
                declared_version(request)?;
                // A client that only asks which revisions there are may still choose either era.
                if !matches!(other, Some(ClientRequest::DiscoverRequest(_))) {
                    *self = Self::Stateless;
                }
            }
            (Self::Stateless, other) => {
                declared_version(request)?;
                check_meta_is_complete(request)?;
                if matches!(other, Some(ClientRequest::PingRequest(_))) {
                    return Err(ErrorData::method_not_found::<PingRequestMethod>());
                }
            }
            (Self::Handshake { .. }, _) => {
                if declared_version(request)?.is_some_and(|version| !version.has_initialize()) {
                    check_meta_is_complete(request)?;
                }
            }
        }
        Ok(())
    }

    pub fn client_name(&self) -> Option<String> {
        match self {
            Self::Handshake { client, .. } => Some(client.clone()),
            Self::Undecided | Self::Stateless => None,
        }
    }
}

/// The revision that a request's `_meta` names, if it names one. One that we do not speak is an error.
fn declared_version(request: &Request) -> Result<Option<&'static ProtocolVersion>, ErrorData> {
    request
        .meta
        .protocol_version()
        .map(|version| supported_version(version.as_str()))
        .transpose()
}

/// With no handshake to go by, a request's own `_meta` must give its revision and the client's capabilities.
fn check_meta_is_complete(request: &Request) -> Result<(), ErrorData> {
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
