//! What `log` and `report` say of held calls.

use serde_json::{Value, json};

use super::confirm::{answer, client_with_forms, yes};
use super::people::{ANA, BOB};
use super::*;

/// An approved call, a refused one, a confirmed one, and one that is denied.
fn with_history() -> Project {
    let confirm = ASK_THE_USER.replace("resource)", r#"resource == Tool::"a/plain")"#);
    let project = project_with(&[ASK_A_LEAD, &confirm].concat());
    let mut client = client_with_forms(&project, &AGENT);
    ANA.approve(&project, request_id(&client.call("a", "write", json!({}))));
    ok(&client.call("a", "write", json!({})));
    BOB.refuse(&project, request_id(&client.call("a", "write", json!({}))), "No");
    refused(&client.call("a", "write", json!({})), "approval_refused");
    let id = client.send_call("a", "plain", json!({}));
    answer(&mut client, yes());
    ok(&client.result(id));
    project.run(&["call", "a", "write"]).exits(1);
    project
}

fn rows(project: &Project, flags: &[&str]) -> Vec<Value> {
    let printed = project.run(&[&["log"], flags].concat()).ok().stdout;
    printed
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn the_log_has_a_word_for_a_held_call_and_says_who_answered() {
    let project = with_history();
    let all = rows(&project, &["--json"]);
    assert_eq!(
        column(&all, "decision"),
        ["ask", "allow", "ask", "reject", "ask", "allow", "deny"]
    );
    assert_eq!(
        (&all[1]["approver"], &all[3]["approver"], &all[5]["confirms"]),
        (&json!("ana"), &json!("bob"), &all[4]["seq"])
    );
    assert_eq!(rows(&project, &["--json", "--decision", "ask"]).len(), 3);
    assert_eq!(rows(&project, &["--json", "--decision", "deny"]).len(), 1);
    let table = project
        .run(&["log"])
        .ok()
        .says("request 1 approved by ana")
        .says("refused by bob");
    table.says("confirmed by the client, unsigned").never_says("warning");

    let events = rows(&project, &["--format", "ocsf"]);
    assert_eq!(
        column(&events[..4], "disposition"),
        ["Delayed", "Approved", "Delayed", "Blocked"]
    );
    assert_eq!(events[1]["unmapped"]["approver"], "ana");
}

#[test]
fn the_report_counts_held_calls_apart_from_denials_and_names_the_approvers() {
    let project = with_history();
    project.run(&["export-evidence", "--out", "b.json"]).ok();
    project.run(&["report", "b.json", "--out", "r.html"]).ok();
    let page = project.read("r.html");
    for part in [
        "<dt>Held</dt><dd>3</dd>",
        "<dt>Denied</dt><dd>1</dd>",
        "1 approval signed by an enrolled key and used once: ana",
        "request 1 approved by ana",
        "refused by bob",
        "confirmed by the client, unsigned",
    ] {
        assert_has(&page, part);
    }
    assert!(!page.contains("unreadable"));
}
