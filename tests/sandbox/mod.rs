//! All of the sandbox that can be seen with no bubblewrap. The interop suite has the rest.

use serde_json::{Value, json};

use crate::support::chain::digest;
use crate::support::*;

const NEEDS_SANDBOX: &str =
    "permit (principal, action, resource) when { context has sandbox && !context.sandbox.network };";

/// It runs with nothing on PATH, and so with no bubblewrap.
fn run(project: &Project, args: &[&str]) -> Ran {
    project.command(args).env("PATH", project.path("none")).run()
}

fn sandboxed(rules: Value) -> Value {
    json!({"sandboxEnabled": true, "sandbox": rules})
}

#[test]
fn a_server_that_cannot_be_confined_is_unavailable_and_never_starts() {
    let project = Project::new();
    project.child("b", json!({"sandboxEnabled": true}));
    let remedy = if cfg!(target_os = "linux") {
        "install the package `bubblewrap`"
    } else {
        "needs Linux"
    };
    // More calls than would open the circuit breaker.
    let mut client = Client::start(project.command(&[]).env("PATH", project.path("none")));
    for _ in 0..8 {
        assert_has(refused(&client.call("b", "read", json!({})), "unavailable"), remedy);
    }
    ok(&client.call("a", "read", json!({})));
    let found = client.discover(json!({}));
    assert_eq!(ok(&found)["servers"][1]["state"], "unavailable");
    assert_has(text(&found), remedy);
    client.close();

    project.policy("p.cedar", "permit (principal, action, resource);");
    for command in [&["refresh", "b"][..], &["pin", "b"], &["doctor"]] {
        let ran = run(&project, command).says(remedy);
        assert_ne!(ran.status, 0, "{command:?}");
    }
    assert!(project.starts("b").is_empty());
    assert_eq!(project.verified()["ok"], true);

    run(&project, &["add", "time"]).ok().says("sandbox  none").says(remedy);
    assert!(
        !project.read_json(".mcp.json")["mcpServers"]["time"]
            .to_string()
            .contains("sandbox")
    );
}

#[test]
fn a_faulty_profile_stops_start_up_and_names_the_fault() {
    let files = |key: &str, path: &str| sandboxed(json!({"filesystem": {key: [path]}}));
    let domain = |domain: &str| sandboxed(json!({"network": {"allowedDomains": [domain]}}));
    for (entry, message) in [
        (files("denyread", ".env"), "denyread"),
        (files("denyRead", "**/.env"), "with no pattern"),
        (files("allowRead", ""), "not the path of one file"),
        (files("allowRead", "~ana/notes"), "no ~name"),
        (files("allowWrite", "${UNSET}/a"), "UNSET is not set"),
        (domain("https://a.test/docs"), "no scheme or path"),
        (domain("a.*.test"), "is not a domain"),
        (
            sandboxed(json!({"filesystem": {"allowRead": vec!["a"; 1001]}})),
            "limit of 1000",
        ),
        (
            sandboxed(json!({"network": {"allowedDomains": "a.test"}})),
            "allowedDomains",
        ),
        (json!({"sandbox": true}), "sandboxEnabled"),
        (json!({"sandboxEnabled": "yes"}), "sandboxEnabled"),
        (json!({"sandbox_enabled": true}), "write `sandboxEnabled`"),
        (json!({"sandboxEnable": true}), "`sandboxEnabled`"),
    ] {
        let project = Project::empty();
        project.child("a", entry);
        run(&project, &["call", "a", "read"]).exits(2).says(message);
        assert!(project.starts("a").is_empty());
    }
}

#[test]
fn keys_that_confine_nothing_get_a_warning() {
    let project = Project::empty();
    project
        .child("a", json!({"sandbox": {}}))
        .child("b", json!({"sandbox": {}, "sandboxEnabled": false}))
        .server("c", json!({"url": "http://127.0.0.1:1/mcp", "sandboxEnabled": true}));
    run(&project, &["call", "a", "read"])
        .ok()
        .says("`a`: it runs unconfined")
        .says("`c`: a remote server cannot be put in a sandbox")
        .never_says("`b`");
}

