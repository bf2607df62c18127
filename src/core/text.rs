//! Other people's text, made fit for a record or a terminal.

use std::borrow::Cow;

/// What stands in the place of a credential.
pub const MASK: &str = "[REDACTED]";

/// At most `max` bytes of `text`, and an ellipsis if there was more. Mask first: half a credential is not recognised.
pub fn cut(text: &str, max: usize) -> Cow<'_, str> {
    match text.get(..text.floor_char_boundary(max)) {
        Some(head) if head.len() < text.len() => format!("{head}…").into(),
        _ => text.into(),
    }
}

/// `text` on one line, with whatever a terminal would act on, or a reader would not see, written as an escape.
pub fn printable(text: &str) -> String {
    let hidden = |c| matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    // The escape is JSON's own, so JSON text keeps its meaning.
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || hidden(c) {
            out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            out.push(c);
        }
    }
    out
}

/// [`printable`], keeping the line ends.
pub fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// "1 record", "2 records".
pub fn count(number: impl std::fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    let plural = if number == "1" { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

/// "`a`, `b`".
pub fn quoted(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    names
        .into_iter()
        .map(|name| format!("`{name}`"))
        .collect::<Vec<_>>()
        .join(", ")
}
