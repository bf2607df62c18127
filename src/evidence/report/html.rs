//! Markup that text cannot break out of: only a literal in [`html!`] becomes markup, and all else is escaped.

use std::fmt::Display;

use crate::text;

/// A value in the page is cut to this, whatever a bundle holds.
const VALUE_BYTES: usize = 1024;

#[derive(Default)]
pub struct Html(String);

/// `format!`, with each argument escaped unless it is [`Html`]. `concat!` keeps `{name}` from capturing a variable.
macro_rules! html {
    ($markup:literal $(, $value:expr)* $(,)?) => {
        $crate::evidence::report::html::Html::from_macro(format!(
            concat!($markup) $(, $crate::evidence::report::html::Content::markup(&$value))*
        ))
    };
}
pub(super) use html;

impl Html {
    /// For [`html!`] alone.
    pub fn from_macro(markup: String) -> Self {
        Self(markup)
    }

    /// Text of any length, with its line ends and tabs.
    pub fn lines(text: &str) -> Self {
        Self(escape(&text::printable_lines(&text.replace('\t', "    "))))
    }

    pub fn style() -> Self {
        Self(format!("<style>\n{}</style>", include_str!("style.css")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

pub trait Content {
    fn markup(&self) -> String;
}

impl Content for Html {
    fn markup(&self) -> String {
        self.0.clone()
    }
}

impl<T: Display> Content for T {
    fn markup(&self) -> String {
        escape(&text::cut(&text::printable(&text::cut(&self.to_string(), VALUE_BYTES)), VALUE_BYTES))
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

/// `12,345`.
pub fn number(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

/// `12,345 calls`.
pub fn counted(value: u64, noun: &str) -> String {
    text::count(number(value), noun)
}
