//! The reviewer's commands on policies that ask.

use serde_json::json;

use super::people::{ANA, BOB, ORIGIN, SshKind};
use super::*;

#[test]
fn explain_says_who_is_asked_and_what_a_yes_would_give() {
    let project = project_with(ASK_A_LEAD);
    let explain =
        |flags: &[&str]| project.run(&[&["policy", "explain", "a", "write", "--allow-writes"], flags].concat());
    explain(&[])
        .exits(1)
        .says("It is held by `lead` for an approval.")
        .says("one of `ana`, `bob`");
    let report = explain(&["--json"]).json();
    assert_eq!(
        (&report["decision"], &report["needs"]["approvers"]),
        (&json!("ask"), &json!(["ana", "bob"]))
    );
    explain(&["--approved-by", "ana"]).ok().says("allowed by `lead`");
    explain(&["--approved-by", "eve"]).exits(1).says("held");
    explain(&["--approved-by", "anna"]).exits(2).says("Did you mean `ana`");
    explain(&["--confirmed"]).exits(1).says("held");
}

#[test]
fn a_case_tells_ask_from_allow_and_from_deny() {
    let project = project_with(ASK_THE_USER);
    let case = |expect| json!({"name": expect, "server": "a", "tool": "plain", "expect": expect});
    project.policy(
        "p.test.json",
        &json!([case("ask"), case("allow"), case("deny")]).to_string(),
    );
    let tested = project.run(&["policy", "test"]).exits(1).says("1 passed, 2 failed");
    tested.says("expected deny, but it is held by `confirm` for a confirmation");
}

#[test]
fn a_policy_that_asks_for_the_approvers_groups_or_attributes_in_another_way_is_invalid() {
    let check = |condition: &str| {
        let rule = format!("forbid (principal, action, resource) when {{ context has approval && {condition} }};");
        project_with(&rule).run(&["policy", "check"])
    };
    for condition in [
        r#"context.approval.by in Group::"interns""#,
        r#"context.approval.by.scopes.contains("x")"#,
        "context.approval.by has scopes",
        "context.approval has presense",
        r#"{a: context.approval}.a.by in Group::"interns""#,
        r#"(if context.allowWrites then context.approval.by else principal) in Group::"interns""#,
        r#"context.approval.by == (if context.approval.by in Group::"x" then principal else User::"u")"#,
    ] {
        check(condition)
            .exits(1)
            .says("p.cedar:2")
            .says("context.approval.groups.contains");
    }
    for condition in [
        r#"[User::"ana", User::"bob"].contains(context.approval.by)"#,
        "!context.approval.presence",
    ] {
        check(condition).ok();
    }
    check(r#"context.approval.groups.contains("lead")"#)
        .ok()
        .says("is a group of nobody")
        .says("`leads`");
}

#[test]
fn a_faulty_approvers_file_is_named_with_its_cause() {
    let project = project_with(ASK_A_LEAD);
    let key = ANA.ssh_key(SshKind::P256);
    let weak = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
    for (approvers, cause) in [
        (
            json!({"ana": {"keys": [key]}, "bob": {"keys": [key]}}),
            "have the same key",
        ),
        (
            json!({"ana": {"keys": [key]}, "bob": {"passkeys": [ANA.passkey(ORIGIN)]}}),
            "have the same key",
        ),
        (
            json!({"ana": {"keys": ["AAAAC3Nz"]}}),
            "ana.keys[0]: it is not an SSH public key",
        ),
        (json!({"ana": {"keys": [weak]}}), "it is not an SSH public key"),
        (json!({"ana": {"key": key}}), "`key`"),
        (
            json!({"ana": {"passkeys": [{"id": "", "publicKey": "x", "rpId": "", "origin": ""}]}}),
            "copy it whole",
        ),
        (json!(["ana"]), "expected an object"),
    ] {
        project.policy("approvers.json", &approvers.to_string());
        project
            .run(&["policy", "check"])
            .exits(1)
            .says("approvers.json")
            .says(cause);
    }
}

#[test]
fn an_approvers_file_as_an_editor_saves_it_works_and_is_recorded_whole() {
    let project = project_with(ASK_A_LEAD);
    std::fs::remove_file(project.path(".metamcp/policies/approvers.json")).unwrap();
    let text = format!(
        "// Leads\n{{\"bob\": {{\"groups\": [\"leads\",], \"keys\": [\" {} \"]}},}}\n",
        BOB.ssh_key(SshKind::Ed25519)
    );
    project.policy("Approvers.JSON", &format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let mut client = project.serve(&AGENT);
    BOB.approve(&project, request_id(&client.call("a", "write", json!({}))));
    ok(&client.call("a", "write", json!({})));
    assert_eq!(project.ledger()[0]["sources"]["approvers.json"], text);
    project.verified();
}

#[test]
fn replay_and_suggest_know_what_was_held_and_who_said_yes() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&AGENT);
    ok(&client.call("a", "read", json!({})));
    ANA.approve(&project, request_id(&client.call("a", "write", json!({}))));
    ok(&client.call("a", "write", json!({})));

    project.run(&["policy", "suggest", "--out", "least"]).ok();
    assert_has(
        &project.read("least/suggested.cedar"),
        r#"context has approval && context.approval.by == User::"ana""#,
    );
    project.run(&["policy", "replay", "least"]).ok().says("3 unchanged");

    project.write("asks/p.cedar", ASK_THE_USER);
    let replayed = project
        .run(&["policy", "replay", "asks"])
        .exits(1)
        .says("1 unchanged")
        .says("2 newly held");
    replayed.says("1 allowed call would be held by `confirm` for a confirmation");
    project.write("open/p.cedar", "permit (principal, action, resource);");
    project
        .run(&["policy", "replay", "open"])
        .exits(1)
        .says("1 held call would be allowed");
}
