//! A JSON value as a view of its text, and the ways to look inside one.

use std::borrow::Cow;
use std::fmt::{self, Display};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::scan;
use crate::core::error::Result;
use crate::core::limits::DEPTH;

/// One valid JSON value, with no space around it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Json<'a>(pub(super) &'a str);

/// An owned [`Json`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct JsonBuf(pub(super) String);

#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("not valid JSON: {0}")]
    Syntax(serde_json::Error),
    #[error("nested past the limit of {DEPTH} levels")]
    TooDeep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

impl<'a> Json<'a> {
    pub const NULL: Json<'static> = Json::unchecked("null");

    /// For code that walks JSON text itself, and knows `text` to be one whole value.
    pub const fn unchecked(text: &'a str) -> Self {
        Self(text)
    }

    pub fn parse(text: &'a str) -> Result<Self, Invalid> {
        if scan::deeper_than(text.as_bytes(), DEPTH) {
            return Err(Invalid::TooDeep);
        }
        serde_json::from_str::<IgnoredAny>(text).map_err(Invalid::Syntax)?;
        Ok(Self(text.trim_ascii()))
    }

    /// Whether it is nested past the limit, which no value from [`Self::parse`] is.
    pub fn is_too_deep(self) -> bool {
        scan::deeper_than(self.0.as_bytes(), DEPTH)
    }

    pub fn text(self) -> &'a str {
        self.0
    }

    pub fn to_buf(self) -> JsonBuf {
        JsonBuf(self.0.to_owned())
    }

    pub fn kind(self) -> Kind {
        match self.0.as_bytes().first() {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'"') => Kind::String,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'n') | None => Kind::Null,
            Some(_) => Kind::Number,
        }
    }

    /// A number written as plain digits.
    pub fn as_u64(self) -> Option<u64> {
        self.0.parse().ok()
    }

    /// A string's text, with U+FFFD for each lone surrogate.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.exact_str().or_else(|| scan::decode_lossy(self.0).map(Cow::Owned))
    }

    /// A string's text, unless it holds a lone surrogate.
    #[inline]
    pub fn exact_str(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if scan::special(inner.as_bytes()).is_some() {
            serde_json::from_str(self.0).ok().map(Cow::Owned)
        } else {
            Some(inner.into())
        }
    }

    /// An array's items. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        scan::values(self.0.strip_prefix('[').unwrap_or_default()).map(Self)
    }

    /// An object's keys and values, in order, duplicates too. Any other value has none.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        self.pairs().filter_map(|(key, value)| Some((key.as_str()?, value)))
    }

    /// [`Self::members`], with each key as it was written.
    pub fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        let mut values = scan::values(self.0.strip_prefix('{').unwrap_or_default()).map(Self);
        std::iter::from_fn(move || values.next().zip(values.next()))
    }

    /// The member `key`. Of duplicates it is the last, as in most JSON readers.
    pub fn get(self, key: &str) -> Option<Self> {
        let [value] = self.pick([key]);
        value
    }

    /// Several members, in one pass.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Option<Self>; N] {
        let mut found = [None; N];
        for (key, value) in self.members() {
            if let Some((_, slot)) = keys.iter().zip(&mut found).find(|(wanted, _)| **wanted == key) {
                *slot = Some(value);
            }
        }
        found
    }

    pub fn get_str(self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.as_str()
    }

    /// Follows object keys and array indexes.
    pub fn follow(self, path: &[impl AsRef<str>]) -> Option<Self> {
        path.iter().try_fold(self, |value, part| match value.kind() {
            Kind::Array => value.items().nth(part.as_ref().parse().ok()?),
            _ => value.get(part.as_ref()),
        })
    }

    /// This object with `key` set to `value` at its end, or with no `key`.
    pub fn with(self, key: &str, value: Option<Json<'_>>) -> JsonBuf {
        let mut object = JsonBuf::open(self.0.len() + value.map_or(0, |value| value.0.len()) + 128);
        let kept = self.pairs().filter(|(name, _)| name.as_str().as_deref() != Some(key));
        for (name, value) in kept {
            object.push(&[name.0], value);
        }
        if let Some(value) = value {
            object.push(&quote(key), value);
        }
        object.close()
    }

    /// This value with no white space between its tokens.
    pub fn compact(self) -> JsonBuf {
        let mut out = String::with_capacity(self.0.len());
        let mut copied = 0;
        for span in scan::scalars(self.0).chain(std::iter::once(self.0.len()..self.0.len())) {
            out.extend(
                self.0
                    .get(copied..span.start)
                    .unwrap_or_default()
                    .split_ascii_whitespace(),
            );
            copied = span.end;
            out.push_str(self.0.get(span).unwrap_or_default());
        }
        JsonBuf::unchecked(out)
    }
}

impl JsonBuf {
    /// For code that builds JSON text itself, and knows `text` to be one whole value.
    pub fn unchecked(text: String) -> Self {
        Self(text)
    }

    /// The JSON of one of our own types.
    #[expect(
        clippy::expect_used,
        reason = "only a path or a map key that is not text fails, and none is given"
    )]
    pub fn of(value: &impl Serialize) -> Self {
        Self(serde_json::to_string(value).expect("the value can be written as JSON"))
    }

    pub fn object<'a, K: AsRef<str>>(members: impl IntoIterator<Item = (K, Json<'a>)>) -> Self {
        let mut object = Self::open(256);
        for (key, value) in members {
            object.push(&quote(key.as_ref()), value);
        }
        object.close()
    }

    /// An object that is being written, and is no JSON until it is closed.
    fn open(capacity: usize) -> Self {
        Self(String::with_capacity(capacity) + "{")
    }

    fn push(&mut self, key: &[impl AsRef<str>], value: Json<'_>) {
        self.0.reserve(value.0.len() + 64);
        if self.0.len() > 1 {
            self.0.push(',');
        }
        for part in key {
            self.0.push_str(part.as_ref());
        }
        self.0.push(':');
        self.0.push_str(value.0);
    }

    fn close(self) -> Self {
        Self(self.0 + "}")
    }

    pub fn view(&self) -> Json<'_> {
        Json(&self.0)
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

/// The parts of `text` as a JSON string. Most keys need no escape, and then no allocation.
fn quote(text: &str) -> [Cow<'_, str>; 3] {
    if text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        ["\"".into(), text.into(), "\"".into()]
    } else {
        [JsonBuf::of(&text).0.into(), "".into(), "".into()]
    }
}

/// The word that a plain enum is written as.
pub fn word(value: &impl Serialize) -> String {
    JsonBuf::of(value).view().as_str().unwrap_or_default().into_owned()
}

impl Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (serde_json::from_str::<&RawValue>(self.0), self.kind()) {
            (Ok(raw), _) => raw.serialize(serializer),
            // It refuses an object whose first key is its own marker, at any depth.
            (Err(_), Kind::Object) => serializer.collect_map(self.members()),
            (Err(_), Kind::Array) => serializer.collect_seq(self.items()),
            (Err(cause), _) => Err(serde::ser::Error::custom(cause)),
        }
    }
}

impl Serialize for JsonBuf {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.view().serialize(serializer)
    }
}

/// For use under [`Json::to`], whose text is already within the depth limit.
impl<'de: 'a, 'a> Deserialize<'de> for Json<'a> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(raw.get()))
    }
}

impl<'de> Deserialize<'de> for JsonBuf {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Json::deserialize(deserializer).map(Json::to_buf)
    }
}
