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
    assert!(
        findings
            .iter()
            .all(|finding| (finding["level"] == "ok") == finding["remedy"].is_null())
    );
    let is_it = |one: &&Value| {
        one["level"] == level && one["check"] == check && one["message"].as_str().unwrap().contains(part)
    };
    let found = findings
        .iter()
        .find(is_it)
        .unwrap_or_else(|| panic!("no {level} with `{part}` in {report:#}"));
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
    follow(
        &project,
        &finds(&project, "warning", "clients", "reach `a` directly"),
        &["--yes"],
    );
    follow(
        &project,
        &finds(&project, "warning", "clients", "lets Cursor reach `b` directly"),
        &["--yes"],
    );
    follow(&project, &finds(&project, "note", "servers", "`a`, `b`"), &[]);
    follow(&project, &finds(&project, "warning", "policies", "no annotations"), &[]);
    project
        .run(&["doctor", "--strict"])
        .ok()
        .says("an unbroken chain of 4 records")
        .says("0 errors, 0 warnings");
}

#[test]
fn every_server_is_checked_and_no_credential_is_shown() {
    let project = Project::new();
    project.server(
        "unset",
        json!({"command": "x", "env": {"A": "${ONE}", "B": "${TWO}", "C": "${THREE:-3}"}}),
    );
    project.server("gone", json!({"command": "no-such-program", "timeout": 30}));
    project.server("remote", json!({"url": "https://example.com/hunter2"}));
    project.server(
        "leaky",
        json!({"command": "/x/hunter2hunter2", "env": {"API_KEY": "hunter2hunter2"}}),
    );
    project.child("lost", json!({"cwd": "nowhere"}));
    finds(
        &project,
        "error",
        "servers",
        "`unset`: these variables are not set: `ONE`, `TWO`",
    );
    assert_has(
        &finds(&project, "error", "servers", "`no-such-program` was not found"),
        "install it",
    );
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
    project
        .script("a", json!({"tools": [tool("reviewed")]}))
        .run(&["refresh", "a"])
        .ok();
    finds(&project, "ok", "pins", "matched");
    finds(
        &project,
        "warning",
        "methods",
        "`raed`, which `a` did not list. Did you mean `read`?",
    );
    finds(&project, "error", "methods", "`gone`, which is not configured");
    project
        .script("a", json!({"tools": [tool("changed")]}))
        .run(&["refresh", "a"])
        .ok();
    assert_has(
        &finds(&project, "error", "pins", "are denied: `read`"),
        "metamcp pin a --check",
    );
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
        project.set_mode(LEDGER, 0o644);
        finds(&project, "warning", "ledger", "other users");
    }
    finds(
        project.write(LEDGER, sound.replace("\"allow\"", "\"deny\"")),
        "error",
        "ledger",
        "broken at line 2",
    );
    let original = std::fs::read(crate::support::shipped("fixtures/vectors/original-ledger.jsonl")).unwrap();
    finds(project.write(LEDGER, original), "note", "ledger", "TypeScript");
    project
        .run(&["doctor", "--ledger", ".mcp.json/ledger.jsonl"])
        .exits(1)
        .says("every call is refused");
}

