//! `add`, and its gallery.

use serde_json::{Value, json};

use super::{OWN_CONFIG, read_jsonc, servers, start};
use crate::support::{Project, Run, assert_has, column};

fn gallery(flags: &[&str]) -> Vec<Value> {
    Project::empty()
        .run(&[&["add", "--list", "--json"], flags].concat())
        .ok()
        .json()["servers"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn every_offer_is_pinned_or_hosted_and_loads_with_the_variables_that_it_names() {
    let project = Project::empty();
    let offers = gallery(&[]);
    assert!(offers.len() >= 30);
    let pinned = regex::Regex::new(r"^(npx -y (@[a-z]+/)?[a-z-]+@|uvx [a-z-]+==)\d+\.\d+\.\d+( |$)").unwrap();
    for offer in &offers {
        let name = offer["name"].as_str().unwrap();
        let entry = &offer["entry"];
        let ran = project.run(&["add", name]).ok();
        let shown = ran
            .stdout
            .lines()
            .nth(1)
            .unwrap()
            .trim()
            .split_once(' ')
            .unwrap()
            .1
            .trim();
        if offer["hosted"].as_bool().unwrap() {
            assert!(
                shown.starts_with("https://") && shown == entry["url"] && entry["command"].is_null(),
                "{name}"
            )
        } else {
            assert!(pinned.is_match(shown), "{shown}")
        }
        assert!(offer["source"].as_str().unwrap().starts_with("https://"));
        for variable in offer["variables"].as_object().unwrap().keys() {
            assert_has(&entry.to_string(), &format!("${{{variable}}}"));
            assert_has(&ran.stdout, &format!("set      {variable}"));
        }
    }
    let variables = offers
        .iter()
        .flat_map(|offer| offer["variables"].as_object().unwrap().keys());
    let ran = project
        .command(&["discover", "--json"])
        .envs(variables.map(|name| (name, "x")))
        .run()
        .ok();
    assert_eq!(
        (ran.json()["servers"].as_array().unwrap().len(), ran.stderr.as_str()),
        (offers.len(), "")
    );
}

#[test]
fn the_list_marks_hosted_servers_and_has_categories() {
    let project = Project::empty();
    let list = project.run(&["add", "--list"]).ok().stdout;
    let kind = |name| {
        list.lines()
            .map(str::split_whitespace)
            .find_map(|mut words| (words.next() == Some(name)).then(|| words.next())?)
    };
    assert_eq!([kind("sentry"), kind("playwright")], [Some("hosted"), Some("local")]);
    assert_eq!(
        column(&gallery(&["--category", "Browser"]), "name"),
        ["chrome-devtools", "playwright"]
    );
    project
        .run(&["add", "--list", "--category", "games"])
        .exits(2)
        .says("browser, cloud");
}

#[test]
fn from_nothing_to_a_gateway_that_no_client_can_go_round() {
    let project = Project::empty();
    project.write("home/.claude.json", "{}");
    project
        .run(&["add", "playwright", "sentry"])
        .ok()
        .says("npx -y @playwright/mcp@")
        .says("metamcp login sentry");
    assert!(!project.path(".mcp.json").exists());
    assert_eq!(project.read_json(OWN_CONFIG)["mcpServers"]["sentry"]["oauth"], true);
    project.run(&["init", "--yes"]).ok().never_says("directly");
    project
        .run(&["doctor"])
        .never_says("directly")
        .says("starts the gateway");

    // No server has been listed, and the model is still led to the right one.
    let mut client = start(&project.read_json("home/.claude.json")["mcpServers"]["metamcp"], &[]);
    let found = crate::support::ok(&client.discover(json!({"query": "take a screenshot of a web page"}))).clone();
    assert_eq!(found["servers"][0]["name"], "playwright");
    assert_has(&found.to_string(), "refresh");
}

#[test]
fn an_existing_config_keeps_its_comments_and_its_entries() {
    let project = Project::empty();
    project.write(
        ".mcp.json",
        "{\n  // mine\n  \"servers\": {\"git\": {\"command\": \"my-git\"}}\n}\n",
    );
    project.run(&["add", "Time"]).ok();
    let written = project.read(".mcp.json");
    assert_has(&written, "// mine");
    assert_eq!(read_jsonc(&project, ".mcp.json")["servers"]["time"]["command"], "uvx");

    assert_eq!(
        project.run(&["add", "time", "--json"]).ok().json()["servers"][0]["added"],
        false
    );
    project
        .run(&["add", "fetch", "git"])
        .exits(2)
        .says("already has another `git`");
    project
        .run(&["add", "fetch", "playwrite"])
        .exits(2)
        .says("Did you mean `playwright`?");
    assert_eq!(project.read(".mcp.json"), written);
    project.write(".mcp.json", "{,}").run(&["add", "time"]).exits(2);
    assert_eq!(project.read(".mcp.json"), "{,}");
}

#[test]
fn a_server_that_a_client_would_reach_directly_is_pointed_out() {
    let project = Project::empty();
    project.write(".mcp.json", r#"{"mcpServers": {"git": {"command": "my-git"}}}"#);
    project
        .run(&["add", "time"])
        .ok()
        .says("reach `git`, `time` directly")
        .says("init --adopt");
}

#[test]
fn a_named_config_is_created_and_a_launcher_keeps_the_proxy() {
    let project = Project::empty();
    let mut add = project.command(&["add", "kubernetes", "--config", "new/servers.json"]);
    add.env("HTTPS_PROXY", "http://127.0.0.1:9")
        .run()
        .ok()
        .says("metamcp init --config");
    assert_eq!(servers(&project, &["--config", "new/servers.json"]), ["kubernetes"]);
    let entry = &project.read_json("new/servers.json")["mcpServers"]["kubernetes"];
    assert_eq!(entry["inheritEnv"], json!(["KUBECONFIG", "HTTPS_PROXY"]));
}

#[test]
fn the_browsers_are_kept_alive_and_mongodb_may_ask_for_its_confirmations() {
    let project = Project::empty();
    project
        .run(&["add", "playwright", "chrome-devtools", "mongodb"])
        .ok()
        .says("It asks the user before a drop");
    let servers = &project.read_json(".metamcp/mcp.json")["mcpServers"];
    assert_eq!(servers["mongodb"]["elicitation"], true);
    assert_eq!(
        [
            &servers["playwright"]["lifecycle"],
            &servers["chrome-devtools"]["lifecycle"]
        ],
        ["keep-alive"; 2]
    );
}
