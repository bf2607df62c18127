//! Sharing, idling, eviction and reloads.

use serde_json::json;

use super::{held, state};
use crate::support::*;

fn ends(project: &Project, name: &str) {
    eventually("the child ends", || !is_alive(project.starts(name)[0]));
}

#[test]
fn fifty_first_calls_share_one_child_and_a_slow_call_delays_no_other() {
    let project = Project::new();
    let mut client = project.child("b", json!({})).serve(&[]);
    let slow = client.send_call("a", "read", held(&project));
    let ids: Vec<_> = (0..50)
        .map(|n| client.send_call("a", "read", json!({"n": n})))
        .collect();
    for (n, id) in ids.into_iter().enumerate() {
        assert_eq!(ok(&client.result(id))["n"], n);
    }
    ok(&client.call("b", "read", json!({})));
    assert!(!client.has_reply(slow));
    project.write("gate", "");
    ok(&client.result(slow));
    assert_eq!(
        (project.starts("a").len(), project.received("a", "tools/list").len()),
        (1, 1)
    );
}

#[test]
fn a_child_that_stops_reading_delays_no_other_and_is_not_sent_what_it_has_no_room_for() {
    let project = Project::new();
    let mut client = project.child("b", json!({})).serve(&[]);
    ok(&client.call("a", "read", json!({})));
    signal(project.starts("a")[0], "STOP");
    let stuck = client.send_call("a", "read", json!({"text": "x".repeat(5 << 20)}));
    // A small call may overtake the large one while that is being read.
    let mut overtook = 0;
    eventually("the child has no room", || {
        let small = client.tool("mcp_call", json!({"server": "a", "tool": "read", "timeoutMs": 300}));
        let code = &small["structuredContent"]["error"]["code"];
        overtook += usize::from(code == "outcome_unknown");
        code == "unavailable"
    });
    ok(&client.call("b", "read", json!({})));
    signal(project.starts("a")[0], "CONT");
    ok(&client.result(stuck));
    assert_eq!(project.calls("a").len(), 2 + overtook);
}

#[test]
fn a_call_may_outlast_the_idle_limit() {
    let project = Project::new();
    let mut client = project.serve(&["--idle-timeout", "100"]);
    assert_eq!(
        text(&client.call("a", "read", json!({"act": {"sleepMs": 500}}))),
        "done"
    );
    ends(&project, "a");
    assert_eq!(state(&mut client, "a"), "configured");
    ok(&client.call("a", "read", json!({})));
}

#[test]
fn a_lifecycle_overrides_the_idle_limit() {
    let project = Project::empty();
    project
        .child("kept", json!({"lifecycle": "keep-alive"}))
        .child("plain", json!({}));
    project.child("once", json!({"lifecycle": "ephemeral"}));
    project.child(
        "timed",
        json!({"lifecycle": {"mode": "keep-alive", "idleTimeoutMs": 1}}),
    );
    for (limit, stays, end) in [("1", "kept", &["plain"][..]), ("600000", "plain", &["once", "timed"])] {
        let mut client = project.serve(&["--idle-timeout", limit]);
        [stays]
            .iter()
            .chain(end)
            .for_each(|name| drop(client.call(name, "read", json!({}))));
        end.iter().for_each(|name| ends(&project, name));
        assert_eq!(state(&mut client, stays), "idle");
    }
}

#[test]
fn an_ephemeral_child_serves_only_one_of_several_calls_in_a_row() {
    let project = Project::empty();
    let mut client = project.child("once", json!({"lifecycle": "ephemeral"})).serve(&[]);
    for _ in 0..5 {
        ok(&client.call("once", "read", json!({})));
    }
    assert_eq!(project.starts("once").len(), 5);
}

#[test]
fn only_idle_children_are_evicted() {
    let project = Project::new();
    let mut client = project
        .child("b", json!({}))
        .child("c", json!({}))
        .serve(&["--max-connections", "2"]);
    let busy = client.send_call("a", "read", held(&project));
    eventually("a is busy", || project.calls("a").len() == 1);
    ok(&client.call("b", "read", json!({})));
    let also_busy = client.send_call("c", "read", held(&project));
    eventually("c is busy", || project.calls("c").len() == 1);
    assert!(!is_alive(project.starts("b")[0]));

    let crowded_out = client.tool("mcp_call", json!({"server": "b", "tool": "read", "timeoutMs": 300}));
    assert_has(refused(&crowded_out, "unavailable"), "--max-connections");
    let waiting = client.send_call("b", "read", json!({}));
    project.write("gate", "");
    for id in [busy, also_busy, waiting] {
        ok(&client.result(id));
    }
}

#[test]
fn a_reload_restarts_only_the_changed_child_after_its_calls_and_ends_a_removed_one() {
    let project = Project::new();
    let mut client = project.child("same", json!({})).child("removed", json!({})).serve(&[]);
    ["same", "removed"]
        .iter()
        .for_each(|name| drop(client.call(name, "read", json!({}))));
    let in_flight = client.send_call("a", "read", held(&project));
    eventually("a is busy", || project.calls("a").len() == 1);

    project
        .child("a", json!({"env": {"EDITION": "2"}}))
        .server("removed", json!(null));
    ends(&project, "removed");
    refused(&client.call("removed", "read", json!({})), "unknown_server");
    assert_eq!(
        ok(&client.call("a", "read", json!({"act": {"whoami": true}})))["env"]["EDITION"],
        "2"
    );
    project.write("gate", "");
    ok(&client.result(in_flight));
    ends(&project, "a");
    ok(&client.call("same", "read", json!({})));
    assert_eq!(project.starts("same").len(), 1);
}

#[test]
fn a_start_that_no_call_waits_for_gives_up_its_room() {
    let project = Project::new();
    let mut client = project
        .server("hung", json!({"command": "sleep", "args": ["600"]}))
        .serve(&["--max-connections", "1"]);
    let gave_up = client.tool("mcp_call", json!({"server": "hung", "tool": "read", "timeoutMs": 100}));
    assert_has(refused(&gave_up, "unavailable"), "still starting");
    ok(&client.call("a", "read", json!({})));
}
