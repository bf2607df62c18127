//! Nothing notices a rotation.

use super::*;
use crate::approvals::people::ANA;
use crate::approvals::{ASK_A_LEAD, PATIENT_AGENT, first_request, listed};
use crate::tallies::limit;

#[test]
fn the_chain_and_every_reader_go_on_across_segments() {
    let project = Project::new();
    rotate(&project).exits(2).says("no ledger");
    let mut client = project.serve(&["--allow-writes"]);
    ok(&write(&mut client));
    #[cfg(unix)]
    project.set_mode(LEDGER, 0o640);
    rotate(&project).ok().says("records 0 to 2");
    rotate(&project).ok().says("nothing was closed");
    #[cfg(unix)]
    assert_eq!(project.mode(LEDGER), 0o640);
    ok(&write(&mut client));
    rotate(&project).ok();
    project.run(&["call", "a", "read"]).ok();

    assert_eq!(column(&project.ledger(), "seq"), Vec::from_iter(0..8));
    assert_eq!((project.records("recovery").len(), project.segments().len()), (0, 2));
    assert_eq!(project.verified()["records"], 8);
    assert_eq!(
        project.read_json(".metamcp/evidence-bundle.json")["manifest"]["schema"],
        "metamcp.evidence.v1"
    );
    assert_eq!(project.run(&["log", "--json"]).ok().stdout.lines().count(), 3);
    project.run(&["show", "3"]).ok().says("a/write");
    project.run(&["doctor"]).says("unbroken chain of 8 records");
    project.run(&["policy", "replay"]).ok().says("3 ");
    crate::approvals::console::Console::opened(&project).page_with("/activity", "The ledger has 3 attempts");
}

#[test]
fn a_running_method_and_a_waiting_call_do_not_notice() {
    let project = crate::approvals::project_with(ASK_A_LEAD);
    let wait = json!({"id": "wait", "server": "a", "tool": "read", "args": {"act": {"waitFor": project.path("go")}}});
    project.method(
        "m",
        json!({"steps": [wait, {"id": "next", "server": "a", "tool": "read"}]}),
    );
    let mut client = project.serve(&PATIENT_AGENT);
    let held = client.send_call("a", "write", json!({}));
    let id = first_request(&project);
    let run = client.send_tool("mcp_run", json!({"method": "m", "input": {}}));
    eventually("the first step is sent", || project.calls("a").len() == 1);

    rotate(&project).ok();
    project.write("go", "");
    ok(&client.result(run));
    rotate(&project).ok();
    project.run(&["call", "a", "read"]).ok();
    assert_eq!(listed(&project).len(), 1);
    ANA.approve(&project, id);
    ok(&client.result(held));
    let found = project.verified();
    assert_eq!((&found["open"], &found["recoveryCount"]), (&json!(0), &json!(0)));
}

#[test]
fn gateways_that_share_a_tally_lose_nothing_while_they_and_a_command_rotate() {
    let project = crate::tallies::project_with(&limit(150));
    let mut follow = Client::spawn(&mut project.command(&["log", "--follow", "--json"]));
    let gateway = |flags: &[&str]| {
        let mut client = project.serve(&[&crate::tallies::ANA[..], flags].concat());
        let results = (0..60).map(|_| write(&mut client));
        results
            .filter(|result| result["isError"] != true || refused(result, "denied").is_empty())
            .count()
    };
    let allowed: usize = std::thread::scope(|scope| {
        let gateways = [&["--rotate-size", "1"][..], &["--rotate-size", "9000"], &[]]
            .map(|flags| scope.spawn(move || gateway(flags)));
        eventually("there is a ledger", || !project.segments().is_empty());
        while !gateways.iter().all(|gateway| gateway.is_finished()) {
            rotate(&project).ok();
            project.verified();
        }
        gateways.into_iter().map(|gateway| gateway.join().unwrap()).sum()
    });
    assert_eq!((allowed, project.calls("a").len()), (150, 150));
    assert!(project.segments().len() > 50);
    let found = project.verified();
    assert_eq!(
        (&found["history"]["checked"], &found["recoveryCount"], &found["open"]),
        (&json!(180), &json!(0), &json!(0))
    );
    while follow
        .notices
        .iter()
        .filter(|row| row["decision"] == "deny" || row["status"] == "ok")
        .count()
        < 180
    {
        assert!(follow.read());
    }
    assert!(
        !follow.log().contains("moved") && !follow.log().contains("broken"),
        "{}",
        follow.log()
    );
}

