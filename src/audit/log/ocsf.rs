//! A row as an event of the Open Cybersecurity Schema Framework. An attempt is API Activity, with the Security Control
//! profile, and a recovery is Event Log Activity.

use serde_json::{Value, json};

use crate::audit::row::{Row, ShownVerdict};
use crate::core::digest::Digest;
use crate::core::json::{JsonBuf, word};
use crate::core::policy::entities::Effect;
use crate::core::record::{RecoveryReason, Status};
use crate::core::recovery::RecoverySummary;

const VERSION: &str = "1.8.0";
const API_ACTIVITY: u32 = 6003;
const EVENT_LOG_ACTIVITY: u32 = 1008;

pub fn event(row: &Row) -> JsonBuf {
    let mut event = row
        .recovery
        .as_ref()
        .map_or_else(|| attempt(row), |recovery| repair(row, recovery));
    prune(&mut event);
    let rest = row.to_json();
    let rest = JsonBuf::object(rest.view().members().filter(|(key, _)| !MAPPED.contains(&&**key)));
    JsonBuf::of(&event).view().with("unmapped", Some(rest.view()))
}

fn repair(row: &Row, recovery: &RecoverySummary) -> Value {
    let (activity_id, activity) = match recovery.reason {
        RecoveryReason::Truncated => (1, "Clear"),
        RecoveryReason::OriginalLedger => (4, "Archive"),
        RecoveryReason::Moved | RecoveryReason::Replaced => (5, "Rotate"),
        _ => (99, "Other"),
    };
    let (severity_id, severity) = if recovery.lost_records == Some(false) {
        (2, "Low")
    } else {
        (4, "High")
    };
    // An orphaned outcome is also the end of an attempt, whose event has the record's hash as its `uid`.
    let suffix = if recovery.reason == RecoveryReason::OrphanOutcome {
        "-recovery"
    } else {
        ""
    };
    json!({
        "category_uid": 1, "category_name": "System Activity",
        "class_uid": EVENT_LOG_ACTIVITY, "class_name": "Event Log Activity",
        "activity_id": activity_id, "activity_name": activity,
        "type_uid": EVENT_LOG_ACTIVITY * 100 + activity_id, "type_name": format!("Event Log Activity: {activity}"),
        "time": milliseconds(row),
        "message": format!("ledger recovery: {recovery}"),
        "severity_id": severity_id, "severity": severity,
        "status_code": recovery.reason,
        "log_name": "ledger",
        "metadata": metadata(row, &[], row.hash.as_ref().map(|hash| format!("{hash}{suffix}"))),
    })
}

fn attempt(row: &Row) -> Value {
    let names = row.names();
    let record = row.decision.as_deref();
    // MCP does not say whether a write creates, updates or deletes.
    let (activity_id, activity) = match row.effect {
        Some(Effect::Read) => (2, "Read"),
        Some(Effect::Write | Effect::Mixed) => (3, "Update"),
        Some(Effect::Unknown) | None => (0, "Unknown"),
    };
    let ((action_id, action), (disposition_id, disposition)) = match row.verdict() {
        Some(ShownVerdict::Allow) if record.is_some_and(|it| it.ends_a_request()) => ((1, "Allowed"), (8, "Approved")),
        Some(ShownVerdict::Allow) => ((1, "Allowed"), (1, "Allowed")),
        Some(ShownVerdict::Ask) => ((2, "Denied"), (14, "Delayed")),
        Some(ShownVerdict::Deny | ShownVerdict::Reject) => ((2, "Denied"), (2, "Blocked")),
        None => ((0, "Unknown"), (0, "Unknown")),
    };
    let (status_id, status) = match row.status() {
        Some(Status::Ok | Status::Gaps) => (1, "Success"),
        _ if row.verdict() == Some(ShownVerdict::Ask) => (0, "Unknown"),
        _ if row.is_open() || row.status() == Some(Status::Unknown) => (0, "Unknown"),
        _ => (2, "Failure"),
    };
    let (severity_id, severity) = match row.verdict() {
        Some(ShownVerdict::Deny) => (3, "Medium"),
        _ if status_id == 1 => (1, "Informational"),
        _ => (2, "Low"),
    };
    let target = row.target();
    let decision = row.verdict().as_ref().map(word);
    let reasons = record.and_then(|record| record.reasons.as_ref());
    let authorizations = reasons
        .into_iter()
        .flatten()
        .map(|name| json!({"decision": decision, "policy": {"name": name}}));
    let resource = json!({"name": target, "type": match (names.child_tool, names.method) {
        (Some(_), _) => "MCP tool",
        (None, Some(_)) => "Method",
        (None, None) => "MCP server",
    }});
    let ending = row.code().or_else(|| row.ending());
    let mut message = format!("{target}: {}", ending.as_deref().unwrap_or(status));
    message.extend(row.answer().map(|answer| format!(" ({answer})")));
    // OCSF requires an actor and a source, which the TypeScript MetaMCP's lines do not name.
    let client = record.and_then(|record| record.client.as_deref()).unwrap_or("unknown");
    json!({
        "category_uid": 6, "category_name": "Application Activity",
        "class_uid": API_ACTIVITY, "class_name": "API Activity",
        "activity_id": activity_id, "activity_name": activity,
        "type_uid": API_ACTIVITY * 100 + activity_id, "type_name": format!("API Activity: {activity}"),
        "time": milliseconds(row),
        "duration": row.duration_ms.as_ref().and_then(serde_json::Number::as_u64),
        "message": message,
        "severity_id": severity_id, "severity": severity,
        "action_id": action_id, "action": action,
        "disposition_id": disposition_id, "disposition": disposition,
        "status_id": status_id, "status": status, "status_code": ending, "status_detail": row.error(),
        "actor": {"user": {"name": row.principal()}, "app_name": client},
        "src_endpoint": {"name": client},
        "dst_endpoint": {"svc_name": names.server},
        "api": {
            "operation": names.child_tool.or(names.method).unwrap_or(&target),
            "service": {"name": names.server},
            "request": {"uid": row.hash},
        },
        "resources": [resource],
        "policy": {"uid": record.and_then(|record| record.policy.as_ref())},
        "authorizations": authorizations.collect::<Vec<_>>(),
        // The last record that the event rests on, so an open call and its end are two events.
        "metadata": metadata(row, &["security_control"], row.outcome_hash.as_ref().or(row.hash.as_ref()).map(Digest::to_string)),
    })
}

fn metadata(row: &Row, profiles: &[&str], uid: Option<String>) -> Value {
    json!({
        "version": VERSION,
        "profiles": profiles,
        "product": {"name": "metamcp", "vendor_name": "metamcp", "version": env!("CARGO_PKG_VERSION")},
        "log_name": "ledger",
        "uid": uid,
        "correlation_uid": row.hash,
        "sequence": row.seq,
        "original_time": row.timestamp,
    })
}

fn milliseconds(row: &Row) -> i64 {
    row.timestamp.time().unix_timestamp() * 1000 + i64::from(row.timestamp.time().millisecond())
}

/// The members of a row that have a place of their own in the event.
#[rustfmt::skip]
const MAPPED: [&str; 14] = [
    "seq", "timestamp", "principal", "client", "server", "childTool", "code", "reasons", "status", "duration_ms",
    "error", "policy", "hash", "outcomeHash",
];

/// Drops the members that have no value, and says whether anything is left. OCSF has no nulls and no empty objects.
fn prune(value: &mut Value) -> bool {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| prune(member));
            !members.is_empty()
        }
        Value::Array(items) => {
            items.retain_mut(prune);
            !items.is_empty()
        }
        other => !other.is_null(),
    }
}
