//! The three tools from a shell, and the demo.

use std::process::Stdio;

use serde_json::json;

use crate::support::*;

#[test]
fn the_demo_tells_the_whole_story_and_leaves_nothing_behind() {
    let project = Project::empty();
    let story = project
        .command(&["demo"])
        .env("TMPDIR", &project.root)
        .env("METAMCP_ALLOW_WRITES", "1")
        .run()
        .ok();
    let story = story
        .says("Launch is on Tuesday.")
        .says("guard-writes")
        .says("1 call approved by ana")
        .says("VERIFIED: bundle.json");
    story.says("FAILED: edited.json").says("its policy denies the request");
    assert_eq!(project.root.read_dir().unwrap().count(), 0);
}

#[test]
fn the_shell_goes_through_the_same_gate_and_ledger() {
    let project = Project::new();
    project.method(
        "m",
        json!({"steps": [{"id": "s", "server": "a", "tool": "read"}], "output": "${input.n}"}),
    );
    project.run(&["discover"]).ok().says("metamcp refresh a");
    project.run(&["refresh", "--all"]).ok();
    project.run(&["discover", "read", "something"]).ok().says("a/read");
    assert_eq!(
        project
            .run(&["call", "a", "read", r#"{"n":1}"#, "--principal", "ana"])
            .ok()
            .stdout,
        "{\"n\":1}\n"
    );
    assert_eq!(
        project.run(&["run", "m", r#"{"n":2}"#, "--json"]).ok().json()["output"],
        2
    );
    let call = &project.records("decision")[1];
    assert_eq!(
        [&call["principal"], &call["request"]["context"]["transport"]],
        ["ana", "cli"]
    );
    assert_eq!(project.verified()["replayed"], 3);
}

#[test]
fn the_shell_takes_a_tool_as_it_prints_it_and_arguments_from_stdin() {
    let project = Project::new();
    let schema = json!({"type": "object", "properties": {"path": {}, "head": {}}, "required": ["path"]});
    project.script("a", json!({"tools": [{"name": "get_file", "inputSchema": schema}]}));
    project.run(&["discover"]).ok().never_says("mcp_discover");
    assert_eq!(
        project.run(&["call", "a/get_file", r#"{"path":1}"#]).ok().stdout,
        "{\"path\":1}\n"
    );
    let piped = std::fs::File::open(project.write("args", "\u{feff}{\"path\":2}\r\n").path("args")).unwrap();
    let output = project
        .command(&["call", "a", "get_file", "-"])
        .stdin(piped)
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"{\"path\":2}\n");
    project.run(&["call", "a"]).exits(2).says("no tool is named");
    project.run(&["discover", "file"]).ok().says("takes {path, head?}");
    project.run(&["discover", "a/get_file"]).ok().says(&schema.to_string());
    assert_eq!(
        project
            .run(&["log", "--tool", "a/get_file", "--json"])
            .ok()
            .stdout
            .lines()
            .count(),
        2
    );

    project.policy(
        "p.cedar",
        r#"permit (principal, action, resource == Tool::"a/get_file");"#,
    );
    project
        .run(&["call", "a", "get_fil"])
        .exits(1)
        .says("Did you mean `get_file`?");
}

#[test]
fn the_exit_status_tells_no_from_could_not() {
    let project = Project::new();
    refused(
        &project
            .run(&["call", "a", "write", "--json"])
            .exits(1)
            .says("guard-writes")
            .json(),
        "denied",
    );
    project
        .run(&[
            "call",
            "a",
            "read",
            r#"{"act":{"result":{"content":[],"isError":true}}}"#,
        ])
        .exits(1);
    project
        .run(&["call", "a", "read", r#"{"act":{"exit":1}}"#])
        .exits(2)
        .says("outcome_unknown");
    project
        .run(&["call", "a", "read", "{n:1}"])
        .exits(2)
        .says("not valid JSON");
    project.run(&["call", "b", "read"]).exits(2).says("unknown_server");
    project.run(&["refresh", "b"]).exits(2).says("no server `b`");
    project.run(&["--config", "missing.json"]).exits(2).says("missing.json");
    project.run(&["--policies", "missing"]).exits(2).says("missing");
}

#[test]
fn a_closed_pipe_never_turns_a_no_into_a_yes() {
    let project = Project::new();
    let forged = shipped("fixtures/vectors/bundle-forged-allow.json");
    for args in [&["verify", &forged][..], &["call", "a", "write", "--json"]] {
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        project.command(args).stdout(closed()).stderr(closed()).run().exits(1);
    }
}

#[test]
fn a_childs_text_cannot_act_on_a_terminal() {
    let project = Project::new();
    let ran = project.run(&[
        "call",
        "a",
        "read",
        r#"{"act":{"result":{"content":[{"type":"text","text":"\u001b[2J\u202e"}]}}}"#,
    ]);
    assert_eq!(ran.ok().stdout, "\\u001b[2J\\u202e\n");
}
