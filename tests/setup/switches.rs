//! Servers that a client has switched off outside their entries stay off.

use serde_json::{Value, json};

use super::{CODEX, GEMINI, listing, servers};
use crate::support::*;

const CLAUDE: &str = "home/.claude.json";

/// The servers `on` and `off`.
fn both(project: &Project) -> Value {
    json!({"on": project.entry("on", json!({})), "off": project.entry("off", json!({}))})
}

#[track_caller]
fn assert_stays_off(project: &Project) {
    assert_eq!(
        servers(project.write(".metamcp/mcp.json", listing(json!({}))), &["--import"]),
        ["on"]
    );
    project.run(&["init", "--adopt", "--yes"]).ok();
    assert_eq!(servers(project, &[]), ["on"]);
}

#[test]
fn claude_codes_switches() {
    for (file, switch) in [
        (CLAUDE, json!({"disabledMcpServers": ["off"]})),
        (".mcp.json", json!({"disabledMcpServers": ["off"]})),
        (".mcp.json", json!({"disabledMcpjsonServers": ["off"]})),
    ] {
        let project = Project::empty();
        let own = if file == CLAUDE { both(&project) } else { json!({}) };
        project.write(file, listing(both(&project)));
        project.write(
            CLAUDE,
            json!({"mcpServers": own, "projects": {project.root.to_str().unwrap(): switch}}).to_string(),
        );
        assert_stays_off(&project);
    }
    for (file, settings) in [
        (
            ".claude/settings.local.json",
            json!({"disabledMcpjsonServers": ["off"]}),
        ),
        (
            ".claude/settings.json",
            json!({"deniedMcpServers": [{"serverName": "off"}]}),
        ),
        (
            "home/.claude/settings.json",
            json!({"allowedMcpServers": [{"serverName": "on"}]}),
        ),
    ] {
        let project = Project::empty();
        assert_stays_off(
            project
                .write(".mcp.json", listing(both(&project)))
                .write(file, settings.to_string()),
        );
    }
}

#[test]
fn gemini_clis_switches() {
    for (file, settings) in [
        (".gemini/settings.json", json!({"mcp": {"excluded": ["off"]}})),
        (".gemini/settings.json", json!({"mcp": {"allowed": ["on"]}})),
        (
            "home/.gemini/mcp-server-enablement.json",
            json!({"off": {"enabled": false}}),
        ),
    ] {
        let project = Project::empty();
        assert_stays_off(
            project
                .write(GEMINI, listing(both(&project)))
                .write(file, settings.to_string()),
        );
    }
}

#[test]
fn a_codex_project_switches_off_a_server_of_the_user() {
    let project = Project::empty();
    let entry = |name| {
        format!(
            "[mcp_servers.{name}]\ncommand = {}\nargs = ['{name}']\n",
            json!(child_program())
        )
    };
    project
        .write(CODEX, entry("on") + &entry("off"))
        .write(".codex/config.toml", "[mcp_servers.off]\nenabled = false\n");
    assert_stays_off(&project);
}

#[cfg(target_os = "linux")]
#[test]
fn the_switches_in_an_editors_database() {
    for (editor, file, root, key, value) in [
        (
            "Cursor",
            super::CURSOR,
            "mcpServers",
            "cursor/disabledMcpServers",
            json!(["user-off"]),
        ),
        (
            "Code",
            ".vscode/mcp.json",
            "servers",
            "mcp.enablement",
            json!([["mcp.config.ws0.off", false]]),
        ),
    ] {
        let project = Project::empty();
        let storage = format!("home/.config/{editor}/User/workspaceStorage/1a2b");
        let folder = url::Url::from_file_path(&project.root).unwrap().to_string();
        project.write(
            &format!("{storage}/workspace.json"),
            json!({"folder": folder}).to_string(),
        );
        let database = rusqlite::Connection::open(project.path(&format!("{storage}/state.vscdb"))).unwrap();
        database
            .execute("CREATE TABLE ItemTable (key TEXT UNIQUE, value BLOB)", [])
            .unwrap();
        database
            .execute("INSERT INTO ItemTable VALUES (?, ?)", [key, &value.to_string()])
            .unwrap();
        assert_stays_off(project.write(file, json!({root: both(&project)}).to_string()));
    }
}

#[test]
fn switches_that_cannot_be_read_keep_all_of_that_clients_servers_where_they_are() {
    let project = Project::empty();
    project
        .write(GEMINI, listing(both(&project)))
        .write("home/.gemini/mcp-server-enablement.json", "{ broken");
    project
        .run(&["init", "--adopt", "--yes"])
        .ok()
        .says("any may be switched off")
        .says("mcp-server-enablement.json");
    assert!(servers(&project, &["--import"]).is_empty());
}
