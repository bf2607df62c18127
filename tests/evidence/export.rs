//! `keygen` and `export-evidence`.

use serde_json::json;

use super::{LEDGER, first_problem, verdict, with_history, write_ledger};
use crate::support::*;

#[test]
fn keygen_makes_a_private_key_and_overwrites_nothing() {
    let project = Project::empty();
    project.run(&["keygen", "--out", "k.pem"]).ok();
    #[cfg(unix)]
    assert_eq!(project.mode("k.pem"), 0o600);
    let public = project.read("k.pub.pem");
    project.run(&["keygen", "--out", "k.pem"]).exits(2).says("k.pem");
    std::fs::remove_file(project.path("k.pem")).unwrap();
    project.run(&["keygen", "--out", "k.pem"]).exits(2).says("k.pub.pem");
    assert_eq!(
        (project.read("k.pub.pem"), project.path("k.pem").exists()),
        (public, false)
    );
}

#[test]
fn with_a_key_an_unsigned_bundle_or_another_signer_fails() {
    let project = with_history();
    project.run(&["keygen", "--out", "other.pem"]).ok();
    for signing in [&[][..], &["--sign-key", "other.pem"]] {
        project
            .run(&[&["export-evidence", "--out", "b.json"], signing].concat())
            .ok();
        assert_eq!(
            first_problem(&verdict(&project, &["b.json", "--key", "k.pub.pem"])).0,
            "signature"
        );
    }
    project.write(
        "saved.pem",
        format!("\u{feff}{}\r\n", project.read("other.pub.pem").replace('\n', " \r\n  ")),
    );
    assert_eq!(
        verdict(&project, &["b.json", "--key", "k.pub.pem", "--key", "saved.pem"])["signature"],
        "trusted"
    );
    project
        .run(&["verify", "b.json", "--key", "k.pem"])
        .exits(2)
        .says("k.pem");
    project
        .run(&["export-evidence", "--sign-key", "k.pub.pem"])
        .exits(2)
        .says("k.pub.pem");
}

#[test]
fn a_range_takes_dates_or_times_and_carries_the_policies_that_it_needs() {
    let project = with_history();
    write_ledger(&project, |records| {
        for (day, record) in records.iter_mut().enumerate() {
            record["timestamp"] = json!(format!("2026-03-0{}T12:00:00.000Z", day + 1));
        }
    });
    let ranges = [
        (&["--since", "2026-03-04", "--until", "2026-03-05"][..], [3, 2, 1]),
        (&["--since", "2026-03-04T13:00:00+01:00"], [3, 5, 1]),
        (&["--until", "2026-03-03T11:59:59Z"], [0, 2, 0]),
        (&["--since", "2026-03-07"], [6, 2, 0]),
        (&["--since", "2027-01-01"], [8, 0, 0]),
        (&["--until", "2020-01-01"], [0, 0, 0]),
    ];
    for (range, expected) in ranges {
        project
            .run(&[&["export-evidence", "--out", "b.json"], range].concat())
            .ok()
            .never_says("jumped");
        let bundle = project.read_json("b.json");
        let policies = json!(bundle["policies"].as_array().unwrap().len());
        assert_eq!(
            [&bundle["manifest"]["first"], &bundle["manifest"]["count"], &policies],
            expected,
            "{range:?}"
        );
        assert_eq!(verdict(&project, &["b.json"])["ok"], true, "{range:?}");
    }
    project
        .run(&["export-evidence", "--since", "yesterday"])
        .exits(2)
        .says("2026-03-31");
}

