//! What the model sees before it calls anything, and the files that state the same things for others.

use serde_json::{Value, json};

use crate::support::*;

fn listed(project: &Project) -> String {
    let mut client = project.serve(&[]);
    let id = client.send("tools/list", json!({}));
    client.reply_text(id)
}

#[test]
fn the_list_is_three_tools_within_its_budget_whatever_is_configured() {
    let full = Project::new();
    full.method("m", json!({"steps": [{"id": "s", "server": "a", "tool": "read"}]}))
        .run(&["refresh", "a"])
        .ok();
    let reply = listed(&full);
    assert_eq!(reply, listed(&Project::empty()));

    let result = &serde_json::from_str::<Value>(&reply).unwrap()["result"];
    assert_eq!(
        column(result["tools"].as_array().unwrap(), "name"),
        ["mcp_discover", "mcp_call", "mcp_run"]
    );
    assert!(result.to_string().len() <= 3000, "{} bytes", result.to_string().len());
    for keyword in ["$ref", "oneOf", "anyOf", "allOf"] {
        assert!(!reply.contains(keyword), "{keyword}");
    }
    let has_output_schema = |index: usize| result["tools"][index].get("outputSchema").is_some();
    assert_eq!([0, 1, 2].map(has_output_schema), [true, false, true]);
}

#[test]
fn the_instructions_are_within_their_budget() {
    let project = Project::empty();
    let greeting = Client::spawn(&mut project.command(&[])).initialize();
    assert!((1..=600).contains(&greeting["instructions"].as_str().unwrap().chars().count()));
}

#[test]
fn results_and_refusals_fit_the_output_schemas() {
    let project = Project::new();
    let step = |act| json!({"steps": [{"id": "s", "server": "a", "tool": "read", "args": {"act": act}}]});
    project
        .method("good", step(json!({})))
        .method("bad", step(json!({"exit": 1})));
    let mut client = project.serve(&[]);
    let tools = client.request("tools/list", json!({}))["tools"].clone();
    let results = [
        (0, client.discover(json!({"server": "a", "refresh": true}))),
        (0, client.discover(json!({"query": "read"}))),
        (0, client.discover(json!({"server": "nobody"}))),
        (2, client.run("good", json!({}))),
        (2, client.run("bad", json!({}))),
        (2, client.run("missing", json!({}))),
    ];
    for (tool, result) in results {
        assert!(
            jsonschema::is_valid(&tools[tool]["outputSchema"], &result["structuredContent"]),
            "{result}"
        );
    }
}

#[test]
fn tools_reads_no_config_and_matches_the_snapshot() {
    let project = Project::empty();
    let printed = project
        .write(".mcp.json", "{ broken")
        .run(&["tools", "--json"])
        .ok()
        .json();
    let snapshot: Value = serde_json::from_str(include_str!("../../fixtures/surface.json")).unwrap();
    assert_eq!(
        printed, snapshot,
        "programs depend on this surface: only add to it, then update the snapshot"
    );
    assert_eq!(
        printed["tools"],
        serde_json::from_str::<Value>(&listed(&Project::empty())).unwrap()["result"]["tools"]
    );
}

#[test]
fn cost_comes_from_the_cache() {
    let project = Project::new();
    project.child("cold", json!({})).run(&["refresh", "a"]).ok();
    let cached = project.read_json(".metamcp/cache/a.json")["tools"].to_string().len();
    project.run(&["tools", "--cost"]).ok().says("cold").says("refresh");
    let cost = project.run(&["tools", "--cost", "--json"]).ok().json();
    assert_eq!(
        cost["servers"][0],
        json!({"name": "a", "toolCount": 3, "bytes": cached})
    );
    assert_eq!((project.starts("a").len(), project.starts("cold").len()), (1, 0));
}

#[test]
fn the_shipped_json_schemas_are_those_of_the_types() {
    for name in ["config", "method"] {
        let file = format!("docs/schemas/{name}.schema.json");
        let generated = Project::empty().run(&["schema", name]).ok().stdout;
        assert!(
            std::fs::read_to_string(shipped(&file)).unwrap() == generated,
            "run: metamcp schema {name} > {file}"
        );
    }
}

#[test]
fn the_versions_agree() {
    let version = env!("CARGO_PKG_VERSION");
    let read = |file| std::fs::read_to_string(shipped(file)).unwrap();
    Project::empty()
        .run(&["--version"])
        .ok()
        .says(&format!("metamcp {version}\n"));
    assert_has(
        &read("Cargo.lock"),
        &format!("name = \"metamcp\"\nversion = \"{version}\"\n"),
    );
    assert_eq!(
        read("CHANGELOG.md")
            .lines()
            .filter_map(|line| line.strip_prefix("## "))
            .find(|it| *it != "Unreleased"),
        Some(version)
    );
    let registry: Value = serde_json::from_str(&read("server.json")).unwrap();
    assert_eq!(
        [&registry["version"], &registry["packages"][0]["version"]],
        [version; 2]
    );
}

#[test]
fn the_instructions_leave_it_to_a_denial_whether_to_try_again() {
    let project = Project::new();
    let hello = Client::spawn(&mut project.command(&[])).initialize();
    assert_has(
        hello["instructions"].as_str().unwrap(),
        "only if the denial says that other arguments may help",
    );
}
