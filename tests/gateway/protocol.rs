//! The gateway as a server on stdio, with clients that behave and clients that do not.

use serde_json::json;

use crate::support::*;

#[test]
fn old_and_new_clients_reach_old_and_new_children() {
    let project = Project::new();
    project
        .child("new", json!({}))
        .script("new", json!({"stateless": true}));
    for (mut client, is_new) in [
        (project.serve(&[]), false),
        (Client::stateless(&mut project.command(&[])), true),
    ] {
        if is_new {
            assert_has(
                &client.request("server/discover", json!({}))["supportedVersions"].to_string(),
                "2026-07-28",
            );
        }
        for server in ["a", "new"] {
            let result = client.call(server, "read", json!({"n": 1}));
            assert_eq!(
                (ok(&result), result.get("resultType")),
                (&json!({"n": 1}), is_new.then_some(&json!("complete")))
            );
        }
    }
    assert_eq!(
        column(&project.records("decision"), "client"),
        ["test/1", "test/1", "test/2", "test/2"]
    );
}

#[test]
fn a_message_that_cannot_be_read_gets_an_error_and_the_next_one_works() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    let bad = [
        ("not json", "null", -32700),
        (
            r#"{"jsonrpc":"2.0","id":"cut","method":"tools/call","params":{"#,
            r#""cut""#,
            -32700,
        ),
        ("[]", "null", -32600),
        ("7", "null", -32600),
        (r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#, "1.5", -32600),
        (r#"{"jsonrpc":"2.0","id":"x","method":"no/such"}"#, r#""x""#, -32601),
        (
            r#"{"jsonrpc":"2.0","id":"y","method":"tools/call","params":{"name":"read"}}"#,
            r#""y""#,
            -32602,
        ),
    ];
    for (line, id, code) in bad {
        client.write_line(line);
        assert_eq!(client.reply(id)["error"]["code"], code, "{line}");
    }
    for ignored in [
        "",
        "\r",
        r#"{"jsonrpc":"2.0","id":99,"result":{}}"#,
        r#"{"jsonrpc":"2.0","method":"no/such"}"#,
    ] {
        client.write_line(ignored);
    }
    client.write_line("\u{feff}{\"jsonrpc\":\"2.0\",\"id\":\"z\",\"method\":\"ping\"}\r");
    assert_eq!(client.reply(r#""z""#)["result"], json!({}));
    ok(&client.call("a", "read", json!({})));
}

#[test]
fn a_script_that_closes_stdin_at_once_still_gets_its_answers() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    ok(&client.call("a", "read", json!({})));
    let id = client.send_call("a", "read", json!({"n": 1}));
    client.close();
    assert_eq!(ok(&client.result(id)), &json!({"n": 1}));
}

#[test]
fn start_up_says_in_one_line_that_the_default_policy_is_in_force_and_is_otherwise_quiet() {
    let project = Project::new();
    for lines in [1, 0] {
        let mut client = project.serve(&[]);
        ok(&client.call("a", "read", json!({})));
        client.close();
        assert_eq!(
            (
                client.log().lines().count(),
                client.log().matches("built-in default").count()
            ),
            (lines, lines)
        );
        project.policy("all.cedar", "permit (principal, action, resource);");
    }
}

#[test]
fn a_call_needs_a_handshake_or_its_own_meta_and_is_otherwise_not_even_recorded() {
    let project = Project::new();
    let mut client = Client::spawn(&mut project.command(&[]));
    let mut code_of = |method: &str, version: Option<&str>| {
        let mut params = json!({"name": "mcp_call", "arguments": {"server": "a", "tool": "read"}});
        if let Some(version) = version {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": version,
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        let id = client.send(method, params);
        client.reply(id)["error"]["code"].as_i64()
    };
    assert_eq!(code_of("ping", None), None);
    assert_eq!(code_of("tools/call", None), Some(-32602));
    assert_eq!(code_of("tools/call", Some("2099-01-01")), Some(-32022));
    assert_eq!(code_of("tools/call", Some("2026-07-28")), None);
    assert_eq!(code_of("tools/call", None), Some(-32602));
    assert_eq!(code_of("ping", Some("2026-07-28")), Some(-32601));
    assert_eq!(project.records("decision").len(), 1);
}

#[test]
fn a_request_that_takes_the_id_of_a_cancelled_one_gets_its_own_reply() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    let call = |args| {
        let params = json!({"name": "mcp_call", "arguments": {"server": "a", "tool": "read", "args": args}});
        json!({"jsonrpc": "2.0", "id": "same", "method": "tools/call", "params": params})
    };
    client.write_line(&call(json!({"act": {"silent": true}})).to_string());
    eventually("the first call arrives", || project.calls("a").len() == 1);
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "same"}});
    client.write_line(&format!("{cancel}\n{}", call(json!({"n": 2}))));
    assert_eq!(ok(&client.reply(r#""same""#)["result"]), &json!({"n": 2}));
}

#[test]
fn at_the_debug_level_each_decision_is_logged_without_its_arguments() {
    let project = Project::new();
    let mut client = project.serve(&["--log-level", "debug", "--principal", "ana"]);
    ok(&client.call("a", "read", json!({"note": "private"})));
    refused(&client.call("a", "write", json!({})), "denied");
    client.close();
    let log = client.log();
    assert_has(&log, r#"call{principal="ana"}: decided: allow server="a" tool="read""#);
    assert_has(
        &log,
        r#"decided: deny server="a" tool="write" code="denied" policies="guard-writes""#,
    );
    assert!(!log.contains("private"), "{log}");
}

#[test]
fn a_script_may_write_its_opening_requests_at_once_and_with_one_id() {
    let project = Project::new();
    let mut client = Client::spawn(&mut project.command(&[]));
    let hello =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "sh", "version": "1"}});
    let call = json!({"name": "mcp_call", "arguments": {"server": "a", "tool": "read"}});
    let lines = [("ping", json!({})), ("initialize", hello), ("tools/call", call)]
        .map(|(method, params)| json!({"jsonrpc": "2.0", "id": 0, "method": method, "params": params}).to_string());
    client.write_line(&lines.join("\n"));
    eventually("the call has ended", || project.records("outcome").len() == 1);
    assert_eq!(column(&project.records("decision"), "client"), ["sh/1"]);
}
