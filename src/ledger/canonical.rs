//! Writing the two records of every call straight in canonical form.
//!
//! Going through `serde_json` and sorting its output takes several times as long. Each function here takes its record apart
//! whole, so a new field does not compile until it has a line. A debug build checks each text against the general way.

use std::fmt::Write;

use serde::Serialize;

use crate::core::digest::Digest;
use crate::core::json::JsonBuf;
use crate::core::record::{Decision, Outcome};
use crate::core::timestamp::Timestamp;

/// What a record gets from its place in the chain, apart from its `hash`.
#[derive(Serialize)]
pub struct Link<'a> {
    pub prev: &'a Digest,
    pub seq: u64,
    pub timestamp: &'a Timestamp,
}

/// Appends `decision` to `out`, and gives the offset at which its `hash` belongs. The gate has made its request canonical.
pub fn write_decision(out: &mut String, decision: &Decision, link: &Link<'_>) -> usize {
    #[rustfmt::skip]
    let Decision {
        verdict, code, error, success, tool, server, child_tool, method, run, step, principal, client, instance,
        arg_names, args_digest, args_exact, args, salted, tool_digest, protocol_tool, method_digest, sandbox_digest,
        policy, reasons, request, held, confirms, approval, approver, tallies, shadow,
    } = decision;
    let mut record = Members::open(out);
    record.number("approval", *approval);
    record.text("approver", approver.as_deref());
    record.texts("argNames", arg_names.as_deref());
    record.text("args", args.as_deref());
    record.digest("argsDigest", args_digest.as_ref());
    record.digest("argsExact", args_exact.as_ref());
    record.text("childTool", child_tool.as_deref());
    record.text("client", client.as_deref());
    record.text("code", code.as_deref());
    record.number("confirms", *confirms);
    record.canonical("decision", Some(&JsonBuf::of(verdict)));
    record.text("error", error.as_deref());
    let hash_at = record.0.len();
    record.number("held", *held);
    record.text("instance", instance.as_deref());
    record.text("method", method.as_deref());
    record.digest("methodDigest", method_digest.as_ref());
    record.digest("policy", policy.as_ref());
    record.digest("prev", Some(link.prev));
    record.text("principal", principal.as_deref());
    record.flag("protocolTool", protocol_tool.then_some(true));
    record.texts("reasons", reasons.as_deref());
    record.canonical("request", request.as_ref());
    record.number("run", *run);
    record.flag("salted", salted.then_some(true));
    record.digest("sandboxDigest", sandbox_digest.as_ref());
    record.number("seq", Some(link.seq));
    record.text("server", server.as_deref());
    record.any("shadow", shadow.as_ref());
    record.text("step", step.as_deref());
    record.flag("success", *success);
    record.any("tallies", tallies.as_ref());
    record.text("timestamp", Some(link.timestamp.as_str()));
    record.text("tool", tool.as_deref());
    record.digest("toolDigest", tool_digest.as_ref());
    record.close_with_type("decision");
    hash_at
}

/// The same for an `outcome`.
pub fn write_outcome(out: &mut String, outcome: &Outcome, link: &Link<'_>) -> usize {
    #[rustfmt::skip]
    let Outcome {
        call, tool, server, child_tool, method, status, success, error, duration_ms, result_digest, result_bytes,
        questions, salted,
    } = outcome;
    let mut record = Members::open(out);
    record.number("call", *call);
    record.text("childTool", child_tool.as_deref());
    record.number("duration_ms", *duration_ms);
    record.text("error", error.as_deref());
    let hash_at = record.0.len();
    record.text("method", method.as_deref());
    record.digest("prev", Some(link.prev));
    record.number("questions", questions.map(u64::from));
    record.number("resultBytes", *result_bytes);
    record.digest("resultDigest", result_digest.as_ref());
    record.flag("salted", salted.then_some(true));
    record.number("seq", Some(link.seq));
    record.text("server", server.as_deref());
    record.canonical("status", Some(&JsonBuf::of(status)));
    record.flag("success", *success);
    record.text("timestamp", Some(link.timestamp.as_str()));
    record.text("tool", tool.as_deref());
    record.close_with_type("outcome");
    hash_at
}

/// An object that is being written. Its members must come in the order of their keys, and one with no value is left out.
struct Members<'a>(&'a mut String);

impl<'a> Members<'a> {
    fn open(out: &'a mut String) -> Self {
        out.push('{');
        Self(out)
    }

    #[inline]
    fn member<T>(&mut self, key: &str, value: Option<T>, write: impl FnOnce(&mut String, T)) {
        let Some(value) = value else { return };
        self.0.push('"');
        self.0.push_str(key);
        self.0.push_str("\":");
        write(self.0, value);
        self.0.push(',');
    }

    fn text(&mut self, key: &str, text: Option<&str>) {
        self.member(key, text, push_string);
    }

    fn digest(&mut self, key: &str, digest: Option<&Digest>) {
        self.text(key, digest.map(Digest::as_str));
    }

    fn texts(&mut self, key: &str, texts: Option<&[String]>) {
        self.member(key, texts, |out, texts| {
            out.push('[');
            for (index, text) in texts.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                push_string(out, text);
            }
            out.push(']');
        });
    }

    fn number(&mut self, key: &str, number: Option<u64>) {
        self.member(key, number, |out, number| _ = write!(out, "{number}"));
    }

    fn flag(&mut self, key: &str, flag: Option<bool>) {
        self.member(key, flag, |out, flag| out.push_str(if flag { "true" } else { "false" }));
    }

    /// For JSON that is known to be in canonical form.
    fn canonical(&mut self, key: &str, json: Option<&JsonBuf>) {
        self.member(key, json, |out, json| out.push_str(json.text()));
    }

    fn any(&mut self, key: &str, value: Option<&impl Serialize>) {
        let json = value.map(|value| JsonBuf::of(value).view().canonical().json);
        self.canonical(key, json.as_ref());
    }

    /// No key comes after `type`.
    fn close_with_type(mut self, r#type: &str) {
        self.text("type", Some(r#type));
        self.0.pop();
        self.0.push('}');
    }
}

fn push_string(out: &mut String, text: &str) {
    // With no early exit, the compiler tests many bytes at once.
    let needs_escapes = text.bytes().fold(false, |found, byte| {
        found | (byte < b' ') | (byte == b'"') | (byte == b'\\')
    });
    if needs_escapes {
        out.push_str(JsonBuf::of(&text).text());
    } else {
        out.push('"');
        out.push_str(text);
        out.push('"');
    }
}
