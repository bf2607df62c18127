//! Each transport works, and says what is wrong when it does not.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::server::{Era, Reply, Seen, Server, event};
use crate::support::{Client, Run, assert_has, eventually, ok, refused, text};

const LIMIT: usize = 32 << 20;

#[test]
fn every_transport_carries_calls_and_the_configured_headers() {
    for (era, stated) in [
        (Era::Stateless, "http"),
        (Era::Handshake, "http"),
        (Era::Old, "sse"),
        (Era::Old, "http"),
    ] {
        let server = Server::start(era);
        let project = server.project(json!({"transportType": stated, "headers": {"X-Api-Key": "key-0123456789"}}));
        let mut client = project.serve(&[]);
        ok(&client.discover(json!({})));
        assert!(server.all().is_empty(), "nothing is contacted before it is used");

        assert_eq!(text(&client.call("r", "echo", json!({"a": "é"}))), r#"{"a":"é"}"#);
        assert_eq!(
            text(&client.call("r", "echo", json!({"a": "key-0123456789"}))),
            r#"{"a":"[REDACTED]"}"#
        );
        client.close();
        assert!(
            server
                .all()
                .iter()
                .all(|seen| seen.header("x-api-key") == Some("key-0123456789"))
        );
        assert_eq!(server.seen("tools/call").len(), 2);
        assert_eq!(project.verified()["replayed"], 2);
    }
}

#[test]
fn a_session_is_named_in_every_request_and_ended() {
    let server = Server::start(Era::Handshake);
    server.project(json!({})).run(&["call", "r", "echo"]).ok();
    for what in ["notifications/initialized", "tools/list", "tools/call", "DELETE"] {
        let seen = &server.seen(what)[0];
        assert_eq!(seen.header("mcp-session-id"), Some("session-1"), "{what}");
        assert_eq!(seen.header("mcp-protocol-version"), Some("2025-06-18"), "{what}");
        assert_eq!(seen.json["params"]["_meta"], Value::Null, "{what}");
    }
}

#[test]
fn connections_are_used_again() {
    for era in [Era::Stateless, Era::Handshake] {
        let server = Server::start(era);
        let project = server.project(json!({}));
        let mut client = project.serve(&[]);
        (0..40).for_each(|_| _ = ok(&client.call("r", "echo", json!({}))));
        let connections: HashSet<_> = server.seen("tools/call").iter().map(|seen| seen.connection).collect();
        assert!(connections.len() <= 10, "{connections:?}");
    }
}

#[test]
fn a_server_that_mistreats_the_probe_is_reached_through_initialize() {
    let replies: [fn(&Seen) -> Reply; 4] = [
        |_| Reply::Silence,
        |_| Reply::Cut(""),
        |_| Reply::status(500),
        |seen| Reply::json(200, seen.result(json!({}))),
    ];
    for reply in replies {
        let server = Server::start(Era::Handshake);
        server.on("server/discover", reply);
        server.project(json!({})).run(&["call", "r", "echo"]).ok();
    }
}

#[test]
fn a_server_that_is_replaced_by_one_of_the_other_era_is_found_again() {
    let server = Server::start(Era::Handshake);
    let project = server.project(json!({}));
    let mut client = project.serve(&[]);
    ok(&client.call("r", "echo", json!({})));
    server.script(|seen| {
        let result = json!({"supportedVersions": ["2026-07-28"], "tools": [{"name": "echo"}], "content": []});
        Some(
            seen.header("mcp-method")
                .map_or(Reply::status(400), |_| Reply::json(200, seen.result(result))),
        )
    });
    eventually("a call works", || {
        client.call("r", "echo", json!({}))["isError"] != true
    });
}

#[test]
fn arguments_are_repeated_in_headers_and_stay_text() {
    let server = Server::start(Era::Stateless);
    let marked = |name: &str| json!({"type": ["string", "null"], "x-mcp-header": name});
    let tool = |name: &str, properties: Value| json!({"name": name, "inputSchema": {"properties": properties}});
    *server.tools.lock().unwrap() = json!([
        tool(
            "é",
            json!({"a": marked("A"), "b": {"properties": {"c": marked("C")}}, "d": marked("D"), "e": marked("E")})
        ),
        tool("data", json!({"x-mcp-header": {"default": {"x-mcp-header": ""}}})),
        tool("in_array", json!({"a": {"items": marked("A")}})),
        tool(
            "in_choice",
            json!({"a": {"anyOf": [{"properties": {"b": marked("B")}}]}})
        ),
    ]);
    let project = server.project(json!({}));
    let mut client = project.serve(&[]);
    ok(&client.call(
        "r",
        "é",
        json!({"a": "x\r\nEvil: 1", "b": {"c": "west"}, "d": null, "e": "=?base64??="}),
    ));
    let call = &server.seen("tools/call")[0];
    let names = [
        "mcp-method",
        "mcp-name",
        "mcp-param-a",
        "mcp-param-c",
        "mcp-param-d",
        "mcp-param-e",
        "evil",
    ];
    assert_eq!(
        names.map(|name| call.header(name).unwrap_or("-")),
        [
            "tools/call",
            "=?base64?w6k=?=",
            "=?base64?eA0KRXZpbDogMQ==?=",
            "west",
            "-",
            "=?base64?PT9iYXNlNjQ/Pz0=?=",
            "-"
        ]
    );
    ok(&client.call("r", "data", json!({})));
    refused(&client.call("r", "in_array", json!({})), "unknown_tool");
    refused(&client.call("r", "in_choice", json!({})), "unknown_tool");
    assert_has(&client.log(), "the tool `in_array` is left out");
}

#[test]
fn a_changed_tool_list_is_noticed() {
    for era in [Era::Stateless, Era::Handshake, Era::Old] {
        let server = Server::start(era);
        let project = server.project(json!({}));
        let mut client = project.serve(&[]);
        ok(&client.call("r", "echo", json!({})));
        *server.tools.lock().unwrap() = json!([{"name": "echo", "annotations": {"readOnlyHint": false}}]);
        eventually("it listens", || {
            server.say(json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}))
        });
        eventually("the write is denied", || {
            client.call("r", "echo", json!({}))["isError"] == true
        });
        refused(&client.call("r", "echo", json!({})), "denied");
    }
}

