//! `ledger prune`.

use super::*;
use crate::approvals::{AGENT, ASK_A_LEAD, request_id};
use crate::tallies::{ANA, age, limit};
use crate::witnesses::Witnessed;

const PRUNE: [&str; 5] = ["ledger", "prune", "--before", "2999-01-01", "--exported"];

/// Gives how many segments went, and why the next one stays.
#[track_caller]
fn prune(project: &Project, bundles: &[&str]) -> (u64, String) {
    let done = project.command(&PRUNE).args(bundles).arg("--json").run().ok().json();
    (
        done["segments"].as_u64().unwrap(),
        done["keptBecause"].as_str().unwrap().to_owned(),
    )
}

/// Three closed segments of one call each, which `0.json`, `1.json` and `2.json` hold. Only the first has the policy.
fn three_segments(project: &Project) -> Client {
    let mut client = project.serve(&["--allow-writes"]);
    for day in 0..3_u8 {
        ok(&write(&mut client));
        rotate(project).ok();
        let after = day.checked_sub(1).map(|before| format!("--after={before}.json"));
        export(project, &format!("{day}.json"), &Vec::from_iter(after.as_deref()));
    }
    client
}

#[test]
fn only_whole_exported_old_segments_go() {
    let project = Project::new();
    let _client = three_segments(&project);
    assert_eq!(prune(&project, &["1.json", "2.json"]), (0, "not_exported".to_owned()));
    project
        .run(&["ledger", "prune", "--before", "2020-01-01", "--exported", "0.json"])
        .ok()
        .says("not from before");

    project.write("changed.json", project.read("0.json").replace("\"ok\"", "\"failed\""));
    project
        .command(&PRUNE)
        .arg("changed.json")
        .run()
        .exits(1)
        .says("does not verify");
    let other = shipped("fixtures/stored/2.0.0/bundle.json");
    project
        .command(&PRUNE)
        .args(["0.json", &other])
        .run()
        .exits(1)
        .says("not this ledger's");
    assert_eq!(project.segments().len(), 3);

    assert_eq!(prune(&project, &["2.json", "0.json"]), (1, "not_exported".to_owned()));
    assert_eq!(
        prune(&project, &["0.json", "1.json", "2.json"]),
        (2, "not_closed".to_owned())
    );
    assert!(project.ledger().is_empty());
}

#[test]
fn calls_exports_checkpoints_and_receipts_go_on_after_everything_is_pruned() {
    let log = Witnessed::new(Project::new());
    let mut client = three_segments(&log);
    prune(&log, &["0.json", "1.json", "2.json"]);
    assert_eq!(export(&log, "empty.json", &["--after", "2.json"])["first"], 7);
    log.checkpoint().ok().says("7 records");

    ok(&write(&mut client));
    log.run(&["call", "a", "read"]).ok();
    assert_eq!(
        column(&log.ledger(), "type"),
        ["decision", "outcome", "policy", "decision", "outcome"]
    );
    log.checkpoint().ok();
    log.export("3.json", &[]).ok().says("before 7 have been pruned");
    assert_eq!(
        log.read_json("3.json")["manifest"]["ledger"],
        log.read_json("0.json")["manifest"]["ledger"]
    );
    assert_eq!(
        log.passes(&["0.json", "1.json", "2.json", "3.json"])["witnessed"]["records"],
        12
    );
    log.run(&["receipt", "7", "--out", "r.json"]).ok();
    assert_eq!(log.passes(&["r.json"])["replayed"], 1);

    log.run(&["log"]).ok().never_says("cut");
    log.run(&["doctor"])
        .says("7 records before those have been pruned")
        .never_says("cut");
    log.run(&["policy", "replay"]).ok().never_says("left out");
    log.run(&["show", "1"]).exits(2).says("has been pruned");
    log.run(&["export-evidence", "--after", "0.json"])
        .exits(2)
        .says("from 3 to 6 have been pruned");
    log.run(&["export-evidence", "--verify", "--out", "0.json", "--ledger", LEDGER])
        .ok()
        .says("or has pruned them");
}

#[test]
fn a_segment_stays_while_a_tally_counts_its_calls_and_a_prune_frees_nothing() {
    let project = crate::tallies::project_with(&limit(2));
    ok(&write(&mut project.serve(&ANA)));
    age(&project, 7200);
    let mut idle = project.serve(&ANA);
    ok(&idle.call("a", "read", json!({})));
    rotate(&project).ok();
    project.run(&["call", "a", "read"]).ok();
    rotate(&project).ok();
    ok(&write(&mut project.serve(&ANA)));
    rotate(&project).ok();
    export(&project, "b.json", &[]);
    assert_eq!(prune(&project, &["b.json"]), (2, "tally_window".to_owned()));

    // The idle gateway last read a file that is now gone.
    ok(&write(&mut idle));
    refused(&write(&mut idle), "denied");
    refused(&write(&mut project.serve(&ANA)), "denied");
    export(&project, "next.json", &["--after", "b.json"]);
    assert_eq!(verdict(&project, &["b.json", "next.json"])["history"]["unchecked"], 0);
}

#[test]
fn a_tally_under_a_pruned_policy_record_still_counts() {
    let project = crate::tallies::project_with(&limit(1));
    let mut client = project.serve(&ANA);
    ok(&client.call("a", "read", json!({})));
    rotate(&project).ok();
    export(&project, "b.json", &[]);
    assert_eq!(prune(&project, &["b.json"]).0, 1);
    ok(&write(&mut client));
    refused(&write(&mut project.serve(&ANA)), "denied");
}

#[test]
fn a_segment_stays_while_it_has_an_open_request() {
    let project = crate::approvals::project_with(ASK_A_LEAD);
    let mut client = project.serve(&AGENT);
    let id = request_id(&write(&mut client));
    rotate(&project).ok();
    export(&project, "b.json", &[]);
    assert_eq!(prune(&project, &["b.json"]), (0, "open_request".to_owned()));

    project.run(&["erase", "--yes", "--call", &id.to_string()]).ok();
    rotate(&project).ok();
    export(&project, "b.json", &[]);
    assert_eq!(prune(&project, &["b.json"]).0, 2);
    assert_eq!(request_id(&write(&mut client)), 3);
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_at_any_step_of_a_prune_loses_nothing_and_strands_no_log() {
    let log = Witnessed::new(Project::new());
    three_segments(&log).close();
    let steps = kill::at_each_step(&log, &[&PRUNE[..], &["0.json", "1.json"]].concat(), || {
        log.checkpoint().ok();
        log.export("rest.json", &[]).ok();
        log.passes(&["rest.json"]);
        log.run(&["verify", "rest.json", "--after", "1.json"]).ok();
        prune(&log, &["0.json", "1.json"]);
        assert_eq!(log.segments().len(), 1);
    });
    assert!(steps > 20, "{steps}");
}
