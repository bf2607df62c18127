//! The error that ends a command: what went wrong, and apart from it, what to do.
//!
//! This type is only ever shown. Where code must tell one failure from another, the failure is an enum of its own, which
//! becomes an [`Error`] once nothing more depends on it.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub message: String,
    pub help: Option<String>,
    pub exit_status: ExitStatus,
}

/// How a command ends that does not say yes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExitStatus {
    /// The job was done, and the answer is no.
    No = 1,
    /// The job could not be done.
    Failed = 2,
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            help: None,
            exit_status: ExitStatus::Failed,
        }
    }

    pub fn help(self, help: impl Display) -> Self {
        Self {
            help: Some(help.to_string()),
            ..self
        }
    }

    /// Says where it happened.
    pub fn at(self, place: impl Display) -> Self {
        Self {
            message: format!("{place}: {}", self.message),
            ..self
        }
    }

    /// A failure to `verb` the file at `path`.
    pub fn io(verb: &str, path: &Path, cause: &io::Error) -> Self {
        let error = Self::new(format!("cannot {verb} {}: {cause}", path.display()));
        match cause.kind() {
            io::ErrorKind::NotFound => error.help("check the path"),
            io::ErrorKind::PermissionDenied => error.help("check its owner and permissions"),
            io::ErrorKind::StorageFull => error.help("free some space on that disk"),
            io::ErrorKind::InvalidData => error.help("save the file as UTF-8"),
            _ => error,
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.help {
            Some(help) => write!(f, "; {help}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}
