//! Ledgers whose clock jumped. An honest gateway can write them, so they are stated and fail nothing.

use serde_json::json;

use super::{forge, verdict, with_history, write_ledger};
use crate::support::*;

#[test]
fn a_range_covers_every_record_in_its_dates_wherever_a_clock_jumped() {
    for (jumped, year) in [(1, 2027), (4, 2027), (4, 2025), (7, 2025)] {
        let project = with_history();
        write_ledger(&project, |records| {
            for (seq, record) in records.iter_mut().enumerate() {
                let year = if seq == jumped { year } else { 2026 };
                record["timestamp"] = json!(format!("{year}-03-0{}T12:00:00.000Z", seq + 1));
            }
        });
        let ran = project.run(&[
            "export-evidence",
            "--out",
            "b.json",
            "--since",
            "2026-03-04",
            "--until",
            "2026-03-06",
        ]);
        let manifest = &project.read_json("b.json")["manifest"];
        assert_eq!(
            [&manifest["first"], &manifest["count"]],
            [3, 3],
            "record {jumped} in {year}"
        );
        ran.ok().says("warning: a clock has jumped");
        assert_eq!(verdict(&project, &["b.json"])["ok"], true);
    }
}

#[test]
fn an_export_of_dates_that_hold_no_record_says_so() {
    let project = with_history();
    let exported = project
        .run(&["export-evidence", "--until", "2001-01-01", "--json"])
        .ok()
        .json();
    assert_has(&exported["warnings"].to_string(), "the bundle is empty");
}

#[test]
fn times_that_disagree_are_warnings() {
    let project = with_history();
    assert_eq!(project.verified()["warnings"], json!([]));
    forge(&project, |records| {
        records[3]["timestamp"] = json!("2020-01-01T00:00:00.000Z")
    });
    let found = verdict(&project, &["b.json"]);
    assert_eq!(
        [&found["ok"], &found["warnings"][0]["code"]],
        [&json!(true), &json!("clock")]
    );
    assert_eq!(column(&found["warnings"].as_array().unwrap()[..2], "seq"), [3, 3]);
    project
        .run(&["verify", "b.json"])
        .ok()
        .says("the clock went back")
        .says("`context.now`");
    project.run(&["report", "b.json", "--out", "r.html"]).ok();
    assert_has(&project.read("r.html"), "Clock warnings");
}
