//! Ledgers that were cut, torn or replaced: the evidence says so.

use serde_json::{Value, json};

use super::{LEDGER, first_problem, forge, verdict, with_history};
use crate::support::*;

/// It is given the ledger as it was exported.
type Damage = fn(&Project, &str);

/// Exports `1.json`, makes more writes, lets `damage` at the ledger, and calls again through the same gateway.
fn damaged_after_an_export(damage: Damage) -> Project {
    let project = Project::new();
    let mut client = project.serve(&["--allow-writes"]);
    ok(&client.call("a", "write", json!({})));
    project.run(&["export-evidence", "--out", "1.json"]).ok();
    let exported = project.read(LEDGER);
    (0..50).for_each(|_| _ = ok(&client.call("a", "write", json!({}))));
    damage(&project, &exported);
    ok(&client.call("a", "write", json!({})));
    client.close();
    project
}

fn cut_back(project: &Project, exported: &str) {
    std::fs::write(project.path(LEDGER), exported).unwrap();
}

fn lines(ran: Ran) -> Vec<Value> {
    ran.stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn records_that_were_lost_after_the_earlier_bundle_fail_after() {
    let replace = |project: &Project, exported: &str| _ = project.write(LEDGER, exported);
    let refill = |project: &Project, exported: &str| {
        cut_back(project, exported);
        let mut other = project.serve(&[]);
        (0..60).for_each(|_| _ = ok(&other.call("a", "read", json!({}))));
    };
    let damages: [Damage; 3] = [cut_back, replace, refill];
    for damage in damages {
        let project = damaged_after_an_export(damage);
        let seq = project.records("recovery")[0]["seq"].as_u64();
        for range in [&["--after", "1.json"][..], &[]] {
            project
                .run(&[&["export-evidence", "--out", "2.json"], range].concat())
                .ok();
            assert_eq!(
                first_problem(&verdict(&project, &["2.json", "--after", "1.json"])),
                ("continuity", seq)
            );
            project
                .run(&["verify", "2.json", "--after", "1.json"])
                .exits(1)
                .says("were lost")
                .never_says("no gap");
        }
    }
}

#[test]
fn without_after_a_loss_is_stated_by_export_verify_and_report() {
    let project = damaged_after_an_export(cut_back);
    project
        .run(&["export-evidence", "--out", "2.json"])
        .ok()
        .says("records were lost");
    let found = verdict(&project, &["2.json"]);
    let stated = ["seq", "reason", "lastSeq", "lostRecords"].map(|key| found["recoveries"][0][key].clone());
    assert_eq!(
        (&found["ok"], json!(stated)),
        (&json!(true), json!([3, "truncated", 102, true]))
    );
    project
        .run(&["verify", "2.json"])
        .ok()
        .says("recovery at record 3: truncated, and records were lost");
    project.run(&["report", "2.json", "--out", "r.html"]).ok();
    assert_has(&project.read("r.html"), "records were lost");

    // The loss is on record in that bundle, and the next one continues it.
    project.run(&["call", "a", "read"]).ok();
    project
        .run(&["export-evidence", "--out", "3.json", "--after", "2.json"])
        .ok();
    assert_eq!(verdict(&project, &["3.json", "--after", "2.json"])["ok"], true);
}

#[test]
fn a_recovery_that_lost_nothing_is_stated_and_passes() {
    let tear =
        |project: &Project, _: &str| std::fs::write(project.path(LEDGER), project.read(LEDGER) + "{\"se").unwrap();
    let copy = |project: &Project, _: &str| _ = project.write(LEDGER, project.read(LEDGER));
    let damages: [(Damage, _); 2] = [(tear, "torn_line"), (copy, "replaced")];
    for (damage, reason) in damages {
        let project = damaged_after_an_export(damage);
        project
            .run(&["export-evidence", "--out", "2.json", "--after", "1.json"])
            .ok();
        project
            .run(&["verify", "2.json", "--after", "1.json"])
            .ok()
            .says(reason);
        let found = verdict(&project, &["2.json", "--after", "1.json"]);
        assert_eq!(
            [&found["recoveries"][0]["lostRecords"], &found["recoveryCount"]],
            [&json!(false), &json!(1)]
        );
    }
}

#[test]
fn harmless_recoveries_cannot_push_a_loss_off_the_list() {
    let project = with_history();
    forge(&project, |records| {
        let torn = json!({"type": "recovery", "timestamp": records[7]["timestamp"], "reason": "torn_line"});
        records.extend(vec![torn; 151]);
        (records[158]["reason"], records[158]["lastSeq"]) = (json!("truncated"), json!(900));
    });
    let found = verdict(&project, &["b.json"]);
    assert_eq!(
        [&found["recoveryCount"], &found["recoveries"][99]["lastSeq"]],
        [151, 900]
    );
}

#[test]
fn log_shows_recoveries_as_rows_only_on_request() {
    let project = damaged_after_an_export(cut_back);
    let log = |flags: &[&str]| lines(project.run(&[&["log", "--format"], flags].concat()).ok());
    assert_eq!(column(&log(&["ocsf"]), "class_uid"), [6003, 6003]);
    let events = log(&["ocsf", "--recoveries"]);
    assert_eq!(column(&events, "class_uid"), [6003, 1008, 6003]);
    assert_eq!(
        [&events[1]["severity"], &events[1]["status_code"]],
        ["High", "truncated"]
    );
    assert_eq!(
        column(&log(&["jsonl", "--recoveries", "--server", "other"]), "lostRecords"),
        [true]
    );
}

/// `copytruncate` empties the file between a gateway's check of it and the append.
#[test]
fn a_ledger_that_starts_in_the_middle_of_its_chain_can_be_read_and_exported() {
    let project = with_history();
    project.run(&["export-evidence", "--out", "all.json"]).ok();
    project.write(
        LEDGER,
        project.read(LEDGER).split_inclusive('\n').skip(3).collect::<String>(),
    );
    project.run(&["call", "a", "read", "--scope", "s"]).ok();
    let warning = "the ledger starts at record 3";
    project.run(&["export-evidence", "--out", "b.json"]).ok().says(warning);
    let found = verdict(&project, &["b.json"]);
    assert_eq!(
        [&found["ok"], &found["records"], &found["replayed"]],
        [&json!(true), &json!(8), &json!(4)]
    );
    assert_eq!(project.read_json("b.json")["manifest"]["first"], 3);
    for command in ["log", "doctor"] {
        project.run(&[command]).ok().says(warning);
    }
    project.run(&["policy", "replay"]).ok().says(warning);
    project
        .run(&["export-evidence", "--verify", "--out", "all.json", "--ledger", LEDGER])
        .exits(1)
        .says("was cut");
    project
        .run(&["export-evidence", "--out", "next.json", "--after", "all.json"])
        .ok();
    assert_eq!(verdict(&project, &["next.json", "--after", "all.json"])["ok"], true);
}

#[test]
fn a_policy_that_was_cut_with_the_start_of_the_ledger_comes_from_its_folder() {
    let project = with_history();
    project.write(
        LEDGER,
        project.read(LEDGER).split_inclusive('\n').skip(3).collect::<String>(),
    );
    assert_eq!(project.verified()["replayed"], 3);

    std::fs::rename(project.path(".metamcp/policies"), project.path("then")).unwrap();
    project
        .run(&["export-evidence", "--out", "b.json"])
        .ok()
        .says("name its folder with --policies");
    assert_eq!(first_problem(&verdict(&project, &["b.json"])), ("policy", Some(3)));
    project
        .run(&["export-evidence", "--out", "b.json", "--policies", "then"])
        .ok();
    assert_eq!(verdict(&project, &["b.json"])["ok"], true);
}
