//! The error that a person reads: what went wrong, and apart from it, what to do.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub message: String,
    pub help: Option<String>,
    /// The job was done and the answer is no (exit status 1), as against a job that could not be done (2).
    pub negative: bool,
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), help: None, negative: false }
    }

    pub fn help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    pub fn negative(self) -> Self {
        Self { negative: true, ..self }
    }

    /// Says where it happened.
    pub fn at(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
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
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for Error {}
