//! What tallies let through.

use serde_json::json;

use super::*;
use crate::approvals::confirm::{answer, client_with_forms, yes};
use crate::approvals::people::{self, SshKind};

#[test]
fn a_limit_of_25_lets_exactly_25_of_200_racing_calls_through_and_holds_after_kills() {
    let project = project_with(&limit(25));
    let mut gateways = [(); 4].map(|()| project.serve(&ANA));
    let calls: Vec<_> = (0..200)
        .map(|n| (n % 4, gateways[n % 4].send_call("a", "write", json!({"n": n}))))
        .collect();
    let results = calls.into_iter().map(|(gateway, id)| gateways[gateway].result(id));
    let denied: Vec<_> = results.filter(|result| result["isError"] == true).collect();
    assert_eq!((denied.len(), project.calls("a").len()), (175, 25));
    denied
        .iter()
        .for_each(|result| assert_has(refused(result, "denied"), "`writes` stands at 25"));

    for gateway in &mut gateways {
        signal(gateway.pid(), "KILL");
        gateway.wait();
    }
    refused(&write(&mut project.serve(&ANA)), "denied");
    ok(&write(&mut project.serve(&BOB)));
    assert_eq!(project.verified()["history"], json!({"checked": 202, "unchecked": 0}));
}

#[test]
fn gateways_that_are_killed_in_mid_race_never_overspend() {
    let project = project_with(&limit(25));
    for round in 0..6 {
        let mut gateways = [(); 4].map(|()| project.serve(&ANA));
        let recorded = project.ledger().len();
        for n in 0..12 {
            gateways[n % 4].send_call("a", "write", json!({}));
        }
        eventually("some are recorded", || project.ledger().len() > recorded + round);
        for gateway in &mut gateways {
            signal(gateway.pid(), "KILL");
            gateway.wait();
        }
    }
    let mut client = project.serve(&ANA);
    while write(&mut client)["isError"] != true {}
    let allowed = project
        .records("decision")
        .into_iter()
        .filter(|record| record["decision"] == "allow");
    assert_eq!(allowed.count(), 25);
    assert!(project.calls("a").len() <= 25);
    project.verified();
}

#[test]
fn a_denial_says_what_was_used_and_when_there_is_room_and_then_there_is() {
    let project = project_with(&limit(2));
    for _ in 0..2 {
        ok(&write(&mut project.serve(&ANA)));
        age(&project, 600);
    }
    let first = time_of(&project.records("decision")[0]["timestamp"]) + time::Duration::HOUR;
    let result = write(&mut project.serve(&ANA));
    let message = refused(&result, "denied");
    assert_has(
        message,
        "The tally `writes` stands at 2 for this caller in the last 1h.",
    );
    let room = message.split("again at ").nth(1).unwrap().split(". ").next().unwrap();
    assert_eq!(time_of(&json!(room)), first);

    age(&project, 2400);
    let mut client = project.serve(&ANA);
    ok(&write(&mut client));
    assert_eq!(last_history(&project)["writes"], json!({"before": 1, "after": 2}));
    refused(&write(&mut client), "denied");
    project.verified();
}

#[test]
fn a_budget_is_exact_is_shared_and_counts_a_call_whatever_its_outcome() {
    let project = project_with(BUDGET);
    let [mut ana, mut bob] = [ANA, BOB].map(|flags| project.serve(&flags));
    ok(&pay(&mut ana, json!(0.1)));
    ok(&pay(&mut bob, json!(0.2)));
    refused(
        &ana.call("a", "plain", json!({"amount": 99.7, "act": {"exit": 1}})),
        "outcome_unknown",
    );
    assert_eq!(
        project.records("decision").pop().unwrap()["tallies"],
        json!({"spent": "99.7000", "writes": 1})
    );
    assert_has(
        refused(&pay(&mut bob, json!(0.0001)), "denied"),
        "stands at 100 for all callers in the last 1d",
    );
    ok(&pay(&mut bob, json!(0)));
    // No wait makes room for more than the whole budget.
    assert!(!refused(&pay(&mut bob, json!(101)), "denied").contains("room"));
    for amount in [json!(-1), json!(null)] {
        assert_has(
            refused(&pay(&mut bob, amount), "invalid_arguments"),
            "missing or negative",
        );
    }
    // Only the tally's own calls have their amount read.
    ok(&bob.call("a", "read", json!({"amount": "many"})));
    project.verified();
}

#[test]
fn a_total_that_reaches_2_to_the_53_or_a_failing_condition_is_a_policy_error() {
    let project = Project::new();
    project
        .policy("args.cedarschema", "type Args = { n?: Long };")
        .policy("p.cedar", PERMIT_ALL);
    let tally = |when: &str| format!("[n]\nwhen = '{when}'\nsum = 'n'\nwindow = '1h'");
    let mut client = project.policy("tallies.toml", &tally("true")).serve(&[]);
    ok(&client.call("a", "read", json!({"n": (1_u64 << 53) - 1})));
    refused(&client.call("a", "read", json!({"n": 1})), "policy_error");
    let mut client = project
        .policy("tallies.toml", &tally("9223372036854775807 + 1 > 0"))
        .serve(&[]);
    assert_has(
        refused(&client.call("a", "read", json!({"n": 0})), "policy_error"),
        "`n` fails to evaluate",
    );
    assert_eq!(
        column(&project.records("decision"), "decision"),
        ["allow", "reject", "reject"]
    );
    project.verified();
}

