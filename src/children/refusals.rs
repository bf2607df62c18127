//! Refusals that are about a server, and not about the call.

use std::fmt::Display;

use super::sandbox;
use crate::config::Server;
use crate::core::error::Error;
use crate::refusal::{Code, Hint, Refusal};

/// `why` completes a sentence that starts with the server's name.
pub fn unavailable(server: &str, why: impl Display) -> Refusal {
    Refusal {
        hint: Some(Hint::Retry),
        ..Refusal::not_sent(Code::Unavailable, format!("The server `{server}` {why}"))
    }
}

pub fn needs_a_token(server: &str) -> Refusal {
    let cause = format!(
        "The server `{server}` takes only a token that is made from the caller's own, and this caller has none. \
         Call it through an HTTP gateway, signed in with OAuth."
    );
    Refusal::not_sent(Code::Unavailable, cause)
}

/// Why `server` could not start now, as far as its entry and this machine tell.
pub fn why_unavailable(server: &Server) -> Option<Error> {
    match server.local().zip(server.sandbox()) {
        Some((local, profile)) => {
            let checked = sandbox::check(local, profile);
            checked
                .and_then(|()| sandbox::try_machine(&profile.gateway_files))
                .err()
        }
        None => server.unusable().cloned(),
    }
}

pub fn cannot_be_confined(server: &str, why: &Error) -> Refusal {
    let cause = format!("The server `{server}` runs only in its sandbox, and cannot now: {why}.");
    Refusal::not_sent(Code::Unavailable, cause)
}

/// No retry helps a server whose entry the gateway cannot honour.
pub fn refuse_if_unusable(server: &Server) -> Result<(), Refusal> {
    let Some(why) = server.unusable() else { return Ok(()) };
    let cause = format!(
        "The server `{}` cannot be used until its entry is corrected: {why}.",
        server.name
    );
    Err(Refusal::not_sent(Code::Unavailable, cause))
}
