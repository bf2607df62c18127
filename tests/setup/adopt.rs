//! `init --adopt`, and the servers that a client reaches round the gateway.

use serde_json::{Value, json};

use super::{CODEX, CURSOR, OWN_CONFIG, listing, read_jsonc, servers, start, whoami};
use crate::support::{Project, Run, assert_has, child_program};

fn names(list: &Value) -> Vec<&String> {
    list.as_object().unwrap().keys().collect()
}

#[test]
fn servers_left_in_mcp_json_are_pointed_out_and_then_moved_with_their_comments() {
    let project = Project::empty();
    let original = format!(
        "{{\n  \"mcpServers\": {{\n    // for the docs\n    \"a\": {}\n  }}\n}}\n",
        project.entry("a", json!({}))
    );
    project
        .write(".mcp.json", &original)
        .write(CURSOR, "{}")
        .run(&["refresh", "a"])
        .ok();
    let trap = "lets Claude Code and VS Code reach `a` directly";
    project
        .run(&["init", "--client", "cursor", "--yes"])
        .ok()
        .says(trap)
        .says("--adopt");
    project.run(&["doctor", "--strict"]).exits(1).says(trap);
    project.run(&["init", "--adopt"]).ok();
    assert_eq!(
        (project.read(".mcp.json"), project.path(OWN_CONFIG).exists()),
        (original.clone(), false)
    );

    let adopt = ["init", "--client", "claude-code", "--project", "--adopt", "--yes"];
    project.run(&adopt).ok().never_says(trap);
    assert_eq!(
        [project.read(OWN_CONFIG), project.read(".mcp.json.bak")],
        [original.as_str(); 2]
    );
    project.run(&adopt).ok().says("nothing to change");
    project.run(&["policy", "init"]).ok();
    project.run(&["doctor", "--strict"]).ok().says("3 tools");
    // Cursor was not named, but its gateway must not be left on the emptied file.
    for file in [".mcp.json", CURSOR] {
        let list = &read_jsonc(&project, file)["mcpServers"];
        assert_eq!(names(list), ["metamcp"]);
        assert_eq!(
            whoami(&mut start(&list["metamcp"], &[]), "a")["cwd"],
            json!(project.root)
        );
    }
}

#[test]
fn every_clients_servers_move_and_none_is_lost() {
    let project = Project::new();
    let entry = |name| project.entry(name, json!({}));
    project
        .server("My Notes", entry("notes"))
        .server("helped", json!({"url": "http://127.0.0.1:9/", "headersHelper": "x"}));
    let asks = json!({"command": "x", "env": {"A": "${input:a}"}});
    project.write(
        CURSOR,
        listing(
            json!({"a": entry("other"), "copy": entry("a"), "asks": asks, "off": {"command": "x", "disabled": true}}),
        ),
    );
    let local = json!({"projects": {project.root.to_str().unwrap(): {"mcpServers": {"local": entry("local")}}}});
    project.write("home/.claude.json", local.to_string());
    let codex = format!(
        "model = 'o3'\n[mcp_servers.c]\ncommand = {}\ndisabled_tools = ['x']\n[mcp_servers.c.env]\nN = '1'\n",
        json!(child_program())
    );
    project.write(CODEX, codex);

    let ran = project
        .run(&["init", "--adopt", "--yes"])
        .ok()
        .says("is `a-cursor` behind the gateway");
    ran.says("`asks` stays in")
        .says("`helped` stays in")
        .says("filter is not carried over");
    assert_eq!(servers(&project, &[]), ["My-Notes", "a", "a-cursor", "c", "local"]);
    assert_eq!(project.read_json(OWN_CONFIG)["mcpServers"]["off"]["disabled"], true);
    assert_eq!(names(&project.read_json(CURSOR)["mcpServers"]), ["asks", "metamcp"]);
    assert_eq!(
        names(&project.read_json(".mcp.json")["mcpServers"]),
        ["helped", "metamcp"]
    );
    assert!(!project.read("home/.claude.json").contains("\"local\"") && !project.read(CODEX).contains("mcp_servers.c"));
    assert_has(&project.read(CODEX), "model = 'o3'");
    let mut client = start(&project.read_json(CURSOR)["mcpServers"]["metamcp"], &[]);
    assert_eq!(whoami(&mut client, "c")["env"]["N"], "1");
    assert_eq!(whoami(&mut client, "a-cursor")["args"], json!([project.path("other")]));
    project
        .run(&["init", "--adopt", "--yes"])
        .ok()
        .says("nothing to change");
}

#[test]
fn a_project_adopts_none_of_the_users_servers() {
    let project = Project::empty();
    let mine = listing(json!({"mine": {"command": "x"}}));
    let ours = listing(json!({"ours": {"command": "y"}}));
    project.write(CURSOR, &mine).write(".cursor/mcp.json", ours);
    project
        .run(&["init", "--project", "--adopt", "--yes"])
        .ok()
        .says("reach `mine` directly");
    assert_eq!(
        (servers(&project, &[]), project.read(CURSOR)),
        (vec![json!("ours")], mine)
    );
}

#[test]
fn no_secret_is_shown_wherever_it_stands() {
    let project = Project::empty();
    let theirs = json!({
        "env": {"command": "npx", "env": {"API_TOKEN": "hunter2hunter2", "X": "hunter2", "type": "hunter2", "PIN": 7654321}},
        "args": {"command": "npx", "args": ["-phunter2", "hunter2", "postgres://u:hunter2@db/x", "${A:-hunter2}"]},
        "line": {"command": "env T=hunter2 npx", "description": "hunter2"},
        "url": {"url": "https://u:hunter2@example.com/s/hunter2/mcp?k=hunter2#hunter2", "headers": {"X": "hunter2"}},
        "oauth": {"url": "hunter2", "oauth": {"clientSecret": "hunter2"}},
        "bad": {"command": "x", "env": "hunter2"},
    });
    project.write(CURSOR, json!({"key": "hunter2", "mcpServers": theirs}).to_string());
    project.write(
        CODEX,
        "[mcp_servers.c] # hunter2\nurl = 'https://example.com'\nhttp_headers = { A = 'hunter2' }\n",
    );
    project.write(OWN_CONFIG, "{}");
    #[cfg(unix)]
    project.set_mode(OWN_CONFIG, 0o644);
    for more in [&[][..], &["--json"], &["--yes"]] {
        let ran = project.command(&["init", "--adopt"]).args(more).run().ok();
        ran.says("API_TOKEN")
            .says("as plain text")
            .never_says("hunter2")
            .never_says("7654321");
    }
    assert_eq!(project.read_json(OWN_CONFIG)["mcpServers"]["env"], theirs["env"]);
    #[cfg(unix)]
    assert_eq!(project.mode(OWN_CONFIG), 0o600);
}

#[test]
fn no_server_leaves_its_client_unless_the_config_has_it() {
    let theirs = listing(json!({"mine": {"command": "x"}}));
    for (file, text) in [
        (OWN_CONFIG, "{"),
        (OWN_CONFIG, r#"{"mcpServers": {"s": {}}}"#),
        (".metamcp", "a file in the way"),
    ] {
        let project = Project::empty();
        project
            .write(CURSOR, &theirs)
            .write(file, text)
            .run(&["init", "--adopt", "--yes"])
            .exits(2);
        assert_eq!(project.read(CURSOR), theirs);
    }
}
