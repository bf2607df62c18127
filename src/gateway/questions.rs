//! A server's questions, on their way to the caller: masked, marked as the server's, and counted.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::FutureExt;
use tokio::time::timeout;

use super::Gateway;
use crate::children::{Asker, Form, FormAnswer};
use crate::config::Server;
use crate::core::json::{Json, JsonBuf, Kind};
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
    pub(super) fn relay(self: &Arc<Self>, server: &Server, principal: &str, to: &Asker) -> Relay {
        // A child that is one principal's own can have no other caller.
        let client = (to.client.clone()).or_else(|| server.owner(principal).map(Into::into));
        let asked = Arc::new(AtomicU32::new(0));
        let count = asked.clone();
        let gateway = self.clone();
        let server = server.name.clone();
        let ask_the_caller = to.ask.clone();
        let ask = move |form: Form| {
            count.fetch_add(1, Relaxed);
            let settings = &gateway.settings;
            let answer = ask_the_caller(Form {
                message: marked(
                    &server,
                    &settings.masker.message(&form.message, settings.redact_patterns),
                ),
                schema: with_plain_labels(gateway.masked_schema(form.schema.view()).view()),
            });
            let in_time = timeout(CONFIRMATION_WAIT, answer);
            in_time.map(|answer| answer.unwrap_or(Some(FormAnswer::Cancel))).boxed()
        };
        Relay {
            asker: Asker {
                client,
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

/// The fields of `schema`, with no heading of the server's own, and with each label on one line and nothing invisible in it.
fn with_plain_labels(schema: Json<'_>) -> JsonBuf {
    let fields = schema
        .members()
        .filter(|(key, _)| matches!(&**key, "type" | "properties" | "required"));
    plain_labels(JsonBuf::object(fields).view(), false)
}

/// Values, such as those of an `enum`, go back to the server, and stay as they are.
fn plain_labels(json: Json<'_>, is_a_label: bool) -> JsonBuf {
    match (json.kind(), json.as_str()) {
        (Kind::Object, _) => {
            let members = Vec::from_iter(json.members().map(|(key, value)| {
                let is_a_label = matches!(&*key, "title" | "description" | "enumNames");
                (key, plain_labels(value, is_a_label))
            }));
            JsonBuf::object(members.iter().map(|(key, value)| (key, value.view())))
        }
        (Kind::Array, _) => JsonBuf::of(&Vec::from_iter(json.items().map(|item| plain_labels(item, is_a_label)))),
        (_, Some(label)) if is_a_label => JsonBuf::of(&readable::visible(&readable::one_line(&label))),
        _ => json.to_buf(),
    }
}
