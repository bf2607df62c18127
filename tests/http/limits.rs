//! Oversized, slow and too many requests. After each, the gateway still serves.

use std::io::{Read, Write};
use std::time::Duration;

use serde_json::json;

use super::server::{Response, SECRET, Server, assert_untouched, await_calls, await_outcome, connect};
use crate::support::{Project, assert_has, eventually, ok, text};

const MIB: usize = 1 << 20;

/// A ping of exactly `bytes`.
fn padded(bytes: usize) -> Vec<u8> {
    let mut body = br#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#.to_vec();
    body.resize(bytes, b' ');
    body
}

#[test]
fn a_message_may_be_32_mib_and_no_more() {
    let project = Project::new();
    let server = Server::start(&project, &[]);
    let over = padded(32 * MIB + 1);
    let chunked = [format!("{:x}\r\n", over.len()).as_bytes(), &over, b"\r\n0\r\n\r\n"].concat();
    for request in [
        server.post("").with("content-length", "999999999999"),
        server.post(&over),
        server
            .post(chunked)
            .without("content-length")
            .with("transfer-encoding", "chunked"),
    ] {
        assert_has(&request.send().is(413).text(), "32 MiB");
    }
    server.post(padded(32 * MIB)).result();
}

#[test]
fn headers_and_the_values_outside_the_arguments_are_limited() {
    let project = Project::new();
    let server = Server::start(&project, &[]);
    server.ping().with("cookie", &"x".repeat(33 * 1024)).send().is(431);
    server.ping().with("cookie", &"x".repeat(31 * 1024)).result();
    let many = json!({"many": vec![0; 10_001]});
    for request in [
        server.ask("ping", many.clone()),
        server.ask("tools/call", json!({"name": "mcp_call", "_meta": many})),
    ] {
        assert_has(&request.send().is(400).text(), "limit of 10000 values");
    }
    let arguments = json!({"server": "a", "tool": "read", "args": many});
    assert_eq!(
        ok(&server
            .ask("tools/call", json!({"name": "mcp_call", "arguments": arguments}))
            .result()),
        &many
    );
}

#[test]
fn a_body_is_not_waited_for_without_a_token() {
    let project = Project::new();
    let server = Server::with_secret(&project, &["--http-timeout", "600000"]);
    server.post("").with("content-length", "1000").send().is(401);
    server.ping().bearer(SECRET).result();
}

#[test]
fn a_request_that_trickles_is_cut_off() {
    let project = Project::new();
    let server = Server::start(&project, &["--http-timeout", "1000"]);
    let slow_body = server.post("").with("content-length", "1000000");
    for start in [b"POST /mcp HTTP/1.1\r\nx: ".to_vec(), slow_body.bytes()] {
        let mut socket = connect(&server.address, &start);
        eventually("the connection is closed", || socket.write_all(b"x").is_err());
    }
    assert_has(&slow_body.send().is(408).text(), "--http-timeout");
    assert_eq!(connect(&server.address, b"").read(&mut [0]).unwrap(), 0);
    assert_untouched(&project);
    server.ping().result();
}

#[test]
fn a_reply_that_is_not_taken_is_dropped() {
    let project = Project::new();
    let server = Server::start(&project, &["--http-timeout", "1000"]);
    let mut socket = server.call(json!({"bytes": 30 * MIB})).begin();
    assert_eq!(await_outcome(&project)["status"], "ok");
    // A closed connection shows only on writing to it. Empty lines before a request are allowed.
    eventually("the connection is closed", || {
        std::thread::sleep(Duration::from_millis(100));
        socket.write_all(b"\r\n").is_err()
    });
    server.ping().result();
}

#[test]
fn large_requests_give_way_when_the_room_is_taken() {
    let project = Project::new();
    let server = Server::start(&project, &["--http-timeout", "600000"]);
    // Announced bytes take no room.
    let _idle: Vec<_> = (0..8)
        .map(|_| server.post("").with("content-length", "32000000").begin())
        .collect();
    let call = super::server::call(json!({"waitFor": project.path("go")}));
    let mut body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        .to_string()
        .into_bytes();
    body.resize(31 * MIB, b' ');
    let running: Vec<_> = (0..4).map(|_| server.post(&body).begin()).collect();
    await_calls(&project, 4);

    let mut refusal = server.post(padded(5 * MIB)).send().is(503);
    assert!(refusal.header("retry-after").is_some());
    assert_has(&refusal.text(), "128 MiB");
    server.ping().result();
    project.write("go", "");
    running
        .into_iter()
        .for_each(|socket| assert_eq!(text(&Response::read(socket).result()), "done"));
    server.post(padded(5 * MIB)).result();
}

#[test]
fn replies_that_are_not_taken_hold_back_new_requests() {
    let project = Project::new();
    let server = Server::start(&project, &["--http-timeout", "600000"]);
    let request = server
        .call(json!({"bytes": 26 * MIB, "waitFor": project.path("go")}))
        .with("accept", "application/json");
    let unread: Vec<_> = (0..5).map(|_| request.begin()).collect();
    await_calls(&project, 5);
    project.write("go", "");
    let unread: Vec<_> = unread
        .into_iter()
        .map(|socket| Response::read(socket).is(200))
        .collect();

    let held = server.ping().begin();
    server.request("GET /healthz").send().is(200);
    held.set_nonblocking(true).unwrap();
    assert!(held.peek(&mut [0]).is_err(), "it was answered");
    held.set_nonblocking(false).unwrap();
    drop(unread);
    Response::read(held).result();
}

#[cfg(unix)]
#[test]
fn connections_cannot_take_the_files_that_the_ledger_and_children_need() {
    let project = Project::new();
    let mut limited = project.program(
        "sh",
        &["-c", r#"ulimit -n 80 && exec "$@""#, "sh", crate::support::METAMCP],
    );
    let server = Server::spawn(limited.args(super::server::HTTP).args(["--http-timeout", "600000"]));
    let mut open: Vec<_> = (0..40).map(|_| connect(&server.address, b"")).collect();
    let mut refusal = String::new();
    connect(&server.address, b"").read_to_string(&mut refusal).unwrap();
    assert_has(&refusal, "503 Service Unavailable");
    assert_has(&refusal, "limit of 40 connections");
    open[0].write_all(&server.call(json!({})).bytes()).unwrap();
    ok(&Response::read(open.remove(0)).result());
}
