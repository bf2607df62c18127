//! A recorded request's JSON, turned into Cedar's values with constructors.
//!
//! Cedar's own JSON reader gives the same values, which the interop suite checks, at several times the cost.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use cedar_policy::{Context, Entities, EntityId, EntityTypeName, EntityUid, RestrictedExpression};

use super::request::{Entity, Extension, Reference, Uid};
use crate::core::error::{Error, Result};
use crate::core::json::{Json, Kind};
use crate::core::timestamp::Timestamp;

/// Keys that Cedar's JSON reads as escapes, and so no record may have.
pub const ESCAPES: [&str; 3] = ["__entity", "__extn", "__expr"];

pub fn uid(uid: &Uid<'_>) -> Result<EntityUid> {
    static TYPES: LazyLock<HashMap<&str, EntityTypeName>> = LazyLock::new(|| {
        let names = ["Action", "Group", "Method", "Server", "Tool", "User"];
        names
            .into_iter()
            .filter_map(|name| Some((name, name.parse().ok()?)))
            .collect()
    });
    let name = TYPES
        .get(&*uid.r#type)
        .ok_or_else(|| Error::new(format!("`{}` is not an entity type", uid.r#type)))?;
    Ok(EntityUid::from_type_name_and_id(name.clone(), EntityId::new(&uid.id)))
}

pub fn entities(json: Json<'_>) -> Result<Entities> {
    let entity = |entity: Entity<'_, Json<'_>>| {
        let parents = entity.parents.iter().map(uid).collect::<Result<HashSet<_>>>()?;
        cedar_policy::Entity::new(uid(&entity.uid)?, fields(entity.attrs)?.into_iter().collect(), parents)
            .map_err(Error::new)
    };
    let entities = json
        .to_strictly::<Vec<_>>()?
        .into_iter()
        .map(entity)
        .collect::<Result<Vec<_>>>()?;
    Entities::from_entities(entities, None).map_err(Error::new)
}

/// Making a `datetime` costs Cedar as much as a whole decision. So a well-formed `now` is left out, unless a policy
/// `reads_time`.
pub fn context(json: Json<'_>, reads_time: bool) -> Result<Context> {
    let is_needed = |key: &str, value: Json<'_>| reads_time || key != "now" || !is_canonical_time(value);
    Context::from_pairs(some_fields(json, is_needed)?).map_err(Error::new)
}

/// Whether `json` is a time in the very text that the gateway writes, which Cedar is sure to accept.
fn is_canonical_time(json: Json<'_>) -> bool {
    let stated = (json.text().strip_prefix(r#"{"__extn":{"arg":""#))
        .and_then(|rest| rest.strip_suffix(r#"","fn":"datetime"}}"#))
        .and_then(Timestamp::parse);
    stated.is_some_and(|stated| Timestamp::new(stated.time()) == stated)
}

fn fields(json: Json<'_>) -> Result<Vec<(String, RestrictedExpression)>> {
    some_fields(json, |_, _| true)
}

fn some_fields(json: Json<'_>, wanted: impl Fn(&str, Json<'_>) -> bool) -> Result<Vec<(String, RestrictedExpression)>> {
    if json.kind() != Kind::Object {
        return Err(Error::new("expected an object"));
    }
    let mut fields = Vec::new();
    for (key, json) in json.members() {
        if ESCAPES.contains(&&*key) {
            return Err(Error::new(format!("`{key}` is out of place")));
        }
        if wanted(&key, json) {
            fields.push((key.into_owned(), value(json)?));
        }
    }
    Ok(fields)
}

fn value(json: Json<'_>) -> Result<RestrictedExpression> {
    Ok(match json.kind() {
        Kind::Null => return Err(Error::new("Cedar has no null")),
        Kind::Bool => RestrictedExpression::new_bool(json.text() == "true"),
        Kind::Number => RestrictedExpression::new_long(json.to()?),
        Kind::String => RestrictedExpression::new_string(match json.exact_str() {
            Some(text) => text.into_owned(),
            None => json.to()?,
        }),
        Kind::Array => RestrictedExpression::new_set(json.items().map(value).collect::<Result<Vec<_>>>()?),
        Kind::Object => match json.members().next().as_ref().map(|(key, _)| &**key) {
            Some("__entity") => RestrictedExpression::new_entity_uid(uid(&json.to_strictly::<Reference<'_>>()?.uid)?),
            Some("__extn") => match json.to_strictly()? {
                Extension::Call { r#fn, arg } if r#fn == "datetime" => RestrictedExpression::new_datetime(arg),
                Extension::Call { r#fn, arg } if r#fn == "decimal" => RestrictedExpression::new_decimal(arg),
                Extension::Call { r#fn, .. } => return Err(Error::new(format!("no request holds a `{fn}` value"))),
            },
            _ => RestrictedExpression::new_record(fields(json)?).map_err(Error::new)?,
        },
    })
}
