//! Greeting a child, and what else a child may say or ask.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_child_that_rejects_ignores_or_dies_on_discover_is_reached_through_initialize() {
    for on_discover in ["reject", "ignore", "die"] {
        let project = Project::new();
        ok(&project
            .script("a", json!({"onDiscover": on_discover}))
            .serve(&[])
            .call("a", "read", json!({})));
        assert_eq!(
            (
                project.starts("a").len(),
                project.received("a", "server/discover").len()
            ),
            (1, 0)
        );
    }
}

#[test]
fn banners_blank_lines_and_json_logs_on_stdout_are_ignored() {
    let project = Project::new();
    let noise = json!([
        "Server v1 ready!",
        "",
        "\r",
        r#"{"level":"info","id":$ID,"result":{}}"#,
        "[1,2]",
        "null",
        "{\"cut",
        "\u{0}\u{1b}[0m"
    ]);
    let mut client = project.script("a", json!({"start": {"lines": noise}})).serve(&[]);
    assert_eq!(
        text(&client.call("a", "read", json!({"act": {"lines": noise}}))),
        "done"
    );
}

#[test]
fn a_child_that_asks_for_roots_sampling_or_input_gets_a_well_formed_refusal() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    let mut ask = |method| -> Value {
        serde_json::from_str(text(&client.call("a", "read", json!({"act": {"ask": method}})))).unwrap()
    };
    for method in ["roots/list", "sampling/createMessage", "elicitation/create"] {
        let reply = ask(method);
        assert_eq!(
            (&reply["jsonrpc"], &reply["error"]["code"]),
            (&json!("2.0"), &json!(-32601))
        );
    }
    assert_eq!(ask("ping")["result"], json!({}));

    let wants_input = json!({"resultType": "input_required", "inputRequests": {}});
    assert_has(
        refused(
            &client.call("a", "read", json!({"act": {"result": wants_input}})),
            "child_error",
        ),
        "asks for input",
    );
}

#[test]
fn a_config_that_lists_metamcp_itself_starts_no_endless_chain() {
    let project = Project::new();
    project.write("wrapper.sh", format!("echo >> started; exec '{METAMCP}'"));
    project
        .server("direct", json!({"command": METAMCP}))
        .server("wrapped", json!({"command": "sh", "args": ["wrapper.sh"]}));
    let mut client = project.serve(&[]);
    refused(&client.call("direct", "mcp_discover", json!({})), "unknown_server");
    for _ in 0..2 {
        let again = json!({"server": "wrapped", "tool": "mcp_discover"});
        assert_has(
            refused(&client.call("wrapped", "mcp_call", again), "unavailable"),
            "metamcp itself",
        );
    }
    assert_eq!(
        (
            project.read("started").lines().count(),
            client.log().matches("metamcp itself").count()
        ),
        (1, 2)
    );
    ok(&client.call("a", "read", json!({})));
}

#[test]
fn an_entry_can_name_the_one_revision_to_speak() {
    for (version, stateless) in [("2025-11-25", false), ("2026-07-28", true)] {
        let project = Project::empty();
        project.child("a", json!({"protocolVersion": version}));
        project.script("a", json!({"stateless": !stateless}));
        project.run(&["call", "a", "read"]).exits(2).says("`protocolVersion`");
        project.script("a", json!({"stateless": stateless}));
        project.run(&["call", "a", "read"]).ok();
        let other_greeting = if stateless { "initialize" } else { "server/discover" };
        assert!(project.received("a", other_greeting).is_empty());
    }
}
