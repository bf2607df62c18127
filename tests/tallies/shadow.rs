//! `--shadow`: a folder that decides every call, to no effect.

use serde_json::{Value, json};

use super::*;
use crate::approvals::confirm::{answer, client_with_forms, yes};
use crate::approvals::console::Console;
use crate::evidence::{forge, verdict};

const ON_TRIAL: [&str; 5] = ["--allow-writes", "--principal", "ana", "--shadow", "trial"];

fn shadows(project: &Project) -> Vec<Value> {
    column(&project.records("decision"), "shadow")
}

#[test]
fn a_shadow_changes_nothing_and_has_a_history_of_its_own_across_restarts() {
    let project = Project::new();
    write_folder(&project, "trial", &(limit(2) + TAINT));
    ok(&write(&mut project.serve(&ON_TRIAL)));
    let mut client = client_with_forms(&project, &ON_TRIAL);
    ok(&client.call("a", "read", json!({"path": "/hr/a"})));
    ok(&write(&mut client));
    ok(&pay(&mut client, json!(1)));
    ok(&pay(&mut client, json!(1)));
    ok(&client.call("a", "read", json!({"path": "../a"})));
    let found = shadows(&project);
    assert_eq!(
        column(&found, "decision"),
        ["allow", "allow", "ask", "allow", "deny", "deny"]
    );
    assert_eq!(
        (&found[0]["tallies"], &found[2]["reasons"]),
        (&json!({"writes": 1}), &json!(["taint"]))
    );
    let decisions = project.records("decision");
    assert!(
        decisions
            .iter()
            .all(|record| record.get("tallies").is_none() && record["request"]["context"]["args"] == json!({}))
    );

    let log = project
        .run(&["log", "--shadow"])
        .ok()
        .says("shadow: ask (taint)")
        .says("shadow: deny (limit)");
    assert_eq!(log.stdout.lines().count(), 4);
    assert_eq!(project.verified().get("history"), None);
    project
        .run(&["report", ".metamcp/evidence-bundle.json", "--out", "r.html"])
        .ok();
    assert_has(&project.read("r.html"), "allow, where the shadow says deny (limit)");
    let console = Console::opened(&project);
    console.page_with("/policy", "ask (taint)");
    let page = console.page_with("/activity?shadow=any", "The ledger has 6");
    assert_eq!(page.matches("shadow: ").count(), 3);

    // Once it is enforced, its tallies start from nothing.
    ok(&write(&mut project.serve(&[
        "--allow-writes",
        "--principal",
        "ana",
        "--policies",
        "trial",
    ])));
    assert_eq!(last_history(&project)["writes"]["before"], 0);
}

#[test]
fn a_shadow_is_asked_about_denials_runs_and_steps_and_starts_no_server() {
    let project = Project::new();
    project.policy(
        "p.cedar",
        r#"permit (principal, action, resource) unless { resource == Tool::"a/plain" };"#,
    );
    project.write(
        "trial/p.cedar",
        r#"permit (principal, action == Action::"call", resource);"#,
    );
    project.method("m", json!({"steps": [{"id": "s", "server": "a", "tool": "read"}]}));
    let mut client = project.serve(&ON_TRIAL);
    refused(&client.call("a", "plain", json!({})), "denied");
    assert!(project.starts("a").is_empty());
    ok(&client.run("m", json!({})));
    assert_eq!(column(&shadows(&project), "decision"), ["allow", "deny", "allow"]);
    project.verified();
    project
        .run(&["export-evidence", "--verify", "--policies", ".metamcp/policies"])
        .ok();
}

#[test]
fn a_call_that_was_held_counts_once_in_the_shadow() {
    let project = Project::new();
    project.policy(
        "p.cedar",
        "permit (principal, action, resource) when { context has confirmed };",
    );
    write_folder(&project, "trial", "");
    let mut client = client_with_forms(&project, &ON_TRIAL);
    let id = client.send_call("a", "write", json!({}));
    answer(&mut client, yes());
    ok(&client.result(id));
    assert_eq!(
        column(&shadows(&project), "tallies"),
        [json!({"writes": 1}), Value::Null]
    );
    project.verified();
}

#[test]
fn a_broken_shadow_stops_a_start_but_holds_back_no_reload_and_a_lost_history_no_call() {
    let project = Project::new();
    project
        .run(&["call", "a", "read", "--shadow", "trial"])
        .exits(2)
        .says("trial");
    project
        .run(&["call", "a", "read", "--shadow"])
        .exits(2)
        .says("--shadow DIR");
    write_folder(&project, "trial", "");
    let mut client = project.policy("p.cedar", PERMIT_ALL).serve(&ON_TRIAL);
    ok(&write(&mut client));
    std::fs::rename(project.path(LEDGER), project.path("old")).unwrap();
    ok(&write(&mut client));
    assert_eq!(shadows(&project), [Value::Null]);
    eventually("that is logged", || client.log().contains("the shadow cannot decide"));
    project
        .run(&["log", "--shadow"])
        .ok()
        .says("No shadow has decided 1 request");

    project.write("trial/p.cedar", "not Cedar").policy("p.cedar", "");
    eventually("the policy is reloaded", || write(&mut client)["isError"] == true);
    eventually("the fault is logged", || {
        client.log().contains("the last valid shadow stays")
    });
}

#[test]
fn verify_ignores_a_shadow() {
    let project = Project::new();
    project.run(&["call", "a", "read"]).ok();
    for shadow in [json!({"decision": "maybe"}), json!(7), Value::Null] {
        forge(&project, |records| records[1]["shadow"] = shadow);
        assert_eq!(verdict(&project, &["b.json"])["ok"], true);
    }
}
