//! The index beside the ledger, and a ledger in trouble.

use serde_json::json;

use super::*;

const INDEX: &str = ".metamcp/ledger.jsonl.tallies";

/// A project whose ledger has 600 payments of 0.01, and so an index.
fn indexed() -> Project {
    let project = project_with("");
    let mut client = project.serve(&ANA);
    let calls: Vec<_> = (0..600)
        .map(|_| client.send_call("a", "plain", json!({"amount": 0.01})))
        .collect();
    for id in calls {
        ok(&client.result(id));
    }
    client.close();
    assert_eq!(client.wait(), 0);
    assert!(project.path(INDEX).exists());
    project
}

fn writes_before(project: &Project) -> Value {
    ok(&project.serve(&ANA).call("a", "read", json!({})));
    last_history(project)["writes"]["before"].clone()
}

#[test]
fn an_index_that_is_there_missing_damaged_or_of_another_ledger_changes_no_decision() {
    let project = indexed();
    let index = std::fs::read(project.path(INDEX)).unwrap();
    ok(&write(&mut project.serve(&ANA)));
    let mut flipped = index.clone();
    *flipped.last_mut().unwrap() ^= 1;
    for bytes in [&index[..], &flipped, &index[..index.len() / 2], b""] {
        project.write(INDEX, bytes);
        assert_eq!(writes_before(&project), 601);
    }
    std::fs::remove_file(project.path(INDEX)).unwrap();
    assert_eq!(writes_before(&project), 601);
    assert_eq!(last_history(&project)["spent"]["before"]["__extn"]["arg"], "6.0000");
    project.verified();

    age(&project, 3600);
    project.write(INDEX, &index);
    assert_eq!(writes_before(&project), 0);
}

#[test]
fn with_an_index_the_records_before_it_are_not_read() {
    let project = indexed();
    project.write(
        LEDGER,
        project.read(LEDGER).replacen(r#""writes":1"#, r#""writes":7"#, 1),
    );
    assert_eq!(writes_before(&project), 600);
}

#[test]
fn a_held_call_finds_its_request_on_a_long_ledger() {
    let project = indexed();
    project.policy("taint.cedar", TAINT);
    let mut client = crate::approvals::confirm::client_with_forms(&project, &ANA);
    ok(&client.call("a", "read", json!({"path": "/hr/a"})));
    let id = client.send_call("a", "write", json!({}));
    crate::approvals::confirm::answer(&mut client, crate::approvals::confirm::yes());
    ok(&client.result(id));
    assert_eq!(project.verified()["approvals"]["held"], 1);
}

#[test]
fn a_gateway_that_sees_records_lost_refuses_until_it_is_restarted() {
    let cut = |project: &Project| {
        let first_line = project.read(LEDGER).lines().next().unwrap().len() + 1;
        std::fs::File::options()
            .write(true)
            .open(project.path(LEDGER))
            .unwrap()
            .set_len(first_line as u64)
            .unwrap();
    };
    let moved = |project: &Project| std::fs::rename(project.path(LEDGER), project.path("old")).unwrap();
    for lose in [cut, moved] {
        let project = project_with(&limit(1));
        let mut client = project.serve(&ANA);
        ok(&write(&mut client));
        lose(&project);
        for _ in 0..2 {
            assert_has(
                refused(&write(&mut client), "ledger_unavailable"),
                "restart the gateway",
            );
        }
        assert_eq!(project.calls("a").len(), 1);
        ok(&write(&mut project.serve(&ANA)));
    }
}

#[test]
fn a_missing_or_unreadable_record_stops_calls_for_as_long_as_it_could_count() {
    for replacement in ["", "not a record\n"] {
        let project = project_with(&limit(1));
        let mut client = project.serve(&ANA);
        ok(&write(&mut client));
        ok(&client.call("a", "read", json!({})));
        drop(client);
        let whole = project.read(LEDGER);
        let damage = || {
            let text = project.read(LEDGER);
            project.write(
                LEDGER,
                text.replace(text.split_inclusive('\n').nth(1).unwrap(), replacement),
            );
        };
        damage();
        assert_has(
            refused(&write(&mut project.serve(&ANA)), "ledger_unavailable"),
            "missing or unreadable",
        );

        project.write(LEDGER, whole);
        age(&project, 24 * 3600);
        damage();
        ok(&write(&mut project.serve(&ANA)));
    }
}

#[test]
fn a_torn_last_line_is_no_loss() {
    let project = project_with(&limit(2));
    let mut client = project.serve(&ANA);
    ok(&write(&mut client));
    let mut ledger = std::fs::File::options()
        .append(true)
        .open(project.path(LEDGER))
        .unwrap();
    std::io::Write::write_all(&mut ledger, br#"{"argNames":[],"ar"#).unwrap();
    ok(&write(&mut client));
    refused(&write(&mut client), "denied");
    project.verified();
}
