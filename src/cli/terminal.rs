//! Asking the person at the terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use futures_util::FutureExt;

use crate::children::{Asker, Form, FormAnswer};
use crate::core::json::{Json, JsonBuf};
use crate::core::output;
use crate::readable::visible;

/// Only a yes is one. The end of the input is a no.
pub fn ask(question: &str) -> bool {
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

/// A script's input is no person's answer, so only a terminal can confirm a call or answer a server.
pub fn asker() -> Option<Asker> {
    let ask = |form| {
        tokio::task::spawn_blocking(move || fill_in(&form))
            .map(Result::ok)
            .boxed()
    };
    (io::stdin().is_terminal() && io::stderr().is_terminal()).then(|| Asker {
        client: Some("terminal".into()),
        ask: Arc::new(ask),
    })
}

fn fill_in(form: &Form) -> FormAnswer {
    output::remark(&form.message);
    let mut content = Vec::new();
    for (name, field) in form.fields() {
        let Some(line) = read_field(&name, field) else {
            return FormAnswer::Cancel;
        };
        content.extend(line.map(|value| (name, value)));
    }
    if !ask(if form.fields().next().is_some() {
        "Send this?"
    } else {
        "Allow it?"
    }) {
        return FormAnswer::Decline;
    }
    FormAnswer::Accept(JsonBuf::object(
        content.iter().map(|(name, value)| (name, value.view())),
    ))
}

/// Asks until the line is empty, which leaves the field out, or is a value of its type. `None` at the end of the input.
fn read_field(name: &str, field: Json<'_>) -> Option<Option<JsonBuf>> {
    let kind = field.get_str("type").unwrap_or("string".into());
    let shown = ["title", "description", "enum", "oneOf", "items", "default"];
    let about = JsonBuf::object(field.members().filter(|(key, _)| shown.contains(&&**key)));
    output::remark(&visible(&format!("> {name}: {}", about.text())));
    loop {
        let _ = write!(io::stderr(), "  {}: ", visible(&kind));
        let line = io::stdin().lines().next()?.ok()?;
        let typed = line.trim();
        let json = Json::parse(typed).ok();
        let value = match &*kind {
            _ if typed.is_empty() => return Some(None),
            "boolean" => yes_or_no(typed).map(|yes| JsonBuf::of(&yes)),
            "number" | "integer" => json.filter(|json| json.as_number().is_some()).map(Json::to_buf),
            "array" => Some(JsonBuf::of(&Vec::from_iter(typed.split(',').map(str::trim)))),
            _ => Some(JsonBuf::of(&typed)),
        };
        if value.is_some() {
            return Some(value);
        }
    }
}

fn yes_or_no(typed: &str) -> Option<bool> {
    match typed.to_lowercase().as_str() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}