#[test]
fn after_a_private_read_a_write_asks_even_on_a_new_connection() {
    let project = project_with(TAINT);
    let mut client = client_with_forms(&project, &ANA);
    ok(&write(&mut client));
    ok(&client.call("a", "read", json!({"path": "/hr/pay.csv"})));
    let mut client = client_with_forms(&project, &ANA);
    assert_has(&client.discover(json!({"server": "a"})).to_string(), "write");
    let id = client.send_call("a", "write", json!({}));
    answer(&mut client, yes());
    ok(&client.result(id));
    assert_eq!(last_history(&project)["writes"], json!({"before": 1, "after": 2}));
    ok(&write(&mut project.serve(&BOB)));
    assert_eq!(project.verified()["approvals"]["confirmed"], 1);
}

#[test]
fn an_approved_call_is_decided_on_the_history_of_that_moment() {
    let lead = r#"forbid (principal, action, resource == Tool::"a/plain") unless { context has approval };"#;
    let project = project_with(&format!("{BUDGET}\n{lead}"));
    let approvers = json!({"bob": {"keys": [people::BOB.ssh_key(SshKind::Ed25519)]}});
    project.policy("approvers.json", &approvers.to_string());
    let mut client = project.serve(&["--principal", "agent", "--approval-wait", "0"]);
    for amount in [60, 70] {
        let held = pay(&mut client, json!(amount));
        people::BOB.approve(
            &project,
            held["structuredContent"]["error"]["approval"]["id"].as_u64().unwrap(),
        );
    }
    ok(&pay(&mut client, json!(60)));
    refused(&pay(&mut client, json!(70)), "denied");
    assert_eq!(
        project.run(&["approvals", "--json"]).ok().json()[0]["approvers"],
        json!([])
    );
    project.verified();
}

#[test]
fn a_tally_can_leave_out_the_calls_that_a_person_confirmed() {
    let project = project_with(&limit(1));
    project.policy(
        "tallies.toml",
        "[writes]\nwhen = '!(context has confirmed)'\nwindow = '1h'",
    );
    let mut client = client_with_forms(&project, &ANA);
    ok(&write(&mut client));
    let id = client.send_call("a", "write", json!({}));
    answer(&mut client, yes());
    ok(&client.result(id));
    assert_eq!(last_history(&project)["writes"], json!({"before": 1, "after": 1}));
    project.verified();
}

#[test]
fn a_methods_steps_count_and_a_step_may_rest_on_an_earlier_one() {
    let order =
        r#"forbid (principal, action, resource == Tool::"a/write") unless { context.history.private.before > 0 };"#;
    let project = project_with(&(limit(1) + order));
    let steps = json!([
        {"id": "look", "server": "a", "tool": "read", "args": {"path": "/hr/a"}},
        {"id": "save", "server": "a", "tool": "write"},
    ]);
    project.method("m", json!({"effects": "mixed", "steps": steps}));
    let mut client = project.serve(&ANA);
    assert_has(
        &client.discover(json!({"server": "a", "refresh": true})).to_string(),
        "write",
    );
    ok(&client.run("m", json!({})));
    assert_has(&client.run("m", json!({})).to_string(), "`writes` stands at 1");
    assert_eq!(project.calls("a").len(), 3);
    project.verified();
}

#[test]
fn a_call_keeps_the_window_and_per_of_its_policy_and_a_new_tally_starts_at_0() {
    let project = project_with("");
    let define = |text: &str| project.policy("tallies.toml", text);
    define("[writes]\nwhen = 'true'\nwindow = '2h'\nper = 'all'");
    ok(&write(&mut project.serve(&ANA)));
    age(&project, 3600);
    define("[writes]\nwhen = 'true'\nwindow = '1m'\n[new]\nwhen = 'true'\nwindow = '31d'");
    for (flags, before) in [(BOB, 1), (BOB, 2), (ANA, 1)] {
        ok(&write(&mut project.serve(&flags)));
        let history = last_history(&project);
        assert_eq!(
            (&history["writes"]["before"], &history["new"]["before"]),
            (&json!(before), &json!(before - 1))
        );
    }
    project.verified();
}

#[test]
fn a_reload_frees_nothing_even_through_a_policy_with_no_tallies() {
    let project = project_with(&limit(1));
    let mut client = project.serve(&ANA);
    ok(&write(&mut client));
    let reload = |client: &mut Client, has_history: bool| {
        eventually("the policy is reloaded", || {
            client.call("a", "read", json!({}));
            last_history(&project).is_object() == has_history
        });
    };
    project.policy("p.cedar", PERMIT_ALL);
    std::fs::remove_file(project.path(".metamcp/policies/tallies.toml")).unwrap();
    reload(&mut client, false);
    write_folder(&project, ".metamcp/policies", &limit(1));
    reload(&mut client, true);
    eventually("the limit is back", || write(&mut client)["isError"] == true);
    project.verified();
}
