//! What an operator who can rewrite the ledger, and holds the bundle's key, might make of an approval.

use serde_json::{Value, json};

use super::confirm::{answer, client_with_forms, yes};
use super::people::{ANA, BOB, EVE, SshKind};
use super::*;
use crate::evidence::{first_problem, forge, forged_histories, part, verdict};

const HELD: usize = 1;
const ANSWER: usize = 2;
const ALLOW: usize = 3;

/// The ledger is: 0 policy, 1 held, 2 Ana's approval, 3 the allow, 4 its outcome, 5 held, 6 its confirmation, 7 its outcome.
fn with_history() -> Project {
    let writes = ASK_A_LEAD.replace("resource)", r#"resource == Tool::"a/write")"#);
    let writes = writes.replace("when {", "when { context.args has to &&");
    let project = project_with(&(writes + &ASK_THE_USER.replace("resource)", r#"resource == Tool::"a/plain")"#)));
    project.policy("args.cedarschema", "type Args = { to?: String };");
    let mut client = client_with_forms(&project, &AGENT);
    ANA.approve(
        &project,
        request_id(&client.call("a", "write", json!({"to": "staging"}))),
    );
    ok(&client.call("a", "write", json!({"to": "staging"})));
    let id = client.send_call("a", "plain", json!({}));
    answer(&mut client, yes());
    ok(&client.result(id));
    project
}

fn remove(record: &mut Value, keys: &[&str]) {
    for key in keys {
        record.as_object_mut().unwrap().remove(*key).unwrap();
    }
}

fn replace(record: &mut Value, from: &str, to: &str) {
    assert_has(&record.to_string(), from);
    *record = serde_json::from_str(&record.to_string().replace(from, to)).unwrap();
}

fn resign(records: &mut [Value], signer: people::Person, edit: impl FnOnce(&mut Value)) {
    let mut statement = records[ANSWER]["statement"].clone();
    edit(&mut statement);
    records[ANSWER] = signer.signed(&records[HELD], statement);
}

#[test]
fn the_history_that_is_forged_below_verifies() {
    let project = with_history();
    forge(&project, |_| {});
    project
        .run(&["verify", "b.json", "--policies", ".metamcp/policies"])
        .ok()
        .says("1 call approved by ana");
    // The contract's own two fields are enough.
    forge(&project, |records| {
        remove(&mut records[ALLOW], &["held", "approver"]);
        remove(&mut records[6], &["held"]);
    });
    project
        .run(&["verify", "b.json"])
        .ok()
        .says("1 call approved by ana")
        .says("1 call confirmed");
}

forged_histories! {
    other_arguments: |records| records[ALLOW]["argsDigest"] = json!("0".repeat(64))
        => "approval" at 3 saying "not those of the held record";
    arguments_that_differ_only_in_their_exact_digest: |records| records[ALLOW]["argsExact"] = json!("0".repeat(64))
        => "approval" at 3 saying "not those of the held record";
    other_arguments_in_the_request_alone: |records| replace(&mut records[ALLOW], "staging", "production")
        => "approval" at 3 saying "other arguments";
    other_arguments_in_the_held_record_too: |records| {
        replace(&mut records[HELD], "staging", "production");
        replace(&mut records[ALLOW], "staging", "production");
    } => "approval" at 3 saying "not signed for the held record 1";
    other_argument_names: |records| records[ALLOW]["argNames"] = json!(["force", "to"])
        => "approval" at 3 saying "other arguments";
    a_use_after_a_refusal_and_the_refusers_removal: |records| {
        let mut policy = records[0].clone();
        let others = policy["sources"]["approvers.json"].as_str().unwrap().replace(r#""bob""#, r#""rob""#);
        policy["sources"]["approvers.json"] = json!(others);
        policy["digest"] = json!(chain::digest(&json!({"sources": policy["sources"], "data": policy["data"]})));
        records.truncate(ALLOW + 1);
        records[ALLOW]["policy"] = policy["digest"].clone();
        records.splice(ALLOW..ALLOW, [BOB.signed(&records[HELD], BOB.statement(&records[HELD], "refuse")), policy]);
    } => "approval" at 5 saying "refused in record 3";
    another_caller: |records| replace(&mut records[ALLOW], r#""agent""#, r#""other""#)
        => "approval" at 3 saying "not those of the held record";
    a_changed_tool: |records| records[ALLOW]["toolDigest"] = json!("0".repeat(64))
        => "approval" at 3 saying "not those of the held record";
    an_expired_approval: |records| resign(records, ANA, |it| it["expires"] = json!("2020-01-01T00:00:00Z"))
        => "approval" at 3 saying "expired";
    an_expiry_that_was_moved: |records| records[ANSWER]["statement"]["expires"] = json!("2998-01-01T00:00:00Z")
        => "approval" at 3 saying "none of the keys";
    a_use_after_the_request_has_lapsed: |records| records[ALLOW]["timestamp"] = json!("2998-01-01T00:00:00Z")
        => "approval" at 3 saying "not open";
    a_second_use: |records| records.push(records[ALLOW].clone()) => "approval" at 8 saying "not open";
    a_second_use_of_a_copy_of_the_answer: |records| {
        records.extend([records[ANSWER].clone(), records[ALLOW].clone()]);
        records[9]["approval"] = json!(8);
    } => "approval" at 9 saying "not open";
    a_second_use_with_another_approvers_answer: |records| {
        records.extend([BOB.signed(&records[HELD], BOB.statement(&records[HELD], "approve")), records[ALLOW].clone()]);
        replace(&mut records[9], r#""ana""#, r#""bob""#);
        records[9]["approval"] = json!(8);
    } => "approval" at 9 saying "not open";
    a_use_after_a_refusal: |records| {
        records.truncate(ALLOW + 1);
        records.insert(ALLOW, BOB.signed(&records[HELD], BOB.statement(&records[HELD], "refuse")));
    } => "approval" at 4 saying "refused in record 3";
    a_refusal_used_as_an_approval: |records| resign(records, ANA, |it| it["verdict"] = json!("refuse"))
        => "approval" at 3 saying "the opposite";
    a_signature_by_someone_else: |records| resign(records, EVE, |_| {}) => "approval" at 3 saying "none of the keys";
    an_approver_who_is_not_enrolled: |records| {
        resign(records, people::Person("mallory"), |it| it["approver"] = json!("mallory"));
    } => "approval" at 3 saying "is not in approvers.json";
    groups_that_the_approver_lacks: |records| {
        resign(records, EVE, |it| it["approver"] = json!("eve"));
        replace(&mut records[ALLOW], r#""ana""#, r#""eve""#);
    } => "approval" at 3 saying "not what the approver's enrolment";
    a_touch_that_the_signature_does_not_show: |records| records[ALLOW]["request"]["context"]["approval"]["presence"] = json!(true)
        => "approval" at 3 saying "not what the approver's enrolment";
    another_name_in_the_log: |records| records[ALLOW]["approver"] = json!("bob") => "approval" at 3 saying "not the person";
    an_approval_with_no_record: |records| remove(&mut records[ALLOW], &["approval", "approver", "held"])
        => "approval" at 3 saying "vouch for";
    an_approval_that_names_no_answer: |records| records[ALLOW]["approval"] = json!(0)
        => "approval" at 3 saying "not signed for the held record 1";
    a_confirmation_with_no_held_record: |records| remove(&mut records[6], &["confirms", "held"])
        => "approval" at 6 saying "vouch for";
    a_confirmation_of_another_call: |records| records[6]["argsExact"] = json!("0".repeat(64))
        => "approval" at 6 saying "not those of the held record";
    a_confirmation_used_twice: |records| records.push(records[6].clone()) => "approval" at 8 saying "not open";
    a_statement_that_says_more_than_was_signed: |records| records[ANSWER]["statement"]["note"] = Value::Null
        => "form" at 2 saying "statement";
    a_forbid_that_was_in_force: |records| {
        let mut policy = records[0].clone();
        policy["sources"]["freeze.cedar"] = json!("forbid (principal, action, resource);");
        policy["digest"] = json!(chain::digest(&json!({"sources": policy["sources"], "data": policy["data"]})));
        records.truncate(ALLOW + 1);
        records[ALLOW]["policy"] = policy["digest"].clone();
        records.insert(ALLOW, policy);
    } => "replay" at 4 saying "denies";
}

#[test]
fn a_self_given_approval_fails_whether_or_not_the_request_admits_it() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&["--allow-writes", "--principal", "sub-ana", "--approval-wait", "0"]);
    BOB.approve(&project, request_id(&client.call("a", "write", json!({}))));
    ok(&client.call("a", "write", json!({})));
    for (by, code) in [("ana", "approval"), ("sub-ana", "replay")] {
        forge(&project, |records| {
            resign(records, ANA, |it| it["approver"] = json!("ana"));
            records[ALLOW]["approver"] = json!("ana");
            records[ALLOW]["request"]["context"]["approval"]["by"]["__entity"]["id"] = json!(by);
        });
        assert_eq!(first_problem(&verdict(&project, &["b.json"])), (code, Some(3)));
    }
}

#[test]
fn an_operator_who_enrols_a_key_of_their_own_is_caught_by_the_approved_folder() {
    let project = project_with(ASK_A_LEAD);
    for name in ["p.cedar", "approvers.json"] {
        project.write(
            &format!("approved/{name}"),
            project.read(&format!(".metamcp/policies/{name}")),
        );
    }
    project.policy(
        "approvers.json",
        &json!({"ana": {"groups": ["leads"], "keys": [EVE.ssh_key(SshKind::Ed25519)]}}).to_string(),
    );
    let mut client = project.serve(&AGENT);
    request_id(&client.call("a", "write", json!({})));
    let held = &project.ledger()[HELD];
    people::append(&project, EVE.signed(held, ANA.statement(held, "approve")));
    ok(&client.call("a", "write", json!({})));
    forge(&project, |_| {});
    assert_eq!(verdict(&project, &["b.json"])["ok"], true);
    let checked = verdict(&project, &["b.json", "--policies", "approved"]);
    assert_eq!(first_problem(&checked).0, "unapproved_policy");
    assert_has(checked["problems"][0]["message"].as_str().unwrap(), "approvers.json");
}

#[test]
fn what_a_partial_bundle_cannot_show_is_reported_and_the_earlier_bundle_checks_it() {
    let project = with_history();
    for start in [ANSWER, ALLOW] {
        forge(&project, |_| {});
        part(&project, "late.json", start..8);
        assert_eq!(verdict(&project, &["late.json"])["approvals"]["unchecked"], 1);
        project
            .run(&["verify", "late.json"])
            .ok()
            .says("unchecked: the match and the one use of 1 answer");
        // The earlier bundle may also reach into the later one.
        for end in [start, 5] {
            part(&project, "early.json", 0..end);
            let counts = &verdict(&project, &["late.json", "--after", "early.json"])["approvals"];
            assert_eq!(
                (&counts["unchecked"], &counts["approvedBy"]),
                (&json!(0), &json!({"ana": 1}))
            );
        }

        forge(&project, |records| {
            replace(&mut records[ALLOW], "staging", "production")
        });
        part(&project, "early.json", 0..start);
        part(&project, "late.json", start..8);
        assert_eq!(verdict(&project, &["late.json"])["ok"], true);
        assert_eq!(
            first_problem(&verdict(&project, &["late.json", "--after", "early.json"])),
            ("approval", Some(3))
        );

        forge(&project, |records| records.push(records[ALLOW].clone()));
        part(&project, "late.json", start..9);
        assert_eq!(first_problem(&verdict(&project, &["late.json"])), ("approval", Some(8)));
    }
}

#[test]
fn an_approval_that_was_used_in_one_bundle_fails_in_the_next() {
    let project = with_history();
    forge(&project, |records| records.push(records[ALLOW].clone()));
    part(&project, "early.json", 0..8);
    part(&project, "late.json", 8..9);
    assert_eq!(
        first_problem(&verdict(&project, &["late.json", "--after", "early.json"])),
        ("approval", Some(8))
    );
}

#[test]
fn with_no_signature_at_hand_an_approval_must_still_be_one_that_an_enrolled_key_could_give() {
    let project = with_history();
    forge(&project, |records| replace(&mut records[ALLOW], r#""ana""#, r#""eve""#));
    part(&project, "late.json", ALLOW..8);
    assert_eq!(first_problem(&verdict(&project, &["late.json"])), ("approval", Some(3)));
}

#[test]
fn a_request_from_before_the_records_at_hand_cannot_be_claimed_once_it_must_have_lapsed() {
    let project = with_history();
    forge(&project, |records| {
        records[ANSWER]["timestamp"] = json!("2020-01-01T00:00:00Z");
    });
    part(&project, "late.json", ANSWER..8);
    assert_eq!(first_problem(&verdict(&project, &["late.json"])), ("approval", Some(3)));
}
