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
