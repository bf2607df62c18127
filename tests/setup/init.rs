//! `init`.

use serde_json::{Value, json};

use super::{CODEX, CURSOR, GEMINI, OWN_CONFIG, listing, read_jsonc, start, whoami};
use crate::support::{METAMCP, Project, Run, assert_has, ok};

const APPS: &str = if cfg!(target_os = "macos") {
    "home/Library/Application Support"
} else {
    "home/.config"
};

/// Previews, writes and repeats `init` on `original`, and makes a call through a gateway started from the result.
fn connects(flags: &[&str], file: &str, original: &str, entry_in: impl Fn(&Project) -> Value) -> Value {
    let project = Project::new();
    std::fs::create_dir(project.path(".metamcp")).unwrap();
    std::fs::rename(project.path(".mcp.json"), project.path(OWN_CONFIG)).unwrap();
    project.write(file, original);
    #[cfg(unix)]
    project.set_mode(file, 0o640);
    let init = [&["init"], flags].concat();
    let backup = format!("{file}.bak");

    project
        .run(&init)
        .ok()
        .says(METAMCP)
        .says("Nothing was written")
        .never_says("hunter2");
    assert_eq!(
        (project.read(file).as_str(), project.path(&backup).exists()),
        (original, false)
    );

    let yes = [&init[..], &["--yes"]].concat();
    project.run(&yes).ok().never_says("hunter2");
    let written = project.read(file);
    let mut left = written.chars();
    assert!(
        original.chars().all(|c| left.any(|kept| kept == c)),
        "something was lost:\n{written}"
    );
    assert_eq!(project.read(&backup), original);
    #[cfg(unix)]
    assert_eq!([project.mode(file), project.mode(&backup)], [0o640; 2]);

    project.run(&yes).ok().says("nothing to change");
    assert_eq!(
        (project.read(file), project.read(&backup).as_str()),
        (written, original)
    );

    let entry = entry_in(&project);
    assert_eq!(whoami(&mut start(&entry, &[]), "a")["cwd"], json!(project.root));
    assert_eq!(project.records("decision")[0]["decision"], "allow");
    entry
}

fn connects_json(flags: &[&str], file: &str, root: &str) -> Value {
    let original = format!(
        "// hunter2 is my password\n{{\n\t\"theme\": \"dark\", // why\n\t\"{root}\": {{\n\t\t/* mine */\n\t\t\"mine\": \
         {{\"command\": \"x\", \"env\": {{\"T\": \"hunter2\"}}}},\n\t}},\n\t\"big\": 1.500\n}}\n"
    );
    connects(flags, file, &original, |project| {
        read_jsonc(project, file)[root]["metamcp"].clone()
    })
}

fn codex_entry(project: &Project, file: &str) -> Value {
    let file: toml_edit::DocumentMut = project.read(file).parse().unwrap();
    let entry = &file["mcp_servers"]["metamcp"];
    let texts = |key| -> Value {
        entry
            .get(key)
            .and_then(|list| list.as_array())
            .into_iter()
            .flatten()
            .map(|item| item.as_str())
            .collect()
    };
    json!({"command": entry["command"].as_str(), "args": texts("args"), "env_vars": texts("env_vars")})
}

#[test]
fn claude_code() {
    assert_eq!(connects_json(&[], "home/.claude.json", "mcpServers")["type"], "stdio");
    connects_json(&["--client", "claude-code", "--project"], ".mcp.json", "mcpServers");
}

#[test]
fn claude_desktop() {
    let entry = connects_json(&[], &format!("{APPS}/Claude/claude_desktop_config.json"), "mcpServers");
    assert_has(entry["env"]["PATH"].as_str().unwrap(), "/bin");
}

#[test]
fn cursor() {
    connects_json(&["--client", "Cursor"], CURSOR, "mcpServers");
    assert_eq!(
        connects_json(&["--project"], ".cursor/mcp.json", "mcpServers")["env"],
        Value::Null
    );
}