#[test]
fn a_loss_after_a_rotation_is_still_recorded_and_a_missing_segment_breaks_the_chain() {
    let project = Project::new();
    let mut client = project.serve(&["--allow-writes"]);
    for _ in 0..3 {
        ok(&write(&mut client));
        rotate(&project).ok();
    }
    ok(&write(&mut client));
    std::fs::remove_file(project.path(LEDGER)).unwrap();
    ok(&write(&mut client));
    let recovery = &project.verified()["recoveries"][0];
    assert_eq!((&recovery["seq"], &recovery["lostRecords"]), (&json!(7), &json!(true)));

    std::fs::remove_file(&project.segments()[1]).unwrap();
    project
        .run(&["export-evidence"])
        .exits(1)
        .says("record 5 stands where record 3 should");
}

#[test]
fn a_new_process_records_that_the_open_file_is_gone_and_a_file_of_another_chain_is_named() {
    let project = Project::new();
    project.run(&["call", "a", "read"]).ok();
    rotate(&project).ok();
    std::fs::remove_file(project.path(LEDGER)).unwrap();
    project.run(&["call", "a", "read"]).ok();
    let recovery = &project.verified()["recoveries"][0];
    assert_eq!(
        (&recovery["reason"], &recovery["lostRecords"]),
        (&json!("moved"), &Value::Null)
    );

    project.copy(&shipped("fixtures/stored/2.0.0/ledger.jsonl"), LEDGER);
    for command in ["log", "export-evidence", "doctor"] {
        project.run(&[command]).says("does not continue its segments");
    }
    rotate(&project).exits(2).says("of another chain");
}

#[cfg(unix)]
#[test]
fn a_link_to_a_ledger_leads_to_the_same_segments() {
    let project = Project::new();
    project.run(&["call", "a", "read"]).ok();
    std::os::unix::fs::symlink(LEDGER, project.path("link.jsonl")).unwrap();
    project.run(&["ledger", "rotate", "--ledger", "link.jsonl"]).ok();
    project.run(&["call", "a", "read"]).ok();
    assert_eq!(project.verified()["records"], 6);
    assert_eq!(export(&project, "b.json", &["--ledger", "link.jsonl"])["count"], 6);
}

#[test]
fn a_torn_line_is_set_aside_before_a_rotation_and_after_one() {
    let project = Project::new();
    project.run(&["call", "a", "read"]).ok();
    for _ in 0..2 {
        project.write(LEDGER, project.read(LEDGER) + "{\"half");
        rotate(&project).ok();
    }
    assert_eq!(column(&project.records("recovery"), "seq"), [3, 4]);
    assert_eq!(project.verified()["records"], 5);
}

#[test]
fn calls_go_on_if_a_rotation_fails() {
    let project = Project::new();
    project.write(".metamcp/ledger.jsonl.segments", "in the way");
    project
        .run(&["call", "a", "read", "--rotate-size", "1"])
        .ok()
        .says("was not rotated");
    rotate(&project).exits(2);
    assert_eq!(project.verified()["records"], 3);
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_at_any_step_of_a_rotation_loses_nothing() {
    let project = Project::new();
    project.run(&["call", "a", "read"]).ok();
    let steps = kill::at_each_step(&project, &["ledger", "rotate"], || {
        assert_eq!(project.verified()["records"], 3);
        project.run(&["call", "a", "read"]).ok();
        assert_eq!(project.verified()["records"], 6);
        rotate(&project).ok();
        assert_eq!(column(&project.ledger(), "seq"), Vec::from_iter(0..6));
    });
    assert!(steps > 6, "{steps}");
}
