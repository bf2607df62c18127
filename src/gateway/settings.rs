//! What a gateway is started with.

use std::sync::Arc;

use crate::children;
use crate::config::Places;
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
    pub children: children::Settings,
}
