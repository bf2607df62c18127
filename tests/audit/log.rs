use serde_json::{Value, json};

use super::{AWKWARD, awkward_project, busy_project};
use crate::support::{Project, Ran, assert_has, column, shipped};

const LEDGER: &str = ".metamcp/ledger.jsonl";

fn rows(ran: &Ran) -> Vec<Value> {
    ran.stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn logged(project: &Project, flags: &[&str]) -> Vec<Value> {
    rows(&project.run(&[&["log", "--json"], flags].concat()).ok())
}

/// With the decisions 1, 3, 4, 5, 6, 7 and 10, each made that many seconds after 10:00 on 2026-12-25.
fn vector_project() -> (Project, String) {
    let project = Project::empty();
    let ledger = std::fs::read_to_string(shipped("fixtures/vectors/ledger.jsonl")).unwrap();
    project.write(LEDGER, &ledger);
    (project, ledger)
}

#[test]
fn each_decision_is_joined_with_its_outcome_in_the_order_of_the_decisions() {
    let project = busy_project();
    let rows = logged(&project, &[]);
    assert_eq!(column(&rows, "hash"), column(&project.records("decision"), "hash"));
    let told = rows
        .iter()
        .map(|row| json!([row["childTool"], row["effect"], row["decision"], row["status"]]));
    let expected = json!([
        ["read", "read", "allow", "ok"],
        ["write", "write", "deny", null],
        ["nothing", null, "reject", null],
        ["write", "write", "allow", "ok"],
        ["plain", "unknown", "allow", "tool_error"],
        [null, "read", "allow", "ok"],
        ["read", "read", "allow", "ok"],
        ["write", "write", "allow", "unknown"],
    ]);
    assert_eq!(told.collect::<Value>(), expected);
    for outcome in project.records("outcome") {
        let row = rows.iter().find(|row| row["seq"] == outcome["call"]).unwrap();
        assert_eq!(
            (&row["outcomeHash"], &row["duration_ms"]),
            (&outcome["hash"], &outcome["duration_ms"])
        );
    }
}

#[test]
fn the_table_is_aligned_and_says_why() {
    let (project, _) = vector_project();
    let ran = project.run(&["log", "--since", "2026-12-25T10:00:03Z"]).ok();
    let expected = r#"TIME (UTC)           SEQ  PRINCIPAL  CALL               DECISION  OUTCOME  MS  DETAIL
2026-12-25 10:00:03  3    zoë        fs/write_file      deny      -        -   guard-writes  {"path":"/srv/docs/a.md"}
2026-12-25 10:00:04  4    zoë        fs/read_text_file  deny      -        -   (no permit matched)  {"path":"/srv/private/a.md"}
2026-12-25 10:00:05  5    zoë        nope/x             reject    -        -   (unknown_server)  unknown server
2026-12-25 10:00:06  6    zoë        run docs.read      allow     ok       3   run-methods
2026-12-25 10:00:07  7    zoë        fs/read_text_file  allow     ok       3   step read of 6  read-docs  {"path":"/srv/docs/a.md"}
2026-12-25 10:00:10  10   zoë        fs/read_text_file  allow     open     -   read-docs  {"path":"/srv/docs/open.md"}
"#;
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), (expected, ""));
}

#[test]
fn filters_narrow_the_rows_together() {
    let (project, _) = vector_project();
    for (flags, expected) in [
        ("--principal zoë", json!([1, 3, 4, 5, 6, 7, 10])),
        ("--principal zoe", json!([])),
        ("--server nope", json!([5])),
        ("--tool write_file --tool docs.read", json!([3, 6, 7])),
        ("--tool mcp_run", json!([6, 7])),
        ("--decision DENY,reject", json!([3, 4, 5])),
        ("--outcome open", json!([10])),
        ("--server fs --decision allow --outcome ok", json!([1, 7])),
        (
            "--since 2026-12-25T11:00:04+01:00 --until 2026-12-25T10:00:06Z",
            json!([4, 5, 6]),
        ),
        ("--since 2026-12-25 --until 2026-12-25 --decision deny", json!([3, 4])),
        ("--until 2026-12-24", json!([])),
        // Its outcome lies after the range.
        ("--until 2026-12-25T10:00:01Z --outcome ok", json!([1])),
    ] {
        let found = logged(&project, &flags.split(' ').collect::<Vec<_>>());
        assert_eq!(json!(column(&found, "seq")), expected, "{flags}");
    }
    project
        .run(&["log", "--server", "other"])
        .ok()
        .says("No attempt matches");
}

