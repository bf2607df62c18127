//! The built-in default, the guards, `servers.json`, and what discovery hides.

use serde_json::{Value, json};

use super::{PERMIT_ALL, denied_by};
use crate::support::*;

fn shown(client: &mut Client, server: &str) -> Vec<Value> {
    column(
        ok(&client.discover(json!({"server": server})))["tools"]
            .as_array()
            .unwrap(),
        "tool",
    )
}

#[test]
fn a_tool_of_unknown_effect_works_by_default_and_needs_the_flag_under_the_starter() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    ok(&client.call("a", "plain", json!({})));
    assert_has(&client.log(), "built-in default");

    project.run(&["policy", "init"]).ok();
    project.run(&["call", "a", "read"]).ok();
    project.run(&["call", "a", "plain"]).exits(1).says("--allow-writes");
    project.run(&["call", "a", "plain", "--allow-writes"]).ok();
}

#[test]
fn a_folder_with_no_permit_denies_everything_and_starts_no_child() {
    let project = Project::new();
    project.policy("empty.cedar", "// Nothing yet.");
    project
        .run(&["call", "a", "read"])
        .exits(1)
        .says("No policy permits `a/read`");
    project.run(&["refresh", "a"]).exits(1).says("call nothing on `a`");
    assert!(project.starts("a").is_empty());
    let denial = &project.records("decision")[0];
    assert_eq!(
        (&denial["decision"], &denial["toolDigest"]),
        (&json!("deny"), &Value::Null)
    );
    assert_has(&denial["request"].to_string(), r#""effect":"unknown""#);
}

#[test]
fn a_denial_gives_the_id_or_else_the_place_and_the_reason() {
    let project = Project::new();
    let forbids = r#"
        @id("frozen") @reason("Ask the release manager.")
        forbid (principal, action, resource == Tool::"a/read");
        forbid (principal, action, resource == Tool::"a/plain");"#;
    let mut client = project.policy("p.cedar", &[PERMIT_ALL, forbids].concat()).serve(&[]);
    let frozen = client.call("a", "read", json!({}));
    assert_eq!(denied_by(&frozen), &json!(["frozen"]));
    assert_has(text(&frozen), "Ask the release manager.");
    assert_eq!(denied_by(&client.call("a", "plain", json!({}))), &json!(["p.cedar:4"]));
}

#[test]
fn a_caller_needs_every_scope_of_the_server() {
    let project = Project::new();
    project
        .policy("p.cedar", PERMIT_ALL)
        .policy("servers.json", r#"{"a": {"scopes": ["x", "y"]}}"#);
    project
        .run(&["call", "a", "read", "--scope", "x"])
        .exits(1)
        .says("guard-scopes");
    assert!(project.starts("a").is_empty());
    project.run(&["call", "a", "read", "--scope", "x", "--scope", "y"]).ok();
}

#[test]
fn a_stated_effect_outranks_what_a_tool_says_of_itself() {
    let project = Project::new();
    project
        .policy("p.cedar", PERMIT_ALL)
        .policy("servers.json", r#"{"a": {"effects": {"*": "write", "write": "read"}}}"#);
    let mut client = project.serve(&[]);
    assert_eq!(
        denied_by(&client.call("a", "read", json!({}))),
        &json!(["guard-writes"])
    );
    assert_eq!(
        denied_by(&client.call("a", "plain", json!({}))),
        &json!(["guard-writes"])
    );
    ok(&client.call("a", "write", json!({})));
}

#[test]
fn hints_give_the_effect_and_whether_it_is_destructive() {
    let project = Project::new();
    let rows = [
        (json!({"readOnlyHint": true, "destructiveHint": true}), "read", false),
        (json!({"readOnlyHint": false}), "write", true),
        (json!({"readOnlyHint": false, "destructiveHint": false}), "write", false),
        (json!({"destructiveHint": true}), "write", true),
        (json!({"destructiveHint": false}), "unknown", false),
        (json!({"readOnlyHint": "true"}), "unknown", true),
    ];
    let tools = rows
        .iter()
        .enumerate()
        .map(|(n, row)| json!({"name": format!("t{n}"), "annotations": row.0}));
    let mut client = project
        .script("a", json!({"tools": tools.collect::<Vec<_>>()}))
        .serve(&["--allow-writes"]);
    for (n, (hints, effect, destructive)) in rows.iter().enumerate() {
        ok(&client.call("a", &format!("t{n}"), json!({})));
        let entities = project.records("decision")[n]["request"]["entities"].clone();
        let tool = entities
            .as_array()
            .unwrap()
            .iter()
            .find(|entity| entity["uid"]["type"] == "Tool")
            .unwrap();
        assert_eq!(
            (&tool["attrs"]["effect"], &tool["attrs"]["destructive"]),
            (&json!(effect), &json!(destructive)),
            "{hints}"
        );
    }
}

#[test]
fn the_live_definition_decides_and_not_the_cached_one() {
    let project = Project::new();
    project.run(&["refresh", "a"]).ok();
    project.script(
        "a",
        json!({"tools": [{"name": "read", "annotations": {"readOnlyHint": false}}]}),
    );
    project.run(&["call", "a", "read"]).exits(1).says("guard-writes");
    assert!(project.calls("a").is_empty());
}

#[test]
fn policy_sees_the_caller_their_groups_and_the_transport() {
    let project = Project::new();
    project.policy(
        "p.cedar",
        r#"permit (principal in Group::"ops", action, resource) when { context.transport == "cli" };
           permit (principal == User::"ana", action, resource);"#,
    );
    project.run(&["call", "a", "read", "--group", "ops"]).ok();
    project.run(&["call", "a", "read", "--group", "dev"]).exits(1);
    refused(
        &project.serve(&["--group", "ops"]).call("a", "read", json!({})),
        "denied",
    );
    ok(&project.serve(&["--principal", "ana"]).call("a", "read", json!({})));
}

#[test]
fn a_name_that_looks_like_cedar_stays_a_name() {
    let project = Project::new();
    let hostile = r#"x"); permit (principal, action, resource); //"#;
    project.script("a", json!({"tools": [super::reader(hostile, "")]}));
    project.policy(
        "p.cedar",
        r#"permit (principal == User::"x", action, resource == Tool::"a/x");"#,
    );
    project
        .run(&["call", "a", hostile, "--principal", hostile])
        .exits(1)
        .says("No policy permits");
    assert_eq!(project.verified()["replayed"], 1);
}

#[test]
fn discovery_hides_what_is_always_denied_and_keeps_what_depends_on_arguments() {
    let project = Project::new();
    project.child("b", json!({})).run(&["refresh", "--all"]).ok();
    project.policy("args.cedarschema", "type Args = { n?: Long };").policy(
        "p.cedar",
        r#"permit (principal, action, resource in Server::"a") when { context.args has n && context.args.n < 5 };
           forbid (principal, action, resource == Tool::"a/plain") unless { principal in Group::"ops" };"#,
    );
    let mut client = project.serve(&[]);
    assert_eq!(shown(&mut client, "a"), ["read"]);
    assert_eq!(
        column(ok(&client.discover(json!({})))["servers"].as_array().unwrap(), "name"),
        ["a"]
    );
    assert!(!text(&client.call("a", "plainn", json!({"n": 1}))).contains("`plain`"));
    assert_eq!(
        shown(&mut project.serve(&["--group", "ops", "--allow-writes"]), "a"),
        ["read", "write", "plain"]
    );
}
