//! A Method's input or output schema.

use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf, Kind};
use crate::core::limits::MIB;
use crate::limits::SCHEMA_VALUES;
use crate::refusal::Code;

/// More than a caller can act on at once.
const LISTED: usize = 50;
const LISTED_PATH_BYTES: usize = 16 * MIB;

pub struct Schema {
    pub json: JsonBuf,
    validator: Validator,
    /// The `default` of each property, with the keys that lead to it. One comes before those inside it.
    defaults: Vec<(Vec<String>, JsonBuf)>,
}

/// Why a value does not pass a schema.
pub enum SchemaViolations {
    /// Each way in which it does not fit. Values are not quoted: they may be a child's.
    Violations(String),
    TooManyValues,
}

impl SchemaViolations {
    /// The code of a refusal for it, where a violation has `otherwise`.
    pub fn code(&self, otherwise: Code) -> Code {
        if matches!(self, Self::TooManyValues) {
            Code::TooLarge
        } else {
            otherwise
        }
    }
}

impl std::fmt::Display for SchemaViolations {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Violations(violations) => f.write_str(violations),
            Self::TooManyValues => {
                write!(
                    f,
                    "it is over the limit of {SCHEMA_VALUES} values that a schema is checked on"
                )
            }
        }
    }
}

impl Schema {
    /// The crate is built with no way to fetch, so an outside `$ref` is an error here.
    pub fn new(json: JsonBuf) -> Result<Self> {
        let patterns = PatternOptions::fancy_regex().backtrack_limit(100_000);
        let built = jsonschema::draft202012::options()
            .with_pattern_options(patterns)
            .build(&json.view().to::<Value>()?);
        let invalid = |cause| {
            Error::new(format!("not a usable JSON Schema: {cause}"))
                .help("use draft 2020-12, with every `$ref` inside the schema")
        };
        let validator = built.map_err(invalid)?;
        let mut defaults = Vec::new();
        collect_defaults(json.view(), json.view(), &[], &mut defaults);
        // `"default": null` beside `"type": "string"` is common, and means that there is none.
        defaults.retain(|(path, default)| {
            let alone = path.iter().rfold(tree(default.view(), 0, &mut 0), |value, key| {
                Value::from_iter([(key, value)])
            });
            let pointer: String = path
                .iter()
                .map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1")))
                .collect();
            let is_about_it =
                |error: ValidationError<'_>| format!("{}/", error.instance_path()).starts_with(&format!("{pointer}/"));
            !validator.iter_errors(&alone).any(is_about_it)
        });
        Ok(Self {
            validator,
            json,
            defaults,
        })
    }

    /// `value` with the default of each property that it leaves out; `None` if it leaves out none.
    pub fn with_defaults(&self, value: Json<'_>) -> Option<JsonBuf> {
        let mut filled: Option<JsonBuf> = None;
        for (path, default) in &self.defaults {
            filled = with_default(filled.as_ref().map_or(value, JsonBuf::view), path, default.view()).or(filled);
        }
        filled
    }

    /// Checks `value`, which messages call `name`.
    pub fn check(&self, name: &str, value: Json<'_>) -> Result<(), SchemaViolations> {
        if value.has_more_values_than(SCHEMA_VALUES) {
            return Err(SchemaViolations::TooManyValues);
        }
        let mut path_bytes = 0;
        let value = tree(value, 0, &mut path_bytes);
        let Err(first) = self.validator.validate(&value) else {
            return Ok(());
        };
        // The validator makes every error, each with its whole path, before it gives the first.
        let (errors, more) = if path_bytes > LISTED_PATH_BYTES {
            (vec![first], "; it is too large for more to be listed")
        } else {
            (self.validator.iter_errors(&value).take(LISTED).collect(), "")
        };
        // A text that is cut could end in half a credential, which would not be masked.
        let brief = |text: String| if text.len() > 300 { "…".to_owned() } else { text };
        let tell = |error: &ValidationError<'_>| {
            format!(
                "{name}{}: {}",
                brief(error.instance_path().to_string()),
                brief(error.masked().to_string())
            )
        };
        Err(SchemaViolations::Violations(
            errors.iter().map(tell).collect::<Vec<_>>().join("; ") + more,
        ))
    }

    /// The members of `properties`, if the schema has it.
    pub fn properties(&self) -> Option<Vec<(String, Json<'_>)>> {
        Some(
            self.json
                .view()
                .get("properties")?
                .members()
                .map(|(name, schema)| (name.into_owned(), schema))
                .collect(),
        )
    }

    /// Whether a caller must give the property `name`.
    pub fn requires(&self, name: &str) -> bool {
        let required = self.json.view().get("required").into_iter().flat_map(Json::items);
        required.filter_map(Json::as_str).any(|it| it == name) && !self.defaults.iter().any(|(path, _)| *path == [name])
    }
}

/// Finds the defaults under `schema`, a part of `root` that describes the value at `path`.
fn collect_defaults(root: Json<'_>, schema: Json<'_>, path: &[String], found: &mut Vec<(Vec<String>, JsonBuf)>) {
    // A schema may refer to itself.
    const LEVELS: usize = 4;
    let target = |schema: Json<'_>| {
        let pointer = schema.get_str("$ref")?.into_owned();
        root.follow(&pointer.strip_prefix("#/")?.split('/').collect::<Vec<_>>())
    };
    let properties = schema.get("properties").or_else(|| target(schema)?.get("properties"));
    for (name, property) in properties
        .filter(|_| path.len() < LEVELS)
        .into_iter()
        .flat_map(Json::members)
    {
        let path = [path, &[name.into_owned()]].concat();
        let default = property.get("default").or_else(|| target(property)?.get("default"));
        found.extend(default.map(|default| (path.clone(), default.to_buf())));
        collect_defaults(root, property, &path, found);
    }
}

/// `object` with `default` at `path`, if it has every key of that path but the last.
fn with_default(object: Json<'_>, path: &[String], default: Json<'_>) -> Option<JsonBuf> {
    let (key, rest) = path.split_first().filter(|_| object.kind() == Kind::Object)?;
    let value = match object.get(key) {
        Some(inner) => with_default(inner, rest, default)?,
        None if rest.is_empty() => default.to_buf(),
        None => return None,
    };
    Some(object.with(key, Some(value.view())))
}

/// `json` as the validator takes it, with about how many bytes the paths of all its values have added to `path_bytes`.
///
/// serde_json's own reader would refuse `1e400`, and would read an object with its marker key as some other value.
fn tree(json: Json<'_>, path: usize, path_bytes: &mut usize) -> Value {
    *path_bytes += path + 100;
    match json.kind() {
        Kind::Object => json
            .members()
            .map(|(key, value)| (key.to_string(), tree(value, path + key.len(), path_bytes)))
            .collect(),
        Kind::Array => json.items().map(|item| tree(item, path + 8, path_bytes)).collect(),
        Kind::String => json.as_str().into(),
        _ => json.to().unwrap_or_else(|_| {
            if json.text().starts_with('-') {
                f64::MIN
            } else {
                f64::MAX
            }
            .into()
        }),
    }
}
