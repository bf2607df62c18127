//! Why the database did not do as it was asked.

use std::time::Duration;

use tokio_postgres::error::{Severity, SqlState};

use crate::core::error::Error;
use crate::web::{is_certificate_error, root_cause};

#[derive(Debug, Clone)]
pub struct Fault {
    pub kind: FaultKind,
    pub error: Error,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FaultKind {
    /// Another session has held a lock for the whole of `lock_timeout`.
    Locked,
    /// The server has refused the statement, and has undone its transaction.
    Refused,
    /// The session has ended or is of no use, and the statement may have taken effect.
    Cut,
    /// No answer has come, and the statement may still take effect.
    Silent,
}

impl Fault {
    pub fn silent(waited: Duration) -> Self {
        let error = Error::new(format!("the database has not answered in {} s", waited.as_secs()));
        Self {
            kind: FaultKind::Silent,
            error: error.help("check that the database is running, and can be reached"),
        }
    }

    pub fn refused(error: Error) -> Self {
        Self {
            kind: FaultKind::Refused,
            error,
        }
    }

    /// Whether the session in which it came is of no more use.
    pub fn ends_the_session(&self) -> bool {
        matches!(self.kind, FaultKind::Cut | FaultKind::Silent)
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(cause: tokio_postgres::Error) -> Self {
        let Some(said) = cause.as_db_error() else {
            let help = if is_certificate_error(&cause) {
                "name the server's CA with sslrootcert=FILE, and the host as its certificate does"
            } else {
                "check that the database is running, that it can be reached, and the URL's password and `sslmode`"
            };
            let error = Error::new(format!(
                "the connection to the database failed ({})",
                root_cause(&cause)
            ));
            return Self {
                kind: FaultKind::Cut,
                error: error.help(help),
            };
        };
        let help = match *said.code() {
            SqlState::UNDEFINED_TABLE => "create the ledger's tables with `metamcp ledger init`",
            SqlState::INSUFFICIENT_PRIVILEGE => "use a role that may do this; `metamcp ledger init` prints the grants",
            SqlState::INVALID_PASSWORD | SqlState::INVALID_AUTHORIZATION_SPECIFICATION => {
                "check the URL's role, password and `sslmode`"
            }
            SqlState::INVALID_CATALOG_NAME => "check its name, or create it with `createdb`",
            SqlState::READ_ONLY_SQL_TRANSACTION => "name the primary server",
            SqlState::DISK_FULL => "free some space on the database's disk",
            _ => "see the database's log",
        };
        let kind = match said.parsed_severity() {
            Some(Severity::Error) if *said.code() == SqlState::LOCK_NOT_AVAILABLE => FaultKind::Locked,
            // A new session may find the primary.
            Some(Severity::Error) if *said.code() == SqlState::READ_ONLY_SQL_TRANSACTION => FaultKind::Cut,
            Some(Severity::Error) => FaultKind::Refused,
            _ => FaultKind::Cut,
        };
        Self {
            kind,
            error: Error::new(format!("the database says: {}", said.message())).help(help),
        }
    }
}
