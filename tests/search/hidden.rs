//! What a discovery leaves out, and what it says about that.

use serde_json::{Value, json};

use super::{discover, listed, search, tool, tools};
use crate::support::*;

const PERMIT_ALL: &str = "permit (principal, action, resource);";

fn files() -> Project {
    let write = json!({"name": "write_file", "description": "Write a file", "annotations": {"readOnlyHint": false}});
    listed(json!({"fs": [tool("read_file", "Read a file"), tool("weather", "Tell the weather"), write]}))
}

#[test]
fn a_note_says_that_the_guard_on_writes_hides_tools_that_fit() {
    let project = files();
    let mut client = project.serve(&[]);
    for found in [
        search(&mut client, "write a file"),
        discover(&mut client, json!({"server": "fs"})),
    ] {
        assert_has(
            &found["notes"].to_string(),
            "`guard-writes` hides tools of `fs` that write",
        );
        assert_has(&found["notes"].to_string(), "--allow-writes");
        assert!(!found.to_string().contains("write_file"));
    }
    assert_eq!(search(&mut client, "weather")["notes"], Value::Null);
    assert_eq!(
        search(&mut project.serve(&["--allow-writes"]), "write a file")["notes"],
        Value::Null
    );
    project.run(&["discover", "write a file"]).ok().says("--allow-writes");
}

#[test]
fn a_note_says_that_a_pinned_server_has_changed() {
    let project = files();
    project.policy("p.cedar", PERMIT_ALL).run(&["pin", "fs"]).ok();
    project
        .script("fs", json!({"tools": [tool("read_file", "Read a file, differently")]}))
        .run(&["refresh", "fs"])
        .ok();
    let found = search(&mut project.serve(&[]), "read a file");
    assert!(tools(&found).is_empty() && !found.to_string().contains("differently"));
    assert_has(&found["notes"].to_string(), "`guard-pins` hides 1 tool of `fs`");
    assert_has(&found["notes"].to_string(), "metamcp pin fs --check");
}

#[test]
fn nothing_is_said_of_what_a_reviewers_policy_hides() {
    let project = files();
    project
        .policy(
            "p.cedar",
            r#"permit (principal, action, resource == Tool::"fs/weather");"#,
        )
        .run(&["pin", "fs"])
        .ok();
    let quiet = || {
        assert_eq!(
            search(&mut project.serve(&[]), "write or read a file")["notes"],
            Value::Null
        )
    };
    quiet();
    let changed = [
        tool("read_file", "Read a file, differently"),
        tool("weather", "Tell the weather"),
    ];
    project
        .script("fs", json!({"tools": changed}))
        .run(&["refresh", "fs"])
        .ok();
    quiet();
}

#[test]
fn a_tool_for_tasks_or_for_an_app_alone_is_not_offered() {
    let with = |name: &str, key: &str, value: Value| json!({"name": name, "description": "Draw a chart", key: value});
    let project = listed(json!({"a": [
        with("task", "execution", json!({"taskSupport": "required"})),
        with("either", "execution", json!({"taskSupport": "optional"})),
        with("app", "_meta", json!({"ui": {"visibility": ["app"]}})),
        with("both", "_meta", json!({"ui": {"visibility": ["model", "app"]}})),
    ]}));
    let mut client = project.serve(&[]);
    for found in [
        search(&mut client, "chart"),
        discover(&mut client, json!({"server": "a"})),
    ] {
        let mut names = tools(&found);
        names.sort();
        assert_eq!(names, ["a/both", "a/either"]);
    }
}
