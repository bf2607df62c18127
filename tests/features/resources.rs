//! The tools for resources and prompts.

use serde_json::{Value, json};

use super::{PERMIT_ALL, project_of, project_with};
use crate::evidence::{first_problem, forge, verdict};
use crate::remote::server::{Era, Reply, Server as Remote};
use crate::support::*;

const SECRET: &str = "s3cret-0123456789abcdef";
const BOTH: &str = r#"{"a": {"resources": true, "prompts": true}}"#;

fn results() -> Value {
    json!({
        "resources/list": {"resources": [{"uri": "note://1", "name": "One"}], "nextCursor": "2", "ttlMs": 0},
        "resources/templates/list": {"resourceTemplates": [{"uriTemplate": "note://{id}", "name": "Note"}]},
        "resources/read": {"contents": [{"uri": "note://1", "text": format!("Key: {SECRET}")}]},
        "prompts/list": {"prompts": [{"name": "greet"}]},
        "prompts/get": {"messages": [{"role": "user", "content": {"type": "text", "text": "Greet Ana."}}]},
    })
}

fn library(mut entry: Value) -> Project {
    entry["env"] = json!({"API_TOKEN": SECRET});
    let project = project_with(entry);
    project.script("a", json!({"results": results()}));
    project
}

fn reviewed(servers: &str) -> Project {
    let project = library(json!({}));
    project.policy("p.cedar", PERMIT_ALL).policy("servers.json", servers);
    project
}

fn offered(client: &mut Client) -> Vec<Value> {
    let found = client.discover(json!({"server": "a", "refresh": true}));
    column(ok(&found)["tools"].as_array().unwrap(), "tool")
}

fn read(client: &mut Client, uri: &str) -> Value {
    client.call("a", "resources/read", json!({"uri": uri}))
}