#[test]
fn the_csv_holds_what_the_json_does() {
    let project = busy_project();
    let csv = project.run(&["log", "--format", "csv"]).ok().stdout;
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let headings = reader.headers().unwrap().clone();
    let rows = logged(&project, &[]);
    let records: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(records.len(), rows.len());
    for (record, row) in records.iter().zip(rows) {
        for (key, value) in row.as_object().unwrap() {
            let cell = &record[headings.iter().position(|heading| heading == key).unwrap()];
            assert_eq!(cell, value.as_str().map_or(value.to_string(), str::to_owned), "{key}");
        }
    }
    let none = project
        .run(&["log", "--format", "csv", "--server", "other"])
        .ok()
        .stdout;
    assert_eq!(none.lines().collect::<Vec<_>>(), [csv.lines().next().unwrap()]);
}

#[test]
fn ocsf_events_tell_denials_failures_and_unknown_outcomes_apart() {
    let events = rows(&busy_project().run(&["log", "--format", "ocsf"]).ok());
    assert_eq!(json!(column(&events, "action_id")), json!([1, 2, 2, 1, 1, 1, 1, 1]));
    assert_eq!(json!(column(&events, "status_id")), json!([1, 2, 2, 1, 2, 1, 1, 0]));
    assert_eq!(json!(column(&events, "activity_id")), json!([2, 3, 0, 3, 0, 2, 2, 3]));
    assert_eq!(events[1]["actor"]["user"]["name"], "ana");
    assert_eq!(
        events[1]["authorizations"],
        json!([{"decision": "deny", "policy": {"name": "guard-writes"}}])
    );
}