#[test]
fn vs_code() {
    connects_json(&[], "home/.copilot/mcp-config.json", "mcpServers");
    connects_json(
        &["--client", "vscode"],
        &format!("{APPS}/Code/User/mcp.json"),
        "servers",
    );
    connects_json(&["--client", "vscode", "--project"], ".vscode/mcp.json", "servers");
}

#[test]
fn codex() {
    let tables = "# hunter2\nmodel = 'o3' # why\n\n[mcp_servers.mine]\ncommand = \"x\"\nenv = { T = \"hunter2\" }\n\n[tui]\nx = 1\n";
    for original in [
        tables,
        "model = 'o3'\n",
        "mcp_servers = { mine = { command = 'x' } }\n",
        "mcp_servers.mine.command = 'x'\n",
    ] {
        connects(&[], CODEX, original, |project| codex_entry(project, CODEX));
    }
    connects(&["--project"], ".codex/config.toml", tables, |project| {
        codex_entry(project, ".codex/config.toml")
    });
}

#[test]
fn gemini() {
    connects_json(&[], GEMINI, "mcpServers");
    connects_json(&["--project"], ".gemini/settings.json", "mcpServers");
}

#[test]
fn windsurf() {
    connects_json(&[], "home/.codeium/windsurf/mcp_config.json", "mcpServers");
    connects_json(
        &["--client", "windsurf"],
        "home/.config/devin/mcp_config.json",
        "mcpServers",
    );
}

#[test]
fn zed() {
    connects_json(&[], "home/.config/zed/settings.json", "context_servers");
    connects_json(&["--project"], ".zed/settings.json", "context_servers");
}

#[test]
fn only_a_named_client_gets_a_new_file() {
    let project = Project::empty();
    project
        .run(&["init", "--yes"])
        .ok()
        .says("No client was found")
        .says("--client");
    assert_eq!(project.root.read_dir().unwrap().count(), 0);

    let plan = project
        .run(&["init", "--client", "cursor", "--yes", "--json"])
        .ok()
        .json();
    assert_eq!(
        crate::support::column(plan["files"].as_array().unwrap(), "written"),
        [true, true]
    );
    assert_eq!(project.path("home").read_dir().unwrap().count(), 1);
    assert_eq!(project.read_json(OWN_CONFIG), json!({"mcpServers": {}}));
    let entry = &project.read_json(CURSOR)["mcpServers"]["metamcp"];
    assert_eq!(
        start(entry, &[]).discover(json!({}))["structuredContent"]["servers"],
        json!([])
    );

    project
        .run(&["init", "--client", "claude-desktop", "--project"])
        .exits(2)
        .says("no project file");
    project
        .run(&["init", "--config", "gone.json"])
        .exits(2)
        .says("gone.json");
}

#[test]
fn a_malformed_file_is_left_alone_and_the_others_are_written() {
    for broken in [
        r#"{"a": "hunter2" "b": 1}"#,
        r#"{"mcpServers": []}"#,
        "[]",
        r#"{"a": 1, "a": 2}"#,
        &"[".repeat(100_000),
    ] {
        let project = Project::new();
        project
            .write(CURSOR, broken)
            .write(CODEX, "key = hunter2\n")
            .write(GEMINI, "");
        project
            .run(&["init", "--yes"])
            .exits(2)
            .says(CURSOR)
            .says(CODEX)
            .says("2 files")
            .never_says("hunter2");
        assert_eq!([project.read(CURSOR), project.read(CODEX)], [broken, "key = hunter2\n"]);
        assert!(!project.path(&format!("{CURSOR}.bak")).exists());
        assert_eq!(project.read_json(GEMINI)["mcpServers"]["metamcp"]["command"], METAMCP);
    }
}

