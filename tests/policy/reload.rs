//! Changes to the policies, the Methods and the config of a running gateway.

use serde_json::json;

use super::PERMIT_ALL;
use crate::support::*;

const FORBID_ALL: &str = "forbid (principal, action, resource);";

fn allows(client: &mut Client, server: &str) -> bool {
    client.call(server, "read", json!({}))["isError"] != true
}

#[test]
fn a_changed_policy_is_in_force_and_on_the_record_without_a_restart() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    assert!(allows(&mut client, "a"));
    project.policy("p.cedar", FORBID_ALL);
    eventually("the new folder denies", || !allows(&mut client, "a"));
    project.policy("p.cedar", PERMIT_ALL);
    eventually("the edit allows", || allows(&mut client, "a"));
    assert_eq!((project.records("policy").len(), project.starts("a").len()), (3, 1));
    project.verified();
}

#[test]
fn a_broken_edit_keeps_the_last_valid_state_and_says_why() {
    let project = Project::new();
    project.method("m", json!({"steps": [{"id": "s", "server": "a", "tool": "read"}]}));
    let mut client = project.policy("p.cedar", PERMIT_ALL).serve(&[]);
    for (file, told) in [
        (".metamcp/policies/p.cedar", "p.cedar:1"),
        (".metamcp/methods/m.json", "m.json: "),
        (".mcp.json", ".mcp.json: "),
    ] {
        project.write(file, "{ broken");
        eventually(told, || client.log().contains(told));
        ok(&client.run("m", json!({})));
    }
}

#[test]
fn a_policy_folder_that_vanishes_never_brings_back_the_default() {
    let project = Project::new();
    let mut client = project.policy("p.cedar", FORBID_ALL).serve(&[]);
    std::fs::rename(project.path(".metamcp/policies"), project.path("away")).unwrap();
    eventually("the loss is noticed", || client.log().contains("is gone"));
    assert!(!allows(&mut client, "a"));
}

#[test]
fn servers_and_methods_come_and_go_unless_reload_is_off() {
    let project = Project::new();
    let mut reloading = project.serve(&[]);
    let mut fixed = project.serve(&["--no-reload"]);
    project.child("b", json!({})).server("a", json!(null));
    project.method("m", json!({"steps": [{"id": "s", "server": "b", "tool": "read"}]}));
    eventually("the Method runs on the new server", || {
        reloading.run("m", json!({}))["isError"] != true
    });
    refused(&reloading.call("a", "read", json!({})), "unknown_server");

    assert!(allows(&mut fixed, "a") && !allows(&mut fixed, "b"));
    refused(&fixed.run("m", json!({})), "unknown_method");
}

#[test]
fn the_config_the_policies_and_the_methods_reload_together_or_not_at_all() {
    let project = Project::new();
    let mut client = project.policy("p.cedar", PERMIT_ALL).serve(&[]);
    let forbid = r#"forbid (principal, action, resource == Tool::"b/read");"#;
    project.policy("q.cedar", forbid.trim_end_matches(';'));
    project
        .method("m", json!({"steps": [{"id": "s", "server": "a", "tool": "read"}]}))
        .child("b", json!({}));
    // This last fault is reported only by a reload that has seen all the edits.
    project.write(".metamcp/methods/last.json", "{ broken");
    eventually("the edits are seen", || client.log().contains("last.json"));
    let reports = client.log().matches("q.cedar").count();
    std::fs::remove_file(project.path(".metamcp/methods/last.json")).unwrap();
    eventually("only the policy is at fault", || {
        client.log().matches("q.cedar").count() > reports
    });
    refused(&client.call("b", "read", json!({})), "unknown_server");
    refused(&client.run("m", json!({})), "unknown_method");

    project.policy("q.cedar", forbid);
    eventually("the server is there", || {
        !allows(&mut client, "b") && client.run("m", json!({}))["isError"] != true
    });
    refused(&client.call("b", "read", json!({})), "denied");
    assert!(project.calls("b").is_empty());
}
