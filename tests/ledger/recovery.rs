//! A ledger that is torn, moved, cut, replaced or from the original. No byte is discarded.

use std::fs;

use serde_json::{Value, json};

use crate::support::chain::sha256;
use crate::support::*;

const LEDGER: &str = ".metamcp/ledger.jsonl";

#[track_caller]
fn assert_set_aside(project: &Project, recovery: &Value, reason: &str, text: &str) {
    assert_eq!(
        [&recovery["reason"], &recovery["bytes"], &recovery["sha256"]],
        [&json!(reason), &json!(text.len()), &json!(sha256(text))]
    );
    assert_eq!(
        project.read(&format!(".metamcp/{}", recovery["file"].as_str().unwrap())),
        text
    );
}

#[test]
fn a_torn_last_line_is_moved_aside_on_the_record() {
    let project = Project::new();
    project.run(&["call", "a", "read"]).ok();
    for torn in [
        "{".to_owned(),
        format!(r#"{{"args":"{}"#, "x".repeat(100_000)),
        "\0".repeat(4096),
    ] {
        project.write(LEDGER, project.read(LEDGER) + &torn);
        project.run(&["export-evidence"]).ok().says("unfinished last line");
        project.run(&["call", "a", "read"]).ok();
        assert_set_aside(
            &project,
            project.records("recovery").last().unwrap(),
            "torn_line",
            &torn,
        );
        project.verified();
    }
}

#[test]
fn a_ledger_as_an_editor_saved_it_is_continued() {
    let project = Project::new();
    project.run(&["call", "a", "read"]).ok();
    let clean = project.read(LEDGER);
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.trim_end().to_owned(),
        clean.replace('\n', "\n\n"),
    ] {
        project.write(LEDGER, saved).run(&["call", "a", "read"]).ok();
        assert_eq!(project.verified()["records"], 6);
    }
}

