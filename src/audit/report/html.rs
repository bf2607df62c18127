//! Small parts of the page. The templates are `maud`'s, which escapes all that is not a literal.

use std::fmt::Display;

use maud::{Markup, Render, html};

use crate::core::text::{self, cut, printable, printable_lines};

/// A value in the page is cut to this, whatever a bundle holds.
const VALUE_BYTES: usize = 1024;

/// Text from a bundle, with whatever a reader would not see written as an escape.
pub struct Text(String);

impl Text {
    /// On one line, and cut to fit.
    pub fn new(value: impl Display) -> Self {
        Self(cut(&printable(&cut(&value.to_string(), VALUE_BYTES)), VALUE_BYTES).into_owned())
    }

    /// Of any length, with its line ends and tabs.
    pub fn lines(text: &str) -> Self {
        Self(printable_lines(&text.replace('\t', "    ")))
    }
}

impl Render for Text {
    /// `maud` leaves an apostrophe as it is, which is safe only until someone reuses the page's text elsewhere.
    fn render_to(&self, page: &mut String) {
        page.push_str(&self.0.render().into_string().replace('\'', "&#39;"));
    }
}

/// What stands in place of an empty list.
pub fn nothing(sentence: &str) -> Markup {
    html! { p.none { (sentence) } }
}

/// Says how many items a list leaves out, if any.
pub fn left_out(total: u64, noun: &str) -> Markup {
    html! {
        @if total > 0 {
            p.cut { "Not shown: " (counted(total, noun)) "." }
        }
    }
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