#[test]
fn awkward_names_stay_text_in_every_format() {
    let project = awkward_project();
    for (format, headings) in [("table", 1), ("csv", 1), ("jsonl", 0), ("ocsf", 0)] {
        let out = project.run(&["log", "--format", format]).ok().stdout;
        assert_eq!(out.lines().count(), headings + AWKWARD.len(), "{out}");
        assert!(
            !out.chars().any(|c| c.is_control() && c != '\n' || c == '\u{202e}'),
            "{out:?}"
        );
        assert_has(&out, r"\u001b[2Jred\u0007\u009b1m");
    }
    assert_eq!(column(&logged(&project, &[]), "childTool"), AWKWARD);

    let csv = project.run(&["log", "--format", "csv"]).ok().stdout;
    let records: Vec<_> = csv::Reader::from_reader(csv.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert!(
        records
            .iter()
            .flatten()
            .all(|cell| !cell.starts_with(['=', '+', '-', '@'])),
        "{csv}"
    );
    assert_eq!((&records[1][2], &records[1][6]), ("'+<b>eve", "'=cmd()"));
}

#[test]
fn the_originals_lines_are_rows_too() {
    let ledger = shipped("fixtures/vectors/original-ledger.jsonl");
    let rows = logged(&Project::empty(), &["--ledger", &ledger]);
    assert_eq!(json!(column(&rows, "status")), json!(["ok", "failed"]));
    assert_eq!(
        (&rows[0]["childTool"], &rows[1]["error"]),
        (&json!("read_text_file"), &json!("Unknown method: é"))
    );
}

#[test]
fn a_ledger_saved_by_an_editor_or_still_being_written_gives_the_same_rows() {
    let (project, ledger) = vector_project();
    let clean = logged(&project, &[]);
    let saved = format!("\u{feff}{}", ledger.replace('\n', "\r\n\r\n"));
    for text in [
        saved,
        ledger.trim_end().to_owned(),
        format!("{ledger}{{\"argNames\":[\"pa"),
    ] {
        project.write(LEDGER, text);
        assert_eq!(logged(&project, &[]), clean);
    }
}

#[test]
fn a_broken_line_is_named_and_the_rest_is_still_shown() {
    let (project, ledger) = vector_project();
    let without_line_5 = ledger
        .lines()
        .filter(|line| !line.contains("/srv/private"))
        .collect::<Vec<_>>()
        .join("\n");
    for (text, line, shown) in [
        (ledger.replace("/srv/private", "/srv/public"), "line 5:", 7),
        (without_line_5, "line 5:", 6),
        (ledger.replacen('\n', "\nnot json\n", 1), "line 2:", 7),
        (ledger.replacen('\n', "\n[1]\n", 1), "line 2:", 7),
    ] {
        let ran = project
            .write(LEDGER, text)
            .run(&["log", "--json"])
            .exits(1)
            .says(line)
            .says("has 1 broken line");
        assert_eq!(rows(&ran).len(), shown);
    }
    let ran = project
        .write(LEDGER, "junk\n".repeat(1000))
        .run(&["log"])
        .exits(1)
        .says("1000 broken lines");
    assert!(ran.stderr.lines().count() < 20);
}

#[test]
fn a_recovery_is_told_beside_the_rows() {
    let project = Project::new();
    project.run(&["call", "a", "read"]).ok();
    project
        .write(LEDGER, project.read(LEDGER) + "{\"torn")
        .run(&["call", "a", "read"])
        .ok();
    let ran = project.run(&["log", "--json"]).ok();
    assert_has(&ran.stderr, "recovery: torn_line");
    assert_eq!(rows(&ran).len(), 2);
}

#[test]
fn wrong_use_names_the_cause_and_prints_nothing() {
    let project = Project::empty();
    for (flags, cause) in [
        ("log --format csv", "there is no ledger"),
        ("log --ledger .", "cannot read the ledger"),
        ("log --since yesterday", "write 2026-03-31"),
        ("log --since 2026-02-01 --until 2026-01-01", "swap them"),
        ("log --decision denied", "allow, ask, deny, reject"),
        ("log --json --format csv", "give one of them"),
    ] {
        assert_eq!(
            project
                .run(&flags.split(' ').collect::<Vec<_>>())
                .exits(2)
                .says(cause)
                .stdout,
            ""
        );
    }
}

#[test]
fn a_ledger_saved_again_with_whole_numbers_as_fractions_gives_the_same_rows() {
    let project = super::busy_project();
    let rows = || ["jsonl", "csv", "ocsf"].map(|format| project.run(&["log", "--format", format]).ok().stdout);
    let before = rows();
    let ledger = project.read(".metamcp/ledger.jsonl");
    let whole_number = regex::Regex::new(r#"("(?:seq|call|run|duration_ms|resultBytes)":\d+)"#).unwrap();
    let saved = whole_number.replace_all(&ledger, "$1.0");
    assert_ne!(saved, ledger);
    project.write(".metamcp/ledger.jsonl", saved.as_bytes());
    assert_eq!(rows(), before);
    project.run(&["call", "a", "read"]).ok();
    project.verified();
}

#[cfg(unix)]
#[test]
fn a_ledger_that_is_no_regular_file_is_refused_and_never_taken_for_an_empty_one() {
    let project = Project::new();
    for command in [&["log"][..], &["export-evidence"], &["policy", "replay"]] {
        project
            .run(&[command, &["--ledger", "/dev/null"]].concat())
            .exits(2)
            .says("it is not a regular file");
    }
}
