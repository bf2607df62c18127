//! A span for each call and each step of a Method, under `--otlp`.
//!
//! A span holds only names that its record has too, and our own words. It has no argument, result or message.

use std::time::SystemTime;

use super::Gateway;
use super::caller::Caller;
use super::reply::Reply;
use crate::core::json::word;
use crate::core::record::{GatewayTool, Verdict};
use crate::otlp::{Exporter, Span, SpanKind, Value};
use crate::random;

const TRACEPARENT: &str = "traceparent";
const SAMPLED: u8 = 1;

pub(super) struct OpenSpan<'a> {
    exporter: &'a Exporter,
    trace_id: String,
    span_id: String,
    parent_id: Option<String>,
    started: SystemTime,
    /// The caller, with this span as the parent of all that is done for it.
    pub caller: Caller,
}

impl Gateway {
    /// `None` if no spans are wanted, or the caller's trace is not sampled.
    pub(super) fn begin_span(&self, caller: &Caller) -> Option<Box<OpenSpan<'_>>> {
        let exporter = self.settings.otlp.as_ref()?;
        let given = caller.trace.iter().find(|(key, _)| *key == TRACEPARENT);
        let (trace_id, parent_id, flags) = match given.map(|(_, value)| Vec::from_iter(value.split('-'))).as_deref() {
            Some([_, trace, parent, flags]) => (
                trace.to_string(),
                Some(parent.to_string()),
                u8::from_str_radix(flags, 16).ok()?,
            ),
            _ => (random::id::<16>().ok()?, None, SAMPLED),
        };
        if flags & SAMPLED == 0 {
            return None;
        }
        let span_id = random::id::<8>().ok()?;
        let mut caller = caller.clone();
        caller.trace.retain(|(key, _)| *key != TRACEPARENT);
        caller
            .trace
            .push((TRACEPARENT, format!("00-{trace_id}-{span_id}-{flags:02x}")));
        Some(Box::new(OpenSpan {
            exporter,
            trace_id,
            span_id,
            parent_id,
            started: SystemTime::now(),
            caller,
        }))
    }
}

impl OpenSpan<'_> {
    pub fn end(self, kind: SpanKind, tool: GatewayTool, reply: &Reply) {
        let text = |text: &str| Value::Text(text.to_owned());
        let mut target = tool.name().to_owned();
        let mut attributes = vec![
            ("mcp.method.name", text("tools/call")),
            ("gen_ai.operation.name", text("execute_tool")),
            ("gen_ai.tool.name", text(tool.name())),
        ];
        if let Some(decision) = reply.decision() {
            let names = &decision.names;
            attributes.extend([
                ("metamcp.decision", Value::Text(word(&names.verdict))),
                ("metamcp.record.seq", Value::Number(decision.position.seq)),
                ("metamcp.record.hash", text(decision.position.hash.as_str())),
            ]);
            let named = [
                ("metamcp.server", &names.server),
                ("metamcp.tool", &names.child_tool),
                ("metamcp.method", &names.method),
            ];
            attributes.extend(
                named
                    .iter()
                    .filter_map(|(key, name)| Some((*key, text(name.as_ref()?)))),
            );
            // Backends group by a span's name, so it has none that only a caller has vouched for.
            match (names.verdict, &names.server, &names.child_tool, &names.method) {
                (Verdict::Allow, Some(server), Some(tool), _) => target = format!("{server}/{tool}"),
                (Verdict::Allow, _, _, Some(method)) => target.clone_from(method),
                _ => {}
            }
        }
        let failure = reply.failure();
        attributes.extend(failure.as_deref().map(|code| ("error.type", text(code))));
        self.exporter.export(Span {
            trace_id: self.trace_id,
            span_id: self.span_id,
            parent_id: self.parent_id,
            name: format!("tools/call {target}"),
            kind,
            started: self.started,
            ended: SystemTime::now(),
            attributes,
            has_failed: failure.is_some(),
        });
    }
}
