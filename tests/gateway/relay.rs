//! What the gateway changes, or leaves out, between a client and a child.

use serde_json::{Value, json};

use crate::support::*;

const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

#[test]
fn only_valid_trace_context_within_its_sizes_reaches_a_child() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    let mut passed_on = |meta: &Value| {
        client.meta = meta.clone();
        ok(&client.call("a", "read", json!({})));
        project.calls("a").pop().unwrap()["_meta"].clone()
    };
    let valid = json!({"traceparent": PARENT, "tracestate": "a=1, b@c=x y", "baggage": "user=ana%20b;p=1, k=v"});
    assert_eq!(passed_on(&valid), valid);

    let members = |count: usize| (0..count).map(|n| format!("k{n}=v")).collect::<Vec<_>>().join(",");
    for (key, value) in [
        ("baggage", "free text ".repeat(100_000)),
        ("baggage", format!("k={}", "v".repeat(8191))),
        ("baggage", members(65)),
        ("baggage", "note=run this".to_owned()),
        ("baggage", "k=v\r\nx=y".to_owned()),
        ("tracestate", members(33)),
        ("tracestate", "no equals sign".to_owned()),
    ] {
        assert_eq!(
            passed_on(&json!({"traceparent": PARENT, key: value})),
            json!({"traceparent": PARENT}),
            "{value:.40}"
        );
    }
    for parent in [
        format!("{PARENT}-more"),
        PARENT.to_uppercase(),
        PARENT.replace("b7ad6b7169203331", &"0".repeat(16)),
    ] {
        assert_eq!(
            passed_on(&json!({"traceparent": parent, "tracestate": "a=1"})),
            Value::Null,
            "{parent}"
        );
    }
}

#[test]
fn structured_content_that_is_no_object_is_wrapped_for_an_older_client_only() {
    let project = Project::new();
    let mut older = project.serve(&[]);
    let mut newer = Client::stateless(&mut project.command(&[]));
    for value in [json!([1, 2]), json!("text"), json!(7)] {
        let args = json!({"act": {"result": {"content": [], "structuredContent": value}}});
        let result = older.call("a", "read", args.clone());
        assert_eq!(
            (ok(&result), text(&result)),
            (&json!({"result": value}), value.to_string().as_str())
        );
        assert_eq!(ok(&newer.call("a", "read", args)), &value);
    }
}

#[test]
fn a_call_that_becomes_a_task_has_an_unknown_outcome() {
    let project = Project::new();
    let task = json!({"act": {"result": {"resultType": "task", "taskId": "1", "status": "working"}}});
    assert_has(
        refused(&project.serve(&[]).call("a", "plain", task), "outcome_unknown"),
        "may have taken effect",
    );
    assert_eq!(project.records("outcome")[0]["status"], "unknown");
}

#[test]
fn the_digest_of_arguments_keeps_every_digit_of_an_integer_and_rounds_a_fraction() {
    let project = Project::new();
    for number in ["9007199254740993.0", "9007199254740992", "9007199254740993"] {
        project
            .run(&["call", "a", "read", &format!(r#"{{"n":{number}}}"#)])
            .ok();
    }
    let [rounded, exact] = ["9007199254740992", "9007199254740993"].map(|n| chain::sha256(format!(r#"{{"n":{n}}}"#)));
    assert_eq!(
        column(&project.records("decision"), "argsDigest"),
        [rounded.clone(), rounded, exact]
    );
}

#[test]
fn the_next_result_says_that_a_server_was_restarted() {
    let project = Project::new();
    project.method("m", json!({"steps": [{"id": "s", "server": "a", "tool": "read"}]}));
    let mut client = project.serve(&["--idle-timeout", "50"]);
    let await_stop = || {
        eventually("the idle child ends", || {
            !is_alive(*project.starts("a").last().unwrap())
        })
    };
    let notice = |result: &Value| {
        (
            result["_meta"]["io.metamcp/restarted"].clone(),
            result["content"][1]["text"].clone(),
        )
    };
    assert_eq!(notice(&client.call("a", "read", json!({}))), (Value::Null, Value::Null));

    await_stop();
    let result = client.call("a", "read", json!({"n": 1}));
    assert_eq!((ok(&result), notice(&result).0), (&json!({"n": 1}), json!(["a"])));
    assert_has(&notice(&result).1.to_string(), "`a` was restarted");
    await_stop();
    assert_eq!(notice(&client.run("m", json!({}))).0, json!(["a"]));
}

#[test]
fn a_restart_is_told_once_and_never_of_a_server_that_keeps_nothing() {
    let project = Project::new();
    let mut client = project.child("b", json!({"lifecycle": "ephemeral"})).serve(&[]);
    let mut is_told = |server: &str, act: Value| {
        client.call(server, "read", json!({"act": act}))["_meta"]
            .get("io.metamcp/restarted")
            .is_some()
    };
    let acts = [json!({}), json!({"exit": 1}), json!({}), json!({})];
    assert_eq!(acts.clone().map(|act| is_told("a", act)), [false, false, true, false]);
    assert_eq!(acts.map(|act| is_told("b", act)), [false; 4]);
}
