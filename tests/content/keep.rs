//! What is kept, what the records say of it, and `show`.

use super::*;

#[test]
fn digests_are_of_a_salt_and_the_canonical_form_and_the_chain_has_no_value() {
    let project = Project::new();
    let mut client = serve_as(&project, "ana");
    let args = json!({"z": "a private line", "a": 1.0});
    (0..2).for_each(|_| drop(client.call("a", "write", args.clone())));

    let ledger = project.ledger();
    assert!(ledger[1..].iter().all(|record| record["salted"] == true));
    assert_ne!(ledger[1]["argsDigest"], ledger[3]["argsDigest"]);
    let files = project.files_with("a private line");
    assert_eq!(files.len(), 2);
    let file = files
        .iter()
        .find(|file| file.ends_with(ledger[1]["argsDigest"].as_str().unwrap()))
        .unwrap();
    #[cfg(unix)]
    assert_eq!(project.mode(file), 0o600);

    let text = project.read(file.to_str().unwrap());
    let lines: Vec<Value> = text
        .trim()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let (args, result) = (&lines[1]["args"], &lines[2]["result"]);
    let salted = |part: &Value| {
        let salt = hex::decode(part["salt"].as_str().unwrap()).unwrap();
        assert_eq!(salt.len(), 32);
        chain::sha256([&salt, part["json"].as_str().unwrap().as_bytes()].concat())
    };
    assert_eq!(args["json"], r#"{"a":1,"z":"a private line"}"#);
    assert_eq!(
        (&ledger[1]["argsDigest"], &ledger[2]["resultDigest"]),
        (&json!(salted(args)), &json!(salted(result)))
    );
    assert_ne!(args["salt"], result["salt"]);

    assert_eq!(project.verified()["replayed"], 2);
    assert_eq!(
        project.read_json(".metamcp/evidence-bundle.json")["manifest"]["schema"],
        "metamcp.evidence.v2"
    );
}

#[test]
fn show_tells_a_call_from_any_of_its_records_and_checks_its_content() {
    let project = Project::new();
    serve_as(&project, "ana").call("a", "write", json!({"path": "/srv/plan.md", "text": "\u{1b}[2J"}));
    let told = story(&project, 2);
    assert_eq!(told, story(&project, 1));
    assert_eq!(
        (&told["principal"], &told["status"], &told["content"]),
        (&json!("ana"), &json!("ok"), &json!("kept"))
    );
    assert_eq!(told["arguments"], told["result"]["structuredContent"]);
    project
        .run(&["show", "1"])
        .ok()
        .says("a/write")
        .says("/srv/plan.md")
        .says("Result:")
        .never_says("\u{1b}");

    let file = project.files_with("plan.md").remove(0);
    let file = file.to_str().unwrap();
    let kept = project.read(file);
    project.write(file, kept.replace("plan.md", "other.md"));
    project
        .run(&["show", "1"])
        .exits(1)
        .says("not those whose digest")
        .never_says("other.md");
    project.write(file, &kept[..kept.len() - 9]);
    project.run(&["show", "1"]).ok().says("a part is missing");
    std::fs::remove_file(file).unwrap();
    assert_eq!(story(&project, 1)["content"], "missing");
}

#[test]
fn without_the_flag_nothing_is_kept_and_show_has_what_the_records_have() {
    let project = Project::new();
    project.run(&["call", "a", "read", r#"{"n":7}"#]).ok();
    project
        .run(&["call", "a", "write", r#"{"n":7}"#, "--record-args"])
        .exits(1);
    assert!(!project.path(".metamcp/ledger.jsonl.content").exists() && project.files_with("salted").is_empty());
    assert_eq!(
        (&story(&project, 1)["content"], story(&project, 1).get("arguments")),
        (&json!("not_kept"), None)
    );
    assert_eq!(story(&project, 4)["arguments"], json!({"n": 7}));
    project.run(&["show", "4"]).ok().says("guard-writes");
    project
        .run(&["--keep-content", "call", "a", "read", "--record-args"])
        .exits(2)
        .says("exclude each other");
}

#[test]
fn no_credential_is_kept() {
    let token = "s3cr3t-0123456789-abcdefghij";
    let project = Project::empty();
    project.child("a", json!({"env": {"API_TOKEN": token}}));
    let mut client = serve_as(&project, "ana");
    client.call("a", "read", json!({"header": format!("Bearer {token}")}));
    client.call("a", "read", json!({"act": {"whoami": true}}));
    assert_gone(&project, token);
    assert_eq!(story(&project, 1)["arguments"]["header"], "Bearer [REDACTED]");
    assert_has(&story(&project, 3)["result"].to_string(), "[REDACTED]");
}

#[test]
fn a_call_whose_content_cannot_be_kept_is_not_sent() {
    let project = Project::new();
    project.write(".metamcp/ledger.jsonl.content", "in the way");
    let result = serve_as(&project, "ana").call("a", "read", json!({}));
    assert_has(refused(&result, "ledger_unavailable"), "unless its content is kept");
    assert!(project.calls("a").is_empty());
}
