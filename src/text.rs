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
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

/// A sentence that offers up to three of `names` that are close to `wanted`, with a leading space; or nothing.
#[cfg(feature = "gateway")]
pub fn did_you_mean<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    did_you_mean_if(wanted, names, |_| true)
}

/// [`did_you_mean`], offering only names that are `shown`. That may be slow to tell, so only the closest are asked about.
#[cfg(feature = "gateway")]
pub fn did_you_mean_if<'a>(
    wanted: &str,
    names: impl IntoIterator<Item = &'a str>,
    shown: impl Fn(&str) -> bool,
) -> String {
    const ASKED_ABOUT: usize = 100;
    let folded = |name: &str| cut(name.trim(), 128).to_lowercase();
    let wanted = folded(wanted);
    let likeness = |name: &str| strsim::jaro_winkler(&wanted, &folded(name));
    let mut near: Vec<_> = names.into_iter().map(|name| (likeness(name), name)).filter(|near| near.0 > 0.8).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    let near = near.iter().take(ASKED_ABOUT).filter(|(_, name)| shown(name));
    let near: Vec<_> = near.take(3).map(|(_, name)| format!("`{name}`")).collect();
    if near.is_empty() { String::new() } else { format!(" Did you mean {}?", near.join(" or ")) }
}