#[test]
fn line_ends_are_kept_and_no_bom_is_written() {
    let project = Project::new();
    project
        .write(CURSOR, "\u{feff}{\r\n  \"a\": 1\r\n}\r\n")
        .write(CODEX, "\u{feff}a = 1\r\n")
        .run(&["init", "--yes"])
        .ok();
    for written in [project.read(CURSOR), project.read(CODEX)] {
        assert!(written.contains(METAMCP) && !written.contains('\u{feff}'), "{written}");
        assert_eq!(
            written.matches('\n').count(),
            written.matches("\r\n").count(),
            "{written:?}"
        );
    }
}

#[cfg(unix)]
#[test]
fn a_link_stays_a_link_and_a_read_only_file_is_left_alone() {
    let project = Project::new();
    project
        .write("dotfiles/mcp.json", "{}")
        .write("home/.cursor/keep", "")
        .write(GEMINI, "{}");
    std::os::unix::fs::symlink(project.path("dotfiles/mcp.json"), project.path(CURSOR)).unwrap();
    project.set_mode(GEMINI, 0o444);
    project.run(&["init", "--yes"]).exits(2).says("read-only");
    assert!(project.path(CURSOR).is_symlink());
    assert_has(&project.read("dotfiles/mcp.json"), METAMCP);
    assert_eq!(project.read(GEMINI), "{}");
}

#[test]
fn the_gateways_flags_are_written_and_the_users_own_additions_are_kept() {
    let project = Project::new();
    let old = json!({"command": "npx", "args": ["-y", "@mentu/metamcp", "--config=/old.json", "--cooldown", "9"], "env": {"K": "hunter2"}});
    project.write(CURSOR, listing(json!({"metamcp": old})));
    let flags = [
        "--allow-writes",
        "init",
        "--yes",
        "--ledger",
        "l.jsonl",
        "--group",
        "x",
        "--group=-y",
    ];
    project
        .run(&flags)
        .ok()
        .says("stops using the config /old.json")
        .never_says("hunter2");
    project
        .run(&["init", "--yes"])
        .ok()
        .says("nothing to change")
        .says("`--allow-writes`");
    for flag in ["--policies", "--methods", "--toolsets"] {
        project.run(&["init", "--yes", flag, "nope"]).exits(2).says("nope");
    }
    let entry = &read_jsonc(&project, CURSOR)["mcpServers"]["metamcp"];
    let config = project.path(".mcp.json");
    let ledger = project.path("l.jsonl");
    let args = json!([
        "--config",
        config,
        "--cooldown",
        "9",
        "--ledger",
        ledger,
        "--allow-writes",
        "--group",
        "x",
        "--group=-y"
    ]);
    assert_eq!((&entry["args"], &entry["env"]["K"]), (&args, &json!("hunter2")));
    ok(&start(entry, &[]).call("a", "write", json!({})));

    let second = project.read(CURSOR);
    project.run(&["init", "--yes", "--group", "z"]).ok();
    assert_eq!(project.read(&format!("{CURSOR}.bak")), second);
    assert_has(&project.read(&format!("{CURSOR}.bak.1")), "@mentu/metamcp");
}

#[test]
fn an_entry_of_the_users_own_is_not_replaced() {
    let project = Project::new();
    let own = listing(json!({"metamcp": {"command": "op", "args": ["run", "--", "metamcp"]}}));
    project
        .write(CURSOR, &own)
        .run(&["init", "--yes"])
        .ok()
        .says("left alone");
    assert_eq!(project.read(CURSOR), own);
}

