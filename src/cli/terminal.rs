//! Asking the person at the terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use futures_util::FutureExt;

use crate::core::output;
use crate::gateway::Confirmer;

/// Only a yes is one. The end of the input is a no.
pub fn ask(question: &str) -> bool {
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

/// A script's input is no person's answer, so only a terminal can confirm a call.
pub fn confirmer() -> Confirmer {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Confirmer::Unable;
    }
    Confirmer::DuringTheCall(Arc::new(|message| {
        let asked = tokio::task::spawn_blocking(move || {
            output::remark(&message);
            ask("Allow it?")
        });
        asked.map(Result::ok).boxed()
    }))
}
