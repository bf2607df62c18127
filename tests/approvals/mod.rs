//! Asking a person. Those that need `ssh-keygen`, a browser or the official clients are in `tests/interop`.

mod commands;
pub mod confirm;
pub mod console;
mod forgery;
pub mod people;
mod review;
mod signatures;
mod views;
mod wait;

use serde_json::{Value, json};

use self::people::{ANA, BOB, EVE, SshKind};
use crate::support::*;

const READS: &str = r#"@id("reads") permit (principal, action, resource) when { resource.effect == "read" };"#;
pub const ASK_THE_USER: &str = r#"@id("confirm") permit (principal, action, resource) when { context has confirmed };"#;
pub const ASK_A_LEAD: &str = r#"@id("lead") permit (principal, action, resource)
    when { context has approval && context.approval.groups.contains("leads") && context.approval.by != principal };"#;

/// A held call returns at once.
pub const AGENT: [&str; 5] = ["--allow-writes", "--principal", "agent", "--approval-wait", "0"];
/// It waits for as long as a test does.
pub const PATIENT_AGENT: [&str; 5] = ["--allow-writes", "--principal", "agent", "--approval-wait", "600000"];

/// Reads are free, and `rule` decides the rest. Ana and Bob are leads, and Eve is enrolled and is none.
pub fn project_with(rule: &str) -> Project {
    let project = Project::new();
    let entry = |person: people::Person, groups| json!({"groups": groups, "keys": [person.ssh_key(SshKind::Ed25519)]});
    let mut approvers =
        json!({"ana": entry(ANA, vec!["leads"]), "bob": entry(BOB, vec!["leads"]), "eve": entry(EVE, vec![])});
    approvers["ana"]["principals"] = json!(["sub-ana"]);
    project
        .policy("approvers.json", &approvers.to_string())
        .policy("p.cedar", &format!("{READS}\n{rule}"));
    project
}

/// The id of the request in which `result` says that its call is held.
#[track_caller]
pub fn request_id(result: &Value) -> u64 {
    refused(result, "approval_required");
    result["structuredContent"]["error"]["approval"]["id"].as_u64().unwrap()
}

fn held_records(project: &Project) -> Vec<Value> {
    let mut records = project.records("decision");
    records.retain(|record| record["decision"] == "deny" && record["code"] == "approval_required");
    records
}

/// Waits for the ledger's first held record, and gives its `seq`.
pub fn first_request(project: &Project) -> u64 {
    eventually("a call is held", || !held_records(project).is_empty());
    held_records(project)[0]["seq"].as_u64().unwrap()
}

pub fn listed(project: &Project) -> Vec<Value> {
    project
        .run(&["approvals", "--json"])
        .ok()
        .json()
        .as_array()
        .unwrap()
        .clone()
}

pub fn kept_files(project: &Project) -> usize {
    std::fs::read_dir(project.path(".metamcp/ledger.jsonl.held")).map_or(0, Iterator::count)
}

/// Changes the policy of a running gateway, and waits until that is in force.
fn change_policy(project: &Project, client: &mut Client, name: &str, text: &str) {
    ok(&client.call("a", "read", json!({})));
    let before = project.records("policy").len();
    project.policy(name, text);
    eventually("the policy is reloaded", || {
        client.call("a", "read", json!({}));
        project.records("policy").len() > before
    });
}
