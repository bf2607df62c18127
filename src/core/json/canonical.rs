//! The canonical form (JCS, RFC 8785) and the digests made of it.
//!
//! It departs from the RFC only where the RFC has no answer or a lossy one: an integer past 2^53 and a number past
//! the range of a double stay as written; a lone surrogate counts as U+FFFD; and of duplicate keys the last stands.
//!
//! A number with a fraction or an exponent is rounded to a double, as the RFC says. So `9007199254740993.0` and
//! `9007199254740992` have one digest. Stored digests depend on this form, which therefore never changes.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use super::scan;
use super::value::{Json, JsonBuf};
use crate::core::digest::Digest;

pub struct Canonical {
    pub json: JsonBuf,
    /// A key that some object holds twice.
    pub duplicate_key: Option<String>,
    pub lone_surrogate: bool,
}

/// Why two readers could take one text for different values.
#[derive(Debug, thiserror::Error)]
pub enum Ambiguity {
    #[error("the key `{0}` appears twice")]
    DuplicateKey(String),
    #[error("it holds a lone surrogate")]
    LoneSurrogate,
}

impl Json<'_> {
    /// The canonical form of a value that every reader understands alike.
    pub fn unambiguous(self) -> Result<JsonBuf, Ambiguity> {
        let canonical = self.canonical();
        match canonical.duplicate_key {
            Some(key) => Err(Ambiguity::DuplicateKey(key)),
            None if canonical.lone_surrogate => Err(Ambiguity::LoneSurrogate),
            None => Ok(canonical.json),
        }
    }

    pub fn canonical(self) -> Canonical {
        let done = Canonical {
            json: JsonBuf(String::with_capacity(self.0.len())),
            duplicate_key: None,
            lone_surrogate: false,
        };
        let mut writer = Writer {
            text: self.0,
            at: 0,
            copied: 0,
            members: Vec::with_capacity(if self.0.len() > 256 { 32 } else { 0 }),
            done,
        };
        writer.value();
        writer.catch_up();
        writer.done
    }

    pub fn digest(self) -> Digest {
        self.canonical().digest()
    }
}

impl Canonical {
    pub fn digest(&self) -> Digest {
        Digest::of(&[self.json.text()])
    }
}

/// Makes one pass over the text, and goes back only for an object whose keys were out of order. Most text is canonical
/// already, so it is passed over, and copied in long runs.
struct Writer<'a> {
    text: &'a str,
    at: usize,
    /// The text from here to `at` belongs in the output as it is, and is not there yet.
    copied: usize,
    /// The members passed so far of each open object: the key, and where the member lies in the output.
    members: Vec<(Cow<'a, str>, Range<usize>)>,
    done: Canonical,
}

impl<'a> Writer<'a> {
    /// The offset in the output that `at` stands for.
    fn position(&self) -> usize {
        self.done.json.0.len() + self.at - self.copied
    }

    fn catch_up(&mut self) {
        let passed = self.text.get(self.copied..self.at).unwrap_or_default();
        self.done.json.0.push_str(passed);
        self.copied = self.at;
    }

    /// Writes `canonical` in place of the next `length` bytes.
    fn replace(&mut self, length: usize, canonical: &str) {
        self.catch_up();
        self.done.json.0.push_str(canonical);
        self.at += length;
        self.copied = self.at;
    }

