//! The config, as people and their clients really write it.

use serde_json::{Value, json};

use super::{OWN_CONFIG, listing, servers, whoami};
use crate::support::{Client, METAMCP, Project, Ran, Run, child_program, column, refused};

fn load(entry: Value) -> Ran {
    Project::empty().server("s", entry).run(&["discover", "--json"])
}

#[test]
fn comments_trailing_commas_a_bom_crlf_and_other_roots_load_like_the_clean_form() {
    let command = json!(child_program());
    let clean = format!(r#"{{"mcpServers": {{"a": {{"command": {command}, "env": {{"URL": "http://x//y/*z*/"}}}}}}}}"#);
    let forms = [
        format!("\u{feff}{}", clean.replace(", ", ",\r\n")),
        format!(
            "// mine\n\n{}\n/* end */",
            clean.replace("}}}}", ",}, /* last */ },},}")
        ),
        clean.replace(r#""mcpServers""#, r#""inputs": [], "version": 2, "servers""#),
        clean.replace(
            r#""command""#,
            r#""gallery": true, "cwd": null, "type": "STDIO", "command""#,
        ),
    ];
    for form in [clean].iter().chain(&forms) {
        let project = Project::empty();
        let mut client = project.write(".mcp.json", form).serve(&[]);
        assert_eq!(whoami(&mut client, "a")["env"]["URL"], "http://x//y/*z*/", "{form}");
    }
}

#[test]
fn every_spelling_of_a_transport_and_an_address_is_read() {
    let url = "http://127.0.0.1:9/mcp";
    let transport = |entry| load(entry).ok().json()["servers"][0]["transport"].clone();
    for key in ["type", "transport", "transportType"] {
        for name in ["http", "HTTP", "streamable-http", "streamableHttp", "streamable_http"] {
            assert_eq!(transport(json!({key: name, "url": url})), "http");
        }
        assert_eq!(transport(json!({key: "SSE", "url": url})), "sse");
        assert_eq!(transport(json!({key: "Stdio", "command": "x"})), "stdio");
    }
    for key in ["url", "serverUrl", "httpUrl"] {
        assert_eq!(transport(json!({key: url})), "http");
    }
    assert_eq!(
        transport(json!({"command": {"path": "x", "args": ["y"], "env": null}})),
        "stdio"
    );
}

#[test]
fn a_faulty_entry_is_refused_with_its_cause() {
    let url = "http://127.0.0.1:9/";
    for (entry, cause) in [
        (json!("npx x"), "not an object"),
        (json!({}), "neither `command` nor `url`"),
        (json!({"command": ""}), "`command` is empty"),
        (json!({"command": "x", "url": url}), "both `command` and `url`"),
        (
            json!({"url": url, "httpUrl": "http://127.0.0.1:9/other"}),
            "two addresses",
        ),
        (json!({"type": "ws", "url": url}), "the transport `ws`"),
        (json!({"url": "ftp://x"}), "not an HTTP address"),
        (json!({"command": "x", "args": "a b"}), "args: invalid type"),
        (json!({"command": "x", "env": {"A": []}}), "env.A: expected a string"),
        (json!({"command": "x", "Env": {"A": "b"}}), "write `env`"),
        (json!({"command": "x", "timeout_ms": 5}), "write `timeoutMs`"),
        (json!({"command": "x", "timeout": -1}), "not above zero"),
        (json!({"command": "x", "lifecycle": "forever"}), "keep-alive"),
        (json!({"command": "x", "args": ["${A"]}), "never closed"),
        (json!({"command": "x", "args": ["${A:-${B}}"]}), "holds another"),
        (json!({"command": "x", "envFile": "gone.env"}), "gone.env"),
        (json!({"url": url, "headers": {"A": "b\r\nC: d"}}), "not a valid header"),
    ] {
        load(entry).exits(2).says(".mcp.json").says(cause);
    }
}

#[test]
fn a_faulty_file_is_refused_with_its_cause() {
    let utf16: Vec<u8> = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (file, cause) in [
        (
            &b"{\n\"mcpServers\": {\n\"a\": {\"command\": \"x\"} \"b\": {}}}"[..],
            "line 3",
        ),
        (
            br#"{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}"#,
            "`a` appears twice",
        ),
        (br#"{"mcpServers": {}, "servers": {}}"#, "both"),
        (br#"{"a": {"command": "x"}}"#, "no `mcpServers`"),
        (br#"{"mcpServers": []}"#, "not an object"),
        (b"[]", "no `mcpServers`"),
        (b"", "holds no JSON"),
        (&utf16, "UTF-8"),
    ] {
        Project::empty()
            .write(".mcp.json", file)
            .run(&["discover"])
            .exits(2)
            .says(".mcp.json")
            .says(cause);
    }
    for name in ["a/b", "a b", "..", "a..b", "-a", "", &"a".repeat(129)] {
        Project::empty()
            .server(name, json!({"command": "x"}))
            .run(&["discover"])
            .ok()
            .says("not a valid server name, so that server is");
    }
}

#[test]
fn authentication_and_filters_are_never_dropped_in_silence() {
    let with = |key: &str, value: Value| load(json!({"url": "http://127.0.0.1:9/", key: value}));
    with("headersHelper", json!("./token.sh"))
        .ok()
        .says("is unavailable")
        .says("headersHelper")
        .says("no credentials");
    with("authProviderType", json!("google_credentials"))
        .ok()
        .says("is unavailable")
        .says("no credentials");
    with("headers", json!({"Authorization": "Bearer ${input:pat}"}))
        .ok()
        .says("is unavailable")
        .says("${input:pat}");
    with("bearer_token_env_var", json!("PAT"))
        .exits(2)
        .says("Authorization: the variable PAT is not set");
    with("env_http_headers", json!({"X-Key": "KEY"}))
        .exits(2)
        .says("X-Key: the variable KEY is not set");
    with("oauth", json!({"clientSecret": "${SECRET}"}))
        .exits(2)
        .says("oauthClientSecret: the variable SECRET");
    with("apiKey", json!("hunter2"))
        .ok()
        .says("`apiKey` is not read")
        .never_says("hunter2");
    with("autoApprove", json!(["write"])).ok().says("permits nothing");
    for filter in ["excludeTools", "tools", "disabled_tools"] {
        with(filter, json!(["write"]))
            .ok()
            .says(&format!("`{filter}` filter is not carried over"));
    }
    with("tools", json!([])).ok().says("filter is not carried over");
    with("tools", json!(["*"])).ok().never_says("filter");
    with("excludeTools", json!([])).ok().never_says("filter");
}

#[test]
fn auto_approval_permits_nothing() {
    let project = Project::empty();
    project.child(
        "a",
        json!({"autoApprove": ["write"], "alwaysAllow": ["write"], "trust": true}),
    );
    refused(&project.serve(&[]).call("a", "write", json!({})), "denied");
}

#[test]
fn an_error_never_quotes_a_value() {
    for key in ["env", "args", "headers", "oauth", "http_headers", "timeout", "enabled"] {
        load(json!({"command": "x", key: "TOKEN=\"hunter2\""}))
            .exits(2)
            .says(key)
            .never_says("hunter2");
    }
    let project = Project::empty();
    project
        .write(".env", "TOKEN=hunter2 and more\n")
        .server("s", json!({"command": "x", "envFile": ".env"}));
    project
        .run(&["discover"])
        .exits(2)
        .says("setting 1 is malformed")
        .never_says("hunter2");
}

#[test]
fn a_small_timeout_is_seconds_and_a_large_one_milliseconds() {
    for (entry, note) in [
        (json!({"timeout": 0.25}), true),
        (json!({"timeout": 1000}), false),
        (json!({"tool_timeout_sec": 1}), false),
    ] {
        let project = Project::empty();
        let mut client = project.child("a", entry).serve(&[]);
        let patient = json!({"server": "a", "tool": "read", "timeoutMs": 120_000});
        crate::support::ok(&client.tool("mcp_call", patient));
        let result = client.call("a", "read", json!({"act": {"silent": true}}));
        crate::support::assert_has(
            refused(&result, "outcome_unknown"),
            if note { "250 ms" } else { "1000 ms" },
        );
        assert_eq!(client.log().contains("read as seconds"), note);
    }
}

#[test]
fn references_are_resolved_once_in_every_field() {
    let project = Project::empty();
    project
        .write("sub/keep", "")
        .write("vars.env", "\u{feff}# mine\r\nexport FROM_FILE='a b'\r\nBOTH=file\r\n");
    let entry = r#"{
        "command": "${PROGRAM}", "args": ["${workspaceFolder}${/}a", "${env:ONE}", "${NESTED}", "$ONE", 3.10, true],
        "cwd": "${GONE:-sub}", "envFile": "${workspaceFolder}/vars.env",
        "env": {"BOTH": "entry", "EMPTY": "${EMPTY:-fallback}", "MINE": "${userHome}", "BIG": 123456789012345678901234567890}
    }"#;
    project.write(".mcp.json", format!(r#"{{"mcpServers": {{"a": {entry}}}}}"#));
    let mut gateway = project.command(&[]);
    gateway
        .env("PROGRAM", child_program())
        .envs([("ONE", "1"), ("NESTED", "${ONE}"), ("EMPTY", "")]);
    let child = whoami(&mut Client::start(&mut gateway), "a");
    assert_eq!(
        child["args"],
        json!([project.path("a"), "1", "${ONE}", "$ONE", "3.10", "true"])
    );
    assert_eq!(child["cwd"], json!(project.path("sub")));
    let values = ["FROM_FILE", "BOTH", "EMPTY", "MINE", "BIG"].map(|name| &child["env"][name]);
    assert_eq!(
        json!(values),
        json!([
            "a b",
            "entry",
            "fallback",
            project.path("home"),
            "123456789012345678901234567890"
        ])
    );
}

#[test]
fn an_unresolved_reference_stops_start_up_and_names_the_server_and_the_variable() {
    let project = Project::new();
    project.server("off", json!({"command": "${GONE}", "disabled": true}));
    project.server("also-off", json!({"headersHelper": "x", "enabled": false}));
    assert_eq!(servers(&project, &[]), ["a"]);
    project.server("remote", json!({"url": "https://${TENANT}.invalid/mcp"}));
    project
        .run(&[])
        .exits(2)
        .says("server `remote`")
        .says("TENANT is not set");
}

#[test]
fn a_child_gets_only_the_minimal_environment() {
    let project = Project::empty();
    project.child("a", json!({"inheritEnv": ["ASKED", "NOT_SET"], "env": {"GIVEN": "1"}}));
    let mut gateway = project.command(&[]);
    let names = [
        "ASKED",
        "LANG",
        "LC_ALL",
        "TMPDIR",
        "AWS_SECRET_ACCESS_KEY",
        "METAMCP_HTTP_BEARER_TOKEN",
        "NODE_OPTIONS",
    ];
    let child = whoami(&mut Client::start(gateway.envs(names.map(|name| (name, "C")))), "a");
    let mut names: Vec<_> = child["env"]
        .as_object()
        .unwrap()
        .keys()
        .filter(|name| !name.starts_with("__CF"))
        .collect();
    names.sort();
    assert_eq!(names, ["ASKED", "GIVEN", "HOME", "LANG", "LC_ALL", "PATH", "TMPDIR"]);
}

#[test]
fn a_command_with_spaces_is_never_split() {
    let project = Project::empty();
    std::fs::copy(child_program(), project.path("my server")).unwrap();
    project
        .server("a", json!({"command": "./my server"}))
        .server("b", json!({"command": "sh -c true"}));
    let mut client = project.serve(&[]);
    assert_eq!(whoami(&mut client, "a")["args"], json!([]));
    crate::support::assert_has(
        refused(&client.call("b", "read", json!({})), "unavailable"),
        "never split",
    );
}

#[test]
fn toolsets_choose_the_servers_and_methods_that_exist() {
    let project = Project::new();
    project.child("b", json!({"toolsets": ["web", "all"]}));
    project.child("c", json!({"toolsets": ["db"], "env": {"KEY": "${NOT_SET}"}}));
    project.method("on.b", json!({"steps": [{"id": "s", "server": "b", "tool": "read"}]}));
    project.method("on.c", json!({"steps": [{"id": "s", "server": "c", "tool": "read"}]}));
    assert_eq!(servers(&project, &["--toolsets", "web, all"]), ["a", "b"]);
    let mut client = Client::start(project.command(&[]).env("METAMCP_TOOLSETS", "web"));
    assert_eq!(
        column(
            client.discover(json!({}))["structuredContent"]["methods"]
                .as_array()
                .unwrap(),
            "name"
        ),
        ["on.b"]
    );
    refused(&client.call("c", "read", json!({})), "unknown_server");
    refused(&client.run("on.c", json!({})), "unknown_method");
    project
        .run(&["--toolsets", "wbe"])
        .exits(2)
        .says("`wbe`")
        .says("all, db, web");
}

#[test]
fn an_entry_for_metamcp_itself_is_skipped() {
    let project = Project::new();
    project.server(
        "me",
        json!({"command": METAMCP, "args": ["--config", project.path(".mcp.json")]}),
    );
    project.server(
        "original",
        json!({"command": "npx", "args": ["-y", "@mentu/metamcp@1.0.0"]}),
    );
    project.server("other", json!({"command": "npx", "args": ["@mentu/metamcp-tools"]}));
    assert_eq!(servers(&project, &[]), ["a", "other"]);
    project
        .run(&["discover"])
        .says("`me` is metamcp itself")
        .says("`original` is metamcp itself");

    project.server(
        "wrapped",
        json!({"command": "sh", "args": ["-c", "exec \"$0\"", METAMCP]}),
    );
    project.run(&["refresh", "wrapped"]).exits(2).says("metamcp itself");
}

#[test]
fn the_config_is_found_and_children_run_beside_the_state_folder() {
    let project = Project::new();
    project.write(OWN_CONFIG, listing(json!({"b": project.entry("b", json!({}))})));
    assert_eq!(servers(&project, &[]), ["b"]);
    project
        .run(&["discover"])
        .says(".mcp.json is not loaded")
        .says("init --adopt");
    assert_eq!(servers(&project, &["--config", ".mcp.json"]), ["a"]);
    let mut elsewhere = project.command(&[]);
    let mut client = Client::start(
        elsewhere
            .env("METAMCP_CONFIG", project.path(OWN_CONFIG))
            .current_dir("/"),
    );
    assert_eq!(whoami(&mut client, "b")["cwd"], json!(project.root));
    assert_eq!(project.records("decision").len(), 1);

    Project::empty()
        .run(&["discover"])
        .ok()
        .says("no servers are configured");
    project
        .run(&["discover", "--config", "gone.json"])
        .exits(2)
        .says("gone.json");
    project
        .command(&["discover"])
        .env("METAMCP_CONFIG", "gone.json")
        .run()
        .exits(2)
        .says("gone.json");
}

#[test]
fn every_key_of_the_schema_is_read() {
    let schema = Project::empty().run(&["schema", "config"]).ok().json();
    let keys = schema["$defs"]["Entry"]["properties"].as_object().unwrap().keys();
    assert!(keys.len() > 15);
    for key in keys {
        // 2.0.0 ignored these, and other programs use them in their own ways.
        let only_warns = ["protocolVersion", "roots", "resources", "prompts", "elicitation"].contains(&key.as_str());
        load(json!({"url": "http://127.0.0.1:9/", key: [[]]}))
            .exits(if only_warns { 0 } else { 2 })
            .says(key);
    }
}
