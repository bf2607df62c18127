//! A job on a few records of a long ledger reads only those, and finds what a full read would.

use super::*;
use crate::evidence::write_ledger;

const INDEX: &str = ".metamcp/ledger.jsonl.index";
const RECORDS: usize = 5_200;

fn stamp(seq: usize) -> String {
    crate::tallies::rfc3339(time::OffsetDateTime::UNIX_EPOCH + time::Duration::minutes(seq as i64))
}

/// A policy and a call, whose outcome is the last record. Rejections lie between them, a minute apart.
fn long_ledger(edit: impl FnOnce(&mut Vec<Value>)) -> Project {
    let project = Project::new();
    project.run(&["call", "a", "read"]).ok();
    write_ledger(&project, |records| {
        let outcome = records.pop().unwrap();
        records.resize(RECORDS - 2, json!({"type": "decision", "decision": "reject"}));
        records.extend([records[1].clone(), outcome]);
        for (seq, record) in records.iter_mut().enumerate() {
            record["timestamp"] = json!(stamp(seq));
        }
        edit(records);
    });
    project
}

fn range(manifest: &Value) -> (u64, u64) {
    (manifest["first"].as_u64().unwrap(), manifest["count"].as_u64().unwrap())
}

#[test]
fn with_an_index_the_records_far_from_a_range_are_not_read() {
    let project = long_ledger(|_| {});
    export(&project, "all.json", &[]);
    assert!(!project.path(INDEX).exists());
    export(&project, "early.json", &["--until", &stamp(5_100)]);

    project.write(LEDGER, project.read(LEDGER).replace(&stamp(3_500), &stamp(3_501)));
    assert_eq!(
        range(&export(&project, "late.json", &["--since", &stamp(5_000)])),
        (5_000, 200)
    );
    assert_eq!(verdict(&project, &["late.json"])["replayed"], 1);
    assert_eq!(
        range(&export(&project, "late.json", &["--after", "early.json"])),
        (5_101, 99)
    );
    assert_eq!(
        range(&export(
            &project,
            "b.json",
            &["--since", &stamp(1_024), "--until", &stamp(2_047)]
        )),
        (1_024, 1_024)
    );
    assert_eq!(
        range(&export(&project, "b.json", &["--since", "2999-01-01"])),
        (5_200, 0)
    );
    project.run(&["show", "1"]).ok().says("in record 5199");
    project.run(&["show", "5198"]).ok().says("open");
    project.run(&["export-evidence"]).exits(1).says("line 3501");
}

#[test]
fn a_clock_that_has_jumped_hides_no_record_from_a_range() {
    let project = long_ledger(|records| {
        records[10]["timestamp"] = json!(stamp(4_000));
        records[5_000]["timestamp"] = json!(stamp(4_000));
    });
    for _ in 0..2 {
        let manifest = export(
            &project,
            "b.json",
            &["--since", &stamp(3_990), "--until", &stamp(4_010)],
        );
        assert_eq!(range(&manifest), (10, 4_991));
    }
}

#[test]
fn an_index_that_is_damaged_or_of_another_ledger_changes_nothing() {
    let project = long_ledger(|_| {});
    let since = ["--since", &stamp(3_000)];
    assert_eq!(range(&export(&project, "b.json", &since)), (3_000, 2_200));
    project.write(INDEX, project.read(INDEX).replace("\"latest\":", "\"latest\":-"));
    assert_eq!(range(&export(&project, "b.json", &since)), (3_000, 2_200));
    write_ledger(&project, |records| records[7]["timestamp"] = json!(stamp(9_000)));
    assert_eq!(range(&export(&project, "b.json", &since)), (7, 5_193));
    write_ledger(&project, |records| records.truncate(4_000));
    assert_eq!(range(&export(&project, "b.json", &since)), (7, 3_993));
}
