//! Where spans go, as OpenTelemetry's own variables say.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use url::Url;

use super::span::Value;
use crate::core::error::{Error, Result};
use crate::secrets::{Masker, is_credential};
use crate::web;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const TRACES_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";
const HEADERS: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"];
const PROTOCOL: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"];
const RESOURCE: &str = "OTEL_RESOURCE_ATTRIBUTES";
const SERVICE_NAME: &str = "OTEL_SERVICE_NAME";

const HOW_TO_SET: &str = "set it to the collector's HTTP port, as in http://localhost:4318";

pub struct Collector {
    pub url: Url,
    pub headers: HeaderMap,
    /// What describes this process.
    pub resource: Vec<(String, Value)>,
}

impl Collector {
    /// `masker` learns the credentials among the headers. No error quotes a value.
    pub fn from_environment(masker: &Masker) -> Result<Self> {
        if let Some((name, protocol)) = first_of(PROTOCOL)
            && protocol.eq_ignore_ascii_case("grpc")
        {
            let error = Error::new(format!("{name} is `grpc`, and spans are sent over HTTP"));
            return Err(error.help("set it to http/json, and use the collector's HTTP port, which is usually 4318"));
        }
        let mut headers = HeaderMap::new();
        if let Some((variable, list)) = first_of(HEADERS) {
            for (name, value) in pairs(&list).map_err(|error| error.at(variable))? {
                if is_credential(&name, &value) {
                    value.split(' ').for_each(|part| masker.learn(part));
                }
                let unfit = || Error::new(format!("{variable} has a header that HTTP cannot carry")).help("correct it");
                let mut value = HeaderValue::try_from(value).map_err(|_| unfit())?;
                value.set_sensitive(true);
                headers
                    .try_append(HeaderName::try_from(name).map_err(|_| unfit())?, value)
                    .map_err(|_| unfit())?;
            }
        }
        Ok(Self {
            url: url()?,
            headers,
            resource: resource()?,
        })
    }
}

fn url() -> Result<Url> {
    let unset = || Error::new(format!("--otlp needs {ENDPOINT}")).help(HOW_TO_SET);
    let (name, text) = first_of([TRACES_ENDPOINT, ENDPOINT]).ok_or_else(unset)?;
    let url = web::parse_url(&text);
    let mut url = url.ok_or_else(|| Error::new(format!("{name} is not an http or https URL")).help(HOW_TO_SET))?;
    if name == ENDPOINT {
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    }
    Ok(url)
}

fn resource() -> Result<Vec<(String, Value)>> {
    let mut resource = BTreeMap::from([
        ("service.name".to_owned(), "metamcp".to_owned()),
        ("service.version".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
    ]);
    if let Some((_, list)) = first_of([RESOURCE]) {
        resource.extend(pairs(&list).map_err(|error| error.at(RESOURCE))?);
    }
    resource.extend(first_of([SERVICE_NAME]).map(|(_, name)| ("service.name".to_owned(), name)));
    Ok(Vec::from_iter(
        resource.into_iter().map(|(key, value)| (key, Value::Text(value))),
    ))
}

/// The first of these variables that is set and not blank, with its value.
fn first_of<const N: usize>(names: [&'static str; N]) -> Option<(&'static str, String)> {
    let values = names
        .into_iter()
        .filter_map(|name| Some((name, std::env::var(name).ok()?.trim().to_owned())));
    values.into_iter().find(|(_, value)| !value.is_empty())
}

fn pairs(list: &str) -> Result<Vec<(String, String)>> {
    let pair = |item: &str| {
        let unpaired = || Error::new("an item has no `=`").help("write name=value, with commas between them");
        let (name, value) = item.split_once('=').ok_or_else(unpaired)?;
        Ok((
            name.trim().to_owned(),
            percent_decode_str(value.trim()).decode_utf8_lossy().into_owned(),
        ))
    };
    list.split(',')
        .filter(|item| !item.trim().is_empty())
        .map(pair)
        .collect()
}
