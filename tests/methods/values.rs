//! What flows into a run, between its steps, and out of one that fails.

use serde_json::json;

use super::{step, tool_error};
use crate::support::*;

#[test]
fn a_failed_run_gives_the_childs_own_text_masked_and_the_ledger_does_not() {
    let project = Project::empty();
    project.child("a", json!({"env": {"API_TOKEN": "tok-0123456789abcdef"}}));
    project.method(
        "m",
        json!({"steps": [step("s", json!({"args": {"act": "${input.act}"}}))]}),
    );
    let said = "No such table.\nIt used tok-0123456789abcdef";
    let mut client = project.serve(&[]);
    for act in [
        json!({"result": {"content": [{"type": "text", "text": said}], "isError": true}}),
        json!({"error": {"code": 1, "message": said}}),
    ] {
        let result = client.run("m", json!({"act": act}));
        assert_has(refused(&result, "method_failed"), "The child server's own text: \"");
        assert_has(refused(&result, "method_failed"), "No such table.");
        assert_has(
            result["structuredContent"]["trace"][0]["childText"].as_str().unwrap(),
            "It used [REDACTED]",
        );
        assert!(!result.to_string().contains("tok-0123"));
    }
    assert!(!project.read(".metamcp/ledger.jsonl").contains("No such table"));
}

#[test]
fn an_input_that_is_left_out_takes_its_default_before_policy_looks() {
    let project = Project::new();
    let properties = json!({
        "limit": {"type": "integer", "default": 10},
        "page": {"type": "object", "default": {}, "properties": {"size": {"default": 5}}},
        "none": {"type": "string", "default": null},
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["limit"]});
    let steps = [step("s", json!({"args": {"all": "${input}"}}))];
    project.method(
        "m",
        json!({"inputSchema": schema, "steps": steps, "output": "${steps.s.structuredContent.all}"}),
    );
    let mut client = project.serve(&[]);
    assert_eq!(
        ok(&client.run("m", json!({})))["output"],
        json!({"limit": 10, "page": {"size": 5}})
    );
    let given = json!({"limit": 0, "page": {"size": null}});
    assert_eq!(ok(&client.run("m", given.clone()))["output"], given);

    let policy = "permit (principal, action, resource) unless { context.args has limit && context.args.limit > 5 };";
    project
        .policy("args.cedarschema", "type Args = { limit?: Long };")
        .policy("p.cedar", policy);
    project.run(&["run", "m"]).exits(1).says("denied");
    project.run(&["run", "m", r#"{"limit": 5}"#]).ok();
}

#[test]
fn is_error_is_always_a_boolean() {
    let project = Project::new();
    let steps = [
        step("good", json!({})),
        step("bad", json!({"args": {"act": tool_error()}, "onError": "gap"})),
    ];
    project.method(
        "m",
        json!({"steps": steps, "output": ["${steps.good.isError}", "${steps.bad.isError}"]}),
    );
    assert_eq!(
        ok(&project.serve(&[]).run("m", json!({})))["output"],
        json!([false, true])
    );
}

#[test]
fn every_part_of_a_result_stays_until_its_last_use() {
    let project = Project::new();
    let steps = [
        step("one", json!({"args": {"a": 1, "b": 2}})),
        step("two", json!({"args": {"from": "${steps.one.structuredContent.a}"}})),
        step("unused", json!({"args": {"act": {"bytes": 1_000_000}}})),
        step(
            "four",
            json!({"args": {"from": "${steps.one.json.a} ${steps.two.structuredContent.from}"}}),
        ),
    ];
    project.method(
        "m",
        json!({"steps": steps, "output": ["${steps.one.json.b}", "${steps.four.json.from}"]}),
    );
    assert_eq!(ok(&project.serve(&[]).run("m", json!({})))["output"], json!([2, "1 1"]));
}

#[test]
fn a_tool_that_was_cached_as_a_write_and_now_reads_no_longer_stops_its_method() {
    let project = Project::new();
    let tools = |reads: bool| json!({"tools": [{"name": "read", "annotations": {"readOnlyHint": reads}}]});
    project.method("m", json!({"steps": [step("s", json!({}))]}));
    project.script("a", tools(false)).run(&["refresh", "a"]).ok();
    project.run(&["run", "m"]).exits(1).says("did not start");
    project.script("a", tools(true)).run(&["run", "m"]).ok();
}
