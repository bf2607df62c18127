//! From an argument as policy sees it, back to what a caller would send.

use crate::core::json::{Json, JsonBuf, Kind};
use crate::policy::Type;

/// An argument that gives `seen`, which is in Cedar's JSON. A value that is not of `type` is left as it is. For `Paths`,
/// `Emails`, `Links` and `Sql` it is only a guess, since a solver's value may be that of no argument.
pub fn as_sent(r#type: &Type, seen: Json<'_>) -> JsonBuf {
    let sent = match (r#type, seen.kind()) {
        (Type::Url, Kind::Object) => url(seen),
        (Type::Paths, Kind::Object) => Some(paths(seen)),
        (Type::Emails, Kind::Object) => Some(emails(seen)),
        (Type::Links, Kind::Object) => Some(links(seen)),
        (Type::Sql, Kind::Object) => Some(sql(seen)),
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
    let query = seen
        .get_str("query")
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    Some(JsonBuf::of(&format!("{scheme}://{host}{port}{path}{query}")))
}

/// The members of the set `key`. A solver fills in odd characters where anything would do, so each of those becomes `plain`.
fn members(seen: Json<'_>, key: &str, plain: &str) -> Vec<String> {
    let is_plain = |text: &str| text.len() > 2 && text.chars().all(|c| c.is_ascii_graphic());
    let texts = seen.get(key).into_iter().flat_map(Json::items).filter_map(Json::as_str);
    texts
        .map(|text| {
            if is_plain(&text) {
                text.into_owned()
            } else {
                plain.to_owned()
            }
        })
        .collect()
}

fn paths(seen: Json<'_>) -> JsonBuf {
    let root = seen
        .get_str("root")
        .filter(|root| root.ends_with('/'))
        .unwrap_or("/some/".into());
    let names = members(seen, "names", "file").into_iter().chain(["file".to_owned()]);
    JsonBuf::of(&Vec::from_iter(names.map(|name| format!("{root}{name}"))))
}

fn emails(seen: Json<'_>) -> JsonBuf {
    let mut addresses = members(seen, "addresses", "");
    addresses.retain(|address| address.contains('@'));
    for domain in members(seen, "domains", "example.com") {
        if !addresses.iter().any(|address| address.ends_with(&format!("@{domain}"))) {
            addresses.push(format!("someone@{domain}"));
        }
    }
    JsonBuf::of(&addresses)
}

fn links(seen: Json<'_>) -> JsonBuf {
    let links = members(seen, "hosts", "example.com")
        .into_iter()
        .map(|host| format!("https://{host}/"));
    JsonBuf::of(&links.collect::<Vec<_>>().join(" "))
}

fn sql(seen: Json<'_>) -> JsonBuf {
    let tables = members(seen, "tables", "some_table");
    let table = tables.first().map_or("some_table", String::as_str);
    let calls = members(seen, "functions", "some_function")
        .into_iter()
        .map(|name| format!("{name}()"));
    let values = calls.chain(["1".to_owned()]).collect::<Vec<_>>().join(", ");
    let statement = |kind: &String| match kind.as_str() {
        "insert" => format!("INSERT INTO {table} VALUES ({values})"),
        "update" => format!("UPDATE {table} SET n = 1"),
        "delete" => format!("DELETE FROM {table}"),
        "select" if tables.is_empty() => format!("SELECT {values}"),
        "select" => format!("SELECT {values} FROM {}", tables.join(", ")),
        _ => "COMMIT".to_owned(),
    };
    let mut kinds = members(seen, "kinds", "other");
    kinds.extend(kinds.is_empty().then(|| "select".to_owned()));
    JsonBuf::of(&kinds.iter().map(statement).collect::<Vec<_>>().join("; "))
}
