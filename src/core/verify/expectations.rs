//! What the auditor brings besides the evidence.

use std::path::Path;

use ed25519_dalek::VerifyingKey;
use time::{Duration, UtcDateTime};

use crate::core::policy::folder::PolicyFolder;
use crate::core::tlog::trust::Trust;

#[derive(Default, Clone, Copy)]
pub struct Expectations<'a> {
    pub keys: &'a [VerifyingKey],
    /// An earlier bundle that this one must continue or contain.
    pub after: Option<&'a Path>,
    /// If there are any, every decision must have been made under one of them.
    pub approved: &'a [PolicyFolder],
    /// A quorum of its witnesses must have cosigned every record.
    pub trust: Option<&'a Trust>,
    /// The longest that a record may have waited for that.
    pub max_delay: Option<Duration>,
    /// A quorum must have seen the log end where the evidence does, at this time or later.
    pub witnessed_since: Option<UtcDateTime>,
}
