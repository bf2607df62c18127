//! Entries that were written for another client, beside good ones.

use serde_json::json;

use super::{CURSOR, OWN_CONFIG, listing, servers, whoami};
use crate::support::*;

#[test]
fn a_reference_that_the_child_fills_in_itself_is_left_for_it() {
    let project = Project::empty();
    let args = json!([project.path("a"), "--header", "Authorization:${AUTH}"]);
    project.child("a", json!({"args": args, "env": {"AUTH": "Bearer 0123456789abcdef"}}));
    for variables in [&[][..], &[("AUTH", "a stranger's")]] {
        let me = whoami(
            &mut Client::start(project.command(&[]).envs(variables.iter().copied())),
            "a",
        );
        assert_eq!((&me["args"], &me["env"]["AUTH"]), (&args, &json!("[REDACTED]")));
    }
    project.run(&["doctor"]).ok();
    project
        .child("a", json!({"args": args}))
        .run(&["discover"])
        .exits(2)
        .says("AUTH is not set");
}

#[test]
fn an_invalid_name_is_renamed_and_an_entry_for_an_editor_is_unavailable_and_the_rest_work() {
    let project = Project::new();
    project.server("com.example/tracker", project.entry("tracker", json!({})));
    project.child("asks", json!({"env": {"TOKEN": "${input:token}", "MORE": "${UNSET}"}}));
    let mut client = project.serve(&[]);
    for server in ["a", "com-example-tracker"] {
        ok(&client.call(server, "read", json!({})));
    }
    assert_has(
        refused(&client.call("asks", "read", json!({})), "unavailable"),
        "${input:token} asks an editor",
    );
    let found = client.discover(json!({"server": "asks"}));
    assert_eq!(ok(&found)["servers"][0]["state"], "unavailable");
    assert_has(&ok(&found)["notes"].to_string(), "${input:token}");
    assert_has(&client.log(), "that server is `com-example-tracker` here");
    assert!(project.starts("asks").is_empty());
}

#[test]
fn a_renamed_entry_never_takes_the_name_of_another() {
    let project = Project::empty();
    project
        .server("my notes", project.entry("first", json!({})))
        .server("my-notes", project.entry("second", json!({})));
    assert_eq!(servers(&project, &[]), ["my-notes", "my-notes-2"]);
    assert_eq!(
        whoami(&mut project.serve(&[]), "my-notes")["args"],
        json!([project.path("second")])
    );
}

#[test]
fn adopt_leaves_behind_an_entry_with_which_the_gateway_could_not_start() {
    let project = Project::new();
    project.child("unset", json!({"env": {"X": "${UNSET}"}}));
    project.write(
        CURSOR,
        listing(json!({"b": project.entry("b", json!({})), "c": {"command": "x", "envFile": "gone"}})),
    );
    project
        .run(&["init", "--adopt", "--yes"])
        .ok()
        .says("UNSET")
        .says("gone");
    assert_eq!(servers(&project, &["--config", OWN_CONFIG]), ["a", "b"]);
    assert!(project.read_json(".mcp.json")["mcpServers"]["unset"].is_object());
    assert!(project.read_json(CURSOR)["mcpServers"]["c"].is_object());
}

#[test]
fn a_whole_number_may_be_written_as_a_string_or_with_a_point() {
    for timeout in [json!("300"), json!(300.0), json!(" 3e2 ")] {
        let project = Project::new();
        project.child(
            "a",
            json!({"timeoutMs": timeout, "lifecycle": {"idleTimeoutMs": timeout}}),
        );
        project
            .run(&["call", "a", "read", r#"{"act": {"silent": true}}"#])
            .exits(2)
            .says("300 ms");
    }
    let project = Project::new();
    ok(&project
        .serve(&[])
        .tool("mcp_call", json!({"server": "a", "tool": "read", "timeoutMs": "60000"})));
    for timeout in [json!("soon"), json!(0.5), json!(-1), json!([1])] {
        project.child("a", json!({"timeoutMs": timeout}));
        project
            .run(&["discover"])
            .exits(2)
            .says("timeoutMs: expected a whole number")
            .never_says("u64");
    }
}
