//! What a gateway is started with.

use std::sync::Arc;
use std::time::Duration;

use super::webhook::Webhook;
use crate::children;
use crate::config::Places;
use crate::otlp::Exporter;
use crate::secrets::{Masker, SecretProvider};

pub struct Settings {
    pub places: Places,
    /// Empty for all.
    pub toolsets: Vec<String>,
    pub secrets: Arc<dyn SecretProvider>,
    pub masker: Masker,
    /// Mask token-shaped text in results too.
    pub redact_patterns: bool,
    pub sync_always: bool,
    pub record_args: bool,
    pub keep_content: bool,
    /// The size at which a segment of the ledger is closed.
    pub rotate_size: Option<u64>,
    /// How long a held call waits for an approver before it returns.
    pub approval_wait: Duration,
    pub webhook: Option<Webhook>,
    pub max_calls_per_principal: Option<usize>,
    pub otlp: Option<Exporter>,
    pub children: children::Settings,
}
