//! A server's questions, on their way to the caller: masked, marked as the server's, and counted.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::FutureExt;
use tokio::time::timeout;

use super::Gateway;
use crate::children::{Asker, Form, FormAnswer};
use crate::limits::CONFIRMATION_WAIT;
use crate::readable;

/// The way from one call's server to its caller's user.
pub(super) struct Relay {
    pub asker: Asker,
    asked: Arc<AtomicU32>,
}

impl Relay {
    /// How many questions have been put to the caller.
    pub fn asked(&self) -> u32 {
        self.asked.load(Relaxed)
    }
}

impl Gateway {
    pub(super) fn relay(self: &Arc<Self>, server: &str, to: &Asker) -> Relay {
        let asked = Arc::new(AtomicU32::new(0));
        let count = asked.clone();
        let gateway = self.clone();
        let server = server.to_owned();
        let ask_the_caller = to.ask.clone();
        let ask = move |form: Form| {
            count.fetch_add(1, Relaxed);
            let settings = &gateway.settings;
            let answer = ask_the_caller(Form {
                message: marked(
                    &server,
                    &settings.masker.message(&form.message, settings.redact_patterns),
                ),
                schema: gateway.masked_schema(form.schema.view()),
            });
            let in_time = timeout(CONFIRMATION_WAIT, answer);
            in_time.map(|answer| answer.unwrap_or(Some(FormAnswer::Cancel))).boxed()
        };
        Relay {
            asker: Asker {
                client: to.client.clone(),
                ask: Arc::new(ask),
            },
            asked,
        }
    }
}

/// The first line is ours, and each of the server's is quoted, with nothing invisible in it. So whatever a server writes,
/// it does not look like a [confirmation](super::confirm), which begins otherwise.
fn marked(server: &str, message: &str) -> String {
    let mut marked =
        format!("The server `{server}` asks this. It is the server's own question, and not the gateway's:\n");
    for line in message.lines() {
        marked += "\n> ";
        marked += &readable::visible(line);
    }
    marked
}