#[test]
fn codex_and_gemini_forward_by_name_the_variables_that_the_config_needs() {
    let project = Project::empty();
    project.child(
        "a",
        json!({"env": {"T": "${MY_TOKEN}", "R": "${REGION:-eu}${userHome}"}, "inheritEnv": ["PROFILE"]}),
    );
    project.write(CODEX, "").write(GEMINI, "{}");
    let init = || {
        project
            .command(&["init", "--yes"])
            .env("MY_TOKEN", "hunter2hunter2")
            .run()
            .ok()
            .never_says("hunter2")
    };
    init();
    assert_eq!(
        codex_entry(&project, CODEX)["env_vars"],
        json!(["MY_TOKEN", "PROFILE", "REGION"])
    );
    let env = json!({"MY_TOKEN": "${MY_TOKEN}", "PROFILE": "${PROFILE}", "REGION": "${REGION}"});
    assert_eq!(project.read_json(GEMINI)["mcpServers"]["metamcp"]["env"], env);

    project.child("b", json!({"env": {"T": "${LATER}"}}));
    init().says("does not start without `LATER`");
    assert_eq!(
        codex_entry(&project, CODEX)["env_vars"],
        json!(["MY_TOKEN", "PROFILE", "REGION", "LATER"])
    );
}

/// A project with a client, and this program at `place` in it, beside the files `marks`.
#[cfg(unix)]
fn installed_at(place: &str, marks: &[&str]) -> (Project, String) {
    let project = Project::new();
    project.write(CURSOR, "{}").write(place, "");
    marks.iter().for_each(|mark| _ = project.write(mark, ""));
    let program = project.path(place).to_str().unwrap().to_owned();
    // Another process makes the copy, since a file that a test has open for writing cannot be run.
    project.program("cp", &["-p", METAMCP, &program]).run().ok();
    (project, program)
}

#[cfg(unix)]
#[test]
fn a_program_in_a_package_runners_cache_is_copied_to_a_place_that_lasts() {
    for (place, marks) in [
        ("cache/_npx/1f/node_modules/metamcp/bin/metamcp", &[][..]),
        (
            "cache/archive-v0/1f/bin/metamcp",
            &["cache/CACHEDIR.TAG", "cache/archive-v0/1f/pyvenv.cfg"],
        ),
    ] {
        let (project, program) = installed_at(place, marks);
        let copy = "home/.local/share/metamcp/bin/metamcp";
        project.program(&program, &["init"]).run().ok().says(copy);
        assert!(!project.path(copy).exists());

        let lent = std::path::Path::new(&program).parent().unwrap().display();
        let mut init = project.program(&program, &["init", "--yes"]);
        init.env("PATH", format!("{lent}:/usr/bin")).run().ok();
        init.run().ok().says("nothing to change");
        project.write(copy, "an older version");
        init.run().ok().says("Restart the clients");
        std::fs::remove_dir_all(project.path("cache")).unwrap();
        let entry = &project.read_json(CURSOR)["mcpServers"]["metamcp"];
        assert_eq!(entry["command"], json!(project.path(copy)));
        assert_eq!(entry["env"]["PATH"], "/usr/bin");
        assert_eq!(whoami(&mut start(entry, &[]), "a")["cwd"], json!(project.root));
    }
}

#[cfg(unix)]
#[test]
fn an_installed_program_is_not_copied() {
    for (place, marks) in [
        ("lib/node_modules/metamcp/bin/metamcp", &[][..]),
        ("venv/bin/metamcp", &["venv/CACHEDIR.TAG", "venv/pyvenv.cfg"]),
    ] {
        let (project, program) = installed_at(place, marks);
        project.program(&program, &["init", "--yes"]).run().ok();
        assert_eq!(project.read_json(CURSOR)["mcpServers"]["metamcp"]["command"], program);
    }
}

#[cfg(unix)]
#[test]
fn no_client_is_changed_if_the_program_cannot_be_copied() {
    let (project, program) = installed_at("_npx/1f/node_modules/metamcp/bin/metamcp", &[]);
    project.write("home/.local/share/metamcp", "a file where a folder should be");
    let init = project.program(&program, &["init", "--yes"]).run();
    init.exits(2).says("cannot write").never_says("Restart the clients");
    assert_eq!(project.read(CURSOR), "{}");
}
