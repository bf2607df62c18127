//! A call's arguments, for a person who must say yes or no to them. Nothing in them is hidden, or can pass for our own words.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::core::json::{Json, JsonBuf, Kind};
use crate::core::limits::KIB;

/// A longer text may be shortened.
const LONG_TEXT_BYTES: usize = 4 * KIB;
/// Values that lie deeper share a line, so that indentation cannot multiply the size.
const INDENTED_LEVELS: usize = 6;

/// One character that draws nothing, passes for a space, or changes how its neighbours are drawn.
pub static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
    #[expect(clippy::expect_used, reason = "the pattern is fixed, and a test compiles it")]
    Regex::new(r"[\p{Default_Ignorable_Code_Point}\p{Other}\p{Separator}\u{2800}--[\x20]]").expect("it is valid")
});

/// `text` on one line, with each invisible character as its JSON escape.
pub fn visible(text: &str) -> String {
    let escape = |found: &Captures<'_>| {
        let units = found.get_match().as_str().encode_utf16();
        units.map(|unit| format!("\\u{unit:04x}")).collect::<String>()
    };
    INVISIBLE.replace_all(text, escape).into_owned()
}

/// `text` with one space in place of each run of white space, and none at its ends.
pub fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// One argument to a line, each whole.
pub fn arguments(args: Json<'_>) -> String {
    shortened_arguments(args, |_| false)
}

/// [`arguments`], where the long texts of an argument that one `may_shorten` are cut, and say by how much.
pub fn shortened_arguments(args: Json<'_>, may_shorten: impl Fn(&str) -> bool) -> String {
    let mut lines = Vec::new();
    for (name, value) in args.pairs() {
        let mut writer = Writer {
            out: format!("  {}: ", string(name)),
            may_shorten: name.as_str().is_some_and(|name| may_shorten(&name)),
        };
        writer.value(value, 1);
        lines.push(writer.out);
    }
    if lines.is_empty() {
        return "  (no arguments)".to_owned();
    }
    lines.join("\n")
}

/// `json`, whole and indented.
pub fn value(json: Json<'_>) -> String {
    let mut writer = Writer {
        out: String::new(),
        may_shorten: false,
    };
    writer.value(json, 0);
    writer.out
}

/// A JSON string in its quotes, with no needless escape. A lone surrogate stays the escape that it was.
fn string(json: Json<'_>) -> String {
    match json.exact_str() {
        Some(text) => visible(JsonBuf::of(&text).text()),
        None => visible(json.text()),
    }
}

struct Writer {
    out: String,
    may_shorten: bool,
}

impl Writer {
    fn value(&mut self, json: Json<'_>, level: usize) {
        match json.kind() {
            Kind::Object => self.members(['{', '}'], json.pairs().map(|(key, value)| (Some(key), value)), level),
            Kind::Array => self.members(['[', ']'], json.items().map(|item| (None, item)), level),
            Kind::String => self.text(json),
            Kind::Null | Kind::Bool | Kind::Number => self.out.push_str(json.text()),
        }
    }

    fn members<'a>(
        &mut self,
        [open, close]: [char; 2],
        members: impl Iterator<Item = (Option<Json<'a>>, Json<'a>)>,
        level: usize,
    ) {
        self.out.push(open);
        let mut is_empty = true;
        for (key, value) in members {
            self.out.extend((!is_empty).then_some(','));
            is_empty = false;
            self.break_line(level, level + 1);
            self.out.extend(key.map(|key| string(key) + ": "));
            self.value(value, level + 1);
        }
        if !is_empty {
            self.break_line(level, level);
        }
        self.out.push(close);
    }

    fn break_line(&mut self, level: usize, indent: usize) {
        if level < INDENTED_LEVELS {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n("  ", indent));
        }
    }

    fn text(&mut self, json: Json<'_>) {
        let text = json.as_str().unwrap_or_default();
        let (head, rest) = text.split_at(text.floor_char_boundary(LONG_TEXT_BYTES));
        if self.may_shorten && !rest.is_empty() {
            self.out += &string(JsonBuf::of(&head).view());
            self.out += &format!(" (shortened: {} more bytes are not shown)", rest.len());
        } else {
            self.out += &string(json);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_draws_nothing_is_shown_and_ordinary_writing_is_not_touched() {
        for hidden in "\u{7}\n\u{a0}\u{ad}\u{34f}\u{115f}\u{180e}\u{200b}\u{202e}\u{2800}\u{3164}\u{fe0f}".chars() {
            assert_eq!(visible(&format!("a{hidden}")), format!("a\\u{:04x}", hidden as u32));
        }
        assert_eq!(visible("\u{e0041}"), "\\udb40\\udc41");
        assert_eq!(visible("zoë नमस्ते 日本 🙂"), "zoë नमस्ते 日本 🙂");
    }

    #[test]
    fn values_keep_their_digits_and_their_lone_surrogates() {
        let args = Json::parse(r#"{"a":[1.10,{}],"\u0062":"\ud83d","c":"x\ny"}"#).unwrap();
        let expected = "  \"a\": [\n    1.10,\n    {}\n  ]\n  \"b\": \"\\ud83d\"\n  \"c\": \"x\\ny\"";
        assert_eq!(arguments(args), expected);
    }
}
