//! A Method's input or output schema.

use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::json::{Json, JsonBuf, Kind};
use crate::limits::MIB;

/// More than a caller can act on at once.
const LISTED: usize = 50;
const LISTED_PATH_BYTES: usize = 16 * MIB;

pub struct Schema {
    pub json: JsonBuf,
    validator: Validator,
}

impl Schema {
    /// The crate is built with no way to fetch, so an outside `$ref` is an error here.
    pub fn new(json: JsonBuf) -> Result<Self> {
        let patterns = PatternOptions::fancy_regex().backtrack_limit(100_000);
        let built =
            jsonschema::draft202012::options().with_pattern_options(patterns).build(&json.view().to::<Value>()?);
        let invalid = |cause| {
            Error::new(format!("not a usable JSON Schema: {cause}"))
                .help("use draft 2020-12, with every `$ref` inside the schema")
        };
        Ok(Self { validator: built.map_err(invalid)?, json })
    }

    /// Every way in which `value`, called `name`, does not fit. Values are not quoted: they may be a child's.
    pub fn violations(&self, name: &str, value: Json<'_>) -> Option<String> {
        let mut path_bytes = 0;
        let value = tree(value, 0, &mut path_bytes);
        let first = self.validator.validate(&value).err()?;
        // The validator makes every error, each with its whole path, before it gives the first.
        let (errors, more) = match path_bytes > LISTED_PATH_BYTES {
            true => (vec![first], "; it is too large for more to be listed"),
            false => (self.validator.iter_errors(&value).take(LISTED).collect(), ""),
        };
        // A text that is cut could end in half a credential, which would not be masked.
        let brief = |text: String| if text.len() > 300 { "…".to_owned() } else { text };
        let tell = |error: &ValidationError<'_>| {
            format!("{name}{}: {}", brief(error.instance_path().to_string()), brief(error.masked().to_string()))
        };
        Some(errors.iter().map(tell).collect::<Vec<_>>().join("; ") + more)
    }

    /// The members of `properties`, if the schema has it.
    pub fn properties(&self) -> Option<Vec<(String, Json<'_>)>> {
        Some(self.json.view().get("properties")?.members().map(|(name, schema)| (name.into_owned(), schema)).collect())
    }

    pub fn requires(&self, name: &str) -> bool {
        self.json
            .view()
            .get("required")
            .is_some_and(|names| names.items().any(|item| item.as_str().as_deref() == Some(name)))
    }
}

/// `json` as the validator takes it, with about how many bytes the paths of all its values have added to `path_bytes`.
///
/// serde_json's own reader would refuse `1e400`, and would read an object with its marker key as some other value.
fn tree(json: Json<'_>, path: usize, path_bytes: &mut usize) -> Value {
    *path_bytes += path + 100;
    match json.kind() {
        Kind::Object => {
            json.members().map(|(key, value)| (key.to_string(), tree(value, path + key.len(), path_bytes))).collect()
        }
        Kind::Array => json.items().map(|item| tree(item, path + 8, path_bytes)).collect(),
        Kind::String => json.as_str().into(),
        _ => json.to().unwrap_or_else(|_| if json.text().starts_with('-') { f64::MIN } else { f64::MAX }.into()),
    }
}