#[test]
fn a_damaged_last_record_stops_calls_and_is_left_as_it_is() {
    let project = Project::new();
    project.run(&["call", "a", "read"]).ok();
    let damaged = project.read(LEDGER).replace(r#""status":"ok""#, r#""status":"failed""#);
    project
        .write(LEDGER, &damaged)
        .run(&["call", "a", "read"])
        .exits(2)
        .says("ledger_unavailable")
        .says("move it aside");
    project.run(&["export-evidence"]).exits(1).says("line 3");
    assert_eq!((project.read(LEDGER), project.calls("a").len()), (damaged, 1));
}

#[test]
fn a_ledger_that_is_moved_cut_or_replaced_under_a_gateway_says_what_was_last_known() {
    for reason in ["moved", "truncated", "replaced"] {
        let project = Project::new();
        let mut client = project.serve(&[]);
        let in_flight = client.send_call("a", "read", json!({"act": {"waitFor": project.path("gate")}}));
        eventually("the call is sent", || project.calls("a").len() == 1);
        let last = project.ledger().pop().unwrap();
        match reason {
            "moved" => fs::rename(project.path(LEDGER), project.path("old.jsonl")).unwrap(),
            "truncated" => fs::write(project.path(LEDGER), "").unwrap(),
            _ => drop(project.write(LEDGER, "")),
        }
        project.write("gate", "");
        ok(&client.result(in_flight));
        ok(&client.call("a", "read", json!({})));

        let records = project.ledger();
        assert_eq!(
            column(&records, "type"),
            ["recovery", "recovery", "policy", "decision", "outcome"]
        );
        assert_eq!(
            [&records[0]["reason"], &records[0]["lastSeq"], &records[0]["lastHash"]],
            [&json!(reason), &last["seq"], &last["hash"]]
        );
        assert_eq!(
            [&records[1]["decisionHash"], &records[1]["status"]],
            [&last["hash"], &json!("ok")]
        );
        project.verified();
    }
}

#[test]
fn a_method_stops_when_its_ledger_is_moved() {
    let project = Project::new();
    let step = |id, act| json!({"id": id, "server": "a", "tool": "read", "args": {"act": act}, "onError": "gap"});
    project.method(
        "m",
        json!({"steps": [step("held", json!({"waitFor": project.path("gate")})), step("never", json!({}))]}),
    );
    let mut client = project.serve(&[]);
    let id = client.send_tool("mcp_run", json!({"method": "m"}));
    eventually("the first step is sent", || project.calls("a").len() == 1);
    fs::rename(project.path(LEDGER), project.path("old.jsonl")).unwrap();
    project.write("gate", "");
    assert_has(refused(&client.result(id), "method_failed"), "moved or replaced");
    assert_eq!(project.calls("a").len(), 1);
    project.verified();
}

#[test]
fn the_originals_ledger_is_set_aside_whole() {
    let project = Project::new();
    let original = fs::read_to_string(shipped("fixtures/vectors/original-ledger.jsonl")).unwrap();
    project.write(LEDGER, &original).run(&["call", "a", "read"]).ok();
    assert_set_aside(&project, &project.ledger()[0], "original_ledger", &original);
    assert_eq!(project.verified()["records"], 4);
}

#[test]
fn with_no_ledger_nothing_is_sent() {
    let project = Project::new();
    let mut client = project.write("file", "").serve(&["--ledger", "file/ledger.jsonl"]);
    assert_has(
        refused(&client.call("a", "read", json!({})), "ledger_unavailable"),
        "file/ledger.jsonl",
    );
    assert!(project.calls("a").is_empty());
    fs::remove_file(project.path("file")).unwrap();
    ok(&client.call("a", "read", json!({})));
}

#[test]
fn a_ledger_that_is_cut_within_its_last_line_has_lost_that_record() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    let in_flight = client.send_call("a", "read", json!({"act": {"waitFor": project.path("gate")}}));
    eventually("the call is sent", || project.calls("a").len() == 1);
    let ledger = fs::File::options().write(true).open(project.path(LEDGER)).unwrap();
    ledger.set_len(ledger.metadata().unwrap().len() - 20).unwrap();
    project.write("gate", "");
    ok(&client.result(in_flight));
    assert_eq!(
        column(&project.records("recovery"), "reason"),
        ["torn_line", "truncated", "orphan_outcome"]
    );
    project.verified();
}

#[test]
fn a_gateway_appends_after_a_record_of_an_unknown_type_which_only_verify_refuses() {
    let project = Project::new();
    let mut running = project.serve(&[]);
    ok(&running.call("a", "read", json!({})));
    let mut records = project.ledger();
    // Its fields have the names of ours, and other types.
    records
        .push(json!({"type": "future", "timestamp": records[2]["timestamp"], "call": "x", "tool": {}, "decision": 1}));
    chain::rechain(&mut records);
    let with_it = project.read(LEDGER) + &chain::canonical(&records[3]) + "\n";

    project.write(LEDGER, &with_it);
    ok(&running.call("a", "read", json!({})));
    assert_eq!(project.ledger()[4]["prev"], records[3]["hash"]);
    running.close();
    project.write(LEDGER, &with_it).run(&["call", "a", "read"]).ok();
    assert_eq!(
        column(&project.ledger()[3..], "type"),
        ["future", "policy", "decision", "outcome"]
    );

    let log = project.run(&["log", "--json"]).ok().says("such as `future`");
    assert_eq!(log.stdout.lines().count(), 2);
    project.run(&["doctor"]).says("an unbroken chain of 7 records");
    project.run(&["policy", "replay"]).ok().says("Replayed 2 decisions");
    project
        .run(&["export-evidence", "--out", "b.json"])
        .ok()
        .says("record 3 is exported as it is");
    let verdict = project.run(&["verify", "b.json", "--json"]).exits(1).json();
    let problem =
        json!({"code": "chain", "seq": 3, "message": "its type, `future`, is not one that this version knows"});
    assert_eq!(verdict["problems"], json!([problem]));
}
