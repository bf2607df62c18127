//! `mcp_call`: what is sent, what comes back, and what is recorded.

use serde_json::json;

use crate::support::*;

/// Calls `a/read` with `args` as JSON text, and gives the reply as it was written.
fn call_text(client: &mut Client, args: &str) -> String {
    let params = format!(r#"{{"name":"mcp_call","arguments":{{"server":"a","tool":"read","args":{args}}}}}"#);
    let id = client.send_text("tools/call", &params);
    client.reply_text(id)
}

#[test]
fn discovery_starts_no_child_and_a_call_starts_only_its_own() {
    let project = Project::new();
    let mut client = project.child("b", json!({})).serve(&[]);
    for arguments in [json!({}), json!({"query": "read"}), json!({"server": "a"})] {
        ok(&client.discover(arguments));
    }
    assert!(project.starts("a").is_empty());
    ok(&client.call("a", "read", json!({})));
    assert_eq!((project.starts("a").len(), project.starts("b").len()), (1, 0));
}

#[test]
fn a_child_finds_its_own_call_in_the_ledger() {
    let project = Project::new();
    let mut client = project.serve(&["--allow-writes"]);
    for tool in ["read", "write"] {
        let result = client.call(
            "a",
            tool,
            json!({"act": {"read": project.path(".metamcp/ledger.jsonl")}}),
        );
        let last: serde_json::Value = serde_json::from_str(text(&result).lines().last().unwrap()).unwrap();
        assert_eq!(
            [&last["type"], &last["childTool"], &last["decision"]],
            ["decision", tool, "allow"]
        );
        assert_eq!(
            result["_meta"]["io.metamcp/record"],
            json!({"seq": last["seq"], "hash": last["hash"]})
        );
    }
}

#[test]
fn a_write_needs_the_flag_and_the_denial_says_so() {
    let project = Project::new();
    let denied = project.serve(&[]).call("a", "write", json!({}));
    assert_has(refused(&denied, "denied"), "--allow-writes");
    assert_eq!(
        denied["structuredContent"]["error"]["policies"],
        json!(["guard-writes"])
    );
    assert_has(text(&denied), "guard-writes");
    for off in ["0", ""] {
        project
            .command(&["call", "a", "write"])
            .env("METAMCP_ALLOW_WRITES", off)
            .run()
            .exits(1);
    }
    assert!(project.calls("a").is_empty());

    project
        .command(&["call", "a", "write"])
        .env("METAMCP_ALLOW_WRITES", "1")
        .run()
        .ok();
    assert_eq!(
        column(&project.records("decision"), "decision"),
        ["deny", "deny", "deny", "allow"]
    );
    assert_eq!(project.verified()["replayed"], 4);
}

#[test]
fn a_forbid_that_errors_denies() {
    let project = Project::new();
    project.policy("args.cedarschema", "type Args = { n?: Long };").policy(
        "p.cedar",
        r#"permit (principal, action, resource);
           @id("overflows") forbid (principal, action, resource)
           when { context.args has n && context.args.n * 9007199254740991 < 0 };"#,
    );
    let mut client = project.serve(&[]);
    assert_has(
        refused(&client.call("a", "read", json!({"n": 1_000_000})), "policy_error"),
        "overflows",
    );
    assert!(project.calls("a").is_empty());
    ok(&client.call("a", "read", json!({"n": 1})));
    assert_eq!(project.verified()["replayed"], 2);
}

#[test]
fn arguments_that_policy_does_not_read_pass_unchanged() {
    let project = Project::new();
    let args = r#"{"z":null,"f":0.70,"big":123456789012345678901234567890,"e":{"__entity":{"type":"User","id":"x"}},"s":"\ud83d"}"#;
    assert_has(
        &call_text(&mut project.serve(&[]), args),
        &format!(r#""structuredContent":{args}"#),
    );
    assert_has(&project.read("a.journal"), &format!(r#""arguments":{args}"#));
    assert_eq!(
        project.records("decision")[0]["argNames"],
        json!(["big", "e", "f", "s", "z"])
    );
    project.verified();
}

#[test]
fn integers_that_a_double_confuses_have_different_digests() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    for args in [
        r#"{"n":9007199254740992}"#,
        r#"{"n":9007199254740993}"#,
        r#"{ "n" : 9007199254740993 }"#,
    ] {
        call_text(&mut client, args);
    }
    let digests = column(&project.records("decision"), "argsDigest");
    assert!(digests[0] != digests[1] && digests[1] == digests[2]);
}

#[test]
fn a_result_comes_back_as_the_child_gave_it() {
    let members = r#""content":[{"type":"hologram","x":[1e400,18446744073709551617]},{"type":"text","text":"\ud83d","new":1}],"future":{}"#;
    let line = format!(
        r#"{{"jsonrpc":"2.0","id":$ID,"result":{{{members},"_meta":{{"theirs":1,"io.metamcp/record":"forged"}}}}}}"#
    );
    let project = Project::new();
    let reply = call_text(
        &mut project.serve(&[]),
        &json!({"act": {"lines": [line], "silent": true}}).to_string(),
    );
    assert_has(
        &reply,
        &format!(r#"{members},"_meta":{{"theirs":1,"io.metamcp/record":{{"seq":1,"#),
    );
    assert!(!reply.contains("forged"));
    project.verified();
}

#[test]
fn a_result_that_breaks_the_childs_own_schema_is_delivered_with_a_text_copy() {
    let project = Project::new();
    let tool = json!({"name": "t", "inputSchema": {}, "outputSchema": {"type": "object", "required": ["missing"]}});
    let mut client = project.script("a", json!({"tools": [tool]})).serve(&[]);
    let result = client.call(
        "a",
        "t",
        json!({"act": {"result": {"content": [], "structuredContent": {"n": 1}}}}),
    );
    assert_eq!((text(&result), ok(&result)), (r#"{"n":1}"#, &json!({"n": 1})));
}

#[test]
fn args_may_be_a_string_that_is_parsed_once() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    assert_eq!(ok(&client.call("a", "read", json!(r#"{"n": 1}"#))), &json!({"n": 1}));
    for args in [json!(r#""{\"n\": 1}""#), json!("{"), json!([1]), json!(7)] {
        refused(&client.call("a", "read", args), "invalid_arguments");
    }
    assert_eq!(project.calls("a").len(), 1);
}

#[test]
fn what_is_sent_is_exactly_what_was_checked() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    for tool in ["READ", "read ", " read", "read\0", "reed"] {
        assert_has(
            refused(&client.call("a", tool, json!({})), "unknown_tool"),
            "Did you mean `read`",
        );
    }
    assert_has(
        refused(&client.call("A", "read", json!({})), "unknown_server"),
        "Did you mean `a`",
    );
    for args in [
        r#"{"p":1,"p":2}"#,
        r#"{"p":1,"\u0070":2}"#,
        r#"{"deep":[{"p":1,"p":2}]}"#,
    ] {
        assert_has(&call_text(&mut client, args), "appears twice");
    }
    assert_has(&call_text(&mut client, r#"{},"tool":"write""#), "invalid_arguments");
    assert!(project.calls("a").is_empty());
    assert_eq!(column(&project.records("decision"), "decision"), ["reject"; 10]);
    project.verified();
}

#[test]
fn a_bad_call_is_refused_and_recorded_and_the_gateway_goes_on() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    let bad = [
        (json!({"tool": "read"}), "server"),
        (json!({"server": "a", "tool": 7}), "tool"),
        (json!({"server": "a", "tool": "read", "timeoutMs": 0}), "timeoutMs"),
        (
            json!({"server": "a", "tool": "read", "timeoutMs": 600_001}),
            "timeoutMs",
        ),
        (json!({"server": "a", "tool": "read", "arguments": {}}), "`args`"),
        (json!(["a", "read"]), "object"),
    ];
    for (arguments, cause) in &bad {
        assert_has(
            refused(&client.tool("mcp_call", arguments.clone()), "invalid_arguments"),
            cause,
        );
    }
    ok(&client.call("a", "read", json!({})));
    let rejected = &project.records("decision")[..bad.len()];
    assert!(
        rejected
            .iter()
            .all(|record| record["success"] == false && record["error"].is_string())
    );
    project.verified();
}

#[test]
fn a_tools_own_error_is_a_result_and_a_protocol_error_is_a_refusal() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    let own = json!({"content": [{"type": "text", "text": "no such file"}], "isError": true});
    let result = client.call("a", "read", json!({"act": {"result": own}}));
    assert_eq!((text(&result), result.get("structuredContent")), ("no such file", None));
    let broken = client.call(
        "a",
        "read",
        json!({"act": {"error": {"code": -32602, "message": "bad params"}}}),
    );
    assert_has(refused(&broken, "child_error"), "bad params");
    assert_eq!(column(&project.records("outcome"), "status"), ["tool_error", "failed"]);
}

#[test]
fn progress_comes_under_the_clients_token_and_the_trace_context_goes_on() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    let traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    client.meta = json!({"progressToken": "mine", "traceparent": traceparent, "private": "stays"});
    ok(&client.call("a", "read", json!({"act": {"progress": ["one", "two"]}})));
    let report = |progress: f64, message| json!({"progressToken": "mine", "progress": progress, "total": 2.0, "message": message});
    assert_eq!(
        column(&client.notices, "params"),
        [report(1.0, "one"), report(2.0, "two")]
    );
    let meta = &project.calls("a")[0]["_meta"];
    assert_eq!((&meta["traceparent"], meta.get("private")), (&json!(traceparent), None));
}

#[test]
fn a_cancellation_reaches_the_child_and_the_outcome_is_unknown() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    let id = client.send_call("a", "read", json!({"act": {"silent": true}}));
    eventually("the child has the call", || project.calls("a").len() == 1);
    client.notify("notifications/cancelled", json!({"requestId": id}));
    eventually("the child is told", || {
        project.received("a", "notifications/cancelled").len() == 1
    });
    let told = &project.received("a", "notifications/cancelled")[0]["params"]["requestId"];
    assert_eq!(told, &project.received("a", "tools/call")[0]["id"]);
    ok(&client.call("a", "read", json!({})));
    assert_eq!(column(&project.records("outcome"), "status"), ["unknown", "ok"]);
    assert!(!client.has_reply(id));
}

#[test]
fn calls_that_come_together_are_recorded_and_sent_in_their_order() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    ok(&client.call("a", "read", json!({"n": 0})));
    let line = |n| {
        let arguments = json!({"server": "a", "tool": "read", "args": {"n": n}});
        let params = json!({"name": "mcp_call", "arguments": arguments});
        json!({"jsonrpc": "2.0", "id": 1000 + n, "method": "tools/call", "params": params}).to_string()
    };
    client.write_line(&(1..20).map(line).collect::<Vec<_>>().join("\n"));
    let seqs: Vec<_> = (1..20)
        .map(|n| client.result(1000 + n)["_meta"]["io.metamcp/record"]["seq"].as_u64())
        .collect();
    assert!(seqs.is_sorted(), "{seqs:?}");
    let sent: Vec<_> = project
        .calls("a")
        .iter()
        .map(|call| call["arguments"]["n"].clone())
        .collect();
    assert_eq!(json!(sent), json!(Vec::from_iter(0..20)));
    project.verified();
}
