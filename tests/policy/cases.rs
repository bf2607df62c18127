//! `policy test` and `policy explain`.

use serde_json::json;

use crate::support::*;

fn confined() -> Project {
    let project = Project::new();
    project
        .policy("args.cedarschema", "type Args = { path?: Path };")
        .policy(
            "p.cedar",
            r#"@id("docs") permit (principal, action, resource)
           when { context.args has path && context.args.path like "/docs/*" };
           @id("never-bob") forbid (principal == User::"bob", action, resource);"#,
        );
    project
}

#[test]
fn a_case_fails_on_the_wrong_verdict_or_the_wrong_policy() {
    let project = confined();
    let case = |name, path, expect, by| json!({"name": name, "server": "a", "tool": "read", "args": {"path": path}, "expect": expect, "by": by});
    let cases = json!([
        case("inside", "/docs/a", "allow", json!(["docs"])),
        case("refused arguments", "/docs/../a", "deny", json!(null)),
        case("wrong verdict", "/etc/a", "allow", json!(null)),
        case("wrong policy", "/docs/a", "allow", json!(["doc"])),
    ]);
    project.policy("p.test.json", &cases.to_string());
    project
        .run(&["policy", "test"])
        .exits(1)
        .says("2 passed, 2 failed")
        .says("Did you mean `docs`");
    let report = project.run(&["policy", "test", "--json"]).exits(1).json();
    assert_eq!(
        column(report["failures"].as_array().unwrap(), "name"),
        ["wrong verdict", "wrong policy"]
    );
    assert_eq!(report["unexercised"], json!(["never-bob"]));
}

#[test]
fn a_policy_that_no_case_exercises_is_named_and_fails_only_strictly() {
    let project = confined();
    let saved =
        "\u{feff}// Cases.\r\n[{\"name\": \"n\", \"server\": \"a\", \"tool\": \"t\", \"expect\": \"deny\"},]\r\n";
    project
        .policy("P.TEST.JSON", saved)
        .run(&["policy", "test"])
        .ok()
        .says("No case exercises `never-bob`");
    project.run(&["policy", "test", "--strict"]).exits(1);
}

#[test]
fn no_cases_or_a_malformed_one_is_never_a_pass() {
    let project = confined();
    project.run(&["policy", "test"]).exits(2).says("has no test cases");
    for (cases, told) in [
        (json!({}), "not a list"),
        (json!([{"name": "n", "server": "a", "tool": "t"}]), "case 1: it needs"),
        (
            json!([{"name": "n", "server": "a", "expect": "deny"}]),
            "give `server` and `tool`",
        ),
        (
            json!([{"name": "n", "server": "a", "tool": "t", "arg": {}, "expect": "deny"}]),
            "unknown field `arg`",
        ),
    ] {
        project
            .policy("p.test.json", &cases.to_string())
            .run(&["policy", "test"])
            .exits(2)
            .says(told);
    }
}

#[test]
fn explain_gives_the_verdict_its_policies_and_the_arguments_as_policy_saw_them() {
    let project = confined();
    let explain = ["policy", "explain", "a", "read", r#"{"path": "/docs/./a", "depth": 2}"#];
    project
        .run(&explain)
        .ok()
        .says("allowed by `docs`")
        .says(r#"{"path":"/docs/a"}"#)
        .says("not read:  depth");
    let denied = project
        .run(&[&explain[..], &["--principal", "bob", "--json"]].concat())
        .exits(1)
        .json();
    assert_eq!(
        (&denied["decision"], &denied["by"]),
        (&json!("deny"), &json!(["never-bob"]))
    );
    assert!(project.ledger().is_empty());
}

#[test]
fn explain_puts_the_very_request_that_the_gateway_records() {
    let project = confined();
    project
        .run(&[
            "call",
            "a",
            "write",
            r#"{"path": "/docs/a"}"#,
            "--allow-writes",
            "--group",
            "ops",
        ])
        .ok();
    let recorded = project.records("decision")[0]["request"].clone();
    let now = recorded["context"]["now"]["__extn"]["arg"].as_str().unwrap();
    let flags = [
        "--allow-writes",
        "--group",
        "ops",
        "--transport",
        "cli",
        "--now",
        now,
        "--json",
    ];
    let explained = project.run(
        &[
            &["policy", "explain", "a", "write", r#"{"path": "/docs/a"}"#],
            &flags[..],
        ]
        .concat(),
    );
    assert_eq!(explained.ok().json()["request"], recorded);
}
