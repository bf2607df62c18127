//! What `init` would change in a list of servers, as a diff that is safe to show.
//!
//! A secret can be anywhere in a client's file: in a comment, a bare argument, the path of a URL. So this is not a diff
//! of the file's text. It holds only the entries that change, and of their values only those known to be harmless.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use similar::TextDiff;

use super::document::Document;
use crate::config::{Entry, clients};
use crate::core::error::Result;
use crate::core::json::{Json, JsonBuf};

const HIDDEN: &str = "[hidden]";

/// The change from `before` to `after` in the list at `root`. `ours` are values that `init` itself writes.
pub fn diff(
    path: &Path,
    root: &[String],
    before: Json<'_>,
    after: Json<'_>,
    ours: &BTreeSet<String>,
) -> Result<String> {
    let [before, after] = [before, after].map(|file| file.follow(root).unwrap_or(Json::EMPTY_OBJECT));
    let excerpt = |list: Json<'_>, other: Json<'_>| -> Result<String> {
        let unchanged: BTreeSet<_> = other.members().map(|(name, entry)| (name, entry.text())).collect();
        let mut excerpt = Document::new(path, "")?;
        for (name, entry) in list
            .members()
            .filter(|(name, entry)| !unchanged.contains(&(name.clone(), entry.text())))
        {
            excerpt.set(root, &name, JsonBuf::of(&harmless_part(entry, ours)).view());
        }
        Ok(excerpt.text())
    };
    let old = excerpt(before, after)?;
    let new = excerpt(after, before)?;
    // With no entry on one side, the braces round them are still not a change.
    let frame = |text: &str| {
        let lines: Vec<_> = text.lines().collect();
        let depth = if clients::is_toml(path) {
            0
        } else {
            (root.len() + 1).min(lines.len() / 2)
        };
        let kept = lines.iter().take(depth).chain(lines.iter().skip(lines.len() - depth));
        kept.map(|line| format!("{line}\n")).collect::<String>()
    };
    let old = if old.is_empty() { frame(&new) } else { old };
    let new = if new.is_empty() { frame(&old) } else { new };
    let diff = TextDiff::from_lines(&old, &new);
    Ok(diff
        .iter_all_changes()
        .map(|line| format!("{} {}\n", line.tag(), line.value().trim_end()))
        .collect())
}

fn harmless_part(entry: Json<'_>, ours: &BTreeSet<String>) -> Value {
    // The gateway takes no secret on its command line.
    let parsed = Entry::parse(entry).unwrap_or_default();
    let flags = parsed.gateway_flags().unwrap_or_default();
    let is_known = |text: &str| ours.contains(text) || flags.iter().any(|flag| flag.0 == text);
    hide("", entry.to_lossy().unwrap_or_default(), &is_known)
}

/// `value`, which stands under the entry's `key`, without whatever might be a secret.
fn hide(key: &str, value: Value, is_known: &dyn Fn(&str) -> bool) -> Value {
    let is_name = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_reference = |text: &str| {
        text.strip_prefix("${")
            .and_then(|rest| rest.strip_suffix('}'))
            .is_some_and(is_name)
    };
    match (key, value) {
        (_, Value::Object(members)) => members
            .into_iter()
            .map(|(name, value)| {
                let value = hide(if key.is_empty() { &name } else { "a member" }, value, is_known);
                (name, value)
            })
            .collect(),
        (_, Value::Array(items)) => items.into_iter().map(|item| hide(key, item, is_known)).collect(),
        (
            "type" | "transport" | "transportType" | "inheritEnv" | "env_vars" | "timeout" | "timeoutMs"
            | "tool_timeout_sec",
            value,
        ) => value,
        (_, Value::String(text)) if is_known(&text) || is_reference(&text) => text.into(),
        ("command", Value::String(text)) if !text.contains([' ', '=']) => text.into(),
        ("url" | "httpUrl" | "serverUrl", Value::String(text)) if let Ok(url) = url::Url::parse(&text) => {
            json!(format!("{}/{HIDDEN}", url.origin().ascii_serialization()))
        }
        (_, Value::String(_) | Value::Number(_)) => HIDDEN.into(),
        (_, flag) => flag,
    }
}
