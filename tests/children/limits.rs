//! Input past a limit, with the gateway's address space capped at 1 GiB.

use std::io::Write;

use serde_json::json;

use crate::support::*;

fn capped(project: &Project) -> Client {
    let cap = if cfg!(target_os = "linux") {
        "ulimit -v 1048576"
    } else {
        "true"
    };
    let mut client = Client::start(&mut project.program("sh", &["-c", &format!(r#"{cap} && exec "$0""#), METAMCP]));
    ok(&client.call("a", "read", json!({})));
    client
}

/// Calls `a/read` with `args` as they are written, and gives the request's id.
fn send_args(client: &mut Client, args: &str) -> u64 {
    client.send_text(
        "tools/call",
        &format!(r#"{{"name":"mcp_call","arguments":{{"server":"a","tool":"read","args":{args}}}}}"#),
    )
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn an_endless_line_from_the_client_is_refused_while_it_is_still_coming() {
    let project = Project::new();
    let mut client = capped(&project);
    let pour = |client: &mut Client, start: &str, mebibytes| {
        let stdin = client.stdin.as_mut().unwrap();
        let chunk = vec![b'x'; 1 << 20];
        stdin.write_all(start.as_bytes()).unwrap();
        (0..mebibytes).for_each(|_| stdin.write_all(&chunk).unwrap());
    };
    pour(
        &mut client,
        r#"{"jsonrpc":"2.0","id":"long","method":"tools/call","params":{"x":""#,
        33,
    );
    assert_has(&client.reply_text(r#""long""#), "limit of 32 MiB");
    pour(&mut client, "", 1100);
    client.write_line("");

    pour(&mut client, r#"{"method":"tools/call","params":{"x":""#, 33);
    client.write_line(r#""},"jsonrpc":"2.0","id":"last"}"#);
    assert_has(&client.reply_text(r#""last""#), "limit of 32 MiB");
    ok(&client.call("a", "read", json!({})));
}

#[test]
fn an_endless_or_oversized_reply_is_refused_and_said_to_have_run() {
    let project = Project::new();
    let mut client = capped(&project);
    assert_eq!(
        text(&client.call("a", "read", json!({"act": {"bytes": 31 << 20}}))).len(),
        31 << 20
    );
    for act in [json!({"bytes": 33 << 20}), json!({"endless": true})] {
        let result = client.call("a", "read", json!({"act": act}));
        ["32 MiB", "The call ran"]
            .iter()
            .for_each(|part| assert_has(refused(&result, "too_large"), part));
    }
    eventually("the endless child is ended", || !is_alive(project.starts("a")[0]));
    ok(&client.call("a", "read", json!({})));
}

#[test]
fn deep_nesting_from_either_side_is_refused() {
    let project = Project::new();
    let mut client = capped(&project);
    let mut call = |args: &str| {
        let id = send_args(&mut client, args);
        client.result(id)
    };
    // The message, `params`, `arguments` and `args` are the first four levels.
    ok(&call(&format!(r#"{{"x":{}}}"#, nested(96))));
    let reply = format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"x":{}}}}}"#, nested(100_000));
    let too_deep = [
        format!(r#"{{"x":{}}}"#, nested(97)),
        format!(r#"{{"x":{}}}"#, nested(100_000)),
        json!(format!(r#"{{"x":{}}}"#, nested(100_000))).to_string(),
        json!({"act": {"lines": [reply], "silent": true}}).to_string(),
    ];
    too_deep
        .iter()
        .for_each(|args| assert_has(refused(&call(args), "too_large"), "limit of 100 levels"));
    client.write_line(&format!(
        r#"{{"jsonrpc":"2.0","id":"deep","method":"ping","params":{}}}"#,
        nested(100_000)
    ));
    assert_has(&client.reply_text(r#""deep""#), "limit of 100 levels");
    ok(&client.call("a", "read", json!({})));
}

#[test]
fn of_ten_thousand_slow_calls_those_past_the_limit_are_refused_while_the_rest_run() {
    let project = Project::new();
    let mut client = capped(project.child("a", json!({"timeoutMs": 600_000})));
    let ids: Vec<_> = (0..10_000)
        .map(|_| client.send_call("a", "read", json!({"act": {"silent": true}})))
        .collect();
    let (running, surplus) = ids.split_at(1024);
    surplus
        .iter()
        .for_each(|id| assert_has(refused(&client.result(*id), "too_large"), "1024 calls in flight"));
    eventually("the rest are sent", || project.calls("a").len() == 1 + 1024);
    running
        .iter()
        .for_each(|id| client.notify("notifications/cancelled", json!({"requestId": id})));
    eventually("the next call works", || {
        client.call("a", "read", json!({}))["isError"] != true
    });
}

#[test]
fn large_calls_wait_their_turn_and_none_is_refused() {
    let project = Project::new();
    let mut client = capped(project.server("a", json!({"command": child_program()})));
    let args = format!(r#"{{"act":{{"sleepMs":200}},"x":"{}"}}"#, "x".repeat(30 << 20));
    let ids: Vec<_> = (0..12).map(|_| send_args(&mut client, &args)).collect();
    ids.into_iter()
        .for_each(|id| assert_eq!(text(&client.result(id)), "done"));
}

#[test]
fn a_call_that_waits_beside_an_endless_reply_is_not_blamed_for_it() {
    let project = Project::new();
    let mut client = capped(&project);
    let bystander = client.send_call("a", "read", json!({"act": {"silent": true}}));
    refused(
        &client.call("a", "read", json!({"act": {"endless": true}})),
        "too_large",
    );
    refused(&client.result(bystander), "outcome_unknown");
}

#[test]
fn small_messages_are_read_while_large_calls_fill_the_room() {
    let project = Project::new();
    let mut client = capped(project.server("a", json!({"command": child_program()})));
    let args = format!(r#"{{"act":{{"silent":true}},"x":"{}"}}"#, "x".repeat(25 << 20));
    (0..4).for_each(|_| _ = send_args(&mut client, &args));
    let ping = client.send_text("ping", "{}");
    assert_eq!(client.result(ping), json!({}));
}
