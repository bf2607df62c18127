//! `retry` and `poll`.

use serde_json::{Value, json};

use super::{step, tool_error, trace};
use crate::support::*;

fn state(state: &str) -> Value {
    json!({"result": {"content": [{"type": "text", "text": json!({"state": state}).to_string()}]}})
}

/// A safe step whose attempts do each of `acts` in turn.
fn repeated(id: &str, acts: &[Value], key: &str, rule: Value) -> Value {
    step(
        id,
        json!({"args": {"act": {"inTurn": acts}}, "idempotency": "safe", key: rule}),
    )
}

fn until_done(most: u64) -> Value {
    json!({"path": "json.state", "equals": "done", "maxAttempts": most, "intervalMs": 1})
}

#[test]
fn each_attempt_has_its_own_decision_tied_to_its_run_and_is_reported_as_progress() {
    let project = Project::new();
    let flaky = repeated(
        "flaky",
        &[tool_error(), json!({"progress": ["half"]})],
        "retry",
        json!({"maxAttempts": 3, "backoffMs": 1}),
    );
    let slow = repeated(
        "slow",
        &[state("queued"), state("running"), state("done")],
        "poll",
        until_done(5),
    );
    let mut client = project.method("m", json!({"steps": [flaky, slow]})).serve(&[]);
    client.meta = json!({"progressToken": 7});
    assert_eq!(
        trace(&client.run("m", json!({}))),
        ["flaky completed 2", "slow completed 3"]
    );

    let decisions = project.records("decision");
    assert_eq!(
        column(&decisions[1..], "step"),
        ["flaky", "flaky", "slow", "slow", "slow"]
    );
    assert!(
        decisions[1..]
            .iter()
            .all(|decision| decision["run"] == decisions[0]["seq"] && decision["method"] == "m")
    );
    let verdict = project.verified();
    assert_eq!([&verdict["replayed"], &verdict["open"]], [6, 0]);

    let reports = column(&client.notices, "params");
    assert_eq!(column(&reports, "progress"), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_eq!(
        [&reports[2]["message"], &reports[5]["message"]],
        ["half", "Step 2 of 2: slow, attempt 3"]
    );
}

#[test]
fn attempts_end_at_their_limit() {
    let project = Project::new();
    project.method(
        "retry",
        json!({"steps": [repeated("s", &[tool_error()], "retry", json!({"maxAttempts": 3}))]}),
    );
    project.method(
        "poll",
        json!({"steps": [repeated("s", &[state("queued")], "poll", until_done(4))]}),
    );
    let mut client = project.serve(&[]);
    assert_eq!(trace(&client.run("retry", json!({}))), ["s failed 3"]);
    assert_eq!(trace(&client.run("poll", json!({}))), ["s failed 4"]);
    assert_eq!(project.calls("a").len(), 7);
}

#[test]
fn a_denial_is_never_retried_and_nor_is_a_step_that_does_not_ask_for_it() {
    let project = Project::new();
    let denied = step(
        "denied",
        json!({"tool": "write", "idempotency": "safe", "retry": {"maxAttempts": 5}, "onError": "gap"}),
    );
    let dies = step("dies", json!({"args": {"act": {"exit": 1}}, "idempotency": "safe"}));
    let result = project
        .method("m", json!({"steps": [denied, dies]}))
        .serve(&[])
        .run("m", json!({}));
    assert_eq!(trace(&result), ["denied gap 1", "dies failed 1"]);
    assert_eq!(project.calls("a").len(), 1);
    assert_eq!(column(&project.records("outcome"), "status"), ["unknown", "unknown"]);
}

#[test]
fn an_attempt_that_was_not_sent_does_not_hide_one_that_was() {
    let project = Project::new();
    project.method(
        "m",
        json!({"steps": [repeated("s", &[json!({"exit": 1})], "retry", json!({"maxAttempts": 2}))]}),
    );
    let result = project.serve(&["--failure-threshold", "1"]).run("m", json!({}));
    assert_eq!(result["structuredContent"]["trace"][0]["reason"], "outcome_unknown");
    assert!(!result.to_string().contains("Nothing was sent"), "{result}");
    assert_eq!(column(&project.records("outcome"), "status"), ["unknown", "unknown"]);
}
