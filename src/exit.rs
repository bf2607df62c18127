//! Errors that are an answer of no, and not a failure to do the job.

use crate::core::error::{Error, ExitStatus};

impl Error {
    pub fn exit_with(self, exit_status: ExitStatus) -> Self {
        Self { exit_status, ..self }
    }
}
