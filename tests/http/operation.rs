//! Health, metrics and shutdown.

#[cfg(unix)]
use std::net::TcpStream;

use serde_json::json;

#[cfg(unix)]
use super::server::{HTTP, Response, call, connect};
use super::server::{SECRET, Server, await_calls};
use crate::support::*;

#[test]
fn health_needs_no_token_and_fails_while_the_ledger_cannot_be_opened() {
    let project = Project::new();
    std::fs::create_dir_all(project.path(".metamcp/ledger.jsonl")).unwrap();
    let server = Server::with_secret(&project, &[]);
    assert_eq!(
        server.request("GET /healthz").send().is(503).json(),
        json!({"ok": false, "error": "ledger_unavailable"})
    );
    assert_has(
        &server.request("GET /metrics").bearer(SECRET).send().text(),
        "\nmetamcp_ledger_writable 0\n",
    );
    std::fs::remove_dir(project.path(".metamcp/ledger.jsonl")).unwrap();
    assert_eq!(
        server.request("GET /healthz").send().is(200).json(),
        json!({"ok": true})
    );
}

#[cfg(unix)]
#[test]
fn health_fails_while_the_ledger_has_no_room() {
    let project = Project::new();
    let mut limited = project.program(
        "sh",
        &["-c", r#"trap '' XFSZ; ulimit -f 64 && exec "$@""#, "sh", METAMCP],
    );
    let server = Server::spawn(limited.args(HTTP).arg("--record-args"));
    server.request("GET /healthz").send().is(200);
    eventually("the ledger is full", || {
        server.call(json!({"lines": ["x".repeat(900)]})).result()["isError"] == true
    });
    server.request("GET /healthz").send().is(503);
    server.request("GET /healthz").send().is(503);
    std::fs::rename(project.path(".metamcp/ledger.jsonl"), project.path("full.jsonl")).unwrap();
    server.request("GET /healthz").send().is(200);
    ok(&server.call(json!({})).result());
}

#[test]
fn metrics_count_what_happened_and_name_nobody() {
    let project = Project::new();
    project.child("hidden", json!({}));
    let server = Server::with_secret(&project, &["--principal", "hidden"]);
    server.call(json!({})).send().is(401);
    for act in [
        json!({}),
        json!({}),
        json!({"result": {"content": [], "isError": true}}),
    ] {
        server.call(act).bearer(SECRET).result();
    }
    let write = json!({"name": "mcp_call", "arguments": {"server": "a", "tool": "write"}});
    refused(&server.ask("tools/call", write).bearer(SECRET).result(), "denied");
    let _running = server.call(json!({"silent": true})).bearer(SECRET).begin();
    await_calls(&project, 4);

    let page = server.request("GET /metrics").bearer(SECRET).send().is(200).text();
    for sample in [
        r#"http_responses_total{status="200"} 4"#,
        r#"http_responses_total{status="401"} 1"#,
        r#"calls_total{tool="mcp_call",result="ok"} 2"#,
        r#"calls_total{tool="mcp_call",result="tool_error"} 1"#,
        r#"calls_total{tool="mcp_call",result="denied"} 1"#,
        r#"call_duration_seconds_bucket{tool="mcp_call",le="600"} 4"#,
        r#"call_duration_seconds_count{tool="mcp_call"} 4"#,
        r#"servers{state="active"} 1"#,
        r#"servers{state="configured"} 1"#,
        "calls_in_flight 1",
        "ledger_writable 1",
    ] {
        assert_has(&page, &format!("\nmetamcp_{sample}\n"));
    }
    assert!(!page.contains("hidden"), "{page}");
}

#[cfg(unix)]
#[test]
fn sigterm_lets_a_call_finish_within_the_grace() {
    let project = Project::new();
    let mut server = Server::start(&project, &["--shutdown-grace", "600000", "--http-timeout", "600000"]);
    let _idle = (connect(&server.address, b""), server.ping().send());
    let socket = server.call(json!({"waitFor": project.path("go")})).begin();
    await_calls(&project, 1);
    signal(server.process.pid(), "TERM");
    eventually("the port is closed", || TcpStream::connect(&server.address).is_err());
    project.write("go", "");
    ok(&Response::read(socket).result());
    assert_eq!(server.process.wait(), 0);
    assert!(!is_alive(project.starts("a")[0]));
}

#[cfg(unix)]
#[test]
fn sigterm_cancels_records_and_answers_a_call_that_outlasts_the_grace() {
    let project = Project::new();
    let mut server = Server::start(&project, &["--shutdown-grace", "100"]);
    let sockets = [Server::ask, Server::ask_stateless]
        .map(|era| era(&server, "tools/call", call(json!({"silent": true}))).begin());
    await_calls(&project, 2);
    signal(server.process.pid(), "TERM");
    for socket in sockets {
        refused(&Response::read(socket).result(), "outcome_unknown");
    }
    assert_eq!(server.process.wait(), 0);
    assert_eq!(project.records("outcome").len(), 2);
    project.verified();
}

#[test]
fn a_shared_childs_stderr_goes_to_the_log_and_to_no_caller() {
    let project = Project::new();
    let server = Server::start(&project, &[]);
    ok(&server.call(json!({"stderr": "ana's salary"})).result());
    let crashed = server.call(json!({"exit": 1})).result();
    assert_has(refused(&crashed, "outcome_unknown"), "the gateway's log has its stderr");

    project.script("a", json!({"start": {"stderr": "bob's salary", "exit": 1}}));
    let refresh = json!({"name": "mcp_discover", "arguments": {"server": "a", "refresh": true}});
    let replies = json!([
        crashed,
        server.call(json!({})).result(),
        server.ask("tools/call", refresh).result()
    ]);
    assert!(!replies.to_string().contains("salary"), "{replies}");
    assert!(
        ["ana's salary", "bob's salary"]
            .iter()
            .all(|said| server.process.log().contains(said))
    );
}
