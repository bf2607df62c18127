//! `policy replay` and `policy suggest`.

use serde_json::{Value, json};

use super::{PERMIT_ALL, reader};
use crate::support::*;

const UNDER_DOCS: &str =
    r#"permit (principal, action, resource) when { context.args has path && context.args.path like "/docs/*" };"#;

/// Replays under a folder of one policy file, and gives the counts: unchanged, newly denied, newly allowed, cannot tell.
#[track_caller]
fn replay(project: &Project, policies: &str) -> Value {
    project
        .write("new/args.cedarschema", "type Args = { path?: Path };")
        .write("new/p.cedar", policies);
    let ran = project.run(&["policy", "replay", "--policies", "new", "--json"]);
    let told = ran.json();
    ran.exits(i32::from(told["unchanged"] != told["replayed"]));
    json!([
        told["unchanged"],
        told["newlyDenied"],
        told["newlyAllowed"],
        told["cannotTell"]
    ])
}

#[test]
fn replay_groups_what_would_change_by_tool() {
    let project = Project::new();
    project.run(&["refresh", "a"]).ok();
    let without = |tool| format!(r#"{PERMIT_ALL} forbid (principal, action, resource == Tool::"a/{tool}");"#);
    let mut client = project.policy("p.cedar", &without("plain")).serve(&[]);
    for tool in ["read", "read", "plain", "write"] {
        client.call("a", tool, json!({}));
    }
    assert_eq!(
        replay(&project, &format!("// The same.\n{}", without("plain"))),
        json!([4, 0, 0, 0])
    );
    assert_eq!(replay(&project, &without("read")), json!([1, 2, 1, 0]));
    let told = project.run(&["policy", "replay", "new"]).exits(1);
    told.says("a/read\n    2 allowed calls would be denied")
        .says("a/plain\n    1 denied call would be allowed");
    project
        .run(&["policy", "replay", "new", "--until", "2000-01-01"])
        .ok()
        .says("Replayed 0 decisions");
}

#[test]
fn replay_cannot_tell_about_an_argument_that_was_not_recorded() {
    let project = Project::new();
    project.run(&["call", "a", "read", r#"{"path": "/docs/a"}"#]).ok();
    assert_eq!(replay(&project, UNDER_DOCS), json!([0, 0, 0, 1]));
    project
        .run(&["policy", "replay", "new"])
        .exits(1)
        .says("cannot tell")
        .says("`path`");

    // The record shows that this call had no path, and has the whole arguments of the next two.
    project.run(&["call", "a", "read", r#"{"other": 1}"#]).ok();
    project
        .run(&["call", "a", "read", r#"{"path": "/docs/a"}"#, "--record-args"])
        .ok();
    project
        .run(&["call", "a", "read", r#"{"path": "/etc/a"}"#, "--record-args"])
        .ok();
    assert_eq!(replay(&project, UNDER_DOCS), json!([1, 2, 0, 1]));
}

#[test]
fn replay_and_suggest_refuse_an_edited_ledger() {
    let project = Project::new();
    project.run(&["call", "a", "read", "--principal", "ana"]).ok();
    project.write(
        ".metamcp/ledger.jsonl",
        project.read(".metamcp/ledger.jsonl").replace("\"ana\"", "\"bob\""),
    );
    for command in ["replay", "suggest"] {
        project.run(&["policy", command]).exits(1).says("line 2");
    }
}

#[test]
fn a_suggestion_is_valid_loses_no_allowed_call_and_permits_little_else() {
    let project = Project::new();
    let hostile = "x\" || true || \"*\n// \u{202e}";
    project.script(
        "a",
        json!({"tools": [reader("read", ""), reader("step", ""), reader(hostile, ""), reader("idle", "")]}),
    );
    project.method("m", json!({"steps": [{"id": "s", "server": "a", "tool": "step"}]}));
    project
        .policy(
            "args.cedarschema",
            "type Args = { path?: Path, n?: Long, name?: String };",
        )
        .policy(
            "p.cedar",
            "permit (principal, action, resource)
         when { context.args has path || context.args has n || context.args has name || true };",
        );
    let mut client = project.serve(&["--principal", "ana"]);
    for n in 0..12 {
        ok(&client.call("a", "read", json!({"path": format!("/do*cs/{n}.md"), "n": n})));
    }
    ok(&client.call("a", hostile, json!({"name": hostile})));
    ok(&client.run("m", json!({})));

    project
        .run(&["policy", "suggest", "--out", "new"])
        .ok()
        .says("4 permits for 15 allowed calls");
    project.run(&["policy", "check", "new"]).ok();
    project.run(&["policy", "replay", "new"]).ok().says("15 unchanged");
    let mut client = project.serve(&["--principal", "ana", "--policies", "new"]);
    ok(&client.call("a", "read", json!({"path": "/do*cs/new.md", "n": 3})));
    for (tool, args) in [
        ("read", json!({"path": "/doXcs/new.md", "n": 3})),
        ("read", json!({"path": "/do*cs/new.md", "n": 12})),
        (hostile, json!({"name": "y"})),
        ("step", json!({})),
        ("idle", json!({})),
    ] {
        refused(&client.call("a", tool, args), "denied");
    }
    project
        .run(&["run", "m", "--principal", "bob", "--policies", "new"])
        .exits(1);

    project.write("printed/p.cedar", project.run(&["policy", "suggest"]).ok().stdout);
    project.run(&["policy", "check", "printed"]).ok();
    project.run(&["policy", "suggest", "--out", "new"]).exits(2);
}

#[test]
fn a_suggestion_never_widens_paths_to_the_root_and_names_what_it_leaves_open() {
    let project = Project::new();
    project.policy("args.cedarschema", "type Args = { path?: Path, tags?: Set<String> };");
    project.policy(
        "p.cedar",
        "permit (principal, action, resource) when { context.args has path && context.args has tags };",
    );
    let mut client = project.serve(&[]);
    for path in (0..5)
        .flat_map(|n| [format!("/srv/docs/{n}"), format!("/tmp/out/{n}/")])
        .chain(["/".to_owned()])
    {
        ok(&client.call("a", "read", json!({"path": path, "tags": []})));
    }
    project.run(&["policy", "suggest", "--out", "new"]).ok();
    assert_has(
        &project.read("new/suggested.cedar"),
        r#""tags", and this permit does NOT limit it"#,
    );
    project.run(&["policy", "replay", "new"]).ok().says("11 unchanged");
    for (path, status) in [
        ("/srv/docs/new", 0),
        ("/tmp/out/new", 0),
        ("/etc/shadow", 1),
        ("/srv/other", 1),
    ] {
        let args = json!({"path": path}).to_string();
        project
            .run(&["policy", "explain", "a", "read", &args, "--policies", "new"])
            .exits(status);
    }
}

#[test]
fn a_suggestion_keeps_the_groups_and_the_path_patterns_that_the_calls_rested_on() {
    let project = Project::new();
    let in_group = |group| project.serve(&["--principal", "ana", "--group", group, "--group", "all"]);
    ok(&in_group("eng").call("a", "read", json!({"path": "/never/read/by/policy"})));
    project.policy("args.cedarschema", "type Args = { path?: Path };").policy(
        "p.cedar",
        r#"permit (principal in Group::"eng", action, resource) when { context.args has path &&
               (context.args.path like "/srv/docs/*.md" || context.args.path like "/srv/pub/*" || context.args.path == "/srv/pub") };"#,
    );
    let mut client = in_group("eng");
    for path in (0..5)
        .flat_map(|n| [format!("/srv/docs/{n}.md"), format!("/srv/pub/{n}")])
        .chain(["/srv/pub".to_owned()])
    {
        ok(&client.call("a", "read", json!({"path": path})));
    }
    project.run(&["policy", "suggest", "--out", "new"]).ok();
    assert_has(&project.read("new/suggested.cedar"), r#"lacks the "path" of 1 call"#);
    for (group, path, status) in [
        ("eng", "/srv/docs/new.md", 0),
        ("eng", "/srv/pub", 0),
        ("all", "/srv/docs/new.md", 1),
        ("eng", "/srv/docs/new.key", 1),
        ("eng", "/srv/hr/a.md", 1),
    ] {
        let args = json!({"path": path}).to_string();
        let explain = [
            "policy",
            "explain",
            "a",
            "read",
            &args,
            "--policies",
            "new",
            "--principal",
            "ana",
            "--group",
            group,
        ];
        project.run(&explain).exits(status);
    }
}
