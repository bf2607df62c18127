//! From an argument as policy sees it, back to what a caller would send.

use crate::core::json::{Json, JsonBuf, Kind};
use crate::policy::Type;

/// An argument that gives `seen`, which is in Cedar's JSON. A value that is not of `type` is left as it is.
pub fn as_sent(r#type: &Type, seen: Json<'_>) -> JsonBuf {
    let sent = match (r#type, seen.kind()) {
        (Type::Url, Kind::Object) => url(seen),
        (Type::Decimal, Kind::Object) => extension(seen).and_then(|digits| Some(Json::parse(&digits).ok()?.to_buf())),
        (Type::Set(element), Kind::Array) => Some(JsonBuf::of(
            &seen.items().map(|item| as_sent(element, item)).collect::<Vec<_>>(),
        )),
        (Type::Record(fields), Kind::Object) => {
            let sent = seen
                .members()
                .filter_map(|(name, value)| Some((as_sent(&fields.get(&*name)?.r#type, value), name)));
            let sent: Vec<_> = sent.collect();
            Some(JsonBuf::object(sent.iter().map(|(value, name)| (name, value.view()))))
        }
        _ => None,
    };
    sent.unwrap_or_else(|| seen.to_buf())
}

/// The text of a `decimal` or a `datetime` in Cedar's JSON.
pub fn extension(seen: Json<'_>) -> Option<String> {
    Some(seen.follow(&["__extn", "arg"])?.as_str()?.into_owned())
}

fn url(seen: Json<'_>) -> Option<JsonBuf> {
    let scheme = seen.get_str("scheme")?;
    let host = seen.get_str("host")?;
    let path = seen.get_str("path")?;
    let port = match (&*scheme, seen.get("port")?.text()) {
        ("https", "443") | ("http", "80") => String::new(),
        (_, port) => format!(":{port}"),
    };
    Some(JsonBuf::of(&format!("{scheme}://{host}{port}{path}")))
}
