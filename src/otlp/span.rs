//! A span, and its form in OTLP's JSON encoding.

use std::time::SystemTime;

use serde_json::json;

const STATUS_UNSET: u8 = 0;
const STATUS_ERROR: u8 = 2;

/// The ids are in hex.
pub struct Span {
    pub trace_id: String,
    pub span_id: String,
    pub parent_id: Option<String>,
    pub name: String,
    pub kind: SpanKind,
    pub started: SystemTime,
    pub ended: SystemTime,
    pub attributes: Vec<(&'static str, Value)>,
    pub has_failed: bool,
}

#[derive(Clone, Copy)]
pub enum SpanKind {
    Internal = 1,
    Server = 2,
}

pub enum Value {
    Text(String),
    Number(u64),
}

/// The body of an `ExportTraceServiceRequest`. `resource` describes this process.
pub fn request(resource: &[(String, Value)], spans: &[Span]) -> serde_json::Value {
    json!({"resourceSpans": [{
        "resource": {"attributes": attributes(resource)},
        "scopeSpans": [{
            "scope": {"name": "metamcp", "version": env!("CARGO_PKG_VERSION")},
            "spans": Vec::from_iter(spans.iter().map(Span::to_json)),
        }],
    }]})
}

impl Span {
    fn to_json(&self) -> serde_json::Value {
        let nanoseconds = |time: SystemTime| {
            let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            since_1970.as_nanos().to_string()
        };
        json!({
            "traceId": self.trace_id,
            "spanId": self.span_id,
            "parentSpanId": self.parent_id.as_deref().unwrap_or_default(),
            "name": self.name,
            "kind": self.kind as u8,
            "startTimeUnixNano": nanoseconds(self.started),
            "endTimeUnixNano": nanoseconds(self.ended),
            "attributes": attributes(&self.attributes),
            "status": {"code": if self.has_failed { STATUS_ERROR } else { STATUS_UNSET }},
        })
    }
}

fn attributes(pairs: &[(impl AsRef<str>, Value)]) -> Vec<serde_json::Value> {
    let attribute = |key: &str, value: &Value| match value {
        Value::Text(text) => json!({"key": key, "value": {"stringValue": text}}),
        Value::Number(number) => json!({"key": key, "value": {"intValue": number.to_string()}}),
    };
    Vec::from_iter(pairs.iter().map(|(key, value)| attribute(key.as_ref(), value)))
}
