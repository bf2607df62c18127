//! Where each client really keeps its servers, and what its entry for the gateway needs.

use serde_json::json;

use super::{CODEX, CURSOR, listing, read_jsonc, servers};
use crate::support::*;

const CLAUDE: &str = "home/.claude.json";

#[test]
fn claude_codes_servers_are_found_by_the_git_root() {
    let project = Project::empty();
    let local = json!({project.root.to_str().unwrap(): {"mcpServers": {"local": project.entry("local", json!({}))}}});
    project
        .write(CLAUDE, json!({"projects": local}).to_string())
        .write(".git/HEAD", "")
        .write("sub/folder/x", "");
    let found = project
        .command(&["discover", "--import", "--json"])
        .current_dir(project.path("sub/folder"))
        .run()
        .ok();
    assert_eq!(column(found.json()["servers"].as_array().unwrap(), "name"), ["local"]);
}

#[test]
fn gemini_cli_home_moves_its_file() {
    let project = Project::new();
    let file = "elsewhere/.gemini/settings.json";
    project.write(file, listing(json!({"b": project.entry("b", json!({}))})));
    project
        .command(&["init", "--adopt", "--yes"])
        .env("GEMINI_CLI_HOME", project.path("elsewhere"))
        .run()
        .ok();
    assert_eq!(servers(&project, &[]), ["a", "b"]);
    assert!(project.read_json(file)["mcpServers"]["metamcp"].is_object());
}

#[test]
fn the_entry_of_the_typescript_metamcp_is_replaced_and_never_adopted() {
    let project = Project::new();
    let old = json!({"command": "node", "args": ["/usr/lib/node_modules/@mentu/metamcp/dist/index.js"]});
    project
        .write(CURSOR, listing(json!({"meta": old})))
        .run(&["init", "--adopt", "--yes"])
        .ok();
    assert_eq!(servers(&project, &[]), ["a"]);
    let list = &read_jsonc(&project, CURSOR)["mcpServers"];
    assert_eq!(
        (list.as_object().unwrap().len(), &list["meta"]["command"]),
        (1, &json!(METAMCP))
    );
    assert!(!list.to_string().contains("@mentu"));
}

#[test]
fn claude_code_is_known_by_its_name_and_told_to_always_load_the_three_tools() {
    let project = Project::new();
    project.run(&["init", "--client", "Claude Code", "--yes"]).ok();
    assert_eq!(project.read_json(CLAUDE)["mcpServers"]["metamcp"]["alwaysLoad"], true);
}

#[test]
fn codex_forwards_the_gateways_variables_and_waits_as_long_as_an_adopted_server_may_take() {
    let project = Project::empty();
    project.write(
        CODEX,
        format!(
            "[mcp_servers.slow]\ncommand = {}\ntool_timeout_sec = 300\n",
            json!(child_program())
        ),
    );
    project
        .command(&["init", "--adopt", "--yes"])
        .env("METAMCP_VOYAGE_URL", "http://127.0.0.1:9/v1")
        .run()
        .ok();
    let written: toml_edit::DocumentMut = project.read(CODEX).parse().unwrap();
    let entry = &written["mcp_servers"]["metamcp"];
    assert_eq!(entry["tool_timeout_sec"].as_integer(), Some(300));
    assert_has(&entry["env_vars"].to_string(), "METAMCP_VOYAGE_URL");
}

#[test]
fn init_and_add_write_a_gitignore_and_never_replace_one() {
    const FILE: &str = ".metamcp/.gitignore";
    for command in [&["init", "--client", "cursor", "--yes"][..], &["add", "memory"]] {
        let project = Project::new();
        project.run(&["init", "--client", "cursor"]).ok();
        assert!(!project.path(FILE).exists());
        project.run(command).ok();
        assert!(project.read(FILE).contains("\n/ledger*\n/cache/\n"));

        let project = Project::new();
        project.write(FILE, "mine").run(command).ok();
        assert_eq!(project.read(FILE), "mine");
    }
}
