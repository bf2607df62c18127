//! References, schemas, gaps, limits and authorisation in a run.

use serde_json::json;

use super::{step, tool_error, trace};
use crate::support::*;

#[test]
fn references_keep_their_types_and_are_never_expanded_again() {
    let project = Project::new();
    let second = json!({
        "typed": "${steps.first.structuredContent.list}", "json": "${steps.first.json.list.1}", "again": "${input.trap}",
        "text": "${steps.first.content.0.text}", "inside": "n=${input.a.n} l=${input.list} t=${input.trap}",
    });
    let steps = [
        step("first", json!({"args": {"list": "${input.list}"}})),
        step("second", json!({"args": second})),
    ];
    project.method("m", json!({"steps": steps}));
    let result = project.serve(&[]).run(
        "m",
        json!({"a": {"n": 1}, "list": [true, {"x": null}], "trap": "${input.a}"}),
    );
    let expected = json!({
        "typed": [true, {"x": null}], "json": {"x": null}, "again": "${input.a}",
        "text": r#"{"list":[true,{"x":null}]}"#, "inside": r#"n=1 l=[true,{"x":null}] t=${input.a}"#,
    });
    let report = ok(&result);
    assert_eq!(
        report["output"]["structuredContent"], expected,
        "the default output is the last step's result"
    );
    assert_eq!(
        [&report["method"], &report["version"], &report["status"]],
        ["m", "1.0.0", "completed"]
    );
    assert_eq!(trace(&result), ["first completed 1", "second completed 1"]);
    assert_eq!(
        &serde_json::from_str::<serde_json::Value>(text(&result)).unwrap(),
        report
    );
}

#[test]
fn a_reference_with_no_value_fails_its_step_before_the_call() {
    let project = Project::new();
    project.method("m", json!({"steps": [step("s", json!({"args": {"n": "${input.n}"}}))]}));
    assert_has(
        refused(&project.serve(&[]).run("m", json!({})), "method_failed"),
        "${input.n}",
    );
    assert!(project.starts("a").is_empty());
}

