//! What the gateway does with JSON text beyond what the verifier needs.

use std::borrow::Cow;
use std::ops::Range;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::core::error::Result;
use crate::core::json::scan::{self, skip_separators, string_end, word_end};
use crate::core::json::{Json, JsonBuf, Kind};

impl<'a> Json<'a> {
    pub const EMPTY_OBJECT: Json<'static> = Json::unchecked("{}");

    /// For looking at the top levels only: [`Self::canonical`] recurses, and must not be given the result.
    pub fn parse_any_depth(text: &'a str) -> Option<Self> {
        serde_json::from_str::<IgnoredAny>(text)
            .ok()
            .map(|_| Self::unchecked(text.trim_ascii()))
    }

    /// The string or number under `key` in the top object of `text`, which may be cut short or otherwise invalid.
    pub fn salvage(text: &'a str, key: &str) -> Option<Self> {
        let found = Self::unchecked(text.trim_ascii()).get(key)?.text();
        let whole = !text.trim_ascii_end().ends_with(found);
        Self::parse(found)
            .ok()
            .filter(|value| whole && matches!(value.kind(), Kind::String | Kind::Number))
    }

    /// `None` for `null`.
    pub fn present(self) -> Option<Self> {
        (self.kind() != Kind::Null).then_some(self)
    }

    pub fn as_bool(self) -> Option<bool> {
        self.text().parse().ok()
    }

    /// A number, also if it was written as a string.
    pub fn as_number(self) -> Option<f64> {
        self.as_str()
            .unwrap_or(self.text().into())
            .trim()
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
    }

    /// The text of each string, key and number, at any depth.
    pub fn scalars(self) -> impl Iterator<Item = Cow<'a, str>> {
        scan::scalars(self.text()).map(move |span| self.scalar_at(span))
    }

    /// Each key, at any depth.
    pub fn keys(self) -> impl Iterator<Item = Cow<'a, str>> {
        let is_key = move |end: usize| {
            self.text()
                .get(end..)
                .is_some_and(|rest| rest.trim_ascii_start().starts_with(':'))
        };
        scan::scalars(self.text())
            .filter(move |span| is_key(span.end))
            .map(move |span| self.scalar_at(span))
    }

    fn scalar_at(self, span: Range<usize>) -> Cow<'a, str> {
        let token = self.text().get(span).unwrap_or_default();
        Self::unchecked(token).as_str().unwrap_or(token.into())
    }

    /// Whether this holds more than `limit` values at any depth, itself included. It stops counting there.
    pub fn has_more_values_than(self, limit: usize) -> bool {
        // A value and its comma are at least two bytes, so a short text need not be counted.
        self.text().len() >= 2 * limit && value_starts(self.text().as_bytes()).nth(limit).is_some()
    }

    /// This value with some of its strings, keys and numbers turned into other strings; `None` if none was.
    /// `change` is given the text of each, and of the one before it.
    pub fn rewrite(self, mut change: impl FnMut(&str, &str) -> Option<String>) -> Option<JsonBuf> {
        let mut out = String::new();
        let mut copied = 0;
        let mut previous = Cow::default();
        for span in scan::scalars(self.text()) {
            let text = self.scalar_at(span.clone());
            if let Some(changed) = change(&text, &previous) {
                out.push_str(self.text().get(copied..span.start)?);
                out.push_str(JsonBuf::of(&changed).text());
                copied = span.end;
            }
            previous = text;
        }
        (copied > 0).then(|| JsonBuf::unchecked(out + self.text().get(copied..).unwrap_or_default()))
    }

    /// The canonical form, except that each number, and each string with a lone surrogate, stays as it was written.
    pub fn exact_form(self) -> JsonBuf {
        let mut out = String::with_capacity(self.text().len());
        self.write_exact_form(&mut out);
        JsonBuf::unchecked(out)
    }

    fn write_exact_form(self, out: &mut String) {
        match (self.kind(), self.exact_str()) {
            (Kind::Object, _) => {
                let mut pairs: Vec<_> = self.pairs().collect();
                pairs.sort_by_cached_key(|(key, _)| Vec::from_iter(key.as_str().unwrap_or_default().encode_utf16()));
                out.push('{');
                for (index, (key, value)) in pairs.into_iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    key.write_exact_form(out);
                    out.push(':');
                    value.write_exact_form(out);
                }
                out.push('}');
            }
            (Kind::Array, _) => {
                out.push('[');
                for (index, item) in self.items().enumerate() {
                    out.extend((index > 0).then_some(','));
                    item.write_exact_form(out);
                }
                out.push(']');
            }
            (_, Some(text)) => out.push_str(JsonBuf::of(&text).text()),
            (_, None) => out.push_str(self.text()),
        }
    }

    /// Reads this value as a `T` that cannot hold a lone surrogate.
    pub fn to_lossy<T: DeserializeOwned>(self) -> Result<T> {
        self.to().or_else(|_| self.canonical().json.view().to())
    }
}