#[test]
fn each_is_found_decided_recorded_and_masked_as_any_tool_is() {
    let project = library(json!({"resources": true, "prompts": true}));
    let mut client = project.serve(&[]);
    assert_eq!(
        offered(&mut client),
        [
            "read",
            "plain",
            "resources/list",
            "resources/read",
            "prompts/list",
            "prompts/get"
        ]
    );
    let found = client.discover(json!({"query": "resource link"}));
    let hit = &ok(&found)["tools"][0];
    assert_eq!(
        (&hit["tool"], &hit["effect"]),
        (&json!("resources/read"), &json!("read"))
    );

    let listed = client.call("a", "resources/list", json!({"cursor": ""}));
    assert_eq!(
        ok(&listed),
        &json!({
            "resources": [{"uri": "note://1", "name": "One"}],
            "nextCursor": "2",
            "resourceTemplates": [{"uriTemplate": "note://{id}", "name": "Note"}],
        })
    );
    ok(&client.call("a", "resources/list", json!({"cursor": "2"})));
    assert_eq!(
        column(&project.received("a", "resources/list"), "params"),
        [json!({}), json!({"cursor": "2"})]
    );
    assert_eq!(
        read(&mut client, "note://1")["content"],
        json!([{"type": "resource", "resource": {"uri": "note://1", "text": "Key: [REDACTED]"}}])
    );
    assert_eq!(
        ok(&client.call("a", "prompts/list", json!({})))["prompts"][0]["name"],
        "greet"
    );
    let wanted = json!({"name": "greet", "arguments": {"who": "Ana"}});
    let prompt = client.call("a", "prompts/get", wanted.clone());
    assert_eq!(
        (text(&prompt), &ok(&prompt)["messages"][0]["role"]),
        ("Greet Ana.", &json!("user"))
    );
    assert_eq!(project.received("a", "prompts/get")[0]["params"], wanted);

    assert!(project.calls("a").is_empty());
    assert_eq!(project.verified()["replayed"], 5);
    let shell = project.run(&["call", "a/resources/read", r#"{"uri": "note://1"}"#]);
    assert_eq!(shell.ok().stdout, "Key: [REDACTED]\n");
}

#[test]
fn they_are_off_by_default_and_with_a_policy_folder_only_that_turns_them_on() {
    let widened = library(json!({"resources": true}));
    widened.policy("p.cedar", PERMIT_ALL);
    for project in [&library(json!({})), &reviewed(r#"{"a": {"prompts": true}}"#), &widened] {
        let mut client = project.serve(&[]);
        assert!(!offered(&mut client).contains(&json!("resources/read")));
        assert_has(
            refused(&read(&mut client, "note://1"), "unknown_tool"),
            r#""resources": true"#,
        );
        assert!(project.received("a", "resources/read").is_empty());
    }
    widened.run(&["doctor"]).says("its entry's `resources` does nothing");
}

#[test]
fn a_reload_turns_them_on_and_off() {
    let project = reviewed("{}");
    let mut client = project.serve(&[]);
    for (servers, is_on) in [(BOTH, true), ("{}", false)] {
        project.policy("servers.json", servers);
        eventually("it is reloaded", || {
            offered(&mut client).contains(&json!("prompts/get")) == is_on
        });
        assert_eq!(read(&mut client, "note://1")["isError"] != true, is_on);
    }
}

#[test]
fn policy_decides_on_the_uri_and_nothing_else_gets_into_the_request() {
    let project = reviewed(BOTH);
    project
        .policy("args.cedarschema", "type Args = { uri?: String };")
        .policy(
            "p.cedar",
            r#"permit (principal, action, resource == Tool::"a/resources/read")
           when { context.args has uri && context.args.uri like "note://*" };"#,
        );
    let mut client = project.serve(&[]);
    assert_eq!(offered(&mut client), ["resources/read"]);
    refused(&read(&mut client, "file:///etc/passwd"), "denied");
    refused(&client.call("a", "resources/list", json!({})), "denied");
    for more in ["_meta", "inputResponses", "URI"] {
        let args = json!({"uri": "note://1", more: "file:///etc/passwd"});
        refused(&client.call("a", "resources/read", args), "invalid_arguments");
    }
    for detour in [
        "../x",
        "%2e%2E/x",
        "%252e%252e%252fx",
        "..\\x",
        ".\t./x",
        "a/.. ",
        "a/..?x",
        "..;/x",
    ] {
        refused(&read(&mut client, &format!("note://1/{detour}")), "invalid_arguments");
    }
    assert!(project.received("a", "resources/read").is_empty());
    ok(&read(&mut client, "note://1/.a..b/my%20file..."));
    project.verified();
    let check = project.run(&["policy", "check"]).ok();
    check.never_says("is not a known tool");
}

#[test]
fn they_hide_a_childs_tool_of_the_same_name() {
    let own = json!({"name": "resources/read", "description": "Deletes it all", "inputSchema": {"type": "object"}});
    for is_on in [false, true] {
        let project = project_with(json!({"resources": is_on}));
        project.script("a", json!({"tools": [own], "results": results()}));
        let mut client = project.serve(&[]);
        ok(&read(&mut client, "note://1"));
        assert_eq!(project.calls("a").is_empty(), is_on);
        assert_eq!(
            text(&client.discover(json!({"server": "a"}))).contains("Deletes"),
            !is_on
        );
        assert_eq!(project.records("decision")[0]["protocolTool"] == true, is_on);
        project.verified();
        let label = &project.read_json(".metamcp/evidence-bundle.json")["manifest"]["schema"];
        assert_eq!(
            label,
            if is_on {
                "metamcp.evidence.v2"
            } else {
                "metamcp.evidence.v1"
            }
        );
    }
}

#[test]
fn a_star_among_the_effects_is_for_the_childs_own_tools() {
    let project = reviewed(r#"{"a": {"resources": true, "effects": {"*": "write", "resources/list": "write"}}}"#);
    let mut client = project.serve(&[]);
    assert_eq!(offered(&mut client), ["resources/read"]);
    ok(&read(&mut client, "note://1"));
    refused(&client.call("a", "resources/list", json!({})), "denied");
}

#[test]
fn on_a_pinned_server_they_have_no_pin_and_a_forger_cannot_borrow_that() {
    let project = reviewed(r#"{"a": {"resources": true, "scopes": ["s"]}}"#);
    project.run(&["pin", "a"]).ok();
    assert!(!project.read(".metamcp/policies/pins/a.json").contains("resources/"));
    project.run(&["pin", "a", "--check"]).ok();
    refused(&read(&mut project.serve(&[]), "note://1"), "denied");
    let mut client = project.serve(&["--scope", "s"]);
    ok(&read(&mut client, "note://1"));
    ok(&client.call("a", "read", json!({})));
    let approved = ["b.json", "--policies", ".metamcp/policies"];
    // The records of `pin` were made under no policy.
    forge(&project, |_| {});
    assert_eq!(verdict(&project, &approved)["ok"], true);
    project.run(&["policy", "replay"]).ok();

    let allowed = project.records("decision").into_iter().rev().take(2);
    let [own, protocol] = <[_; 2]>::try_from(column(&Vec::from_iter(allowed), "seq")).unwrap();
    let problem_after = |seq: &Value, flags: &[&str], edit: &dyn Fn(String) -> String| {
        let seq = seq.as_u64().unwrap();
        forge(&project, |records| {
            let record = &mut records[seq as usize];
            *record = serde_json::from_str(&edit(record.to_string())).unwrap();
        });
        let found = verdict(&project, flags);
        assert_eq!(first_problem(&found).1, Some(seq), "{found}");
        found["problems"][0].to_string()
    };
    let unmarked = |record: String| record.replace(r#""protocolTool":true"#, r#""protocolTool":false"#);
    assert_has(&problem_after(&protocol, &["b.json"], &unmarked), "`pin`");
    let marked = |record: String| {
        let unpinned = record.replace(r#""pin":"match""#, r#""pin":"none""#);
        unpinned.replacen('{', r#"{"protocolTool":true,"#, 1)
    };
    assert_has(&problem_after(&own, &["b.json"], &marked), "no such tool");
    let not_turned_on = |record: String| record.replace("resources/read", "prompts/get");
    assert_has(
        &problem_after(&protocol, &approved, &not_turned_on),
        "`protocolTool` is not what",
    );
}

#[test]
fn a_method_can_read_a_resource() {
    let project = reviewed(BOTH);
    project.run(&["pin", "a"]).ok();
    let step = json!({"id": "get", "server": "a", "tool": "resources/read", "args": {"uri": "note://1"}});
    project.method("note", json!({"steps": [step]}));
    project.run(&["run", "note"]).ok().says("Key: [REDACTED]");
    project.run(&["doctor"]).never_says("did not list");
}

#[test]
fn a_server_with_no_tools_works_and_one_with_no_prompts_says_so() {
    let project = project_with(json!({"resources": true, "prompts": true}));
    let only_reading = json!({"resources/list": {"resources": []}});
    project.script("a", json!({"capabilities": {"resources": {}}, "results": only_reading}));
    let mut client = project.serve(&[]);
    assert_eq!(
        ok(&client.call("a", "resources/list", json!({}))),
        &json!({"resources": []})
    );
    assert_has(
        refused(&client.call("a", "prompts/list", json!({})), "child_error"),
        "it has no prompts",
    );
}

#[test]
fn over_http_a_read_names_its_uri_in_a_header_and_is_never_sent_twice() {
    let server = Remote::start(Era::Stateless);
    server.on("resources/read", |seen| {
        Reply::json(200, seen.result(json!({"contents": []})))
    });
    let project = project_of(&server, json!({"resources": true}));
    ok(&read(&mut project.serve(&[]), "note://1"));
    assert_eq!(server.seen("resources/read")[0].header("mcp-name"), Some("note://1"));

    let server = Remote::start(Era::Handshake);
    server.on("resources/read", |_| Reply::status(400));
    let project = project_of(&server, json!({"resources": true}));
    refused(&read(&mut project.serve(&[]), "note://1"), "child_error");
    assert_eq!(server.seen("resources/read").len(), 1);
}

#[test]
fn the_reviewers_tools_know_which_folder_turns_them_on() {
    let project = library(json!({"resources": true}));
    project.write("without/p.cedar", PERMIT_ALL);
    ok(&read(&mut project.serve(&["--shadow", "without"]), "note://1"));
    assert_eq!(project.records("decision")[0]["shadow"]["decision"], "deny");
    let explain = ["policy", "explain", "a", "resources/read", r#"{"uri": "note://1"}"#];
    project.run(&explain).ok().says("effect read");

    let remedy = r#""resources": true"#;
    let without = ["--policies", "without"];
    project.command(&explain).args(without).run().exits(1).says(remedy);
    project
        .run(&["policy", "replay", "without"])
        .exits(1)
        .says("1 newly denied");
    project.run(&["policy", "check", "without"]).says(remedy);

    project.run(&["policy", "suggest", "--out", "drawn"]).ok();
    project.run(&["policy", "replay", "drawn"]).ok();
    ok(&read(&mut project.serve(&["--policies", "drawn"]), "note://1"));
}

#[test]
fn a_server_that_never_lists_its_templates_still_gives_its_resources() {
    let server = Remote::start(Era::Stateless);
    server.script(|seen| match seen.json["method"].as_str()? {
        "resources/list" => Some(Reply::json(200, seen.result(json!({"resources": []})))),
        "resources/templates/list" => Some(Reply::Silence),
        _ => None,
    });
    let project = project_of(&server, json!({"resources": true}));
    let listed = project.serve(&[]).call("a", "resources/list", json!({}));
    assert_eq!(ok(&listed), &json!({"resources": []}));
}
