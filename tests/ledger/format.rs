//! The records, field by field.

use serde_json::{Value, json};

use crate::support::chain::{canonical, digest, rechain};
use crate::support::*;

fn without(record: &Value, keys: &[&str]) -> Value {
    let mut record = record.clone();
    for key in ["seq", "prev", "hash", "timestamp"].iter().chain(keys) {
        assert!(
            record.as_object_mut().unwrap().remove(*key).is_some(),
            "no `{key}` in {record}"
        );
    }
    record
}

#[test]
fn the_lines_are_canonical_chained_and_private() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    ["read", "write", "nothing \u{7f}\"é\n"]
        .iter()
        .for_each(|tool| drop(client.call("a", tool, json!({}))));
    let mut records = project.ledger();
    rechain(&mut records);
    assert_eq!(
        project.read(".metamcp/ledger.jsonl"),
        records
            .iter()
            .map(|record| canonical(record) + "\n")
            .collect::<String>()
    );
    let timestamp = regex::Regex::new(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$").unwrap();
    assert!(
        records
            .iter()
            .all(|record| timestamp.is_match(record["timestamp"].as_str().unwrap()))
    );
    #[cfg(unix)]
    assert_eq!(project.mode(".metamcp/ledger.jsonl"), 0o600);
}

#[test]
fn a_call_leaves_its_policy_its_decision_and_its_outcome() {
    let project = Project::new();
    project
        .policy(
            "p.cedar",
            "\u{feff}@id(\"all\")\r\npermit (principal, action, resource);",
        )
        .policy("servers.json", r#"{ "a": {} }"#);
    let args = json!({"b": 1, "a": "private"});
    let mut result = project
        .serve(&["--principal", "ana", "--group", "dev"])
        .call("a", "read", args.clone());
    result.as_object_mut().unwrap().remove("_meta");
    let [policy, decision, outcome] = &project.ledger()[..] else {
        panic!("not three records")
    };

    assert_eq!(
        policy["sources"]["p.cedar"],
        "@id(\"all\")\npermit (principal, action, resource);"
    );
    assert_eq!(policy["data"], json!({"servers.json": digest(&json!({"a": {}}))}));
    assert_eq!(
        policy["digest"],
        digest(&json!({"sources": policy["sources"], "data": policy["data"]}))
    );
    let expected = json!({
        "type": "decision", "tool": "mcp_call", "server": "a", "childTool": "read", "principal": "ana", "client": "test/1",
        "argNames": ["a", "b"], "argsDigest": digest(&args), "decision": "allow", "policy": policy["digest"], "reasons": ["all"],
        "toolDigest": digest(&project.read_json(".metamcp/cache/a.json")["tools"][0]),
    });
    assert_eq!(without(decision, &["instance", "request"]), expected);
    assert_eq!(
        decision["request"]["entities"][0]["parents"],
        json!([{"type": "Group", "id": "dev"}])
    );
    let expected = json!({
        "type": "outcome", "call": 1, "tool": "mcp_call", "server": "a", "childTool": "read", "status": "ok", "success": true,
        "resultDigest": digest(&result), "resultBytes": canonical(&result).len(),
    });
    assert_eq!(without(outcome, &["duration_ms"]), expected);
    assert!(!project.read(".metamcp/ledger.jsonl").contains("private"));
}

#[test]
fn arguments_are_kept_on_request_and_a_refresh_has_no_request() {
    let project = Project::new();
    project.run(&["refresh", "a"]).ok();
    project.run(&["call", "a", "read", r#"{"n":1}"#, "--record-args"]).ok();
    let decisions = project.records("decision");
    let refresh = json!({"type": "decision", "tool": "mcp_discover", "server": "a", "decision": "allow"});
    assert_eq!(without(&decisions[0], &["instance", "principal"]), refresh);
    assert_eq!(decisions[1]["args"], r#"{"n":1}"#);
    assert_ne!(decisions[0]["instance"], decisions[1]["instance"]);
    assert_eq!(project.verified()["open"], 0);
}

#[test]
fn no_input_makes_a_line_that_the_reader_refuses() {
    let project = Project::new();
    let mut client = project.serve(&["--record-args"]);
    let long = "é".repeat(5 << 20);
    let escapes = "\\\"".repeat(4 << 20);
    refused(&client.call(&long, &long, json!({})), "unknown_server");
    refused(&client.run(&long, json!({})), "unknown_method");
    ok(&client.call("a", "read", json!({"act": {}, "text": escapes, long: 1})));
    let id = client.send_text(
        "tools/call",
        r#"{"name":"mcp_call","arguments":{"server":"\ud800","tool":"\udfff","args":{"\ud800":1e999}}}"#,
    );
    refused(&client.result(id), "invalid_arguments");
    assert_eq!(project.verified()["records"], 6);
}
