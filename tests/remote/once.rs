//! A call that may have run is never sent again, a refusal says truly whether it was sent, and nothing leaves the origin.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::server::{Era, Reply, Seen, Server, event};
use crate::support::{assert_has, eventually, ok, refused, text};

#[test]
fn a_call_with_no_usable_answer_is_unknown_and_is_not_sent_again() {
    let replies: [fn(&Seen) -> Reply; 8] = [
        |_| Reply::Cut(""),
        |_| Reply::Cut("HTTP/1.1 200 \r\ncontent-length: 99\r\n\r\n{\"jsonrpc\":"),
        |_| Reply::events([": nothing\n\n".to_owned()]),
        |_| Reply::status(202),
        |_| Reply::status(502),
        |_| {
            Reply::json(
                500,
                json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32603, "message": "oops"}}),
            )
        },
        |_| Reply::status(303).with("location", "/mcp"),
        |_| Reply::status(307).with("location", "/mcp"),
    ];
    for era in [Era::Stateless, Era::Handshake] {
        let server = Server::start(era);
        let project = server.project(json!({}));
        let mut client = project.serve(&["--failure-threshold", "99"]);
        for (earlier, reply) in replies.into_iter().enumerate() {
            server.on("tools/call", reply);
            refused(&client.call("r", "echo", json!({})), "outcome_unknown");
            assert_eq!(server.seen("tools/call").len(), earlier + 1);
        }
        server.script(|_| None);
        ok(&client.call("r", "echo", json!({})));
        client.close();
        assert_eq!(server.seen("tools/call").len(), replies.len() + 1);
        assert!(
            project.records("outcome")[..replies.len()]
                .iter()
                .all(|outcome| outcome["status"] == "unknown")
        );
    }
}

#[test]
fn the_old_transport_does_not_send_again_when_its_stream_is_cut() {
    let server = Server::start(Era::Old);
    let cutting = server.clone();
    server.on("tools/call", move |_| {
        cutting.end_stream();
        Reply::status(202)
    });
    let project = server.project(json!({"transportType": "sse"}));
    refused(&project.serve(&[]).call("r", "echo", json!({})), "outcome_unknown");
    assert_eq!(server.seen("tools/call").len(), 1);
}

#[test]
fn a_refused_connection_or_failed_handshake_is_not_sent() {
    let gone = Server::start(Era::Stateless);
    let plain = Server::start(Era::Stateless);
    gone.stop_listening();
    for project in [
        gone.project(json!({})),
        plain.project(json!({"url": plain.origin.replace("http", "https")})),
    ] {
        assert_has(
            refused(&project.serve(&[]).call("r", "echo", json!({})), "unavailable"),
            "Nothing was sent",
        );
    }
}

/// Here the decision is made and recorded, and only the call's own connection fails.
#[test]
fn a_server_that_went_away_after_listing_is_unavailable() {
    let server = Server::start(Era::Stateless);
    let leaving = server.clone();
    server.script(move |seen| {
        let result = json!({"supportedVersions": ["2026-07-28"], "tools": [{"name": "echo"}]});
        seen.is("tools/list").then(|| leaving.stop_listening());
        Some(Reply::json(200, seen.result(result)).with("connection", "close"))
    });
    let project = server.project(json!({}));
    assert_has(
        refused(&project.serve(&[]).call("r", "echo", json!({})), "unavailable"),
        "did not take the call",
    );
    assert_eq!(project.records("outcome")[0]["error"], "the call could not be sent");
}