#[test]
fn daily_exports_chain_and_a_gap_or_a_rewrite_between_them_fails() {
    let project = with_history();
    let export = |args: &[&str]| project.run(&[&["export-evidence", "--out"], args].concat());
    export(&["1.json"]).ok();
    export(&["2.json", "--after", "1.json"]).ok().says("0 records");
    project.run(&["call", "a", "write"]).exits(1);
    export(&["3.json", "--after", "2.json"]).ok();
    project.run(&["call", "a", "write"]).exits(1);
    export(&["4.json", "--after", "3.json"]).ok();
    for (later, earlier) in [("2.json", "1.json"), ("3.json", "2.json"), ("4.json", "3.json")] {
        assert_eq!(verdict(&project, &[later, "--after", earlier])["ok"], true);
    }
    project
        .run(&["verify", "4.json", "--after", "1.json"])
        .exits(1)
        .says("records 8 to 9 are in neither");

    write_ledger(&project, |records| records[2]["status"] = json!("failed"));
    export(&["5.json", "--after", "4.json"]).exits(1).says("rewritten");
    export(&["5.json"]).ok();
    project
        .run(&["verify", "5.json", "--after", "1.json"])
        .exits(1)
        .says("rewritten");
}

#[test]
fn an_outcome_whose_decision_lies_before_the_range_is_checked_by_after() {
    let project = with_history();
    project.run(&["export-evidence", "--out", "1.json"]).ok();
    write_ledger(&project, |records| records.push(records[2].clone()));
    project
        .run(&["export-evidence", "--out", "2.json", "--after", "1.json"])
        .ok();
    assert_eq!(verdict(&project, &["2.json"])["ok"], true);
    assert_eq!(
        first_problem(&verdict(&project, &["2.json", "--after", "1.json"])),
        ("outcome", Some(8))
    );

    // Its decision now lies before both bundles, and the earlier one holds its outcome.
    write_ledger(&project, |records| records.push(records[2].clone()));
    project
        .run(&["export-evidence", "--out", "3.json", "--after", "2.json"])
        .ok();
    assert_eq!(
        first_problem(&verdict(&project, &["3.json", "--after", "2.json"])),
        ("outcome", Some(9))
    );
}

#[test]
fn verify_writes_nothing_and_holds_the_bundle_against_the_ledger() {
    let project = with_history();
    let check = || project.run(&["export-evidence", "--verify", "--ledger", LEDGER]);
    check()
        .exits(2)
        .says("`metamcp export-evidence --ledger .metamcp/ledger.jsonl`");
    project.run(&["export-evidence"]).ok();
    let bundle = project.read(".metamcp/evidence-bundle.json");
    project.run(&["call", "a", "write"]).exits(1);
    check().ok().says("2 newer records");
    write_ledger(&project, |records| records.truncate(5));
    check().exits(1).says("does not hold");
    assert_eq!(project.read(".metamcp/evidence-bundle.json"), bundle);
}

#[test]
fn a_broken_ledger_is_refused_by_line_and_the_last_bundle_stays() {
    let project = with_history();
    project.run(&["export-evidence", "--out", "b.json"]).ok();
    let ledger = project.read(LEDGER);
    let bundle = project.read("b.json");
    let lines: Vec<_> = ledger.split_inclusive('\n').collect();
    for fourth in ["", "junk\n", lines[2], &lines[3].replace("\"deny\"", "\"allow\"")] {
        let broken = [&lines[..3], &[fourth], &lines[4..]].concat().concat();
        project
            .write(LEDGER, &broken)
            .run(&["export-evidence", "--out", "b.json"])
            .exits(1)
            .says("line 4");
        assert_eq!((project.read(LEDGER), &project.read("b.json")), (broken, &bundle));
    }
    project
        .write(LEDGER, ledger.replace('\n', "\r"))
        .run(&["export-evidence"])
        .exits(1)
        .says("CR alone");
    project.run(&["call", "a", "read"]).exits(2).says("CR alone");
    for out in [LEDGER, "b.json", "k.pem", "k.pub.pem"] {
        project
            .run(&["export-evidence", "--after", "b.json", "--out", out])
            .exits(2)
            .says("would replace");
    }
    project.write("noted.pem", format!("Made in March.\n{}", project.read("k.pem")));
    project
        .run(&["export-evidence", "--sign-key", "noted.pem", "--out", "noted.pem"])
        .exits(2)
        .says("would replace");
    project.run(&["export-evidence", "--out", "-"]).exits(2).says("stdout");
    project
        .run(&["export-evidence", "--ledger", "missing.jsonl"])
        .exits(2)
        .says("missing.jsonl");
}
