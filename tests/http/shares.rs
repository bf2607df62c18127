//! What one caller can take from the others. How fast they stay is in the benchmark `fair`.

use serde_json::json;

use super::isolation::Team;
use super::server::{Response, await_calls};
use crate::approvals::{ASK_A_LEAD, PATIENT_AGENT, first_request, project_with};
use crate::support::*;

#[test]
fn a_caller_past_its_share_is_refused_on_record_and_no_other_is() {
    let project = Project::new();
    let team = Team::start(&project, &["--max-calls-per-principal", "2"]);
    let call = |user, act| team.gateway.call(act).bearer(&team.token(user));
    let running = [(); 2].map(|()| call("ana", json!({"waitFor": project.path("go")})).begin());
    await_calls(&project, 2);

    let third = call("ana", json!({})).result();
    assert_has(refused(&third, "too_large"), "--max-calls-per-principal");
    assert_eq!(project.records("decision")[2]["code"], "too_large");
    ok(&call("ben", json!({})).result());
    project.write("go", "");
    for socket in running {
        ok(&Response::read(socket).result());
    }
    ok(&call("ana", json!({})).result());
    assert_eq!(project.calls("a").len(), 4);
}

#[test]
fn a_call_that_waits_for_a_person_takes_none_of_the_share() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&[&PATIENT_AGENT[..], &["--max-calls-per-principal", "1"]].concat());
    client.send_call("a", "write", json!({}));
    first_request(&project);
    eventually("a read gets the place", || {
        client.call("a", "read", json!({}))["isError"] != true
    });
}

#[test]
fn with_no_flag_one_caller_among_others_may_have_any_number_of_slow_calls() {
    let project = Project::new();
    let team = Team::start(&project, &[]);
    let call = |user, act| team.gateway.call(act).bearer(&team.token(user));
    ok(&call("ben", json!({})).result());
    let running = Vec::from_iter((0..100).map(|_| call("ana", json!({"waitFor": project.path("go")})).begin()));
    await_calls(&project, 101);
    project.write("go", "");
    for socket in running {
        ok(&Response::read(socket).result());
    }
}

#[test]
fn replies_that_one_caller_leaves_unread_hold_up_no_other() {
    let project = Project::new();
    let team = Team::start(&project, &["--http-timeout", "600000"]);
    let call = |user, act| team.gateway.call(act).bearer(&team.token(user));
    let unread = [(); 5].map(|()| Response::read(call("ana", json!({"bytes": 30_000_000})).without("accept").begin()));
    let waiting = call("ana", json!({})).begin();
    ok(&call("ben", json!({})).result());
    assert_eq!(project.calls("a").len(), 6);
    drop(unread);
    ok(&Response::read(waiting).result());
}

#[cfg(target_os = "linux")]
#[test]
fn the_http_gateway_has_a_thread_for_each_core_and_the_stdio_one_has_none() {
    let project = Project::new();
    let workers = |pid: u32| {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let names = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("comm")).ok());
        names.filter(|name| name == "http\n").count()
    };
    let team = Team::start(&project, &[]);
    let cores = std::thread::available_parallelism().unwrap().get();
    eventually("each has started", || workers(team.gateway.process.pid()) >= cores);
    assert_eq!(workers(project.serve(&[]).pid()), 0);
}