impl JsonBuf {
    /// This object with one more member at its end. Unlike [`Json::with`], it does not look for an earlier `key`.
    pub fn with_new(self, key: &'static str, value: Json<'_>) -> Self {
        let mut text = self.into_text();
        text.pop();
        text.reserve_exact(key.len() + value.text().len() + r#","":}"#.len());
        text.truncate(text.trim_ascii_end().len());
        text.extend((text != "{").then_some(','));
        text.extend(["\"", key, "\":", value.text(), "}"]);
        Self::unchecked(text)
    }
}

/// Where each value starts, at any depth. Keys do not count.
fn value_starts(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = skip_separators(bytes, at);
            let first = *bytes.get(start)?;
            at = match first {
                b'"' => string_end(bytes, start),
                b'{' | b'[' | b'}' | b']' => start + 1,
                _ => word_end(bytes, start),
            };
            let is_key = first == b'"' && bytes.get(at..)?.trim_ascii_start().starts_with(b":");
            if !is_key && !matches!(first, b'}' | b']') {
                return Some(start);
            }
        }
    })
}

/// `value` as one line of JSON.
pub fn json_line(value: &impl Serialize) -> String {
    JsonBuf::of(value).view().compact().into_text()
}

/// For serde's `deserialize_with`: a whole number as people and models write it, such as `5000`, `5000.0` or `"5000"`.
pub fn whole<'de, D: serde::Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    let value = Json::deserialize(deserializer)?;
    let number = value
        .as_number()
        .filter(|number| *number >= 0.0 && number.fract() == 0.0);
    let whole = number.map(|number| (number as u64).to_string());
    // The value is not quoted, since in a config it may be a credential.
    let fault = if whole.is_some() {
        "the number is out of range"
    } else {
        "expected a whole number"
    };
    serde_json::from_str(whole.as_deref().unwrap_or(value.text())).map_err(|_| serde::de::Error::custom(fault))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A value with white space, escapes and keys in any order. Its numbers are canonical, and no key comes twice.
    fn any_json(random: &mut fastrand::Rng, depth: usize) -> String {
        let mut space = || *random.choice(&["", "", "", " ", "\r\n\t "]).unwrap();
        let [before, inside, after] = [space(), space(), space()];
        let mut texts = [
            r#""""#,
            r#""a""#,
            r#""\u0062""#,
            r#""é\/""#,
            r#""😀""#,
            r#""\ufb33""#,
            r#""{, :\"\\\b\f\n\r\t""#,
            r#""\n\u000a\u001F""#,
        ];
        random.shuffle(&mut texts);
        let count = random.usize(..5);
        let value = match random.usize(..if depth == 0 { 2 } else { 5 }) {
            0 => texts[0].to_owned(),
            1 => random
                .choice(["0", "-12", "0.5", "true", "false", "null"])
                .unwrap()
                .to_owned(),
            2 => {
                let items = Vec::from_iter((0..count).map(|_| any_json(random, depth - 1)));
                format!("[{inside}{}]", items.join(","))
            }
            _ => {
                let member = |key| format!("{inside}{key}{after}:{}", any_json(random, depth - 1));
                format!(
                    "{{{inside}{}}}",
                    Vec::from_iter(texts[..count].iter().map(member)).join(",")
                )
            }
        };
        format!("{before}{value}{after}")
    }

    #[test]
    fn the_canonical_form_is_what_a_plain_recursive_writer_gives() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let text = any_json(&mut random, 3);
            let json = Json::parse(&text).unwrap();
            assert_eq!(json.unambiguous().unwrap(), json.exact_form(), "{text}");
        }
    }

    #[test]
    fn a_new_member_goes_at_the_end_of_any_object() {
        let with_new = |text: &str| {
            JsonBuf::unchecked(text.to_owned())
                .with_new("b", Json::NULL)
                .into_text()
        };
        assert_eq!(with_new("{ \n}"), r#"{"b":null}"#);
        assert_eq!(with_new(r#"{"a": {} }"#), r#"{"a": {},"b":null}"#);
    }
}
