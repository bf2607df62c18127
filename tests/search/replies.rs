use serde_json::{Value, json};

use super::{discover, listed, search, tool, tools};
use crate::support::{Project, assert_has, column, ok, refused, text};

fn widgets(count: usize) -> Vec<Value> {
    (0..count)
        .map(|number| tool(&format!("t{number}"), "Polishes a widget"))
        .collect()
}

fn sizes(found: &Value) -> [usize; 3] {
    ["servers", "tools", "methods"].map(|key| found[key].as_array().unwrap().len())
}

#[test]
fn a_cold_server_is_not_started_and_the_reply_says_how_to_list_it() {
    let project = Project::new();
    project.server(
        "far",
        json!({"url": "http://127.0.0.1:1/mcp", "description": "Far away"}),
    );
    let mut client = project.serve(&[]);
    let found = discover(&mut client, json!({}));
    let expected = json!([
        {"name": "a", "state": "configured", "toolCount": 0, "schemaSource": "unknown", "transport": "stdio"},
        {"name": "far", "description": "Far away", "state": "configured", "toolCount": 0, "schemaSource": "unknown", "transport": "http"},
    ]);
    assert_eq!(found["servers"], expected);
    for arguments in [
        json!({"query": "read"}),
        json!({"kind": "tool"}),
        json!({"query": "", "server": "", "refresh": false}),
    ] {
        let note = discover(&mut client, arguments)["notes"][0]
            .as_str()
            .unwrap()
            .to_owned();
        assert_has(&note, "not searched: a, far.");
        assert_has(&note, r#"{"server": "a", "refresh": true}"#);
    }
    assert_eq!(sizes(&discover(&mut client, json!({"server": "a"}))), [1, 0, 0]);
    assert_eq!(search(&mut client, "far away")["servers"][0]["name"], "far");
    assert!(project.starts("a").is_empty() && project.ledger().is_empty());
}

#[test]
fn refresh_starts_only_its_server_on_the_record_and_a_later_gateway_has_the_cache() {
    let project = Project::new();
    let mut client = project.child("b", json!({})).serve(&["--allow-writes"]);
    let result = client.discover(json!({"server": "a", "refresh": true}));
    let server = &ok(&result)["servers"][0];
    assert_eq!(
        json!([server["state"], server["schemaSource"], server["toolCount"]]),
        json!(["idle", "live", 3])
    );
    let [decision, outcome] = &project.ledger()[..] else {
        panic!("{:?}", project.ledger())
    };
    assert_eq!(
        json!([decision["tool"], decision["server"], decision["decision"]]),
        json!(["mcp_discover", "a", "allow"])
    );
    assert!(
        ["childTool", "method", "request"]
            .iter()
            .all(|key| decision.get(key).is_none())
    );
    assert_eq!((&outcome["call"], &outcome["status"]), (&decision["seq"], &json!("ok")));
    assert_eq!(result["_meta"]["io.metamcp/record"]["hash"], decision["hash"]);
    client.close();

    let found = search(&mut project.serve(&[]), "read");
    assert_eq!(
        (&found["tools"][0]["schemaSource"], &found["servers"][0]["state"]),
        (&json!("cache"), &json!("configured"))
    );
    assert_has(&found["notes"].to_string(), "not searched: b.");
    assert_eq!((project.starts("a").len(), project.starts("b").len()), (1, 0));
    project.verified();
}

#[test]
fn a_refused_or_failed_refresh_is_recorded() {
    let project = Project::new();
    project.server("gone", json!({"command": project.path("no-such-program")}));
    project.policy("p.cedar", r#"permit (principal, action, resource in Server::"gone");"#);
    let mut client = project.serve(&[]);
    assert_has(
        refused(&client.discover(json!({"refresh": true})), "invalid_arguments"),
        "`server`",
    );
    refused(
        &client.discover(json!({"server": "nope", "refresh": true})),
        "unknown_server",
    );
    assert_has(
        refused(&client.discover(json!({"server": "a", "refresh": true})), "denied"),
        "was not started",
    );
    refused(
        &client.discover(json!({"server": "gone", "refresh": true})),
        "unavailable",
    );
    assert_eq!(
        column(&project.records("decision"), "decision"),
        ["reject", "reject", "reject", "allow"]
    );
    assert_eq!(column(&project.records("outcome"), "status"), ["failed"]);
    assert!(project.starts("a").is_empty());
}

#[test]
fn a_hit_has_its_schema_and_five_come_unless_limit_says_otherwise() {
    let mut best = tool("widget", "Makes a widget");
    best["inputSchema"] = json!({"type": "object", "properties": {"size": {"type": "integer"}}, "x-own": [1]});
    let project = listed(json!({"a": widgets(9), "b": [best], "c": [tool("other", "")]}));
    let mut client = project.serve(&[]);
    let result = client.discover(json!({"query": "widgets"}));
    let found = ok(&result);
    assert_eq!(&serde_json::from_str::<Value>(text(&result)).unwrap(), found);
    assert_eq!(tools(found), ["b/widget", "a/t0", "a/t1", "a/t2", "a/t3"]);
    let expected = json!({
        "server": "b", "tool": "widget", "description": "Makes a widget", "effect": "read",
        "inputSchema": best["inputSchema"], "confidence": found["tools"][0]["confidence"], "schemaSource": "cache",
    });
    assert_eq!(found["tools"][0], expected);
    assert_eq!(column(found["servers"].as_array().unwrap(), "name"), ["b", "a"]);
    for (limit, count) in [(1, 1), (7, 7), (u64::MAX, 10)] {
        assert_eq!(
            tools(&discover(&mut client, json!({"query": "widgets", "limit": limit}))).len(),
            count
        );
    }
    assert_eq!(
        tools(&discover(&mut client, json!({"query": "widgets", "server": "b"}))),
        ["b/widget"]
    );
}

#[test]
fn a_server_with_no_query_lists_all_its_tools_briefly() {
    let project = listed(json!({"a": widgets(30), "b": widgets(1)}));
    let mut client = project.serve(&[]);
    let found = discover(&mut client, json!({"server": "a"}));
    assert_eq!(sizes(&found), [1, 30, 0]);
    let brief = json!({"server": "a", "tool": "t0", "description": "Polishes a widget", "effect": "read", "schemaSource": "cache"});
    assert_eq!(found["tools"][0], brief);
    assert_eq!(sizes(&discover(&mut client, json!({}))), [2, 0, 0]);
    assert_has(
        &discover(&mut client, json!({"server": "a", "limit": 2}))["notes"].to_string(),
        "28 more tools",
    );
    assert_has(
        &discover(&mut client, json!({"kind": "tool"}))["notes"].to_string(),
        "26 more tools",
    );
}

#[test]
fn methods_are_listed_and_searched_and_kind_chooses_among_the_three() {
    let project = listed(json!({"a": widgets(2)}));
    let steps = json!([{"id": "one", "server": "a", "tool": "t0"}, {"id": "two", "server": "a", "tool": "t1"}]);
    let mut manifest = Project::manifest(
        "shop.shine",
        json!({"steps": steps, "outputSchema": {"type": "object"}}),
    );
    manifest["metadata"]["description"] = json!("Polishes every widget");
    project
        .write(".metamcp/methods/shine.json", manifest.to_string())
        .method("other", json!({"steps": steps}));
    let mut client = project.serve(&[]);
    let expected = json!([{
        "name": "shop.shine", "version": "1.0.0", "description": "Polishes every widget", "effects": "read",
        "stepCount": 2, "inputSchema": {"type": "object"}, "outputSchema": {"type": "object"},
    }]);
    assert_eq!(search(&mut client, "shine")["methods"], expected);
    assert_eq!(sizes(&discover(&mut client, json!({}))), [1, 0, 2]);
    for (kind, expected) in [
        ("all", [1, 2, 1]),
        ("server", [1, 0, 0]),
        ("tool", [0, 2, 0]),
        ("method", [0, 0, 1]),
    ] {
        assert_eq!(
            sizes(&discover(&mut client, json!({"query": "polish", "kind": kind}))),
            expected,
            "{kind}"
        );
    }
}

#[test]
fn long_text_is_cut_until_a_tool_is_asked_for_by_name() {
    let description = "Polishes\n\n    一个 widget. ".repeat(200);
    let mut long: Vec<_> = (0..5).map(|number| tool(&format!("t{number}"), &description)).collect();
    long[1]["inputSchema"]["enum"] = json!(vec!["a long choice"; 1000]);
    let project = listed(json!({"a": long}));
    let mut client = project.serve(&[]);
    let result = client.discover(json!({"query": "widget"}));
    assert!(result.to_string().len() < 8000);
    let found = ok(&result);
    let shown = found["tools"][0]["description"].as_str().unwrap();
    assert!(
        shown.starts_with("Polishes 一个 widget. Polishes") && shown.ends_with('…'),
        "{shown}"
    );
    assert!(found["tools"][0]["inputSchema"].is_object() && found["tools"][1].get("inputSchema").is_none());
    assert_has(&found["notes"].to_string(), "search for SERVER/TOOL");

    let whole = &search(&mut client, "a/t1")["tools"][0];
    assert_eq!(
        (&whole["description"], &whole["inputSchema"]),
        (&json!(description.trim()), &long[1]["inputSchema"])
    );
}

#[test]
fn a_credential_is_masked_before_a_description_is_cut() {
    let project = Project::empty();
    let secret = "correct-horse-battery-staple";
    project.child(
        "a",
        json!({"env": {"API_KEY": secret}, "description": format!("{} {secret}", "x".repeat(105))}),
    );
    project.script(
        "a",
        json!({"tools": [tool("t", &format!("widget {} {secret}", "x".repeat(280)))]}),
    );
    let found = discover(
        &mut project.serve(&[]),
        json!({"server": "a", "refresh": true, "query": "widget"}),
    );
    assert_eq!(found.to_string().matches("[REDACTED]").count(), 2, "{found}");
    assert!(!found.to_string().contains("correct") && !project.read(".metamcp/cache/a.json").contains("correct"));
}

#[test]
fn the_cache_is_void_once_the_entry_changes_or_the_file_is_damaged() {
    let project = listed(json!({"a": widgets(1), "b": widgets(1), "c": widgets(1)}));
    project
        .child("a", json!({"env": {"MODE": "other"}}))
        .write(".metamcp/cache/b.json", "{\"entry\": ");
    let found = search(&mut project.serve(&[]), "widget");
    assert_eq!(tools(&found), ["c/t0"]);
    assert_has(&found["notes"].to_string(), "not searched: a, b.");
}

#[test]
fn a_running_gateway_sees_what_another_process_has_refreshed() {
    let project = listed(json!({"a": widgets(1)}));
    let mut client = project.serve(&[]);
    assert_eq!(tools(&search(&mut client, "widget")), ["a/t0"]);
    project
        .script("a", json!({"tools": [tool("new", "Paints a widget")]}))
        .run(&["refresh", "a"])
        .ok();
    assert_eq!(tools(&search(&mut client, "widget")), ["a/new"]);
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let project = listed(json!({"files": widgets(1)}));
    let mut client = project.serve(&[]);
    for (arguments, code, cause) in [
        (json!({"limit": 0}), "invalid_arguments", "limit"),
        (json!({"kind": "tools"}), "invalid_arguments", "`tool`"),
        (json!({"query": 1}), "invalid_arguments", "query"),
        (json!({"q": "x"}), "invalid_arguments", "`query`"),
        (json!({"server": "Files"}), "unknown_server", "Did you mean `files`?"),
        (json!({"query": "word ".repeat(1000)}), "too_large", "4 KiB"),
    ] {
        assert_has(refused(&client.discover(arguments), code), cause);
    }
}

#[test]
fn the_shell_gets_the_same_answer() {
    let project = listed(json!({"a": widgets(2)}));
    let from_shell = project.run(&["discover", "polish", "widgets", "--json"]).ok().json();
    assert_eq!(from_shell, search(&mut project.serve(&[]), "polish widgets"));
    project.run(&["discover", "polish"]).ok().says("a/t0  [read]");
}
