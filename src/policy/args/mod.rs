//! The arguments that a reviewer declares, and a caller's values as policy sees them.
//!
//! A child reads the caller's own text, so a value that the child could understand otherwise than policy does is
//! refused, never repaired.

mod declared;
mod locators;

use std::collections::BTreeMap;

use self::declared::Field;
use super::reads::ArgumentsRead;
use crate::core::json::{Json, JsonBuf, Kind};
use crate::core::limits::EXACT_INTEGER;
use crate::core::policy::request::Extension;
use crate::limits::POLICY_ARGS_BYTES;
use crate::secrets::Masker;

pub use self::declared::{DeclaredArguments, Type};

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

impl DeclaredArguments {
    /// `context.args` for a caller's `args`. `parameters` are those that the tool says it takes, if it says.
    pub fn select(
        &self,
        read: &ArgumentsRead,
        args: Json<'_>,
        parameters: Option<&[String]>,
        masker: &Masker,
    ) -> Result<JsonBuf, ArgumentError> {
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
            let converted = convert(&field.r#type, value).map_err(|fault| ArgumentError::WrongValue {
                name: name.clone(),
                fault,
            })?;
            if [value, converted.view()]
                .into_iter()
                .any(|json| masker.masked(json, false).is_some())
            {
                return Err(ArgumentError::HoldsCredential(name.clone()));
            }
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

/// `value` in Cedar's JSON. The error completes a sentence that starts with the argument's name.
fn convert(r#type: &Type, value: Json<'_>) -> Result<JsonBuf, String> {
    let text = || value.exact_str().ok_or("must be a string with no lone surrogate");
    match r#type {
        Type::String => Ok(JsonBuf::of(&text()?)),
        Type::Path => Ok(JsonBuf::of(&locators::path(&text()?)?)),
        Type::Url => Ok(JsonBuf::of(&locators::url(&text()?)?)),
        Type::Bool => Ok(JsonBuf::of(&value.as_bool().ok_or("must be true or false")?)),
        Type::Long => {
            let whole = scaled(value, 0).filter(|whole| whole.unsigned_abs() < EXACT_INTEGER);
            Ok(JsonBuf::of(&whole.ok_or("must be a whole number below 2^53")?))
        }
        Type::Decimal => {
            let units =
                scaled(value, 4).ok_or("must be a number below 922337203685477 with at most four decimal places")?;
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
                .map(|item| convert(element, item))
                .collect::<Result<Vec<_>, _>>();
            Ok(JsonBuf::of(&items.map_err(|why| format!("has an item that {why}"))?))
        }
        Type::Set(_) => Err("must be an array".to_owned()),
        Type::Record(fields) if value.kind() == Kind::Object => record(fields, value),
        Type::Record(_) => Err("must be an object".to_owned()),
    }
}

fn record(fields: &BTreeMap<String, Field>, value: Json<'_>) -> Result<JsonBuf, String> {
    let mut record = BTreeMap::new();
    for (name, field, value) in given(fields.iter(), value).map_err(|why| format!("is an object in which {why}"))? {
        record.insert(
            name,
            convert(&field.r#type, value).map_err(|why| format!("has a `{name}` that {why}"))?,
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

/// A number times 10^`places`, if that is exactly an `i64`. It works on the digits, so nothing is rounded.
fn scaled(number: Json<'_>, places: i64) -> Option<i64> {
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
