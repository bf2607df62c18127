//! Loading a folder; `policy init`, `check`, `schema` and `diff` without its solver.

use serde_json::json;

use super::PERMIT_ALL;
use crate::support::*;

#[test]
fn every_shipped_folder_is_valid_and_passes_its_cases() {
    let project = Project::empty();
    let examples = std::fs::read_dir(shipped("policies/examples"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let folders: Vec<_> = examples
        .chain(
            [
                "policies/starter",
                "policies/starter-ask",
                "policies/packs/coding-agent",
                "docs/examples/policies",
            ]
            .map(|path| shipped(path).into()),
        )
        .collect();
    assert_eq!(folders.len(), 14);
    for folder in folders.iter().map(|folder| folder.to_str().unwrap()) {
        project
            .run(&["policy", "check", folder])
            .ok()
            .never_says("is no attribute of any");
        project.run(&["policy", "test", folder, "--strict"]).ok();
    }
}

#[test]
fn init_writes_the_starter_once_and_overwrites_nothing() {
    let project = Project::new();
    project.run(&["policy", "init"]).ok();
    project
        .run(&["policy", "check", "--strict"])
        .ok()
        .says("4 policies, 0 warnings");
    project.policy("starter.cedar", "// Mine.");
    project.run(&["policy", "init"]).exits(2).says(".metamcp/policies");
    assert_eq!(project.read(".metamcp/policies/starter.cedar"), "// Mine.");
}

#[test]
fn an_invalid_folder_stops_the_start_and_fails_the_check_with_its_place() {
    let when =
        |condition| format!("\npermit (principal, action == Action::\"call\", resource)\nwhen {{ {condition} }};");
    for (file, text, told) in [
        (
            "p.cedar",
            "\npermit (principal, action resource);".to_owned(),
            "p.cedar:2:27",
        ),
        ("p.cedar", when("resource.nam == \"a\""), "p.cedar:3:8"),
        (
            "p.cedar",
            when("context.args has path && context.args.path == 1 || context.args.x"),
            "args.cedarschema",
        ),
        ("p.cedar", [PERMIT_ALL, PERMIT_ALL].concat(), "`all`"),
        (
            "p.cedar",
            r#"@id("guard-writes") permit (principal, action, resource);"#.to_owned(),
            "guard-writes",
        ),
        (
            "p.cedar",
            "permit (principal == ?principal, action, resource);".to_owned(),
            "template",
        ),
        ("sub/p.cedar", PERMIT_ALL.to_owned(), "subfolder"),
        ("team/prod/p.cedar", PERMIT_ALL.to_owned(), "subfolder"),
        ("p.cedar", when("!(context.args has pth)"), "`pth` is not declared"),
        ("p.cedar", when("!(context has args.pth)"), "`pth` is not declared"),
        ("other.cedarschema", String::new(), "one schema file"),
        (
            "args.cedarschema",
            "type Args = { path: Path };".to_owned(),
            "write `path?:`",
        ),
        (
            "args.cedarschema",
            "type Args = { who?: User };".to_owned(),
            "cannot have the type `User`",
        ),
        (
            "servers.json",
            r#"{"a": {"scope": []}}"#.to_owned(),
            "unknown field `scope`",
        ),
        (
            "pins/a.json",
            r#"{"tools": {"x": {"name": "y"}}}"#.to_owned(),
            "metamcp pin a",
        ),
    ] {
        let project = Project::new();
        project.policy(file, &text).run(&[]).exits(2).says(told);
        project.run(&["policy", "check"]).exits(1).says(told);
        assert_eq!(project.run(&["policy", "check", "--json"]).exits(1).json()["ok"], false);
    }
    Project::new()
        .run(&["policy", "check", "--policies", "nowhere"])
        .exits(2)
        .says("nowhere");
}

#[test]
fn a_misspelt_name_after_has_is_never_passed_in_silence() {
    let project = Project::new();
    project.policy(
        "args.cedarschema",
        "type Args = { path?: Path, options?: { force?: Bool } };",
    );
    let check = |condition: &str| {
        project.policy(
            "p.cedar",
            &format!("permit (principal, action, resource) unless {{ {condition} }};"),
        );
        project.run(&["policy", "check", "--strict"])
    };
    check("context.args has options.force && context has method").ok();
    check("context.args has pth")
        .exits(1)
        .says("p.cedar:1")
        .says("Did you mean `path`?");
    check("context.args has options && context.args.options has forc")
        .exits(1)
        .says("Did you mean `force`?");
    check("context has methd").exits(1).says("Did you mean `method`?");
    check("principal has department")
        .exits(1)
        .says("no attribute of any principal");
    project
        .policy("deny.ceder", "")
        .run(&["policy", "check"])
        .ok()
        .says("deny.ceder: it is not read");
}

#[test]
fn a_folder_as_windows_saves_it_is_the_same_policy() {
    let digest = |save: fn(&str) -> String| {
        let project = Project::new();
        project.policy("p.cedar", &save("// All.\npermit (principal, action, resource);\n"));
        project.policy("args.cedarschema", &save("type Args = {\n  n?: Long,\n};\n"));
        project.policy(
            "servers.json",
            &save("// Effects.\n{\"a\": {\"effects\": {\"plain\": \"read\"},},\n}\n"),
        );
        project.run(&["call", "a", "read"]).ok();
        project.records("policy")[0]["digest"].clone()
    };
    assert_eq!(
        digest(str::to_owned),
        digest(|text| format!("\u{feff}{}", text.replace('\n', "\r\n")))
    );
}

#[test]
fn check_warns_of_each_name_that_matches_nothing() {
    let project = Project::new();
    project.method(
        "docs.survey",
        json!({"steps": [{"id": "s", "server": "a", "tool": "read"}]}),
    );
    project.run(&["refresh", "a"]).ok();
    project
        .policy("deny.cedar.txt", "")
        .policy("servers.json", r#"{"a": {"effects": {"plane": "read"}}}"#)
        .policy(
            "p.cedar",
            r#"permit (principal, action, resource);
           forbid (principal, action, resource in Server::"aa");
           forbid (principal, action, resource == Tool::"a/wrte");
           forbid (principal, action, resource == Method::"docs.surveys");
           forbid (principal, action, resource) when { resource.effect == "writes" };"#,
        );
    let warned = project.run(&["policy", "check"]).ok().says("6 warnings");
    for part in [
        "p.cedar:2: `aa`",
        "Did you mean `write`",
        "`docs.surveys`",
        "`writes`",
        "`plane`",
        "deny.cedar.txt",
    ] {
        assert_has(&warned.stdout, part);
    }
    project.run(&["policy", "check", "--strict"]).exits(1);
}

#[test]
fn the_reviewers_commands_start_no_child_and_need_no_secret() {
    let project = Project::new();
    project.run(&["call", "a", "read"]).ok();
    project
        .child("a", json!({"env": {"API_TOKEN": "${NOT_SET}"}}))
        .run(&["call", "a", "read"])
        .exits(2);
    for command in [
        "init",
        "check",
        "test",
        "schema",
        "replay",
        "suggest",
        "explain a read --effect read",
    ] {
        let words: Vec<_> = ["policy", "--json"].into_iter().chain(command.split(' ')).collect();
        assert!(project.run(&words).ok().json().is_object());
    }
    assert_eq!(project.starts("a").len(), 1);
}

#[test]
fn the_schema_has_the_folders_arguments_even_while_its_policies_are_wrong() {
    let project = Project::new();
    project
        .policy("args.cedarschema", "type Args = { amount?: decimal };")
        .policy("p.cedar", "permit (");
    project
        .run(&["policy", "schema"])
        .ok()
        .says("amount?: ")
        .says("entity Tool in [Server]");
}

#[test]
fn diff_with_no_solver_says_how_to_get_one() {
    let project = Project::empty();
    project.write("old/p.cedar", PERMIT_ALL);
    project
        .command(&["policy", "diff", "old", "old"])
        .env("PATH", "")
        .run()
        .exits(2)
        .says("apt install cvc5");
}

#[test]
fn an_annotation_that_the_gateway_does_not_read_is_a_warning() {
    let project = Project::new();
    let check = |annotation: &str| {
        project.policy(
            "p.cedar",
            &format!("{annotation} permit (principal, action, resource);"),
        );
        project.run(&["policy", "check", "--strict"])
    };
    project.run(&["refresh", "a"]).ok();
    check(r#"@resaon("x")"#)
        .exits(1)
        .says("`@resaon` has no effect")
        .says("Did you mean `reason`?");
    check(r#"@approval("human")"#)
        .exits(1)
        .says("`@approval` has no effect");
    check(r#"@id("all") @reason("x") @owner("security")"#).ok();
}