#[test]
fn a_clients_entry_that_would_not_work_is_found() {
    let project = Project::empty();
    project.write(OWN_CONFIG, listing(json!({"a": {"command": "sh"}})));
    let entry = |args: Value, env: Value| listing(json!({"metamcp": {"command": METAMCP, "args": args, "env": env}}));
    let ours = json!(["--config", project.path(OWN_CONFIG)]);
    project.write("other.json", "{}");
    for (file, level, part) in [
        (
            listing(json!({"metamcp": {"command": "/gone/metamcp"}})),
            "error",
            "`/gone/metamcp`, which was not found",
        ),
        (
            entry(json!(["--config", "/gone.json"]), json!({})),
            "error",
            "/gone.json, which is gone",
        ),
        (
            entry(json!(["--config", project.path("other.json")]), json!({})),
            "note",
            "another config",
        ),
        (entry(json!([]), json!({})), "warning", "only from the right folder"),
    ] {
        follow(
            &project,
            &finds(project.write(CURSOR, file), level, "clients", part),
            &[],
        );
        finds(&project, "ok", "clients", "starts the gateway");
    }
    let with = |flags: &[&str]| {
        entry(
            json!([&["--config", ours[1].as_str().unwrap()], flags].concat()),
            json!({}),
        )
    };
    finds(
        project.write(CURSOR, with(&["--policies=/gone"])),
        "error",
        "clients",
        "/gone",
    );
    finds(
        project.write(CURSOR, with(&["--toolsets", "nope"])),
        "error",
        "clients",
        "`nope`",
    );
    finds(
        project.write(CURSOR, with(&["--allow-writes"])),
        "ok",
        "clients",
        "with --allow-writes",
    );
    finds(
        project.write(CURSOR, entry(ours, json!({"PATH": "/nowhere"}))),
        "error",
        "clients",
        "a PATH without `sh`",
    );

    project.write(CURSOR, "").write(CODEX, "").run(&["init", "--yes"]).ok();
    project.write(
        OWN_CONFIG,
        listing(json!({"a": {"command": "sh", "inheritEnv": ["LATER"]}})),
    );
    follow(
        &project,
        &finds(&project, "error", "clients", "does not pass on `LATER`"),
        &[],
    );
    project.run(&["doctor", "--strict"]).ok();
}

#[test]
fn it_lists_what_is_masked_and_shows_no_value() {
    let project = Project::empty();
    let env =
        json!({"API_TOKEN": "tok-0123456789", "URL": "pg://u:postgres@db", "PIN_KEY": "x7q9", "SPACE_KEY": "DOCS"});
    project.child("a", json!({"env": env}));
    finds(&project, "ok", "masking", "`a`: masked: `API_TOKEN`");
    finds(&project, "note", "masking", "since it is a common word: `URL`");
    assert_has(
        &finds(
            &project,
            "note",
            "masking",
            "too short to tell from other text: `PIN_KEY`",
        ),
        "`secrets`",
    );
    project
        .run(&["doctor"])
        .never_says("tok-0123456789")
        .never_says("x7q9")
        .never_says("SPACE_KEY");
}

#[test]
fn it_says_that_children_lack_the_proxy_and_ca_variables() {
    let project = Project::new();
    let variables = [
        ("HTTPS_PROXY", "http://127.0.0.1:9"),
        ("NO_PROXY", "localhost"),
        ("NODE_EXTRA_CA_CERTS", "ca.pem"),
    ];
    let doctor = || project.command(&["doctor"]).envs(variables).run().ok();
    doctor()
        .says("children do not inherit")
        .says(r#""inheritEnv": ["HTTPS_PROXY","NO_PROXY","NODE_EXTRA_CA_CERTS"]"#);
    project.child("a", json!({"inheritEnv": variables.map(|(name, _)| name)}));
    doctor().never_says("do not inherit");
}

#[test]
fn add_refresh_and_doctor_warn_of_tools_with_no_annotations_under_the_default_policy() {
    let project = Project::new();
    let warning = "without --allow-writes: `plain`";
    project
        .run(&["refresh", "a"])
        .ok()
        .says("warning: `a` has tools with no annotations")
        .says(warning);
    assert_eq!(
        project.run(&["refresh", "a", "--json"]).json()["servers"][0]["unannotated"],
        json!(["plain"])
    );
    assert_has(&finds(&project, "warning", "policies", warning), "policy init");
    project
        .run(&["add", "brave-search"])
        .ok()
        .says("warning: `brave-search` has tools with no annotations");

    project
        .server("brave-search", json!(null))
        .run(&["policy", "init"])
        .ok();
    for command in [&["refresh", "a"][..], &["doctor"]] {
        project.run(command).never_says("no annotations to say");
    }
}
