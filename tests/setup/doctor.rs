//! `doctor`.

use serde_json::{Value, json};

use super::{CODEX, CURSOR, GEMINI, OWN_CONFIG, listing};
use crate::support::{METAMCP, Project, Run, assert_has};

/// Requires a finding of `check` at `level` that holds `part`, and gives its remedy.
#[track_caller]
fn finds(project: &Project, level: &str, check: &str, part: &str) -> String {
    let ran = project.run(&["doctor", "--json"]);
    let report = ran.json();
    let findings = report["findings"].as_array().unwrap();
    let failed = findings.iter().any(|finding| finding["level"] == "error");
    assert_eq!((ran.status, &report["ok"]), (i32::from(failed), &json!(!failed)));
    assert!(findings.iter().all(|finding| (finding["level"] == "ok") == finding["remedy"].is_null()));
    let is_it = |one: &&Value| {
        one["level"] == level && one["check"] == check && one["message"].as_str().unwrap().contains(part)
    };
    let found = findings.iter().find(is_it).unwrap_or_else(|| panic!("no {level} with `{part}` in {report:#}"));
    found["remedy"].as_str().unwrap_or_default().to_owned()
}

/// Runs the command that a remedy quotes.
#[track_caller]
fn follow(project: &Project, remedy: &str, more: &[&str]) {
    let words: Vec<_> = remedy.split('`').nth(1).unwrap().split(' ').skip(1).collect();
    project.command(&words).args(more).run().ok();
}

#[test]
fn following_its_remedies_leads_to_a_clean_bill() {
    let project = Project::new();
    project.write(CURSOR, listing(json!({"b": project.entry("b", json!({}))})));
    finds(&project, "warning", "clients", "no client starts a gateway");
    assert!(project.starts("a").is_empty() && !project.path(".metamcp").exists());
    follow(&project, &finds(&project, "warning", "clients", "reach `a` directly"), &["--yes"]);
    follow(&project, &finds(&project, "warning", "clients", "lets Cursor reach `b` directly"), &["--yes"]);
    follow(&project, &finds(&project, "note", "servers", "`a`, `b`"), &[]);
    project.run(&["doctor", "--strict"]).ok().says("an unbroken chain of 4 records").says("0 errors, 0 warnings");
}

#[test]
fn every_server_is_checked_and_no_credential_is_shown() {
    let project = Project::new();
    project.server("unset", json!({"command": "x", "env": {"A": "${ONE}", "B": "${TWO}", "C": "${THREE:-3}"}}));
    project.server("gone", json!({"command": "no-such-program", "timeout": 30}));
    project.server("remote", json!({"url": "https://example.com/hunter2"}));
    project.server("leaky", json!({"command": "/x/hunter2hunter2", "env": {"API_KEY": "hunter2hunter2"}}));
    project.child("lost", json!({"cwd": "nowhere"}));
    finds(&project, "error", "servers", "`unset`: these variables are not set: `ONE`, `TWO`");
    assert_has(&finds(&project, "error", "servers", "`no-such-program` was not found"), "install it");
    finds(&project, "error", "servers", "nowhere does not exist");
    assert_has(&finds(&project, "warning", "config", "read as seconds"), "timeoutMs");
    finds(&project, "ok", "servers", "`a`");
    project.run(&["doctor"]).never_says("hunter2");
}

#[test]
fn one_broken_part_does_not_hide_the_others() {
    let project = Project::empty();
    finds(&project, "warning", "config", "no servers");
    project
        .write(".mcp.json", "{")
        .policy("p.cedar", "permit (")
        .write(".metamcp/methods/m.json", "{}")
        .write(GEMINI, "[");
    finds(&project, "error", "config", ".mcp.json");
    finds(&project, "error", "policies", "p.cedar");
    finds(&project, "error", "methods", "m.json");
    finds(&project, "warning", "clients", "settings.json");
}