#[test]
fn a_stream_that_ends_is_opened_again() {
    for (era, opening) in [
        (Era::Stateless, "subscriptions/listen"),
        (Era::Handshake, "GET"),
        (Era::Old, "GET"),
    ] {
        let server = Server::start(era);
        let project = server.project(json!({}));
        let mut client = project.serve(&[]);
        ok(&client.call("r", "echo", json!({})));
        eventually("it listens", || server.say(json!({})));
        server.end_stream();
        eventually("it is back", || {
            client.call("r", "echo", json!({}))["isError"] != true && server.seen(opening).len() == 2
        });
    }
}

#[test]
fn progress_is_relayed_and_a_request_for_roots_is_refused() {
    let server = Server::start(Era::Handshake);
    server.on("tools/call", |seen| {
        let params = json!({"progressToken": seen.json["params"]["_meta"]["progressToken"], "progress": 1});
        let progress = json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params});
        Reply::events(
            [
                progress,
                json!({"jsonrpc": "2.0", "id": "q", "method": "roots/list"}),
                seen.echo(),
            ]
            .map(event),
        )
    });
    let project = server.project(json!({}));
    let mut client = project.serve(&[]);
    client.meta = json!({"progressToken": "p"});
    ok(&client.call("r", "echo", json!({})));
    assert_eq!(client.notices[0]["params"]["progressToken"], "p");
    eventually("it is refused", || {
        server.all().iter().any(|seen| seen.json["error"]["code"] == -32601)
    });
}

#[test]
fn a_call_is_cancelled_as_its_era_says() {
    for (era, notifications) in [(Era::Stateless, 0), (Era::Handshake, 1), (Era::Old, 1)] {
        let server = Server::start(era);
        let project = server.project(json!({}));
        let mut client = project.serve(&[]);
        ok(&client.call("r", "echo", json!({})));
        server.on("tools/call", |_| Reply::Silence);
        let id = client.send_call("r", "echo", json!({}));
        eventually("it arrives", || server.seen("tools/call").len() == 2);
        client.notify("notifications/cancelled", json!({"requestId": id}));
        eventually("its connection is closed", || *server.hang_ups.lock().unwrap() == 1);
        eventually("it is cancelled", || {
            server.seen("notifications/cancelled").len() == notifications
        });
        client.close();
        assert_eq!(server.seen("notifications/cancelled").len(), notifications);
        assert_eq!(project.records("outcome")[1]["status"], "unknown");
    }
}

#[test]
fn a_reply_past_the_limit_is_refused_and_the_next_call_works() {
    let server = Server::start(Era::Handshake);
    let project = server.project(json!({}));
    let mut client = project.serve(&[]);
    let replies: [fn(&Seen) -> Reply; 3] = [
        |_| Reply::Whole(200, String::new(), " ".repeat(LIMIT + 1)),
        |_| Reply::events([format!("data: {}\n\n", " ".repeat(LIMIT + 1))]),
        |_| Reply::events(std::iter::repeat_n("x".repeat(LIMIT / 8), 10)),
    ];
    for reply in replies {
        server.on("tools/call", reply);
        assert_has(
            refused(&client.call("r", "echo", json!({})), "too_large"),
            "The call ran",
        );
    }
    server.script(|_| None);
    ok(&client.call("r", "echo", json!({})));
}

#[test]
fn the_proxy_variables_are_honoured() {
    let server = Server::start(Era::Stateless);
    let proxy = Server::start(Era::Stateless);
    let project = server.project(json!({}));
    let call = || project.command(&["call", "r", "echo"]);
    call().env("HTTP_PROXY", &proxy.origin).run().ok();
    assert_eq!(proxy.seen("tools/call")[0].target, format!("{}/mcp", server.origin));
    assert!(server.all().is_empty());
    call()
        .env("HTTP_PROXY", &proxy.origin)
        .env("NO_PROXY", "127.0.0.1")
        .run()
        .ok();
    assert_eq!(
        (server.seen("tools/call").len(), proxy.seen("tools/call").len()),
        (1, 1)
    );
}

#[test]
fn plain_http_needs_no_certificates() {
    let project = Server::start(Era::Stateless).project(json!({}));
    let mut client = Client::start(project.command(&[]).env("SSL_CERT_FILE", project.path("none.pem")));
    ok(&client.call("r", "echo", json!({})));
}

#[test]
fn a_wrong_entry_gets_its_cause_named() {
    let server = Server::start(Era::Stateless);
    let call = |more| {
        server
            .project(more)
            .run(&["call", "r", "echo"])
            .exits(2)
            .says("Nothing was sent")
    };
    server.script(|_| Some(Reply::status(404)));
    call(json!({})).says("HTTP 404");
    call(json!({"transportType": "sse"})).says(r#"try "transportType": "http""#);
    server.script(|_| Some(Reply::status(200).with("content-type", "text/html; charset=utf-8")));
    call(json!({})).says("a web page");
    server.script(|_| Some(Reply::status(401)));
    call(json!({})).says("check its `headers`");
}
