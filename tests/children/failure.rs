//! "Not sent, safe to retry" is never confused with "sent, may have run".

use serde_json::json;

use super::{held, state};
use crate::support::*;

#[test]
fn a_child_that_dies_after_acting_is_not_sent_the_call_again() {
    let project = Project::new();
    let mut client = project.serve(&["--allow-writes"]);
    let died = client.call("a", "write", json!({"act": {"exit": 9}}));
    assert_has(refused(&died, "outcome_unknown"), "may have taken effect");
    ok(&client.call("a", "read", json!({})));
    assert_eq!(column(&project.calls("a"), "name"), ["write", "read"]);
    assert_eq!(project.starts("a").len(), 2);
    assert_eq!(column(&project.records("outcome"), "status"), ["unknown", "ok"]);
}

#[test]
fn a_call_that_times_out_is_cancelled_and_its_late_answer_goes_to_nobody() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    ok(&client.call("a", "read", json!({})));
    let late = client.tool(
        "mcp_call",
        json!({"server": "a", "tool": "read", "args": held(&project), "timeoutMs": 500}),
    );
    assert_has(refused(&late, "outcome_unknown"), "timeoutMs");
    project.write("gate", "");
    assert_eq!(
        text(&client.call("a", "read", json!({"act": {"sleepMs": 50, "bytes": 1}}))),
        "x"
    );
    assert_eq!(
        (
            project.starts("a").len(),
            project.received("a", "notifications/cancelled").len()
        ),
        (1, 1)
    );
}

#[test]
fn a_reply_that_cannot_be_used_ends_the_wait_at_once() {
    let project = Project::new();
    let mut client = project.child("a", json!({"timeoutMs": 600_000})).serve(&[]);
    for result in [
        r#""result":7}"#,
        r#""result":{"text":"cut"#,
        r#""result":{"n":NaN}}"#,
        r#""neither":1}"#,
    ] {
        let line = format!(r#"{{"jsonrpc":"2.0","id":$ID,{result}"#);
        refused(
            &client.call("a", "read", json!({"act": {"lines": [line], "silent": true}})),
            "outcome_unknown",
        );
    }
}

#[test]
fn a_child_that_fails_to_start_shows_its_status_and_its_last_words() {
    let project = Project::new();
    project.script("a", json!({"start": {"stderr": "no such database", "exit": 3}}));
    let mut client = project
        .server("missing", json!({"command": "no such program"}))
        .serve(&[]);
    let failed = client.call("a", "read", json!({}));
    ["safe to retry", "status: 3", "no such database"]
        .iter()
        .for_each(|part| assert_has(refused(&failed, "unavailable"), part));
    assert_has(
        refused(&client.call("missing", "read", json!({})), "unavailable"),
        "`args`",
    );
    assert_eq!(column(&project.records("decision"), "decision"), ["reject", "reject"]);
}

#[test]
fn ten_megabytes_of_stderr_stop_nothing_and_a_crash_shows_the_masked_tail() {
    let project = Project::new();
    let mut client = project
        .child("a", json!({"env": {"API_KEY": "0123456789abc"}}))
        .serve(&[]);
    assert_eq!(
        text(&client.call("a", "read", json!({"act": {"floodStderr": 10_000_000}}))),
        "done"
    );
    let crashed = client.call(
        "a",
        "read",
        json!({"act": {"floodStderr": 10_000_000, "stderr": " bad 0123456789abc", "exit": 1}}),
    );
    let message = refused(&crashed, "outcome_unknown");
    assert!(
        message.ends_with("eee bad [REDACTED]") && message.len() < 4096,
        "{message}"
    );
}

#[test]
fn a_slow_start_outlasts_the_call_and_serves_the_next() {
    let project = Project::new();
    let mut client = project
        .script("a", json!({"start": held(&project)["act"]}))
        .serve(&["--idle-timeout", "1"]);
    let early = client.tool("mcp_call", json!({"server": "a", "tool": "read", "timeoutMs": 300}));
    assert_has(refused(&early, "unavailable"), "still starting");
    assert_eq!(state(&mut client, "a"), "starting");
    project.write("gate", "");
    eventually("it is ready", || state(&mut client, "a") == "idle");
    ok(&client.call("a", "read", json!({})));
    assert_eq!((project.starts("a").len(), project.calls("a").len()), (1, 1));
}

#[test]
fn the_breaker_opens_on_failures_of_the_server_and_not_on_a_tools_errors() {
    let project = Project::new();
    let mut client = project.serve(&["--failure-threshold", "2", "--cooldown", "600000"]);
    for _ in 0..3 {
        assert_eq!(
            client.call(
                "a",
                "read",
                json!({"act": {"result": {"content": [], "isError": true}}})
            )["isError"],
            true
        );
        refused(
            &client.call(
                "a",
                "read",
                json!({"act": {"error": {"code": -32602, "message": "no"}}}),
            ),
            "child_error",
        );
    }
    for _ in 0..2 {
        refused(
            &client.call("a", "read", json!({"act": {"exit": 1}})),
            "outcome_unknown",
        );
    }
    assert_has(
        refused(&client.call("a", "read", json!({})), "unavailable"),
        "--cooldown",
    );
    assert_eq!(
        (state(&mut client, "a"), project.starts("a").len()),
        (json!("failed"), 2)
    );
}

#[test]
fn the_breaker_closes_after_its_cooldown() {
    let project = Project::new();
    let mut client = project.serve(&["--failure-threshold", "1", "--cooldown", "100"]);
    refused(
        &client.call("a", "read", json!({"act": {"exit": 1}})),
        "outcome_unknown",
    );
    eventually("a call works", || {
        client.call("a", "read", json!({}))["isError"] != true
    });
}

#[test]
fn any_answer_ends_a_row_of_failures() {
    let project = Project::new();
    let mut client = project.serve(&["--failure-threshold", "2", "--cooldown", "600000"]);
    for _ in 0..2 {
        refused(
            &client.call("a", "read", json!({"act": {"exit": 1}})),
            "outcome_unknown",
        );
        refused(
            &client.call("a", "read", json!({"act": {"error": {"code": 1, "message": "no"}}})),
            "child_error",
        );
    }
}

#[test]
fn a_wedged_child_is_replaced_once_its_breaker_has_opened() {
    let project = Project::new();
    project.child("a", json!({"timeoutMs": 300, "lifecycle": "keep-alive"}));
    let mut client = project.serve(&["--failure-threshold", "1", "--cooldown", "1"]);
    let patient = json!({"server": "a", "tool": "read", "timeoutMs": 60_000});
    ok(&client.tool("mcp_call", patient.clone()));
    signal(project.starts("a")[0], "STOP");
    refused(&client.call("a", "read", json!({})), "outcome_unknown");
    eventually("a call works", || {
        client.tool("mcp_call", patient.clone())["isError"] != true
    });
    assert_eq!(project.starts("a").len(), 2);
}
