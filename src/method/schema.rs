//! A Method's input or output schema.

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::json::{Json, JsonBuf};
use crate::text;

/// More than a caller can act on at once.
const LISTED: usize = 50;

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
        let value: Value = match value.to_lossy() {
            Ok(value) => value,
            Err(error) => return Some(format!("{name}: {error}")),
        };
        let found = self.validator.iter_errors(&value).take(LISTED);
        let found: Vec<_> = found
            .map(|error| text::cut(&format!("{name}{}: {}", error.instance_path(), error.masked()), 300).into_owned())
            .collect();
        (!found.is_empty()).then(|| found.join("; "))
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
