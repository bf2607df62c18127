//! Showing a form on the terminal: a confirmation, or a server's question.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, LazyLock};

use futures_util::FutureExt;
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};

use super::terminal::is_yes;
use crate::children::{Asker, Form, FormAnswer};
use crate::core::json::{Json, JsonBuf};
use crate::core::output;
use crate::readable::visible;

/// The lines that the user types. A read cannot be interrupted, so one thread does it for whichever form is open.
static TYPED: LazyLock<Mutex<Lines>> = LazyLock::new(|| {
    let (sender, lines) = mpsc::unbounded_channel();
    let read = move || (io::stdin().lines().map_while(Result::ok)).try_for_each(|line| sender.send(line));
    let _ = std::thread::Builder::new().name("terminal".to_owned()).spawn(read);
    Mutex::new(Lines(lines))
});

struct Lines(mpsc::UnboundedReceiver<String>);

impl Lines {
    /// `None` at the end of the input.
    async fn after(&mut self, prompt: &str) -> Option<String> {
        let _ = write!(io::stderr(), "{prompt} ");
        self.0.recv().await.map(|line| line.trim().to_owned())
    }
}

/// A script's input is no person's answer, so only a terminal can confirm a call or answer a server.
pub fn asker() -> Option<Asker> {
    let ask = |form| async move { Some(fill_in(&form).await.unwrap_or(FormAnswer::Cancel)) }.boxed();
    (io::stdin().is_terminal() && io::stderr().is_terminal()).then(|| Asker {
        client: Some("terminal".into()),
        ask: Arc::new(ask),
    })
}

/// `None` at the end of the input.
async fn fill_in(form: &Form) -> Option<FormAnswer> {
    let mut lines = TYPED.lock().await;
    // What was typed for an earlier form does not answer this one.
    while lines.0.try_recv().is_ok() {}
    output::remark(&form.message);
    let has_fields = form.fields().next().is_some();
    if has_fields {
        output::remark("\nEnter skips a field, and Ctrl-D cancels the form.");
    }
    let required = form.schema.view().get("required").into_iter().flat_map(Json::items);
    let required = Vec::from_iter(required.filter_map(Json::as_str));
    let mut content = Vec::new();
    for (name, schema) in Vec::from_iter(form.fields()) {
        let is_needed = required.contains(&name) && schema.get("default").is_none();
        output::remark(&describe(&name, schema, is_needed));
        if let Some(value) = read_field(&mut lines, schema, is_needed).await? {
            content.push((name, value));
        }
    }
    let question = if has_fields {
        "Send this? [y/N]"
    } else {
        "Allow it? [y/N]"
    };
    if !is_yes(&lines.after(question).await?) {
        return Some(FormAnswer::Decline);
    }
    let content = content.iter().map(|(name, value)| (name, value.view()));
    Some(FormAnswer::Accept(JsonBuf::object(content)))
}

/// The server's words are quoted, as those of its message are.
fn describe(name: &str, schema: Json<'_>, is_needed: bool) -> String {
    let [title, description, default, items] = schema.pick(["title", "description", "default", "items"]);
    let mut lines = vec![title.and_then(Json::as_str).unwrap_or(name.into()).into_owned()];
    lines.extend(description.and_then(Json::as_str).map(Into::into));
    let [values, one_of, any_of] = items.unwrap_or(schema).pick(["enum", "oneOf", "anyOf"]);
    let choice = |choice: Json<'_>| match choice.pick(["const", "title"]).map(|part| part?.as_str()) {
        [Some(value), Some(title)] => format!("{value} ({title})"),
        _ => choice.as_str().unwrap_or(choice.text().into()).into_owned(),
    };
    if let Some(choices) = values.or(one_of).or(any_of) {
        lines.push(format!(
            "Choices: {}",
            Vec::from_iter(choices.items().map(choice)).join(", ")
        ));
    }
    lines.extend(default.map(|default| format!("Default: {default}")));
    lines.extend(is_needed.then(|| "Required".to_owned()));
    String::from_iter(lines.iter().map(|line| format!("\n> {}", visible(line))))
}

/// Asks until the line fits the field's `schema`, or is empty where it may be. `None` at the end of the input.
async fn read_field(lines: &mut Lines, schema: Json<'_>, is_needed: bool) -> Option<Option<JsonBuf>> {
    let r#type = schema.get_str("type").unwrap_or_default();
    let prompt = match &*r#type {
        "boolean" => "  yes or no:",
        "number" | "integer" => "  a number:",
        "array" => "  a list, with commas:",
        _ => "  text:",
    };
    loop {
        let typed = lines.after(prompt).await?;
        let value = match (&*r#type, typed.to_lowercase().as_str()) {
            (_, "") if is_needed => {
                output::remark("  This field is required.");
                continue;
            }
            (_, "") => return Some(None),
            ("boolean", "y" | "yes" | "true") => Value::Bool(true),
            ("boolean", "n" | "no" | "false") => Value::Bool(false),
            ("number" | "integer", _) => typed.parse().map_or(Value::String(typed), Value::Number),
            ("array", _) => typed.split(',').map(str::trim).collect(),
            _ => Value::String(typed),
        };
        match violation(schema, &value) {
            Some(why) => output::remark(&format!("  {}.", visible(&why))),
            None => return Some(Some(JsonBuf::of(&value))),
        }
    }
}

/// A schema that cannot be used is left to its server.
fn violation(schema: Json<'_>, value: &Value) -> Option<String> {
    let options = jsonschema::draft202012::options().should_validate_formats(true);
    let validator = options.build(&schema.to::<Value>().ok()?).ok()?;
    validator.validate(value).err().map(|error| error.to_string())
}
