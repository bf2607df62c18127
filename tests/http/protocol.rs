//! Both eras of Streamable HTTP.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use serde_json::json;

use super::server::{Response, SECRET, Server, assert_untouched, await_calls, await_outcome, call};
use crate::support::{Project, assert_has, column, eventually, ok, text};

/// Closes the connection, and waits until the gateway has noticed.
fn hang_up(mut socket: TcpStream) {
    socket.shutdown(Shutdown::Write).unwrap();
    socket.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn both_eras_are_served_by_any_replica() {
    let project = Project::new();
    let first = Server::start(&project, &[]);
    let second = Server::start(&project, &["--principal", "ana"]);
    let session = first.session("");
    let old = second
        .call(json!({}))
        .with("mcp-session-id", &session)
        .with("mcp-protocol-version", "2025-11-25")
        .send();
    assert_eq!(old.header("content-type"), Some("application/json"));
    let old = old.result();
    let new = second.ask_stateless("tools/call", call(json!({}))).result();
    assert_eq!((text(&old), old.get("resultType")), ("done", None));
    assert_eq!((text(&new), &new["resultType"]), ("done", &json!("complete")));
    // The replica that saw `initialize` does not take the next caller for that client.
    ok(&first.call(json!({})).result());

    let decisions = project.records("decision");
    assert_eq!(
        column(&decisions, "client"),
        [json!("old/1"), json!("new/2"), json!(null)]
    );
    assert_eq!(decisions[0]["principal"], "ana");
    assert_eq!(decisions[0]["request"]["context"]["transport"], "http");
    assert_eq!(project.verified()["replayed"], 3);
    assert_eq!(
        first.ask("tools/list", json!({})).result(),
        project.serve(&[]).request("tools/list", json!({}))
    );
}

#[test]
fn what_depends_on_the_caller_is_not_for_shared_caches() {
    let project = Project::new();
    let server = Server::start(&project, &[]);
    let prompts = server.ask_stateless("prompts/list", json!({})).send();
    assert_eq!(prompts.header("cache-control"), Some("no-store"));
    assert_eq!(prompts.result()["cacheScope"], "private");
}

#[test]
fn arguments_and_results_pass_byte_for_byte() {
    let project = Project::new();
    let server = Server::start(&project, &[]);
    let args = r#"{"big":12345678901234567890123,"huge":1e400,"lone":"\ud83d","tenth":0.70,"new":{"type":"hologram"}}"#;
    let params = format!(r#"{{"name":"mcp_call","arguments":{{"server":"a","tool":"read","args":{args}}}}}"#);
    let body =
        format!("\u{feff}{{\r\n\"jsonrpc\":\"2.0\",\"id\":\"é\",\"method\":\"tools/call\",\"params\":{params}}}\r\n");
    let reply = server.post(body).send().is(200).text();
    assert_has(&reply, &format!(r#""structuredContent":{args}"#));
    assert_has(&reply, r#""id":"é""#);
}

#[test]
fn progress_streams_while_the_call_runs() {
    let project = Project::new();
    let server = Server::start(&project, &[]);
    for era in [Server::ask, Server::ask_stateless] {
        let _ = std::fs::remove_file(project.path("go"));
        let mut params = call(json!({"progress": ["one\ntwo", "three"], "waitFor": project.path("go")}));
        params["_meta"] = json!({"progressToken": "mine"});
        let mut stream = era(&server, "tools/call", params.clone()).send();
        assert_eq!(stream.header("x-accel-buffering"), Some("no"));
        let first = json!({"progressToken": "mine", "progress": 1.0, "total": 2.0, "message": "one\ntwo"});
        assert_eq!(stream.event().unwrap()["params"], first);
        assert_eq!(stream.event().unwrap()["params"]["message"], "three");
        project.write("go", "");
        assert_eq!(text(&stream.event().unwrap()["result"]), "done");
        assert_eq!(stream.event(), None);

        let plain = era(&server, "tools/call", params)
            .with("accept", "application/json")
            .send();
        assert!(!plain.is_stream());
        ok(&plain.result());
    }
}

#[test]
fn a_silent_call_gives_signs_of_life_and_outlasts_the_http_timeout() {
    let project = Project::new();
    let server = Server::start(&project, &["--http-timeout", "5000"]);
    let mut stream = server.call(json!({"waitFor": project.path("go")})).send();
    assert_eq!(stream.block().unwrap(), ":\n\n");
    project.write("go", "");
    ok(&stream.result());
}

#[test]
fn closing_the_connection_cancels_a_stateless_call() {
    for progress in [json!([]), json!(["streaming"])] {
        let project = Project::new();
        let server = Server::start(&project, &[]);
        let mut params = call(json!({"progress": progress, "silent": true}));
        params["_meta"] = json!({"progressToken": 1});
        params["arguments"]["timeoutMs"] = json!(600_000);
        let socket = server.ask_stateless("tools/call", params).begin();
        await_calls(&project, 1);
        hang_up(socket);
        assert_eq!(await_outcome(&project)["status"], "unknown");
        eventually("the child is told", || {
            project.received("a", "notifications/cancelled").len() == 1
        });
    }
}

#[test]
fn closing_the_connection_does_not_cancel_a_handshake_call() {
    let project = Project::new();
    let server = Server::start(&project, &[]);
    let request = server
        .call(json!({"waitFor": project.path("go")}))
        .with("mcp-session-id", &server.session(""));
    let socket = request.begin();
    await_calls(&project, 1);
    hang_up(socket);
    assert_has(&request.send().is(400).text(), "still running");
    project.write("go", "");
    assert_eq!(await_outcome(&project)["status"], "ok");
    assert_eq!(project.calls("a").len(), 1);
}

#[test]
fn a_notification_cancels_only_the_request_of_its_own_session() {
    let project = Project::new();
    let server = Server::with_secret(&project, &[]);
    let mine = server.session(SECRET);
    let theirs = server.session(SECRET);
    let request = server.call(json!({"waitFor": project.path("go")})).bearer(SECRET);
    let cancelled = request.clone().with("mcp-session-id", &mine).begin();
    let others = [request.clone().with("mcp-session-id", &theirs).begin(), request.begin()];
    await_calls(&project, 3);

    server.cancel().with("mcp-session-id", &theirs).send().is(401);
    server.cancel().bearer(SECRET).send().is(202);
    server
        .cancel()
        .bearer(SECRET)
        .with("mcp-session-id", &mine)
        .send()
        .is(202);
    assert_eq!(Response::read(cancelled).is(200).event(), None);
    assert_eq!(await_outcome(&project)["status"], "unknown");
    project.write("go", "");
    for socket in others {
        ok(&Response::read(socket).result());
    }
}

#[test]
fn headers_that_disagree_with_the_body_are_refused() {
    let project = Project::new();
    let server = Server::start(&project, &[]);
    let good = server.ask_stateless("tools/call", call(json!({})));
    for bad in [
        good.clone().without("mcp-method"),
        good.clone().without("mcp-name"),
        good.clone().without("mcp-protocol-version"),
        good.clone().with("mcp-method", "tools/list"),
        good.clone().with("mcp-name", "mcp_discover"),
        good.clone().also("mcp-name", "mcp_discover"),
        good.clone().with("mcp-protocol-version", "2025-11-25"),
    ] {
        let reply = bad.send().is(400).json();
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!(1), &json!(-32020)));
    }
    assert_untouched(&project);
    ok(&good.with("mcp-name", "=?base64?bWNwX2NhbGw=?=").result());
}

#[test]
fn a_malformed_request_gets_its_status_and_code() {
    let project = Project::new();
    let server = Server::start(&project, &[]);
    let deep = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{}{}}}"#,
        "[".repeat(500),
        "]".repeat(500)
    );
    for (request, status, code) in [
        (server.post(""), 400, -32700),
        (server.post(r#"{"id":1,"#), 400, -32700),
        (server.post(b"\"\xff\""), 400, -32700),
        (
            server.post(r#"[{"jsonrpc":"2.0","id":1,"method":"ping"}]"#),
            400,
            -32600,
        ),
        (
            server.post(r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#),
            400,
            -32600,
        ),
        (server.post(r#"{"jsonrpc":"2.0","id":1,"result":{}}"#), 400, -32600),
        (server.post(deep), 400, -32600),
        (server.ping().with("mcp-protocol-version", "1999-01-01"), 400, -32022),
        (
            server.call(json!({})).with("mcp-protocol-version", "2026-07-28"),
            400,
            -32602,
        ),
        (server.ping().with("content-type", "text/plain"), 415, -32600),
        (server.ping().without("content-type"), 415, -32600),
        (server.ping().with("accept", "text/html"), 406, -32600),
        (server.request("GET /mcp"), 405, -32600),
        (server.request("DELETE /mcp"), 405, -32600),
        (server.ping().at("POST /elsewhere"), 404, -32600),
        (server.ask("tools/call", json!({"name": 7})), 200, -32602),
        (server.ask("no/such", json!({})), 200, -32601),
        (server.ask_stateless("no/such", json!({})), 404, -32601),
    ] {
        assert_eq!(
            request.send().is(status).json()["error"]["code"],
            code,
            "{}",
            request.bytes().escape_ascii()
        );
    }
    assert_untouched(&project);
}

#[test]
fn one_connection_carries_many_requests() {
    let project = Project::new();
    let server = Server::start(&project, &["--http-path", "team/mcp/"]);
    let request = server
        .ping()
        .at("POST /team/mcp?x=1")
        .without("accept")
        .with("content-type", "Application/JSON; charset=utf-8");
    let mut socket = request.begin();
    for _ in 0..3 {
        let mut response = Response::read(socket);
        assert_eq!(response.json()["result"], json!({}));
        socket = response.socket.into_inner();
        socket.write_all(&request.bytes()).unwrap();
    }
}