#[test]
fn methods_and_pins_are_held_against_the_cached_tools() {
    let project = Project::new();
    let tool = |description| json!({"name": "read", "description": description, "inputSchema": {"type": "object"}});
    project.policy("p.cedar", "permit (principal, action, resource);");
    project.policy("pins/a.json", &json!({"tools": {"read": tool("reviewed")}}).to_string());
    let steps = json!([{"id": "one", "server": "a", "tool": "raed"}, {"id": "two", "server": "gone", "tool": "read"}]);
    project.method("m", json!({"steps": steps}));
    finds(&project, "note", "pins", "not checked");
    project.script("a", json!({"tools": [tool("reviewed")]})).run(&["refresh", "a"]).ok();
    finds(&project, "ok", "pins", "matched");
    finds(&project, "warning", "methods", "`raed`, which `a` did not list. Did you mean `read`?");
    finds(&project, "error", "methods", "`gone`, which is not configured");
    project.script("a", json!({"tools": [tool("changed")]})).run(&["refresh", "a"]).ok();
    assert_has(&finds(&project, "error", "pins", "are denied: `read`"), "metamcp pin a --check");
}

#[test]
fn the_ledger_is_read_and_never_changed() {
    const LEDGER: &str = ".metamcp/ledger.jsonl";
    let project = Project::new();
    project.run(&["call", "a", "read"]).ok();
    let sound = project.read(LEDGER);
    let torn = format!("{sound}{{\"seq\":");
    finds(project.write(LEDGER, &torn), "note", "ledger", "unfinished");
    assert_eq!(project.read(LEDGER), torn);
    #[cfg(unix)]
    {
        super::set_mode(&project, LEDGER, 0o644);
        finds(&project, "warning", "ledger", "other users");
    }
    finds(project.write(LEDGER, sound.replace("\"allow\"", "\"deny\"")), "error", "ledger", "broken at line 2");
    let original = std::fs::read(crate::support::shipped("fixtures/vectors/original-ledger.jsonl")).unwrap();
    finds(project.write(LEDGER, original), "note", "ledger", "TypeScript");
    project.run(&["doctor", "--ledger", ".mcp.json/ledger.jsonl"]).exits(1).says("every call is refused");
}

#[test]
fn a_clients_entry_that_would_not_work_is_found() {
    let project = Project::empty();
    project.write(OWN_CONFIG, listing(json!({"a": {"command": "sh"}})));
    let entry = |args: Value, env: Value| listing(json!({"metamcp": {"command": METAMCP, "args": args, "env": env}}));
    let ours = json!(["--config", project.path(OWN_CONFIG)]);
    project.write("other.json", "{}");
    for (file, level, part) in [
        (listing(json!({"metamcp": {"command": "/gone/metamcp"}})), "error", "`/gone/metamcp`, which was not found"),
        (entry(json!(["--config", "/gone.json"]), json!({})), "error", "/gone.json, which is gone"),
        (entry(json!(["--config", project.path("other.json")]), json!({})), "note", "another config"),
        (entry(json!([]), json!({})), "warning", "only from the right folder"),
    ] {
        follow(&project, &finds(project.write(CURSOR, file), level, "clients", part), &[]);
        finds(&project, "ok", "clients", "starts the gateway");
    }
    let with = |flags: &[&str]| entry(json!([&["--config", ours[1].as_str().unwrap()], flags].concat()), json!({}));
    finds(project.write(CURSOR, with(&["--policies=/gone"])), "error", "clients", "/gone");
    finds(project.write(CURSOR, with(&["--toolsets", "nope"])), "error", "clients", "`nope`");
    finds(project.write(CURSOR, with(&["--allow-writes"])), "ok", "clients", "with --allow-writes");
    finds(project.write(CURSOR, entry(ours, json!({"PATH": "/nowhere"}))), "error", "clients", "a PATH without `sh`");

    project.write(CURSOR, "").write(CODEX, "").run(&["init", "--yes"]).ok();
    project.write(OWN_CONFIG, listing(json!({"a": {"command": "sh", "inheritEnv": ["LATER"]}})));
    follow(&project, &finds(&project, "error", "clients", "does not pass on `LATER`"), &[]);
    project.run(&["doctor", "--strict"]).ok();
}