#[test]
fn the_digest_is_that_of_the_resolved_profile_with_the_files_own_denials() {
    let project = Project::empty();
    let rules = json!({"filesystem": {"allowRead": ["~/a", "./b/"]}, "network": {"allowedDomains": ["A.test.:443"]}});
    let shared = json!({"filesystem": {"denyRead": ["${workspaceFolder}/c"], "allowWrite": ["/"]}});
    let vs_code = json!({"servers": {"a": project.entry("a", sandboxed(rules))}, "sandbox": shared});
    project
        .write(".vscode/mcp.json", format!("\u{feff}// Ours.\r\n{vs_code}"))
        .policy("p.cedar", NEEDS_SANDBOX);
    run(&project, &["call", "a", "read", "--import"]).exits(1);
    run(&project, &["init", "--adopt", "--project", "--yes"]).ok();
    run(&project, &["call", "a", "read"]).exits(1);

    let expected = digest(&json!({
        "filesystem": {
            "allowRead": [project.path("home/a"), project.path("b")], "allowWrite": [],
            "denyRead": [project.path("c")], "denyWrite": [],
        },
        "network": {"allowedDomains": ["a.test:443"], "deniedDomains": []},
    }));
    let decisions = project.records("decision");
    assert_eq!(column(&decisions, "sandboxDigest"), [&*expected; 2]);
    assert_eq!(
        decisions[0]["request"]["context"]["sandbox"],
        json!({"network": true, "writes": false})
    );
    run(&project, &["log", "--format", "csv"])
        .ok()
        .says(&format!(",\"{expected}\""));
    run(&project, &["export-evidence", "--out", "b.json"]).ok();
    assert_eq!(project.read_json("b.json")["manifest"]["schema"], "metamcp.evidence.v2");
}

#[test]
fn the_configs_own_denials_hold_for_an_imported_server() {
    let project = Project::empty();
    let entry = project.entry("a", sandboxed(json!({})));
    let shared = json!({"filesystem": {"denyRead": ["/c"]}, "network": {"allowedDomains": ["a.test"]}});
    let config = |servers: Value| json!({"mcpServers": servers, "sandbox": shared}).to_string();
    project
        .write(".metamcp/mcp.json", config(json!({})))
        .write("home/.cursor/mcp.json", json!({"mcpServers": {"a": entry}}).to_string())
        .policy("p.cedar", "");
    run(&project, &["call", "a", "read", "--import"])
        .exits(1)
        .says("what it allows is ignored");
    project.write(".metamcp/mcp.json", config(json!({"a": entry})));
    run(&project, &["call", "a", "read"]).exits(1);
    let digests = column(&project.records("decision"), "sandboxDigest");
    assert!(digests[0].is_string() && digests[0] == digests[1], "{digests:?}");
}

#[test]
fn policy_can_demand_a_sandbox_and_the_reviewers_commands_know_of_it() {
    let project = Project::new();
    project
        .child("b", sandboxed(json!({})))
        .policy("p.cedar", NEEDS_SANDBOX);
    run(&project, &["call", "a", "read"])
        .exits(1)
        .says("needs a sandbox in the config");
    assert!(project.starts("a").is_empty());
    let found = run(&project, &["discover", "--json"]).ok().json();
    assert_eq!(column(found["servers"].as_array().unwrap(), "name"), ["b"]);
    run(&project, &["policy", "explain", "a", "read"]).exits(1);
    run(&project, &["policy", "explain", "b", "read"])
        .ok()
        .says("with no network and no writes");
    run(&project, &["policy", "check", "--strict"]).ok();
    run(&project, &["policy", "schema"]).ok().says("sandbox?");

    project.policy(
        "p.cedar",
        "forbid (principal, action, resource) when { context has sandbox.networks };",
    );
    run(&project, &["policy", "check"])
        .exits(1)
        .says("a sandbox has no `networks`");
}

#[test]
fn doctor_names_each_unconfined_server_and_the_argument_that_leads_to_the_gateways_files() {
    let project = Project::empty();
    let with_args = |args: Value| json!({"command": child_program(), "args": args});
    project
        .write("docs/a.md", "")
        .server("dot", with_args(json!(["."])))
        .server(
            "flag",
            with_args(json!([format!("--root={}/docs/..", project.root.display())])),
        )
        .server("narrow", with_args(json!(["docs"])))
        .server("remote", json!({"url": "http://127.0.0.1:1/mcp"}));
    let found = run(&project, &["doctor", "--json"]).ok().json();
    let findings = found["findings"].as_array().unwrap().iter();
    let given = |name| {
        let root = project.root.display();
        format!("`{name}` is unconfined and is given {root}, so its tools can reach the gateway's files")
    };
    assert_eq!(
        column(findings.filter(|finding| finding["check"] == "sandbox"), "message"),
        [
            given("dot"),
            given("flag"),
            "unconfined, so their code can read and change the gateway's files: `narrow`".to_owned()
        ]
    );
}
