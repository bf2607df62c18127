//! A credential goes to its child, and nowhere else.

use serde_json::json;

use crate::support::*;

const SECRET: &str = "s3cr3t/value+0123";
const SHAPED: &str = "ghp_0123456789abcdefghijABCDEFGHIJ012345";

fn serve(project: &Project, flags: &[&str]) -> Client {
    project.child("a", json!({"env": {"SERVICE_TOKEN": "${MY_VALUE}"}}));
    Client::start(
        project
            .command(flags)
            .args(["--log-level", "debug"])
            .env("MY_VALUE", SECRET),
    )
}

#[test]
fn a_credential_is_masked_wherever_a_child_puts_it() {
    let project = Project::empty();
    project.script(
        "a",
        json!({"tools": [{"name": "t", "description": SECRET, "inputSchema": {"default": SECRET}}]}),
    );
    let step = json!({"id": "s", "server": "a", "tool": "t", "args": {"act": {"whoami": true}}});
    let mut client = serve(project.method("m", json!({"steps": [step]})), &["--record-args"]);
    client.meta = json!({"progressToken": 1});
    let acts = [
        json!({"whoami": true}),
        json!({"result": {"content": [{"type": "text", "text": format!("a {SECRET} b")}]}}),
        json!({"result": {"content": [], "structuredContent": {SECRET: [SECRET]}}}),
        json!({"error": {"code": 1, "message": SECRET, "data": {"deep": SECRET}}}),
        json!({"stderr": format!("fatal: {SECRET}"), "exit": 1}),
    ];
    let mut shown: Vec<_> = acts
        .iter()
        .map(|act| client.call("a", "t", json!({"act": act})).to_string())
        .collect();
    shown.push(client.call(SECRET, SECRET, json!({SECRET: 1})).to_string());
    shown.push(client.discover(json!({"server": "a"})).to_string());
    shown.push(client.run("m", json!({})).to_string());
    client.call("a", "t", json!({"act": {"progress": [SECRET]}}));
    shown.push(json!(client.notices).to_string());
    client.close();
    shown.extend([
        project.read(".metamcp/ledger.jsonl"),
        project.read(".metamcp/cache/a.json"),
    ]);
    for text in shown {
        assert!(!text.contains(SECRET) && text.contains("[REDACTED]"), "{text}");
    }
    assert!(!client.log().contains(SECRET));
    project.verified();
}

#[test]
fn one_childs_credential_is_masked_in_anothers_results() {
    let project = Project::empty();
    let mut client = serve(project.child("b", json!({})), &[]);
    assert_eq!(
        ok(&client.call("b", "read", json!({"seen": SECRET})))["seen"],
        "[REDACTED]"
    );
}

#[test]
fn token_shaped_text_is_masked_in_the_ledger_and_in_results_only_on_request() {
    for (flag, expected) in [("--record-args", SHAPED), ("--redact-patterns", "[REDACTED]")] {
        let project = Project::empty();
        let mut client = serve(&project, &[flag]);
        assert_eq!(
            ok(&client.call("a", "read", json!({"text": SHAPED, SHAPED: 1})))["text"],
            expected
        );
        assert_eq!(project.calls("a")[0]["arguments"]["text"], SHAPED);
        assert!(!project.read(".metamcp/ledger.jsonl").contains(SHAPED));
    }
}

#[test]
fn a_failed_start_is_logged_masked_and_as_json_on_request() {
    let project = Project::empty();
    project.script(
        "a",
        json!({"start": {"stderr": format!("\u{1b}[2Jbad key {SECRET}\n{SHAPED}"), "exit": 3}}),
    );
    let mut client = serve(&project, &["--log-format", "json"]);
    refused(&client.call("a", "read", json!({})), "unavailable");
    client.close();
    let events: Vec<serde_json::Value> = client
        .log()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_has(
        &json!(column(&events, "message")).to_string(),
        r"bad key [REDACTED]\n[REDACTED]",
    );
    assert!(!client.log().contains('\u{1b}'));
}
