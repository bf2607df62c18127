//! Asking the caller's own user for a yes. The answer is the client's word: nobody signs it.

use crate::children::{Ask, Form};
use crate::core::json::Json;
use crate::core::limits::MIB;
use crate::core::policy::entities::Target;
use crate::core::text::quoted;
use crate::limits::CONFIRMATION_BYTES;
use crate::policy::Hold;
use crate::readable;
use crate::refusal::{Code, Refusal};

/// How a caller's client asks its user.
#[derive(Clone, Default)]
pub enum Confirmer {
    #[default]
    Unable,
    /// It is given a form while the call runs.
    DuringTheCall(Ask),
    /// It is given a [`Question`] as the call's result, and sends the call again with the answer.
    ByRetry(Option<ClientAnswer>),
}

/// A form that a client is to show, before it sends its request again.
pub struct Question {
    pub form: Form,
    /// It comes back with the answer. For a confirmation it is the hash of the held record, and grants nothing by itself:
    /// the ledger says whose call that record is about, and whether it has been used.
    pub state: String,
}

#[derive(Clone)]
pub struct ClientAnswer {
    pub state: String,
    pub is_accepted: bool,
}

impl Confirmer {
    pub fn is_able(&self) -> bool {
        !matches!(self, Self::Unable)
    }
}

/// What the user is shown. Every argument is in it, and whatever policy read is in it whole.
pub(super) fn message(hold: &Hold, args: Json<'_>) -> Result<String, Refusal> {
    let opening = match &hold.target {
        Target::Call { tool, .. } => format!("Allow the tool `{}` of the server `{}`", tool.name, tool.server),
        Target::Run(method) => format!("Allow the Method `{}`", method.name),
    };
    let message = format!(
        "{} to run with these arguments?\n\n{}\n\nThe policy {} asks for this.",
        readable::visible(&opening),
        readable::shortened_arguments(args, |name| !hold.read.iter().any(|read| read == name)),
        readable::visible(&quoted(&hold.needs.policies)),
    );
    if message.len() > CONFIRMATION_BYTES {
        let cause = format!(
            "The user must confirm this call, and its arguments would take over the limit of {} MiB to show; send fewer.",
            CONFIRMATION_BYTES / MIB
        );
        return Err(Refusal::not_sent(Code::TooLarge, cause));
    }
    Ok(message)
}
