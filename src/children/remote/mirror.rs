//! The headers in which a request of the stateless era repeats parts of its body, for proxies that route by them.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::children::link::STATELESS;
use crate::core::json::{Json, Kind};
use crate::tool::Tool;

pub const VERSION: &str = "mcp-protocol-version";
const ANNOTATION: &str = "x-mcp-header";
/// HTTP servers commonly refuse more headers than this.
const PARAMETERS: usize = 100;

/// A header, and the path to the argument that it repeats.
type Parameter = (HeaderName, Vec<String>);

pub fn standard(method: &'static str) -> HeaderMap {
    let headers = [(VERSION, STATELESS), ("mcp-method", method)];
    headers
        .into_iter()
        .map(|(name, value)| (HeaderName::from_static(name), encode(value)))
        .collect()
}

/// For a request about the prompt or the resource that its `params` name, if they name one.
pub fn of_request(method: &'static str, params: Json<'_>) -> HeaderMap {
    let mut headers = standard(method);
    if let Some(name) = params.get_str("name").or_else(|| params.get_str("uri")) {
        headers.insert("mcp-name", encode(&name));
    }
    headers
}

pub fn of_call(tool: &Tool, arguments: Json<'_>) -> HeaderMap {
    let mut headers = standard("tools/call");
    headers.insert("mcp-name", encode(&tool.name));
    for (name, path) in parameters(tool).unwrap_or_default() {
        let value = path.iter().try_fold(arguments, |value, key| value.get(key));
        if let Some(value) = value.filter(|value| matches!(value.kind(), Kind::String | Kind::Number | Kind::Bool)) {
            headers.insert(name, encode(&value.as_str().unwrap_or(value.text().into())));
        }
    }
    headers
}

/// `text` as a header's value: itself where HTTP would keep it as it is, and otherwise in Base64.
pub fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let value = if is_plain {
        text.to_owned()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
    };
    HeaderValue::try_from(value).unwrap_or(HeaderValue::from_static(""))
}

/// The arguments that `tool` wants repeated. An error says why the tool must not be used.
pub fn parameters(tool: &Tool) -> Result<Vec<Parameter>, &'static str> {
    let mut found = Vec::new();
    if tool.unmasked().text().contains(ANNOTATION) {
        collect(
            tool.unmasked().get("inputSchema").unwrap_or(Json::EMPTY_OBJECT),
            Some(&[]),
            &mut found,
        )?;
    }
    Ok(found)
}

/// `path` is `None` once the way to `schema` has led through anything but `properties`.
fn collect(schema: Json<'_>, path: Option<&[String]>, found: &mut Vec<Parameter>) -> Result<(), &'static str> {
    schema.items().try_for_each(|item| collect(item, None, found))?;
    for (keyword, value) in schema.members() {
        match &*keyword {
            ANNOTATION => {
                let path = path.filter(|path| !path.is_empty() && is_primitive(schema));
                let path = path.ok_or("is not on a string, integer or boolean property")?;
                let name = value.as_str().filter(|name| !name.is_empty());
                let name = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
                let name = name.ok_or("is not a header's name")?;
                if found.iter().any(|(other, _)| *other == name) {
                    return Err("is used twice");
                }
                if found.len() == PARAMETERS {
                    return Err("is one of more than 100");
                }
                found.push((name, path.to_vec()));
            }
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                for (name, schema) in value.members().filter(|(_, schema)| schema.text().contains(ANNOTATION)) {
                    let path = path
                        .filter(|_| keyword == "properties")
                        .map(|path| [path, &[name.into()]].concat());
                    collect(schema, path.as_deref(), found)?;
                }
            }
            // These hold data, in which the word means nothing.
            "const" | "default" | "enum" | "examples" => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

/// An optional argument is often written `["string", "null"]`.
fn is_primitive(schema: Json<'_>) -> bool {
    let stated = schema.get("type").unwrap_or(Json::NULL);
    let names: Vec<_> = stated
        .items()
        .chain([stated])
        .filter_map(Json::as_str)
        .filter(|name| name != "null")
        .collect();
    !names.is_empty()
        && names
            .iter()
            .all(|name| matches!(&**name, "string" | "integer" | "boolean"))
}