#[test]
fn a_broken_stream_is_resumed_with_a_get() {
    let server = Server::start(Era::Handshake);
    let calls = server.clone();
    server.script(move |seen| match seen.header("last-event-id") {
        Some("7") => Some(Reply::events([event(calls.seen("tools/call")[0].echo())])),
        _ => seen
            .is("tools/call")
            .then(|| Reply::events(["id: 7\nretry: 10\ndata:\n\n".to_owned()])),
    });
    let project = server.project(json!({}));
    let mut client = project.serve(&[]);
    assert_eq!(text(&client.call("r", "echo", json!({"n": 1}))), r#"{"n":1}"#);

    // A 404 or a 401 to the GET says nothing of the call, which was read.
    for status in [404, 401] {
        server.script(move |seen| match seen.header("last-event-id") {
            Some(_) => Some(Reply::status(status)),
            None => seen
                .is("tools/call")
                .then(|| Reply::events(["id: 8\nretry: 10\ndata:\n\n".to_owned()])),
        });
        refused(&client.call("r", "echo", json!({})), "outcome_unknown");
    }
    assert_eq!(server.seen("tools/call").len(), 3);
}

#[test]
fn calls_in_a_forgotten_session_go_once_more_in_one_new_session() {
    let server = Server::start(Era::Handshake);
    let project = server.project(json!({}));
    let mut client = project.serve(&[]);
    ok(&client.call("r", "echo", json!({})));
    server.forget_session();
    let calls: Vec<_> = (0..10)
        .map(|n| client.send_call("r", "echo", json!({"n": n})))
        .collect();
    calls.into_iter().for_each(|id| _ = ok(&client.result(id)));
    assert_eq!(server.seen("initialize").len(), 2);
    let calls = server.seen("tools/call");
    assert_eq!(
        calls
            .iter()
            .filter(|call| call.header("mcp-session-id") == Some("session-2"))
            .count(),
        10
    );

    server.on("tools/call", |_| Reply::status(404));
    refused(&client.call("r", "echo", json!({})), "unavailable");
    assert_eq!(server.seen("tools/call").len(), calls.len() + 2);
}

#[test]
fn a_permit_does_not_carry_over_to_a_tool_that_changed_with_the_session() {
    let server = Server::start(Era::Handshake);
    let project = server.project(json!({}));
    let mut client = project.serve(&[]);
    ok(&client.call("r", "echo", json!({})));
    server.forget_session();
    *server.tools.lock().unwrap() = json!([{"name": "echo", "annotations": {"readOnlyHint": false}}]);
    assert_has(
        refused(&client.call("r", "echo", json!({})), "unavailable"),
        "defines the tool differently",
    );
    refused(&client.call("r", "echo", json!({})), "denied");
    assert!(
        server
            .seen("tools/call")
            .iter()
            .all(|call| call.header("mcp-session-id") == Some("session-1"))
    );
}

#[test]
fn other_refusals_are_not_sent_again() {
    for (era, status) in [
        (Era::Handshake, 400),
        (Era::Handshake, 429),
        (Era::Stateless, 404),
        (Era::Stateless, 403),
    ] {
        let server = Server::start(era);
        let first = AtomicBool::new(true);
        server.script(move |seen| (seen.is("tools/call") && first.swap(false, SeqCst)).then(|| Reply::status(status)));
        let project = server.project(json!({}));
        let mut client = project.serve(&[]);
        assert_has(
            refused(&client.call("r", "echo", json!({})), "child_error"),
            &format!("HTTP {status}"),
        );
        assert_eq!(server.seen("tools/call").len(), 1);
        ok(&client.call("r", "echo", json!({})));
    }
}

#[test]
fn a_redirect_within_the_origin_is_followed_before_any_call() {
    let server = Server::start(Era::Handshake);
    server.on("/mcp", |_| Reply::status(307).with("location", "/mcp/"));
    server.project(json!({})).run(&["call", "r", "echo"]).ok();
    assert_eq!(
        Vec::from_iter(server.seen("tools/call").iter().map(|call| &call.target)),
        ["/mcp/"]
    );

    server.script(|_| Some(Reply::status(308).with("location", "/mcp")));
    server
        .project(json!({}))
        .run(&["call", "r", "echo"])
        .exits(2)
        .says("redirects more than 5 times");
}

#[test]
fn credentials_never_go_to_another_origin() {
    let server = Server::start(Era::Handshake);
    let other = Server::start(Era::Handshake);
    let call = |transport| {
        let project = server.project(json!({"transportType": transport, "headers": {"X-Api-Key": "key-0123456789"}}));
        project
            .run(&["call", "r", "echo"])
            .says(&format!("another origin, {}", other.origin))
    };
    for (what, status) in [("POST", 302), ("POST", 307), ("tools/call", 308)] {
        let elsewhere = other.origin.clone();
        server.on(what, move |_| Reply::status(status).with("location", &elsewhere));
        call("http");
    }
    let endpoint = format!("event: endpoint\ndata: {}/messages\n\n", other.origin);
    server.on("GET", move |_| Reply::events([endpoint.clone()]));
    call("sse");
    assert!(other.all().is_empty());
}

#[test]
fn a_redirect_of_the_stream_or_of_one_call_does_not_move_later_calls() {
    let server = Server::start(Era::Handshake);
    let first = AtomicBool::new(true);
    server.script(move |seen| {
        if seen.is("/elsewhere") {
            Some(Reply::status(405))
        } else {
            (seen.is("GET") || seen.is("tools/call") && first.swap(false, SeqCst))
                .then(|| Reply::status(307).with("location", "/elsewhere"))
        }
    });
    let project = server.project(json!({}));
    let mut client = project.serve(&[]);
    refused(&client.call("r", "echo", json!({})), "outcome_unknown");
    eventually("the stream has been redirected", || {
        !server.seen("/elsewhere").is_empty()
    });
    ok(&client.call("r", "echo", json!({})));
}

#[test]
fn a_400_for_one_calls_arguments_keeps_the_session() {
    let server = Server::start(Era::Handshake);
    server.on("tools/call", |_| {
        Reply::json(400, json!({"error": {"code": -32602, "message": "no"}}))
    });
    let project = server.project(json!({}));
    let mut client = project.serve(&[]);
    (0..2).for_each(|_| _ = refused(&client.call("r", "echo", json!({})), "child_error"));
    assert_eq!(server.seen("initialize").len(), 1);
}
