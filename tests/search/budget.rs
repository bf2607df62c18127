//! The budget of a reply to a search.

use serde_json::{Value, json};

use super::{listed, tool, tools};
use crate::support::{Client, Project, assert_has, ok, text};

const BUDGET: usize = 16_000;

fn schema(bytes: usize) -> Value {
    json!({"type": "object", "properties": {"choice": {"const": "x".repeat(bytes)}}})
}

fn widgets(count: usize, schema_bytes: usize) -> Project {
    let widget = |number| {
        let mut widget = tool(&format!("t{number}"), "Polishes a widget");
        widget["inputSchema"] = schema(schema_bytes);
        widget
    };
    listed(json!({"a": Vec::from_iter((0..count).map(widget))}))
}

/// The size of the reply's text, and the reply.
fn measured(client: &mut Client, arguments: Value) -> (usize, Value) {
    let result = client.discover(arguments);
    (text(&result).len(), ok(&result).clone())
}

fn have_schemas(hits: &Value) -> Vec<bool> {
    let hits = hits.as_array().unwrap().iter();
    hits.map(|hit| hit.get("inputSchema").is_some()).collect()
}

#[test]
fn the_worst_hits_lose_their_schemas_and_the_reply_says_how_to_get_one() {
    let project = widgets(60, 6_000);
    let mut client = project.serve(&[]);
    let (bytes, found) = measured(&mut client, json!({"query": "widget"}));
    assert!(bytes <= BUDGET, "{bytes}");
    assert_eq!(have_schemas(&found["tools"]), [true, true, false, false, false]);
    assert_has(
        &found["notes"].to_string(),
        "The schemas of 3 hits are left out: to get one, search for SERVER/TOOL",
    );

    let (bytes, by_name) = measured(&mut client, json!({"query": tools(&found)[4]}));
    assert!(bytes <= BUDGET, "{bytes}");
    assert_eq!(by_name["tools"][0]["inputSchema"], schema(6_000));

    let (bytes, many) = measured(&mut client, json!({"query": "widget", "limit": 50}));
    assert!(bytes <= BUDGET + 45 * 600, "{bytes}");
    assert_eq!(tools(&many).len(), 50);
}

#[test]
fn no_size_of_schema_takes_a_reply_past_the_budget_and_one_that_fits_is_whole() {
    for schema_bytes in [2_900, 2_990, 3_010, 3_050, 3_600, 3_700, 4_900, 7_400, 8_100] {
        let project = widgets(5, schema_bytes);
        let (bytes, found) = measured(&mut project.serve(&[]), json!({"query": "widget"}));
        assert!(bytes <= BUDGET, "{schema_bytes}: {bytes}");
        let is_whole = have_schemas(&found["tools"]) == [true; 5];
        assert_eq!(is_whole, found.get("notes").is_none(), "{schema_bytes}");
        assert!(is_whole || schema_bytes > 2_900);
    }
}

#[test]
fn a_tool_that_is_asked_for_by_name_is_whole_even_past_the_budget() {
    let project = widgets(3, 40_000);
    let (_, found) = measured(&mut project.serve(&[]), json!({"query": "a/t1"}));
    assert_eq!(tools(&found), ["a/t1"]);
    assert_eq!(found["tools"][0]["inputSchema"], schema(40_000));
}

#[test]
fn a_methods_schemas_count_too_until_it_is_asked_for_by_name() {
    let project = widgets(1, 10);
    let steps = json!([{"id": "one", "server": "a", "tool": "t0"}]);
    project.method("widget.polish", json!({"inputSchema": schema(20_000), "steps": steps}));
    let mut client = project.serve(&[]);
    let (bytes, found) = measured(&mut client, json!({"query": "widget"}));
    assert!(bytes <= BUDGET, "{bytes}");
    assert_eq!(have_schemas(&found["methods"]), [false]);
    assert_has(&found["notes"].to_string(), "or the Method's name");
    let (_, found) = measured(&mut client, json!({"query": "widget.polish"}));
    assert_eq!(found["methods"][0]["inputSchema"], schema(20_000));
}

#[test]
fn notes_on_many_servers_leave_room_for_the_hits() {
    let project = widgets(5, 10);
    for number in 0..200 {
        let entry = json!({"command": "x", "env": {"KEY": "${input:key}"}});
        project.server(&format!("unavailable-{number}"), entry);
        project.child(&format!("never-listed-{number}"), json!({}));
    }
    let (bytes, found) = measured(&mut project.serve(&[]), json!({"query": "widget"}));
    assert!(bytes <= BUDGET, "{bytes}");
    assert_eq!(have_schemas(&found["tools"]), [true; 5]);
    assert_has(&found["notes"][0].to_string(), "and 150 more. To list one");
    assert_has(&found["notes"].to_string(), "notes are left out: give no query");
}
