//! Keeping a mask from being written over the value that it hides.
//!
//! An agent that reads a file, edits it and writes it back would put the mask where the credential was. So once a result
//! has been masked, a call that may write is refused if its arguments hold a mask.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::core::policy::entities::Effect;
use crate::core::text::MASK;
use crate::disk;
use crate::policy::Arguments;
use crate::refusal::Refusal;
use crate::secrets::holds_mask;

const MARKER_TEXT: &str =
    "A gateway has masked a result. While this file exists, a write that holds a mask is refused.\n";

pub struct MaskGuard {
    has_masked: AtomicBool,
    /// An agent's memory outlasts a process, so this file tells later gateways.
    marker: PathBuf,
}

impl MaskGuard {
    pub fn new(cache: &Path) -> Self {
        Self {
            has_masked: AtomicBool::new(false),
            marker: cache.join("masked"),
        }
    }

    /// Notes that a caller is about to be given a mask.
    pub fn note(&self) {
        if !self.has_masked.swap(true, Relaxed)
            && !self.marker.exists()
            && let Err(error) = disk::replace(&self.marker, MARKER_TEXT.as_bytes())
        {
            tracing::warn!("other gateways will not know that a result was masked: {error}");
        }
    }

    pub fn refuse_written_mask(&self, effect: Effect, args: &Arguments) -> Result<(), Refusal> {
        let writes_a_mask = effect != Effect::Read && holds_mask(args.json());
        if writes_a_mask && (self.has_masked.load(Relaxed) || self.marker.exists()) {
            return Err(Refusal::invalid_arguments(format!(
                "The arguments hold {MASK}, which the gateway put in the place of a credential in an earlier result. \
                 Writing it would replace the real value. Change only the other parts, or ask the user to make this \
                 edit. If the value is no secret, they can name it in its server's `notSecrets`."
            )));
        }
        Ok(())
    }
}