#[test]
fn bad_input_is_refused_with_every_violation_before_any_child_starts() {
    let project = Project::new();
    let properties = json!({"n": {"type": "integer"}, "s": {"maxLength": 1}});
    project.method(
        "m",
        json!({"inputSchema": {"properties": properties, "required": ["r"]}, "steps": [step("s", json!({}))]}),
    );
    let mut client = project.serve(&[]);
    let result = client.run("m", json!({"n": "1", "s": "long"}));
    ["input/n", "input/s", r#""r""#]
        .iter()
        .for_each(|part| assert_has(refused(&result, "invalid_arguments"), part));
    assert_has(
        refused(&client.run("M", json!({})), "unknown_method"),
        "Did you mean `m`",
    );
    assert!(project.starts("a").is_empty());
    assert_eq!(column(&project.records("decision"), "decision"), ["reject", "reject"]);
}

#[test]
fn the_output_must_fit_its_schema_and_its_limit() {
    let project = Project::new();
    let steps = [step("s", json!({}))];
    project.method(
        "m",
        json!({"steps": steps, "output": "${input.v}", "outputSchema": {"type": "string"}, "maxOutputBytes": 10}),
    );
    project.method(
        "default",
        json!({"steps": [step("s", json!({"args": {"act": {"bytes": "${input.v}"}}}))]}),
    );
    let mut client = project.serve(&[]);
    assert_eq!(ok(&client.run("m", json!({"v": "12345678"})))["output"], "12345678");
    ok(&client.run("default", json!({"v": 1_000_000})));
    let failures = [
        ("m", json!("123456789"), "too_large", "10 bytes"),
        ("m", json!(1), "method_failed", "outputSchema"),
        ("default", json!(1 << 20), "too_large", "1048576 bytes"),
    ];
    for (method, value, code, cause) in failures {
        let result = client.run(method, json!({"v": value}));
        assert_has(refused(&result, code), cause);
        assert_eq!(trace(&result), ["s completed 1"]);
    }
}

#[test]
fn a_failed_run_still_tells_which_writes_happened() {
    let project = Project::new();
    let steps = [
        step("w", json!({"tool": "write"})),
        step("bad", json!({"args": {"act": tool_error()}})),
        step("never", json!({})),
    ];
    let result = project
        .method("m", json!({"effects": "mixed", "steps": steps}))
        .serve(&["--allow-writes"])
        .run("m", json!({}));
    assert_has(refused(&result, "method_failed"), "`bad`");
    assert_eq!(trace(&result), ["w completed 1", "bad failed 1"]);
    assert_eq!(
        column(&project.records("outcome"), "status"),
        ["ok", "tool_error", "failed"]
    );
}

#[test]
fn a_gap_is_typed_lets_the_run_go_on_and_never_quotes_the_child() {
    let project = Project::new();
    let words = "the child's own words";
    let poll = json!({"path": "json.n", "equals": 1, "maxAttempts": 1});
    let gaps = [
        ("tool_error", json!({"args": {"act": tool_error()}})),
        (
            "child_error",
            json!({"args": {"act": {"error": {"code": 1, "message": words}}}}),
        ),
        (
            "outcome_unknown",
            json!({"args": {"act": {"stderr": words, "exit": 1}}}),
        ),
        ("denied", json!({"tool": "write"})),
        ("unknown_tool", json!({"tool": "nothing"})),
        ("unavailable", json!({"server": "dead"})),
        (
            "poll_exhausted",
            json!({"args": {"n": words}, "idempotency": "safe", "poll": poll}),
        ),
    ];
    let mut steps: Vec<_> = gaps.iter().map(|(id, more)| step(id, more.clone())).collect();
    steps.iter_mut().for_each(|step| step["onError"] = json!("gap"));
    project
        .child("dead", json!({}))
        .script("dead", json!({"start": {"stderr": words, "exit": 1}}));
    let result = project
        .method("m", json!({"steps": steps, "output": "${steps.denied.gap.code}"}))
        .serve(&[])
        .run("m", json!({}));
    let report = ok(&result);
    assert_eq!(
        [&report["status"], &report["output"]],
        ["completed_with_gaps", "step_failed"]
    );
    assert_eq!(
        column(report["gaps"].as_array().unwrap(), "reason"),
        gaps.map(|(reason, _)| reason)
    );
    let gap = &report["gaps"][3];
    assert_eq!([&gap["step"], &gap["server"], &gap["tool"]], ["denied", "a", "write"]);
    assert!(!result.to_string().contains(words));
    assert_eq!(project.records("outcome").last().unwrap()["status"], "gaps");
    project.verified();
}

#[test]
fn a_step_ends_at_its_timeout_and_a_run_at_its_deadline() {
    let project = Project::new();
    let stall = |timeout| {
        step(
            "stall",
            json!({"args": {"act": {"silent": true}}, "onError": "gap", "timeoutMs": timeout}),
        )
    };
    project.method("step", json!({"steps": [stall(json!(500)), step("next", json!({}))]}));
    project.method(
        "run",
        json!({"timeoutMs": 500, "steps": [stall(json!(null)), step("next", json!({}))]}),
    );
    let mut client = project.serve(&[]);
    ok(&client.call("a", "read", json!({})));
    assert_eq!(
        trace(&client.run("step", json!({}))),
        ["stall gap 1", "next completed 1"]
    );
    let late = client.run("run", json!({}));
    assert_has(refused(&late, "method_failed"), "deadline");
    assert_eq!(trace(&late), ["stall failed 1"]);
}

#[test]
fn a_method_that_writes_needs_the_flag_and_a_read_method_cannot_write() {
    let project = Project::new();
    let steps = [step("w", json!({"tool": "write"}))];
    for effects in ["write", "mixed", "read"] {
        project.method(effects, json!({"effects": effects, "steps": steps}));
    }
    let mut client = project.serve(&[]);
    ["write", "mixed"]
        .iter()
        .for_each(|name| assert_has(refused(&client.run(name, json!({})), "denied"), "guard-writes"));
    assert!(project.starts("a").is_empty());

    let mut client = project.serve(&["--allow-writes"]);
    assert_has(
        refused(&client.run("read", json!({})), "method_failed"),
        "guard-method-effects",
    );
    assert!(project.calls("a").is_empty());
    ok(&client.run("write", json!({})));
}

#[test]
fn a_required_step_that_is_certain_to_be_denied_stops_the_method_before_its_first() {
    let project = Project::new();
    project.policy("args.cedarschema", "type Args = { n?: Long };").policy(
        "p.cedar",
        r#"permit (principal, action, resource);
           @id("no-plain") forbid (principal, action, resource == Tool::"a/plain");
           @id("small") forbid (principal, action == Action::"call", resource) when { context.args has n && context.args.n > 9 };"#,
    );
    project.method(
        "by-name",
        json!({"steps": [step("first", json!({})), step("last", json!({"tool": "plain"}))]}),
    );
    project.method(
        "by-input",
        json!({"steps": [step("first", json!({})), step("last", json!({"args": "${input}"}))]}),
    );
    let mut client = project.serve(&[]);
    assert_has(refused(&client.run("by-name", json!({})), "denied"), "no-plain");
    assert_has(refused(&client.run("by-input", json!({"n": 10})), "denied"), "`last`");
    assert!(project.starts("a").is_empty());
    assert_eq!(column(&project.records("decision"), "decision"), ["reject", "reject"]);
    ok(&client.run("by-input", json!({"n": 9})));
    project.verified();
}

#[test]
fn a_cancellation_stops_a_method_at_once_in_a_call_or_in_a_wait() {
    let poll = json!({"path": "json.n", "equals": 1, "maxAttempts": 100, "intervalMs": 30_000});
    let stalls = [
        json!({"args": {"act": {"silent": true}}, "onError": "gap"}),
        json!({"idempotency": "safe", "poll": poll}),
    ];
    for stall in stalls {
        let project = Project::new();
        let mut client = project
            .method("m", json!({"steps": [step("stall", stall), step("never", json!({}))]}))
            .serve(&[]);
        let id = client.send_tool("mcp_run", json!({"method": "m", "input": {}}));
        eventually("the first step is sent", || project.calls("a").len() == 1);
        client.notify("notifications/cancelled", json!({"requestId": id}));
        eventually("the run ends", || project.records("outcome").len() == 2);
        assert_eq!(
            (&project.records("outcome")[1]["status"], project.calls("a").len()),
            (&json!("unknown"), 1)
        );
    }
}

#[test]
fn the_schema_sees_the_very_input_that_the_steps_get() {
    let project = Project::new();
    let schema = json!({"properties": {"env": {"enum": ["dev"]}, "n": {"type": "number"}}});
    project.method(
        "m",
        json!({"inputSchema": schema, "steps": [step("s", json!({}))], "output": "${input.any}"}),
    );
    let mut client = project.serve(&[]);
    // serde_json gives this key a meaning of its own.
    let marked = r#"{"$serde_json::private::RawValue":"\"dev\""}"#;
    refused(
        &client.run("m", json!(format!(r#"{{"env":{marked}}}"#))),
        "invalid_arguments",
    );
    let input = json!(format!(r#"{{"n":1e400,"any":[{marked}]}}"#)).to_string();
    project
        .run(&["run", "m", &input])
        .ok()
        .says(&format!(r#""output":[{marked}]"#));
}

#[test]
fn input_with_very_many_violations_is_told_only_the_first() {
    let project = Project::new();
    let schema = json!({"additionalProperties": {"items": {"type": "string"}}});
    project.method("m", json!({"inputSchema": schema, "steps": [step("s", json!({}))]}));
    let result = project
        .serve(&[])
        .run("m", json!({"k".repeat(200_000): vec![0; 200_000]}));
    assert_has(refused(&result, "invalid_arguments"), "too large for more to be listed");
}

#[test]
fn a_gap_does_not_quote_arguments_that_came_from_a_child() {
    let project = Project::new();
    let twice = json!({"result": {"content": [{"type": "text", "text": r#"{"own words":1,"own words":2}"#}]}});
    let steps = [
        step("a", json!({"args": {"act": twice}})),
        step("b", json!({"args": "${steps.a.json}", "onError": "gap"})),
    ];
    let result = project
        .method("m", json!({"steps": steps}))
        .serve(&[])
        .run("m", json!({}));
    assert_eq!(result["structuredContent"]["gaps"][0]["reason"], "invalid_arguments");
    assert!(!result.to_string().contains("own words"), "{result}");
}
