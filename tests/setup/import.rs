//! `--import`.

use serde_json::json;

use super::{CODEX, CURSOR, GEMINI, listing, servers, whoami};
use crate::support::{Client, METAMCP, Project, Run, child_program, refused};

#[test]
fn the_servers_of_every_client_are_loaded_only_on_request() {
    let project = Project::new();
    let one = |root: &str, name: &str| json!({root: {name: project.entry(name, json!({}))}});
    let mut claude = one("mcpServers", "claude");
    claude["projects"] =
        json!({project.root.to_str().unwrap(): one("mcpServers", "local"), "/other": one("mcpServers", "no")});
    project.write("home/.claude.json", claude.to_string());
    for (file, root, name) in [
        (CURSOR, "mcpServers", "cursor"),
        (GEMINI, "mcpServers", "gemini"),
        ("home/.codeium/windsurf/mcp_config.json", "mcpServers", "windsurf"),
        ("home/.config/zed/settings.json", "context_servers", "zed"),
        (".vscode/mcp.json", "servers", "vscode"),
    ] {
        project.write(file, format!("// mine\n{}", one(root, name)));
    }
    project.write(
        CODEX,
        format!("[mcp_servers.codex]\ncommand = {}\n", json!(child_program())),
    );
    assert_eq!(servers(&project, &[]), ["a"]);
    assert_eq!(
        servers(&project, &["--import"]),
        [
            "a", "claude", "codex", "cursor", "gemini", "local", "vscode", "windsurf", "zed"
        ]
    );
    let mut client = project.serve(&["--import"]);
    assert_eq!(whoami(&mut client, "zed")["cwd"], json!(project.root));
    refused(&client.call("zed", "write", json!({})), "denied");
}

#[test]
fn an_imported_server_gets_a_valid_name_and_never_takes_one_of_ours() {
    let project = Project::new();
    let entry = |name| project.entry(name, json!({}));
    let theirs =
        json!({"a": entry("other"), "io.github/My Server": entry("b"), "same-as-a": entry("a"), "日本語": entry("c")});
    project
        .write(CURSOR, listing(theirs))
        .write(GEMINI, listing(json!({"again": entry("b")})));
    assert_eq!(
        servers(&project, &["--import"]),
        ["a", "a-cursor", "io-github-My-Server", "server"]
    );
    assert_eq!(
        whoami(&mut project.serve(&["--import"]), "a")["args"],
        json!([project.path("a")])
    );
}

#[test]
fn a_server_that_our_config_switches_off_is_not_imported() {
    let project = Project::new();
    project
        .child("b", json!({"disabled": true}))
        .write(CURSOR, listing(json!({"b": project.entry("b", json!({}))})));
    assert_eq!(servers(&project, &["--import"]), ["a"]);
}

#[test]
fn a_fault_in_a_clients_file_is_a_warning() {
    let project = Project::empty();
    project.write(GEMINI, "{").write(CODEX, "token = hunter2\n");
    let theirs = json!({
        "good": project.entry("good", json!({})),
        "asks": {"command": "x", "env": {"A": "${input:a}"}},
        "unset": {"command": "${NOT_SET}"},
        "off": {"command": "x", "disabled": true},
        "gateway": {"command": METAMCP},
    });
    project.write(CURSOR, listing(theirs));
    assert_eq!(servers(&project, &["--import"]), ["good"]);
    let ran = project
        .command(&["--import", "discover"])
        .run()
        .says("settings.json")
        .says("TOML at line 1");
    ran.says("`asks`")
        .says("NOT_SET")
        .never_says("hunter2")
        .never_says("no servers are configured");
}

#[test]
fn each_clients_own_way_with_variables_is_kept() {
    let project = Project::empty();
    let gemini = json!({"g": project.entry("g", json!({"env": {"A": "$ONE/x", "B": "pa$word"}})), "old": {"url": "http://127.0.0.1:9/sse"}});
    project.write(GEMINI, listing(gemini));
    let codex = format!(
        "[mcp_servers.c]\ncommand = {}\nenv_vars = [\"ONE\"]\nenv = {{ N = 2 }}\n",
        json!(child_program())
    );
    project.write("elsewhere/config.toml", codex);
    let mut client = Client::start(
        project
            .command(&["--import"])
            .env("ONE", "1")
            .env("CODEX_HOME", project.path("elsewhere")),
    );
    let g = whoami(&mut client, "g");
    let c = whoami(&mut client, "c");
    assert_eq!(
        [&g["env"]["A"], &g["env"]["B"], &c["env"]["ONE"], &c["env"]["N"]],
        ["1/x", "pa$word", "1", "2"]
    );
    assert_eq!(
        client.discover(json!({"server": "old"}))["structuredContent"]["servers"][0]["transport"],
        "sse"
    );
}
