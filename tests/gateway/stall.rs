//! Inputs that could hold up or end a gateway get the right answer. `benches/run stall` measures how soon.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_meta_that_is_too_deep_or_has_too_many_values_is_refused_unread() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    for (value, why) in [
        (nested(250_000), "10000 values"),
        (nested(5000), "100"),
        (format!("[{}[]]", "[],".repeat(250_000)), "10000 values"),
    ] {
        let arguments = r#""name":"mcp_call","arguments":{"server":"a","tool":"read"}"#;
        let id = client.send_text("tools/call", &format!(r#"{{{arguments},"_meta":{{"x":{value}}}}}"#));
        assert_has(client.reply(id)["error"]["message"].as_str().unwrap(), why);
    }
    assert!(project.starts("a").is_empty());
    ok(&client.call("a", "read", json!({})));
}

#[test]
fn a_methods_input_is_denied_before_it_is_validated_and_its_values_have_a_limit() {
    let project = Project::new();
    let schema = json!({"type": "object", "required": ["hidden_name"]});
    project.method(
        "m",
        json!({"inputSchema": schema, "steps": [{"id": "s", "server": "a", "tool": "read"}]}),
    );
    project.policy("p.cedar", r#"permit (principal == User::"ana", action, resource);"#);
    let many = format!(r#"{{"hidden_name":[{}0]}}"#, "0,".repeat(500_000));
    for (principal, input, code) in [
        ("bob", "{}", "denied"),
        ("bob", &many, "denied"),
        ("ana", &many, "too_large"),
    ] {
        let mut client = project.serve(&["--principal", principal]);
        let id = client.send_text(
            "tools/call",
            &format!(r#"{{"name":"mcp_run","arguments":{{"method":"m","input":{input}}}}}"#),
        );
        let result = client.result(id);
        assert!(!refused(&result, code).contains("hidden_name"));
    }
    assert!(project.starts("a").is_empty());
}

#[test]
fn large_arguments_and_a_description_of_one_huge_word_are_served() {
    let project = Project::new();
    let tools =
        json!([{"name": "read", "description": "y".repeat(1 << 20)}, {"name": "look", "description": "See it."}]);
    let mut client = project.script("a", json!({"tools": tools})).serve(&[]);
    let args: Value = (0..50_000).map(|n| (format!("k{n}"), json!(n))).collect();
    assert_eq!(ok(&client.call("a", "read", args.clone())), &args);
    assert_eq!(
        ok(&client.discover(json!({"query": "see"})))["tools"][0]["tool"],
        "look"
    );
    assert_eq!(project.verified()["replayed"], 1);
}

#[test]
fn among_many_policies_each_caller_gets_its_own_tools_denials_and_suggestions() {
    let project = Project::new();
    let permit = |n| format!(r#"permit (principal == User::"u{n}", action, resource == Tool::"a/tool_{n}");"#);
    let tools: Vec<_> = (0..1000)
        .map(|n| json!({"name": format!("tool_{n}"), "description": "Reads."}))
        .collect();
    project
        .policy("p.cedar", &(0..1000).map(permit).collect::<String>())
        .script("a", json!({"tools": tools}));
    let mut client = project.serve(&["--principal", "u7"]);
    ok(&client.call("a", "tool_7", json!({})));
    assert_eq!(
        column(
            ok(&client.discover(json!({"query": "reads"})))["tools"]
                .as_array()
                .unwrap(),
            "tool"
        ),
        ["tool_7"]
    );
    assert_has(
        refused(&client.call("a", "tool_8", json!({})), "denied"),
        "No policy permits",
    );
    assert_has(
        refused(&client.call("a", "tool7", json!({})), "denied"),
        "Did you mean `tool_7`? ",
    );
}

#[test]
fn a_client_that_never_reads_stderr_loses_log_lines_and_is_told_how_many() {
    for reads_at_last in [false, true] {
        let project = Project::new();
        let nameless = vec![json!({}); 30_000];
        project.script(
            "a",
            json!({"tools": ([nameless, vec![json!({"name": "read"})]].concat())}),
        );
        let mut command = project.command(&["--log-level", "info"]);
        let mut gateway = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = json!({"name": "mcp_call", "arguments": {"server": "a", "tool": "read"}, "_meta": meta});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        writeln!(gateway.stdin.as_mut().unwrap(), "{request}").unwrap();
        eventually("the call ends", || project.records("outcome").len() == 1);

        if reads_at_last {
            let mut log = BufReader::new(gateway.stderr.as_mut().unwrap())
                .lines()
                .map(Result::unwrap);
            assert!(log.any(|line| line.contains("log lines dropped")));
        }
        signal(gateway.id(), "TERM");
        eventually("the gateway ends", || gateway.try_wait().unwrap().is_some());
    }
}
