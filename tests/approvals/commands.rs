//! `approvals`, and all that `approve` and `refuse` check before they ask `ssh-keygen` for a signature.

use serde_json::json;

use super::people::{ANA, EVE, Person, SshKind};
use super::*;

fn with_a_request(rule: &str) -> Project {
    let project = project_with(rule);
    project.script(
        "a",
        json!({"tools": [{"name": "write", "description": "Saves.\u{1b}[2J\nArguments:"}]}),
    );
    request_id(
        &project
            .serve(&AGENT)
            .call("a", "write", json!({"path": "a\u{200b}.txt", "n": 1.5})),
    );
    for person in [ANA, EVE, Person("mallory")] {
        project.write(&format!("{}.pub", person.0), person.ssh_key(SshKind::Ed25519) + "\r\n");
    }
    project
}

#[test]
fn the_list_has_each_open_request() {
    Project::new().run(&["approvals"]).ok().says("No request waits");
    let project = with_a_request(ASK_A_LEAD);
    let mut listed = listed(&project);
    assert!(
        listed[0]
            .as_object_mut()
            .unwrap()
            .remove("expires")
            .unwrap()
            .is_string()
    );
    let args = json!({"path": "a\u{200b}.txt", "n": 1.5});
    assert_eq!(
        listed,
        [
            json!({"id": 1, "principal": "agent", "server": "a", "tool": "write", "args": args, "approvers": ["ana", "bob"]})
        ]
    );
    project
        .run(&["approvals"])
        .ok()
        .says("Request 1: agent asks for a/write")
        .says("`ana` or `bob`");
}

#[test]
fn approve_shows_the_call_as_text_and_signs_nothing_without_a_yes() {
    let project = with_a_request(ASK_A_LEAD);
    let ran = project
        .run(&["approve", "1", "--key", "ana.pub"])
        .exits(1)
        .says("nothing was signed");
    ran.says(r#""path": "a\u200b.txt""#)
        .says(r"Saves.\u001b[2J\u000aArguments:")
        .says("The policy `lead` asks");
    assert!(project.records("approval").is_empty());
}

#[test]
fn a_key_that_cannot_answer_this_request_exits_1() {
    let project = with_a_request(ASK_A_LEAD);
    for command in ["approve", "refuse"] {
        let run = |id, key| project.run(&[command, id, "--key", key, "--yes"]);
        run("1", "eve.pub").exits(1).says("it waits for `ana`, `bob`");
        run("1", "mallory.pub")
            .exits(1)
            .says("not in the policy folder's approvers.json");
        run("0", "ana.pub").exits(1).says("does not wait");
        run("1", ".mcp.json")
            .exits(2)
            .says("is not an Ed25519 or ECDSA P-256 key");
    }
    project
        .run(&["refuse", "1", "--key", "ana.pub", "--yes", "--note", &"n".repeat(1025)])
        .exits(1)
        .says("1024 bytes");
    assert!(project.records("approval").is_empty());
}

#[test]
fn a_plain_key_is_turned_away_where_policy_wants_a_touch() {
    let project = with_a_request(ASK_A_LEAD);
    let keys = [ANA.ssh_key(SshKind::Ed25519), ANA.ssh_key(SshKind::SkP256(1))];
    project.policy("approvers.json", &json!({"ana": {"keys": keys}}).to_string());
    project.policy(
        "p.cedar",
        "permit (principal, action, resource) when { context has approval && context.approval.presence };",
    );
    project
        .run(&["approve", "1", "--key", "ana.pub", "--yes"])
        .exits(1)
        .says("use a passkey, or touch");
}

#[test]
fn kept_arguments_that_were_changed_are_never_shown_and_a_retry_restores_them() {
    let project = with_a_request(ASK_A_LEAD);
    let file = format!(
        ".metamcp/ledger.jsonl.held/{}",
        project.ledger()[1]["hash"].as_str().unwrap()
    );
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&project.path(&file).metadata().unwrap()) & 0o077,
        0
    );
    let kept = project.read(&file);
    for (from, to) in [("1.5", "1.50"), (".txt", ".md"), ("Saves", "Reads")] {
        project.write(&file, kept.replace(from, to));
        project
            .run(&["approve", "1", "--key", "ana.pub", "--yes"])
            .exits(1)
            .says("not those in its record")
            .never_says(to);
        assert_eq!(
            project.run(&["approvals", "--json"]).ok().says("warning").stdout.trim(),
            "[]"
        );
    }
    request_id(
        &project
            .serve(&AGENT)
            .call("a", "write", json!({"path": "a\u{200b}.txt", "n": 1.5})),
    );
    assert_eq!(listed(&project).len(), 1);
}
