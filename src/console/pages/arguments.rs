//! A call's arguments, in full. A character that would not be seen is shown as a mark.

use maud::{Markup, html};

use crate::core::json::{Json, Kind};
use crate::readable::{self, INVISIBLE};

/// A text with more marks than this is shown with JSON's escapes, which take a tenth of the room.
const MAX_MARKS: usize = 1_000;

pub fn arguments(args: Json<'_>) -> Markup {
    html! {
        @if args.pairs().next().is_none() { p.none { "There are no arguments." } }
        dl.arguments {
            @for (name, value) in args.pairs() {
                dt { code { (text(name).unwrap_or_else(|| as_json(name))) } }
                dd {
                    @match text(value) {
                        Some(text) => pre.text { span { (text) } },
                        None => pre { (as_json(value)) },
                    }
                }
            }
        }
    }
}

/// `None` unless `json` is a string that reads well as plain text.
fn text(json: Json<'_>) -> Option<Markup> {
    let text = json
        .exact_str()
        .filter(|text| json.kind() == Kind::String && !text.is_empty())?;
    INVISIBLE
        .find_iter(&text)
        .nth(MAX_MARKS)
        .is_none()
        .then(|| marked(&text))
}

fn as_json(json: Json<'_>) -> Markup {
    html! { (readable::value(json)) }
}

/// A line end is marked too, so that it is not taken for a line that has wrapped.
pub fn marked(text: &str) -> Markup {
    let mut characters = INVISIBLE.find_iter(text);
    html! {
        @for plain in INVISIBLE.split(text) {
            (plain)
            @match characters.next().and_then(|found| found.as_str().chars().next()) {
                Some('\n') => { span.line-end {} "\n" }
                Some('\t') => span.tab { "\t" },
                Some(hidden) => mark { (format!("U+{:04X}", u32::from(hidden))) },
                None => {}
            }
        }
    }
}
