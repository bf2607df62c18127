//! `log --grep`, and `log` on a bundle.

use super::*;

fn found(project: &Project, flags: &[&str]) -> Vec<Value> {
    let ran = project.command(&["log", "--json"]).args(flags).run().ok();
    let rows: Vec<Value> = ran
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    column(&rows, "principal")
}

#[test]
fn grep_searches_what_policy_read_what_was_recorded_and_what_is_kept() {
    let project = Project::new();
    project.policy("args.cedarschema", "type Args = { path?: Path };");
    project.policy(
        "p.cedar",
        r#"permit (principal, action, resource) unless { context.args has path && context.args.path == "/x" };"#,
    );
    for (principal, args, flag) in [
        ("read", r#"{"path":"/srv/Übersicht.md"}"#, "--json"),
        ("recorded", r#"{"files":["\/srv\/\u00dcbersicht.md"]}"#, "--record-args"),
        ("kept", r#"{"text":"see /srv/übersicht.md"}"#, "--keep-content"),
        ("unknown", r#"{"text":"/srv/Übersicht.md"}"#, "--json"),
        ("other", r#"{"text":"something else"}"#, "--keep-content"),
    ] {
        project
            .run(&["call", "a", "read", args, flag, "--principal", principal])
            .ok();
    }
    let grep = ["--grep", "/srv/Übersicht"];
    assert_eq!(found(&project, &grep), ["read", "recorded", "kept"]);
    project
        .command(&["log"])
        .args(grep)
        .run()
        .ok()
        .says("of 1 other attempt were not kept");

    project.run(&["export-evidence", "--out", "b.json"]).ok();
    assert_eq!(
        found(&project, &[&grep[..], &["--ledger", "b.json"]].concat()),
        ["read", "recorded", "kept"]
    );
    erase(&project, &["--principal", "kept"]).ok();
    assert_eq!(found(&project, &grep), ["read", "recorded"]);
}

#[test]
fn log_reads_a_bundle_as_it_does_its_ledger() {
    let project = Project::new();
    project.run(&["call", "a", "read", "--principal", "ana"]).ok();
    project.run(&["export-evidence", "--out", "1.json"]).ok();
    project.run(&["call", "a", "write", "--principal", "bob"]).exits(1);
    project
        .run(&["export-evidence", "--out", "2.json", "--after", "1.json"])
        .ok();
    project.run(&["export-evidence", "--out", "all.json"]).ok();
    project.write("saved.json", format!("\u{feff}{:#}", project.read_json("all.json")));
    assert_eq!(
        project.run(&["log", "--ledger", "saved.json"]).ok().stdout,
        project.run(&["log"]).stdout
    );
    project
        .run(&["log", "--ledger", "2.json"])
        .ok()
        .says("bob")
        .never_says("ana")
        .never_says("warning");
    project
        .run(&["log", "--ledger", &shipped("fixtures/vectors/original-bundle.json")])
        .ok()
        .never_says("warning");

    project.write("changed.json", project.read("all.json").replace("\"bob\"", "\"eve\""));
    project
        .run(&["log", "--ledger", "changed.json"])
        .exits(1)
        .says("so it was changed");
    project.write("cut.json", project.read("all.json").trim_end().trim_end_matches("]}"));
    project
        .run(&["log", "--ledger", "cut.json"])
        .exits(1)
        .says("cut short")
        .says("ana");
    project.run(&["log", "--ledger", "all.json", "--follow"]).exits(2);
    project
        .run(&["show", "1", "--ledger", "all.json"])
        .exits(2)
        .says("is a bundle");
}