    /// Goes to the next value, and gives its first byte. `None` at the end of the array or object.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at)? {
                b',' | b':' => self.at += 1,
                b' ' | b'\n' | b'\r' | b'\t' => self.drop_white_space(),
                b'}' | b']' => return None,
                first => return Some(*first),
            }
        }
    }

    fn drop_white_space(&mut self) {
        let rest = self.text.as_bytes().get(self.at..).unwrap_or_default();
        self.replace(rest.len() - rest.trim_ascii_start().len(), "");
    }

    /// The next string or word, given where such a token ends.
    fn token(&self, end: fn(&[u8], usize) -> usize) -> &'a str {
        let end = end(self.text.as_bytes(), self.at);
        self.text.get(self.at..end).unwrap_or_default()
    }

    fn value(&mut self) {
        match self.peek() {
            Some(b'{') => self.object(),
            Some(b'[') => self.array(),
            Some(b'"') => match scan::canonical_string_end(self.text.as_bytes(), self.at) {
                Some(end) => self.at = end,
                None => drop(self.string_with_escapes()),
            },
            _ => self.word(),
        }
    }

    fn word(&mut self) {
        let word = self.token(scan::word_end);
        let digits = word.strip_prefix('-').unwrap_or(word);
        let is_integer = word != "-0" && digits.bytes().all(|byte| byte.is_ascii_digit());
        let is_a_name = word.starts_with(['t', 'f', 'n']);
        match (!is_integer && !is_a_name).then(|| word.parse::<f64>()) {
            Some(Ok(number)) if number.is_finite() => self.replace(word.len(), ryu_js::Buffer::new().format(number)),
            _ => self.at += word.len().max(1),
        }
    }

    #[inline]
    fn key(&mut self) -> Cow<'a, str> {
        match scan::plain_string(self.text, self.at) {
            Some(plain) => {
                self.at += plain.len() + 2;
                plain.into()
            }
            None => self.string_with_escapes(),
        }
    }

    fn string_with_escapes(&mut self) -> Cow<'a, str> {
        let literal = Json(self.token(scan::string_end));
        let text = literal.exact_str().unwrap_or_else(|| {
            self.done.lone_surrogate = true;
            literal.as_str().unwrap_or_default()
        });
        self.replace(literal.0.len().max(1), JsonBuf::of(&text).text());
        text
    }

    fn array(&mut self) {
        self.at += 1;
        while self.peek().is_some() {
            self.value();
        }
        self.at += 1;
    }

    fn object(&mut self) {
        self.at += 1;
        let first = self.members.len();
        let body = self.position();
        let mut is_sorted = true;
        while self.peek().is_some() {
            let start = self.position();
            let key = self.key();
            self.value();
            if let Some((previous, _)) = self.members.get(first..).and_then(<[_]>::last) {
                is_sorted = is_sorted && order(previous, &key).is_lt();
            }
            self.members.push((key, start..self.position()));
        }
        if !is_sorted {
            self.sort(first, body);
        }
        self.members.truncate(first);
        self.at += 1;
    }

    /// Puts the members from `first` on in order. In the output they start at `body`.
    fn sort(&mut self, first: usize, body: usize) {
        self.catch_up();
        let members = self.members.get_mut(first..).unwrap_or_default();
        members.sort_by(|a, b| order(&a.0, &b.0));
        let out = &mut self.done.json.0;
        let unsorted = out.split_off(out.floor_char_boundary(body));
        for same_key in members.chunk_by(|a, b| a.0 == b.0) {
            let Some((key, span)) = same_key.last() else { continue };
            if same_key.len() > 1 {
                self.done.duplicate_key.get_or_insert_with(|| key.to_string());
            }
            if out.len() > body {
                out.push(',');
            }
            let member = span.start.saturating_sub(body)..span.end.saturating_sub(body);
            out.push_str(unsorted.get(member).unwrap_or_default());
        }
    }
}

/// The order of UTF-16 units. That of UTF-8 bytes differs only where a character past U+FFFF is the first difference.
#[inline]
fn order(a: &str, b: &str) -> Ordering {
    match a.bytes().zip(b.bytes()).find(|(a, b)| a != b) {
        Some((a, b)) if a.max(b) < 0xf0 => a.cmp(&b),
        Some(_) => a.encode_utf16().cmp(b.encode_utf16()),
        None => a.len().cmp(&b.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonical(text: &str) -> String {
        Json::parse(text).unwrap().canonical().json.0
    }

    #[test]
    fn numbers_take_their_shortest_form_unless_that_loses_digits() {
        assert_eq!(
            canonical("[1.0, 4.50, 2e-3, 1E30, -0, -0.0, 1e21, 100]"),
            "[1,4.5,0.002,1e+30,0,0,1e+21,100]"
        );
        assert_eq!(
            canonical("[9007199254740993, 1e400, true, null]"),
            "[9007199254740993,1e400,true,null]"
        );
    }

    #[test]
    fn keys_sort_by_utf16_units_and_escapes_are_minimal() {
        assert_eq!(
            canonical(r#"{"\ufb33":{"b":1,"a":[ ]},"😀":"\u0041\/\u000f\n","":{}}"#),
            "{\"\":{},\"😀\":\"A/\\u000f\\n\",\"\u{fb33}\":{\"a\":[],\"b\":1}}"
        );
    }

    #[test]
    fn ambiguity_is_reported() {
        let found = Json::parse(r#"[{"a":1,"\u0061":"\ud83d!\udc00\ud83d\ude00"}]"#)
            .unwrap()
            .canonical();
        assert_eq!(found.json.text(), "[{\"a\":\"\u{fffd}!\u{fffd}😀\"}]");
        assert_eq!(
            (found.duplicate_key.as_deref(), found.lone_surrogate),
            (Some("a"), true)
        );
    }
}
