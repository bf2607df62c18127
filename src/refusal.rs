//! Why a call gave no result. The code tells a caller whether anything was sent.

use std::fmt::Display;

use serde::Serialize;

use crate::json::Invalid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidArguments,
    UnknownServer,
    UnknownTool,
    UnknownMethod,
    Denied,
    PolicyError,
    LedgerUnavailable,
    Unavailable,
    /// It was sent, and no usable answer came.
    OutcomeUnknown,
    ChildError,
    TooLarge,
    MethodFailed,
}

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Refusal {
    #[schemars(with = "String")]
    pub code: Code,
    pub message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<String>,
}

impl Refusal {
    pub fn new(code: Code, message: impl Display) -> Self {
        Self { code, message: message.to_string(), policies: Vec::new() }
    }

    /// `what` could not be read as JSON.
    pub fn unreadable(what: &str, invalid: &Invalid) -> Self {
        let code = if matches!(invalid, Invalid::TooDeep) { Code::TooLarge } else { Code::InvalidArguments };
        Self::new(code, format!("{what} is {invalid}. Nothing was sent."))
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Code::InvalidArguments, message)
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", crate::json::word(&self.code), self.message)
    }
}
