//! A child's list of tools: pages, faults and changes.

use serde_json::{Value, json};

use crate::support::*;

fn tool(name: &str, read_only: bool) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": read_only}})
}

fn names(client: &mut Client, refresh: bool) -> Vec<Value> {
    column(
        ok(&client.discover(json!({"server": "a", "refresh": refresh})))["tools"]
            .as_array()
            .unwrap(),
        "tool",
    )
}

#[test]
fn all_good_tools_are_found_once_each() {
    let project = Project::new();
    let pages = json!([
        {"tools": [tool("one", true), {"name": 7}, "junk", {"description": "no name"}], "nextCursor": "1"},
        {"tools": [{"name": "bare"}, tool("one", false)], "nextCursor": "2"},
        {"tools": [tool("three", true)], "nextCursor": "1"},
    ]);
    let mut client = project.script("a", json!({"pages": pages})).serve(&[]);
    assert_eq!(names(&mut client, true), ["one", "bare", "three"]);
    assert_eq!(project.received("a", "tools/list").len(), 3);
}

#[test]
fn after_list_changed_tools_and_effects_are_judged_anew() {
    for stateless in [false, true] {
        let project = Project::new();
        let list = |tools| project.script("a", json!({"stateless": stateless, "tools": tools}));
        let mut client = list([tool("gone", true), tool("turns", true)]).serve(&[]);
        ok(&client.call("a", "turns", json!({})));

        list([tool("new", true), tool("turns", false)]);
        let changed = r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#;
        ok(&client.call("a", "gone", json!({"act": {"lines": [changed]}})));
        assert_eq!(names(&mut client, false), ["new"]);
        refused(&client.call("a", "turns", json!({})), "denied");
        refused(&client.call("a", "gone", json!({})), "unknown_tool");
        assert_eq!(
            project.received("a", "subscriptions/listen").len(),
            usize::from(stateless)
        );
    }
}

#[test]
fn an_upgraded_child_is_judged_on_its_live_definitions_and_not_on_the_cache() {
    let project = Project::new();
    project
        .script("a", json!({"tools": [tool("x", true), tool("y", false)]}))
        .run(&["refresh", "a"])
        .ok();
    let mut client = project
        .script("a", json!({"tools": [tool("x", false), tool("y", true)]}))
        .serve(&[]);
    assert_eq!(names(&mut client, false), ["x"]);
    ok(&client.call("a", "y", json!({})));
    refused(&client.call("a", "x", json!({})), "denied");
    assert_eq!(names(&mut project.serve(&[]), false), ["y"]);
}

#[test]
fn a_listing_past_a_limit_is_refused() {
    let many =
        |count| json!({"tools": (0..count).map(|index| json!({"name": format!("t{index}")})).collect::<Vec<_>>()});
    let project = Project::new();
    ok(&project
        .script("a", many(10_000))
        .serve(&[])
        .call("a", "t9999", json!({})));
    for (script, limit) in [
        (many(10_001), "10000 tools"),
        (json!({"endlessPages": true}), "1000 pages"),
    ] {
        assert_has(
            refused(
                &project.script("a", script).serve(&[]).call("a", "t0", json!({})),
                "too_large",
            ),
            limit,
        );
    }
}
