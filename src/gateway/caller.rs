//! Who makes a request.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::confirm::Confirmer;
use crate::children::{Asker, ProgressSink};
use crate::core::record::GatewayTool;
use crate::ledger::Attempt;
use crate::policy::Requester;
use crate::refusal::Audience;
use crate::secrets::CallerToken;

/// Who makes a request, and how to reach them while it runs.
#[derive(Clone)]
pub struct Caller {
    /// All that policy is told of the caller.
    pub requester: Arc<Requester>,
    /// The OAuth token with which it signed in, if it did.
    pub token: Option<Arc<CallerToken>>,
    /// The name and version that the client program gives for itself.
    pub client: Option<String>,
    /// The way to stop a request. Its future must never be dropped, or its outcome would go unrecorded.
    pub cancel: CancellationToken,
    pub progress: Option<ProgressSink>,
    pub confirmer: Confirmer,
    /// Where a server's questions go.
    pub asker: Option<Asker>,
    pub audience: Audience,
    /// W3C trace context, passed on to children.
    pub trace: Vec<(&'static str, String)>,
}

impl Caller {
    pub fn new(requester: Arc<Requester>, cancel: CancellationToken) -> Self {
        Self {
            requester,
            token: None,
            client: None,
            cancel,
            progress: None,
            confirmer: Confirmer::Unable,
            asker: None,
            audience: Audience::Model,
            trace: Vec::new(),
        }
    }

    pub(super) fn principal(&self) -> &str {
        &self.requester.principal.name
    }

    pub(super) fn attempt(&self, tool: GatewayTool) -> Attempt<'_> {
        Attempt::new(tool, self.principal(), self.client.as_deref())
    }
}
