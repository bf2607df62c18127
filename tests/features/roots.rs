use serde_json::{Value, json};

use super::{needs, project_with, reply_in};
use crate::support::*;

fn roots_of(project: &Project) -> Value {
    let asked = project
        .serve(&[])
        .call("a", "read", json!({"act": {"ask": "roots/list"}}));
    reply_in(&asked)
}

#[test]
fn an_entrys_roots_answer_the_server() {
    let project = project_with(json!({"roots": ["my docs/", "~/x/../y", "${DIR:-/srv}", "file:///opt/a%20b"]}));
    let root = project.root.display();
    assert_eq!(
        roots_of(&project)["result"]["roots"],
        json!([
            {"uri": format!("file://{root}/my%20docs"), "name": "my docs"},
            {"uri": format!("file://{root}/home/y"), "name": "y"},
            {"uri": "file:///srv", "name": "srv"},
            {"uri": "file:///opt/a%20b", "name": "a b"},
        ])
    );
    let hello = &project.received("a", "initialize")[0];
    assert_eq!(hello["params"]["capabilities"], json!({"roots": {}}));
    project.run(&["doctor"]).says("my%20docs is not a folder");
    project.run(&["call", "a", "read"]).says("my%20docs is not a folder");
}

#[test]
fn a_server_with_no_roots_is_offered_nothing_and_not_waited_for() {
    let project = Project::new();
    assert_has(&roots_of(&project)["error"].to_string(), "`roots`");
    assert_eq!(
        project.received("a", "initialize")[0]["params"]["capabilities"],
        json!({})
    );
    assert!(project.received("a", "ping").is_empty());
}

#[test]
fn a_server_that_asks_at_its_start_has_read_its_roots_before_the_first_call() {
    let project = project_with(json!({"roots": ["docs"]}));
    project.script("a", json!({"asksForRoots": true}));
    ok(&project.serve(&[]).call("a", "read", json!({})));
    let journal = project.read("a.journal");
    let (_, after_the_roots) = journal.split_once(r#""result":{"roots""#).unwrap();
    assert!(after_the_roots.find(r#""ping""#).unwrap() < after_the_roots.find("tools/call").unwrap());
}

#[test]
fn a_server_of_2026_gets_them_as_input_and_the_call_has_one_record() {
    let project = project_with(json!({"roots": ["/srv"]}));
    project.script("a", json!({"stateless": true}));
    let act = needs(json!({"where": {"method": "roots/list"}}));
    assert_eq!(text(&project.serve(&[]).call("a", "read", json!({"act": act}))), "done");
    let calls = project.calls("a");
    assert_eq!(calls[0]["arguments"], calls[1]["arguments"]);
    assert_eq!(calls[1]["requestState"], "its state");
    assert_eq!(calls[1]["inputResponses"]["where"]["roots"][0]["uri"], "file:///srv");
    assert_eq!(
        (project.records("decision").len(), project.records("outcome").len()),
        (1, 1)
    );
}

#[test]
fn roots_that_are_no_folders_are_refused_and_another_programs_shape_is_only_warned_of() {
    for (root, why) in [
        ("https://example.com/", "is not a folder"),
        ("file://docs", "is not a folder"),
        ("docs/*", "no pattern"),
        ("", "not the path"),
    ] {
        let project = project_with(json!({"roots": [root]}));
        project.run(&["call", "a", "read"]).exits(2).says("roots").says(why);
    }
    let foreign =
        json!({"roots": [{"uri": "file:///srv"}], "resources": {"cpus": 1}, "prompts": ["x"], "elicitation": {}});
    let called = project_with(foreign).run(&["call", "a", "read"]).ok();
    called.says("`roots` is not read").says("`resources` is not read");
}
