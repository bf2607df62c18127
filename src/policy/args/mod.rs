//! The arguments that a reviewer declares, and a caller's values as policy sees them.
//!
//! A child reads the caller's own text, so a value that the child could understand otherwise than policy does is
//! refused, never repaired.

mod declared;
mod emails;
mod links;
mod locators;
mod sql;

use std::borrow::Cow;
use std::collections::BTreeMap;

use self::declared::Field;
use super::reads::ArgumentsRead;
use crate::core::json::{Json, JsonBuf, Kind};
use crate::core::limits::EXACT_INTEGER;
use crate::core::policy::folder::ServerSettings;
use crate::core::policy::request::Extension;
use crate::limits::POLICY_ARGS_BYTES;
use crate::secrets::Masker;

pub use self::declared::{DeclaredArguments, NEW_TYPES, Type};
pub use self::locators::{is_absolute, path as normal_path};

/// Why a call's arguments cannot be put to policy.
#[derive(Debug)]
pub enum ArgumentError {
    NotAnObject,
    DuplicateKey(String),
    /// Those that policy reads are over their limit.
    TooLarge,
    WrongCase(WrongCase),
    /// The tool would ignore it, and might act on another argument that policy does not read.
    NotAParameter(String),
    /// It would go into the ledger unmasked, since replay needs it whole.
    HoldsCredential(String),
    /// `fault` completes a sentence that starts with the argument's name.
    WrongValue {
        name: String,
        fault: String,
    },
}

#[derive(Debug, thiserror::Error)]
#[error("`{given}` differs from `{declared}` only by case, so write `{declared}`")]
pub struct WrongCase {
    given: String,
    declared: String,
}

/// A call's arguments, with what is known of whoever will read them.
#[derive(Clone, Copy)]
pub struct GivenArguments<'a> {
    pub json: Json<'a>,
    /// The arguments that the tool or Method says it takes, if it says.
    pub parameters: Option<&'a [String]>,
    pub server: Option<&'a ServerSettings>,
    /// For `policy replay`: those that are given as a record shows them, since their own text is not known.
    pub already_parsed: &'a [String],
}

/// Turns values into Cedar's JSON. Each error completes a sentence that starts with the argument's name.
struct Converter<'a> {
    read: &'a ArgumentsRead,
    server: Option<&'a ServerSettings>,
    /// Where in `context.args` the value at hand goes.
    place: Vec<&'a str>,
}

impl DeclaredArguments {
    /// `context.args` for a call.
    pub fn select(
        &self,
        read: &ArgumentsRead,
        call: GivenArguments<'_>,
        masker: &Masker,
    ) -> Result<JsonBuf, ArgumentError> {
        let GivenArguments {
            json: args,
            parameters,
            server,
            already_parsed,
        } = call;
        let mut converter = Converter {
            read,
            server,
            place: Vec::new(),
        };
        let wanted = self.fields.iter().filter(|(name, _)| read.includes(name));
        let given = given(wanted, args).map_err(ArgumentError::WrongCase)?;
        if given.iter().map(|(.., value)| value.text().len()).sum::<usize>() > POLICY_ARGS_BYTES {
            return Err(ArgumentError::TooLarge);
        }
        if let Some(parameters) = parameters
            && let Some((name, ..)) = given.iter().find(|(name, ..)| !parameters.contains(name))
        {
            return Err(ArgumentError::NotAParameter(name.to_string()));
        }
        let mut selected = Vec::new();
        for (name, field, value) in given {
            let refuse_a_credential = |json: Json<'_>| match masker.masked(json, false) {
                Some(_) => Err(ArgumentError::HoldsCredential(name.clone())),
                None => Ok(()),
            };
            // This comes first, since a parser's error may quote a part of the value, which no mask would match.
            refuse_a_credential(value)?;
            let converted = if already_parsed.contains(name) {
                Ok(value.to_buf())
            } else {
                converter.member(name, field, value)
            };
            let converted = converted.map_err(|fault| ArgumentError::WrongValue {
                name: name.clone(),
                fault,
            })?;
            refuse_a_credential(converted.view())?;
            selected.push((name, converted));
        }
        Ok(JsonBuf::object(
            selected.iter().map(|(name, value)| (name, value.view())),
        ))
    }
}

/// Some servers match keys in any case, and Go's also folds `ſ` to `s`.
pub fn fold_case(key: &str) -> String {
    key.chars()
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect()
}

/// The values that `object` gives for `fields`. `null` counts as absent.
fn given<'f, 'j>(
    fields: impl Iterator<Item = (&'f String, &'f Field)>,
    object: Json<'j>,
) -> Result<Vec<(&'f String, &'f Field, Json<'j>)>, WrongCase> {
    let fields: Vec<_> = fields.map(|(name, field)| (name, fold_case(name), field)).collect();
    let mut found = Vec::new();
    for (key, value) in object.members().take_while(|_| !fields.is_empty()) {
        // There may be millions of keys, and nearly all can be compared as they are.
        let folded = (!key.is_ascii()).then(|| fold_case(&key));
        let mut alike = fields
            .iter()
            .filter(|field| field.1.eq_ignore_ascii_case(folded.as_deref().unwrap_or(&key)));
        match (alike.clone().find(|field| *field.0 == key), alike.next()) {
            (Some((name, _, field)), _) => found.extend(value.present().map(|value| (*name, *field, value))),
            (None, Some((name, ..))) => {
                return Err(WrongCase {
                    given: key.into_owned(),
                    declared: name.to_string(),
                });
            }
            (None, None) => {}
        }
    }
    Ok(found)
}

