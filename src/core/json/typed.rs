//! Reading JSON as one of our types.
//!
//! `serde_json` does the reading. Its errors name Rust types and quote the value, which in a config may be a credential.
//! So a value that does not fit is read again by [`Diagnosis`], for the sake of its error alone.

use std::fmt::Display;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, Unexpected, Visitor};
use serde::forward_to_deserialize_any;

use super::value::{Invalid, Json, Kind};
use crate::core::error::{Error, Result};

impl<'a> Json<'a> {
    /// Reads this value as a `T`. The error names the JSON path.
    pub fn to<T: Deserialize<'a>>(self) -> Result<T> {
        serde_json::from_str(self.0).map_err(|cause| self.diagnose::<T>().unwrap_or_else(|| Error::new(cause)))
    }

    /// [`Self::to`], which also refuses the list of a struct's values that `serde_json` takes in place of an object.
    pub fn to_strictly<T: Deserialize<'a>>(self) -> Result<T> {
        let value = self.to()?;
        self.diagnose::<T>().map_or(Ok(value), Err)
    }

    fn diagnose<T: Deserialize<'a>>(self) -> Option<Error> {
        if self.is_too_deep() {
            return Some(Error::new(Invalid::TooDeep));
        }
        let mismatch = serde_path_to_error::deserialize::<_, T>(Diagnosis(self)).err()?;
        let error = Error::new(mismatch.inner());
        let is_at_the_top = mismatch.path().iter().next().is_none();
        Some(if is_at_the_top {
            error
        } else {
            error.at(mismatch.path())
        })
    }
}

/// The names of the fields that the struct `T` reads.
pub fn field_names<'de, T: Deserialize<'de>>() -> &'static [&'static str] {
    match T::deserialize(Diagnosis(Json::NULL)) {
        Err(Mismatch::NotAnObject { fields, .. }) => fields,
        _ => &[],
    }
}

#[derive(Debug, thiserror::Error)]
enum Mismatch {
    #[error("invalid type: {}, expected {expected}", describe(*found))]
    Type { found: Kind, expected: &'static str },
    #[error("invalid type: {}, expected an object", describe(*found))]
    NotAnObject {
        found: Kind,
        fields: &'static [&'static str],
    },
    #[error("invalid value: expected {0}")]
    Value(String),
    /// A missing or unknown field, or a type's own complaint.
    #[error("{0}")]
    Other(String),
}

fn describe(kind: Kind) -> &'static str {
    match kind {
        Kind::Null => "null",
        Kind::Bool => "boolean",
        Kind::Number => "number",
        Kind::String => "string",
        Kind::Array => "list",
        Kind::Object => "object",
    }
}

impl de::Error for Mismatch {
    fn custom<T: Display>(message: T) -> Self {
        Self::Other(message.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::invalid_value(found, expected)
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::Value(expected.to_string())
    }
}

struct Diagnosis<'de>(Json<'de>);

impl<'de> Diagnosis<'de> {
    fn require(&self, kind: Kind, expected: &'static str) -> Result<(), Mismatch> {
        let found = self.0.kind();
        if found == kind {
            Ok(())
        } else {
            Err(Mismatch::Type { found, expected })
        }
    }

    fn members(self) -> impl de::MapAccess<'de, Error = Mismatch> {
        MapDeserializer::new(self.0.pairs().map(|(key, value)| (Self(key), Self(value))))
    }

    fn parser(self) -> serde_json::Deserializer<serde_json::de::StrRead<'de>> {
        serde_json::Deserializer::from_str(self.0.text())
    }
}

/// For each method, the kind of value that it takes, and what an author calls that.
macro_rules! require {
    ($($($method:ident)+ => $kind:ident, $expected:literal;)+) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            self.require(Kind::$kind, $expected)?;
            match Kind::$kind {
                Kind::Number => self.deserialize_any(visitor).map_err(|_| Mismatch::Value($expected.to_owned())),
                _ => self.deserialize_any(visitor),
            }
        }
    )+)+};
}

impl<'de> Deserializer<'de> for Diagnosis<'de> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let text = self.0.text();
        match self.0.kind() {
            Kind::Null => visitor.visit_unit(),
            Kind::Bool => visitor.visit_bool(text == "true"),
            Kind::Number if let Ok(number) = text.parse() => visitor.visit_u64(number),
            Kind::Number if let Ok(number) = text.parse() => visitor.visit_i64(number),
            Kind::Number => visitor.visit_f64(text.parse().map_err(de::Error::custom)?),
            Kind::String => match self.0.exact_str() {
                Some(string) => visitor.visit_str(&string),
                None => Err(Mismatch::Value("a string with no lone surrogate".to_owned())),
            },
            Kind::Array => visitor.visit_seq(SeqDeserializer::new(self.0.items().map(Self))),
            Kind::Object => visitor.visit_map(self.members()),
        }
    }

    require! {
        deserialize_bool => Bool, "a boolean";
        deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i64 => Number, "a whole number";
        deserialize_f32 deserialize_f64 => Number, "a number";
        deserialize_str deserialize_string => String, "a string";
        deserialize_seq => Array, "a list";
        deserialize_map => Object, "an object";
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.0.kind() == Kind::Null {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self.0.kind() {
            Kind::Object => self.deserialize_any(visitor),
            found => Err(Mismatch::NotAnObject { found, fields }),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        if self.0.kind() == Kind::Object {
            return visitor.visit_enum(MapAccessDeserializer::new(self.members()));
        }
        self.require(Kind::String, "a string")?;
        visitor.visit_enum(self.0.as_str().unwrap_or_default().into_deserializer())
    }

    /// A field that stays JSON text is read this way, and only `serde_json` can give it.
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Mismatch> {
        self.parser()
            .deserialize_newtype_struct(name, visitor)
            .map_err(de::Error::custom)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        i8 i16 i32 u8 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

impl<'de> IntoDeserializer<'de, Mismatch> for Diagnosis<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, serde::Deserialize)]
    #[expect(dead_code, reason = "only its errors are looked at")]
    struct Entry<'a> {
        #[serde(borrow)]
        raw: Option<Json<'a>>,
        args: Option<Vec<String>>,
        port: Option<u16>,
        inner: Option<Box<Entry<'a>>>,
    }

    fn error(text: &str) -> String {
        Json::parse(text).unwrap().to::<Entry<'_>>().unwrap_err().message
    }

    #[test]
    fn an_error_names_the_path_and_never_quotes_the_value() {
        assert_eq!(
            error(r#"{"raw": [1], "args": "secret"}"#),
            "args: invalid type: string, expected a list"
        );
        assert_eq!(
            error(r#"{"inner": {"args": [1]}}"#),
            "inner.args[0]: invalid type: number, expected a string"
        );
    }

    #[test]
    fn an_error_names_no_rust_type() {
        assert_eq!(
            error(r#"{"port": 70000}"#),
            "port: invalid value: expected a whole number"
        );
        assert_eq!(error("true"), "invalid type: boolean, expected an object");
    }

    #[test]
    fn a_struct_gives_its_field_names() {
        assert_eq!(field_names::<Entry<'_>>(), ["raw", "args", "port", "inner"]);
    }
}
