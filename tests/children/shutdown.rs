//! However the gateway or a child ends, no process is left.

use serde_json::json;

use crate::support::*;

/// A gateway whose child `a` runs under a wrapper, beside a grandchild that ignores SIGTERM; and their process ids.
fn with_tree(project: &Project, flags: &[&str]) -> (Client, [u32; 2]) {
    let stubborn = r#"sh -c 'trap "" TERM; echo $$ > stubborn; while :; do sleep 1; done' & until [ -s stubborn ]; do sleep 0.01; done"#;
    let script = format!("{stubborn}; '{}' a; sleep 600", child_program().display());
    let mut client = project
        .server("a", json!({"command": "sh", "args": ["-c", script]}))
        .serve(flags);
    ok(&client.call("a", "read", json!({})));
    (
        client,
        [project.starts("a")[0], project.read("stubborn").trim().parse().unwrap()],
    )
}

#[test]
fn closed_stdin_sigterm_and_sigint_record_the_calls_in_flight_and_end_the_whole_tree() {
    for how in ["stdin", "TERM", "INT"] {
        let project = Project::empty();
        let (mut client, tree) = with_tree(&project, &[]);
        client.send_call("a", "read", json!({"act": {"silent": true}}));
        eventually("the call is in flight", || project.calls("a").len() == 2);
        match how {
            "stdin" => client.stdin = None,
            _ => signal(client.pid(), how),
        }
        assert_eq!(client.wait(), 0);
        eventually("the tree is gone", || !tree.into_iter().any(is_alive));
        assert_eq!(
            column(&project.records("outcome"), "status"),
            ["ok", "unknown"],
            "{how}"
        );
    }
}

#[test]
fn an_idle_stop_ends_the_whole_tree() {
    let project = Project::empty();
    let (_client, tree) = with_tree(&project, &["--idle-timeout", "1"]);
    eventually("the tree is gone", || !tree.into_iter().any(is_alive));
}

#[test]
fn a_gateway_that_is_killed_takes_its_children_with_it() {
    let project = Project::empty();
    let (client, tree) = with_tree(&project, &[]);
    assert!(is_alive(tree[1]));
    signal(client.pid(), "KILL");
    eventually("the tree is gone", || !tree.into_iter().any(is_alive));
}

#[test]
fn a_server_behind_a_wrapper_gets_its_time_to_clean_up() {
    let project = Project::empty();
    let tidy = r#"sh -c 'trap "sleep 0.05; echo > tidied; exit" TERM; echo > ready; sleep 600 & wait' & until [ -s ready ]; do sleep 0.01; done"#;
    project.server(
        "a",
        json!({"command": "sh", "args": ["-c", format!("{tidy}; '{}' a", child_program().display())]}),
    );
    project.run(&["call", "a", "read"]).ok();
    assert!(project.path("tidied").exists());
}