impl<'a> Converter<'a> {
    fn member(&mut self, name: &'a str, field: &'a Field, value: Json<'_>) -> Result<JsonBuf, String> {
        self.place.push(name);
        let converted = self.convert(&field.r#type, value);
        self.place.pop();
        converted
    }

    fn convert(&mut self, r#type: &'a Type, value: Json<'_>) -> Result<JsonBuf, String> {
        let text = || value.exact_str().ok_or("must be a string with no lone surrogate");
        let base = self.server.and_then(|server| server.base.as_deref());
        match r#type {
            Type::String => Ok(JsonBuf::of(&text()?)),
            Type::Path if base.is_some() => Ok(JsonBuf::of(&locators::resolved_path(&text()?, base)?)),
            Type::Path => Ok(JsonBuf::of(&locators::path(&text()?)?)),
            Type::Url => {
                let mut url = locators::url(&text()?)?;
                url.query.take_if(|_| !self.read.includes_query_of(&self.place));
                Ok(JsonBuf::of(&url))
            }
            Type::Paths => Ok(JsonBuf::of(&locators::paths(&one_or_more(value)?, base)?)),
            Type::Emails => Ok(JsonBuf::of(&emails::emails(&one_or_more(value)?)?)),
            Type::Links => Ok(JsonBuf::of(&links::links(&text()?)?)),
            Type::Sql => Ok(JsonBuf::of(&sql::sql(
                &text()?,
                self.server.and_then(|server| server.sql_dialect),
            )?)),
            Type::Bool => Ok(JsonBuf::of(&value.as_bool().ok_or("must be true or false")?)),
            Type::Long => {
                let whole = scaled(value, 0).filter(|whole| whole.unsigned_abs() < EXACT_INTEGER);
                Ok(JsonBuf::of(&whole.ok_or("must be a whole number below 2^53")?))
            }
            Type::Decimal => {
                let units = scaled(value, 4)
                    .ok_or("must be a number below 922337203685477 with at most four decimal places")?;
                let sign = if units < 0 { "-" } else { "" };
                let units = units.unsigned_abs();
                let arg = format!("{sign}{}.{:04}", units / 10_000, units % 10_000);
                Ok(JsonBuf::of(&Extension::Call {
                    arg: arg.into(),
                    r#fn: "decimal".into(),
                }))
            }
            Type::Set(element) if value.kind() == Kind::Array => {
                let items = value
                    .items()
                    .map(|item| self.convert(element, item))
                    .collect::<Result<Vec<_>, _>>();
                Ok(JsonBuf::of(&items.map_err(|why| format!("has an item that {why}"))?))
            }
            Type::Set(_) => Err("must be an array".to_owned()),
            Type::Record(fields) if value.kind() == Kind::Object => self.record(fields, value),
            Type::Record(_) => Err("must be an object".to_owned()),
        }
    }

    fn record(&mut self, fields: &'a BTreeMap<String, Field>, value: Json<'_>) -> Result<JsonBuf, String> {
        let mut record = BTreeMap::new();
        for (name, field, value) in given(fields.iter(), value).map_err(|why| format!("is an object in which {why}"))? {
            record.insert(
                name,
                self.member(name, field, value)
                    .map_err(|why| format!("has a `{name}` that {why}"))?,
            );
        }
        match fields
            .iter()
            .find(|(name, field)| field.required && !record.contains_key(name))
        {
            Some((name, _)) => Err(format!("must have `{name}`")),
            None => Ok(JsonBuf::of(&record)),
        }
    }
}

/// A string, or a list of strings. Some servers decode a string that holds a JSON list, so such a string is refused.
fn one_or_more(value: Json<'_>) -> Result<Vec<Cow<'_, str>>, &'static str> {
    let texts = match value.kind() {
        Kind::Array => value.items().map(Json::exact_str).collect(),
        _ => value
            .exact_str()
            .filter(|text| !text.trim_start().starts_with('['))
            .map(|text| vec![text]),
    };
    texts.ok_or("must be one string that does not start with `[`, or an array of strings")
}

/// A number times 10^`places`, if that is exactly an `i64`. It works on the digits, so nothing is rounded.
pub fn scaled(number: Json<'_>, places: i64) -> Option<i64> {
    let text = Some(number.text()).filter(|_| number.kind() == Kind::Number)?;
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let significant = digits.trim_end_matches('0');
    if matches!(significant, "" | "-") {
        return Some(0);
    }
    let zeros = i64::try_from(digits.len() - significant.len()).ok()? - i64::try_from(fraction.len()).ok()?;
    let shift = u32::try_from(exponent.parse::<i64>().ok()?.checked_add(places + zeros)?).ok()?;
    significant.parse::<i64>().ok()?.checked_mul(10_i64.checked_pow(shift)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_scaled_exactly_or_not_at_all() {
        let scale = |text, places| scaled(Json::parse(text).unwrap(), places);
        assert_eq!(
            [scale("5", 0), scale("5.0", 0), scale("1e2", 0), scale("-0.0", 0)],
            [5, 5, 100, 0].map(Some)
        );
        assert_eq!(
            [scale("-0.5", 4), scale("12.3456", 4), scale("1230e-5", 4)],
            [-5000, 123_456, 123].map(Some)
        );
        for (text, places) in [
            ("5.0000000000000000001", 0),
            ("0.00001", 4),
            ("1e400", 0),
            ("\"5\"", 0),
            ("1e99999999999999999999", 0),
        ] {
            assert_eq!(scale(text, places), None, "{text}");
        }
    }
}
