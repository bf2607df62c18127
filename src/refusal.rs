//! Why a call gave no result. A refusal is data, and is put into words only when it is shown or recorded.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::core::json::{Invalid, word};
use crate::core::timestamp::Timestamp;
use crate::spelling;

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[serde(into = "RefusalJson")]
#[schemars(with = "RefusalJson")]
pub struct Refusal {
    pub code: Code,
    pub delivery: Delivery,
    /// What is wrong, in whole sentences.
    pub cause: String,
    /// Names that the caller may have meant.
    pub similar_names: Vec<String>,
    pub hint: Option<Hint>,
    /// The policies that denied it.
    pub policies: Vec<String>,
    /// The request in which the call was held.
    pub approval: Option<Box<RequestRef>>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RequestRef {
    pub id: u64,
    pub expires: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidArguments,
    UnknownServer,
    UnknownTool,
    UnknownMethod,
    Denied,
    PolicyError,
    /// It is held, and nobody has answered yet.
    ApprovalRequired,
    ApprovalRefused,
    LedgerUnavailable,
    Unavailable,
    /// It was sent, and no usable answer came.
    OutcomeUnknown,
    ChildError,
    TooLarge,
    MethodFailed,
}

/// Whether the call reached its server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    NotSent,
    /// It may have taken effect.
    Sent,
    /// The refusal is not of one call. It may be of a search, or of a whole run.
    NotACall,
}

/// What the caller can do next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hint {
    Retry,
    ListServers,
    ListTools,
    ListMethods,
}

/// Who reads a message, which decides whether it names the gateway's tools or its commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Model,
    Shell,
}

impl Refusal {
    pub fn new(code: Code, delivery: Delivery, cause: impl Display) -> Self {
        Self {
            code,
            delivery,
            cause: cause.to_string(),
            similar_names: Vec::new(),
            hint: None,
            policies: Vec::new(),
            approval: None,
        }
    }

    pub fn not_sent(code: Code, cause: impl Display) -> Self {
        Self::new(code, Delivery::NotSent, cause)
    }

    pub fn invalid_arguments(cause: impl Display) -> Self {
        Self::not_sent(Code::InvalidArguments, cause)
    }

    /// `what` could not be read as JSON.
    pub fn unreadable(what: &str, invalid: &Invalid) -> Self {
        let code = if matches!(invalid, Invalid::TooDeep) {
            Code::TooLarge
        } else {
            Code::InvalidArguments
        };
        Self::not_sent(code, format!("{what} is {invalid}."))
    }

    /// The message that a model is given and the ledger records.
    pub fn message(&self) -> String {
        self.message_for(Audience::Model)
    }

    pub fn message_for(&self, audience: Audience) -> String {
        let explanation = self.explanation(audience);
        match (self.delivery, self.hint) {
            (Delivery::NotSent, Some(Hint::Retry)) => {
                format!("Nothing was sent, so it is safe to retry. {explanation}")
            }
            (Delivery::NotSent, _) => format!("{explanation} Nothing was sent."),
            (Delivery::Sent | Delivery::NotACall, _) => explanation,
        }
    }

    /// The message, but for what it says of the delivery.
    pub fn explanation(&self, audience: Audience) -> String {
        let discover = match audience {
            Audience::Model => "`mcp_discover`",
            Audience::Shell => "`metamcp discover`",
        };
        let hint = match self.hint {
            Some(Hint::ListServers | Hint::ListMethods) => format!(" {discover} lists them."),
            Some(Hint::ListTools) => format!(" {discover} lists its tools."),
            Some(Hint::Retry) | None => String::new(),
        };
        format!("{}{}{hint}", self.cause, spelling::suggestion(&self.similar_names))
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", word(&self.code), self.message())
    }
}

#[derive(Serialize, schemars::JsonSchema)]
struct RefusalJson {
    #[schemars(with = "String")]
    code: Code,
    message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    policies: Vec<String>,
    /// The message tells a model the same, so the schema does not spend its context on this.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    approval: Option<Box<RequestRef>>,
}

impl From<Refusal> for RefusalJson {
    fn from(refusal: Refusal) -> Self {
        Self {
            code: refusal.code,
            message: refusal.message(),
            policies: refusal.policies,
            approval: refusal.approval,
        }
    }
}
