//! The arguments that a reviewer declares, and a caller's values as policy sees them.
//!
//! A child reads the caller's own text, so a value that the child could understand otherwise than policy does is
//! refused, never repaired.

mod declared;
mod locators;

use std::collections::BTreeMap;

use self::declared::Field;
pub use self::declared::{DeclaredArguments, Type};
use super::request::Extension;
use super::rule::ArgumentsRead;
use crate::json::{Json, JsonBuf, Kind};
use crate::limits::{EXACT_INTEGER, KIB, POLICY_ARGS_BYTES};
use crate::refusal::{Code, Refusal};
use crate::secrets::Masker;

impl DeclaredArguments {
    /// `context.args` for a caller's `args`. `parameters` are those that the tool says it takes, if it says.
    pub fn select(
        &self,
        reads: &ArgumentsRead,
        args: Json<'_>,
        parameters: Option<&[String]>,
        masker: &Masker,
    ) -> Result<JsonBuf, Refusal> {
        let refuse = |why: String| Refusal::invalid(format!("Policy reads this argument: {why}. Nothing was sent."));
        let read = self.fields.iter().filter(|(name, _)| reads.includes(name));
        let given = given(read, args).map_err(refuse)?;
        if given.iter().map(|(.., value)| value.text().len()).sum::<usize>() > POLICY_ARGS_BYTES {
            let limit = POLICY_ARGS_BYTES / KIB;
            let message = format!(
                "The arguments that policy reads are over the limit of {limit} KiB; shorten them. Nothing was sent."
            );
            return Err(Refusal::new(Code::TooLarge, message));
        }
        if let Some((name, ..)) = given.iter().find(|(name, ..)| parameters.is_some_and(|known| !known.contains(name)))
        {
            return Err(refuse(format!("`{name}` is not a parameter of the tool, so leave it out")));
        }
        // It would go into the ledger unmasked, since replay needs it whole.
        let leak = |name| refuse(format!("`{name}` holds a credential, so remove that from it"));
        let mut selected = Vec::new();
        for (name, field, value) in given {
            let converted = convert(&field.r#type, value).map_err(|why| refuse(format!("`{name}` {why}")))?;
            if [value, converted.view()].into_iter().any(|json| masker.masked(json, false).is_some()) {
                return Err(leak(name));
            }
            selected.push((name, converted));
        }
        Ok(JsonBuf::object(selected.iter().map(|(name, value)| (name, value.view()))))
    }
}

/// Some servers match keys in any case, and Go's also folds `ſ` to `s`.
pub fn fold_case(key: &str) -> String {
    key.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

/// The values that `object` gives for `fields`. `null` counts as absent.
fn given<'f, 'j>(
    fields: impl Iterator<Item = (&'f String, &'f Field)>,
    object: Json<'j>,
) -> Result<Vec<(&'f String, &'f Field, Json<'j>)>, String> {
    let fields: Vec<_> = fields.map(|(name, field)| (name, fold_case(name), field)).collect();
    let mut found = Vec::new();
    for (key, value) in object.members().take_while(|_| !fields.is_empty()) {
        // There may be millions of keys, and nearly all can be compared as they are.
        let folded = (!key.is_ascii()).then(|| fold_case(&key));
        let mut alike = fields.iter().filter(|field| field.1.eq_ignore_ascii_case(folded.as_deref().unwrap_or(&key)));
        match (alike.clone().find(|field| *field.0 == key), alike.next()) {
            (Some((name, _, field)), _) => found.extend(value.present().map(|value| (*name, *field, value))),
            (None, Some((name, ..))) => {
                return Err(format!("`{key}` differs from `{name}` only by case, so write `{name}`"));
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
            let (sign, units) = (if units < 0 { "-" } else { "" }, units.unsigned_abs());
            let arg = format!("{sign}{}.{:04}", units / 10_000, units % 10_000);
            Ok(JsonBuf::of(&Extension::Call { arg: arg.into(), r#fn: "decimal".into() }))
        }
        Type::Set(element) if value.kind() == Kind::Array => {
            let items = value.items().map(|item| convert(element, item)).collect::<Result<Vec<_>, _>>();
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
        record.insert(name, convert(&field.r#type, value).map_err(|why| format!("has a `{name}` that {why}"))?);
    }
    match fields.iter().find(|(name, field)| field.required && !record.contains_key(name)) {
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
        assert_eq!([scale("5", 0), scale("5.0", 0), scale("1e2", 0), scale("-0.0", 0)], [5, 5, 100, 0].map(Some));
        assert_eq!([scale("-0.5", 4), scale("12.3456", 4), scale("1230e-5", 4)], [-5000, 123_456, 123].map(Some));
        for (text, places) in
            [("5.0000000000000000001", 0), ("0.00001", 4), ("1e400", 0), ("\"5\"", 0), ("1e99999999999999999999", 0)]
        {
            assert_eq!(scale(text, places), None, "{text}");
        }
    }
}
