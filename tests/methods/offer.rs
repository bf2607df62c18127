//! Which Methods a caller is offered, in discovery and as prompts.

use serde_json::{Value, json};

use super::step;
use crate::support::*;

fn prompts(client: &mut Client) -> Vec<Value> {
    client.request("prompts/list", json!({}))["prompts"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn each_method_that_the_caller_may_run_is_a_prompt() {
    let project = Project::new();
    let properties = json!({"path": {"type": "string", "description": "Where"}, "depth": {"type": "integer"}});
    project.method(
        "look",
        json!({"inputSchema": {"properties": properties, "required": ["path"]}, "steps": [step("s", json!({}))]}),
    );
    project.method(
        "save",
        json!({"effects": "write", "steps": [step("s", json!({"tool": "write"}))]}),
    );
    assert_eq!(
        column(&prompts(&mut project.serve(&["--allow-writes"])), "name"),
        ["look", "save"]
    );

    let mut client = project.serve(&[]);
    let arguments =
        json!([{"name": "path", "description": "Where", "required": true}, {"name": "depth", "required": false}]);
    assert_eq!(prompts(&mut client), [json!({"name": "look", "arguments": arguments})]);
    let filled = client.request(
        "prompts/get",
        json!({"name": "look", "arguments": {"path": "7", "depth": "2"}}),
    );
    let asked = filled["messages"][0]["content"]["text"].as_str().unwrap();
    assert_has(asked, r#"{"method":"look","input":{"path":"7","depth":2}}"#);
    for (name, cause) in [("look", "path"), ("save", "no such prompt")] {
        let id = client.send("prompts/get", json!({"name": name}));
        assert_has(client.reply(id)["error"]["message"].as_str().unwrap(), cause);
    }
    assert!(project.starts("a").is_empty());
}

#[test]
fn a_method_on_a_server_outside_the_toolsets_does_not_exist() {
    let project = Project::new();
    project
        .child("b", json!({"toolsets": ["ops"]}))
        .child("c", json!({"toolsets": ["dev"]}));
    project.method("m", json!({"steps": [step("s", json!({"server": "b"}))]}));
    let mut client = project.serve(&["--toolsets", "dev"]);
    let found = client.discover(json!({}));
    assert_eq!(column(ok(&found)["servers"].as_array().unwrap(), "name"), ["a", "c"]);
    assert_eq!((&ok(&found)["methods"], prompts(&mut client)), (&json!([]), vec![]));
    refused(&client.run("m", json!({})), "unknown_method");
    project
        .command(&["run", "m"])
        .env("METAMCP_TOOLSETS", "dev,ops")
        .run()
        .ok();
}
