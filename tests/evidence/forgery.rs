//! Bundles whose every hash is right, and whose story is not.

use serde_json::{Value, json};

use super::{first_problem, forge, verdict, with_history};

type Edit = fn(&mut Vec<Value>);

fn remove(record: &mut Value, key: &str) {
    record.as_object_mut().unwrap().remove(key).unwrap();
}

fn into_list(object: &mut Value) {
    *object = object.as_object().unwrap().values().cloned().collect();
}

/// One test for each forgery: how the records are edited, and the code and `seq` of the first problem.
macro_rules! forgeries {
    ($($name:ident: $edit:expr => $code:literal at $seq:literal;)+) => {$(
        #[test]
        fn $name() {
            let project = with_history();
            forge(&project, $edit);
            assert_eq!(first_problem(&verdict(&project, &["b.json"])), ($code, Some($seq)));
        }
    )+};
}

mod a_record_that_its_policy_or_its_neighbours_contradict_fails {
    use super::*;

    forgeries! {
        a_denial_called_a_rejection: |records| records[3]["decision"] = json!("reject") => "replay" at 3;
        a_denial_called_an_allow: |records| records[3]["decision"] = json!("allow") => "replay" at 3;
        an_allow_called_a_denial: |records| records[1]["decision"] = json!("deny") => "replay" at 1;
        another_tool_than_the_requests: |records| records[1]["childTool"] = json!("write") => "replay" at 1;
        another_server_than_the_requests: |records| records[1]["server"] = json!("b") => "replay" at 1;
        another_principal_than_the_requests: |records| records[1]["principal"] = json!("bob") => "replay" at 1;
        another_method_than_the_requests: |records| records[4]["method"] = json!("other") => "replay" at 4;
        a_step_of_a_record_that_is_no_run: |records| records[5]["run"] = json!(1) => "replay" at 5;
        a_step_of_another_principals_run: |records| {
            records[5] = serde_json::from_str(&records[5].to_string().replace(r#""ana""#, r#""eve""#)).unwrap();
        } => "replay" at 5;
        an_allow_with_no_request: |records| remove(&mut records[1], "request") => "replay" at 1;
        a_group_that_has_a_parent: |records| {
            let group = |id| json!({"type": "Group", "id": id});
            let entities = records[1]["request"]["entities"].as_array_mut().unwrap();
            entities.push(json!({"uid": group("a"), "attrs": {}, "parents": [group("b")]}));
        } => "replay" at 1;
        a_tool_whose_name_is_not_its_id: |records| {
            records[1]["request"]["entities"][2]["attrs"]["name"] = json!("write");
        } => "replay" at 1;
        // A guard that cannot be evaluated would be skipped by Cedar alone.
        a_server_without_the_scopes_that_a_guard_reads: |records| {
            remove(&mut records[1]["request"]["entities"][1]["attrs"], "scopes");
        } => "replay" at 1;
        a_context_without_the_flag_that_a_guard_reads: |records| {
            records[3]["decision"] = json!("allow");
            remove(&mut records[3]["request"]["context"], "allowWrites");
        } => "replay" at 3;
        a_sandbox_that_policy_was_not_told_of: |records| records[1]["sandboxDigest"] = json!("0".repeat(64)) => "replay" at 1;
        a_sandbox_with_no_profile: |records| {
            records[1]["request"]["context"]["sandbox"] = json!({"network": false, "writes": false});
        } => "replay" at 1;
        a_policy_whose_text_is_changed: |records| records[0]["sources"]["p.cedar"] = json!("") => "policy" at 0;
        a_decision_before_its_policy: |records| records.swap(0, 1) => "policy" at 0;
        an_outcome_of_a_denial: |records| records[2]["call"] = json!(3) => "outcome" at 2;
        an_outcome_of_another_tool: |records| records[2]["childTool"] = json!("write") => "outcome" at 2;
        a_second_outcome: |records| records.push(records[2].clone()) => "outcome" at 8;
        // These are read as the real thing by a lenient reader, and missed by `jq` or refused by stock Cedar.
        a_verdict_in_an_object: |records| records[1]["decision"] = json!({"allow": null}) => "form" at 1;
        a_status_in_an_object: |records| records[2]["status"] = json!({"ok": null}) => "form" at 2;
        a_type_in_an_object: |records| records[2]["type"] = json!({"outcome": null}) => "chain" at 2;
        a_reason_in_an_object: |records| {
            records.push(json!({"type": "recovery", "timestamp": records[7]["timestamp"], "reason": {"moved": null}}));
        } => "form" at 8;
        a_request_as_a_list: |records| into_list(&mut records[1]["request"]) => "form" at 1;
        a_principal_as_a_list: |records| into_list(&mut records[1]["request"]["principal"]) => "replay" at 1;
        an_entity_as_a_list: |records| into_list(&mut records[1]["request"]["entities"][0]) => "replay" at 1;
        a_time_as_a_list: |records| into_list(&mut records[1]["request"]["context"]["now"]["__extn"]) => "replay" at 1;
        a_record_of_an_unknown_type: |records| records[2]["type"] = json!("note") => "chain" at 2;
    }
}

#[test]
fn a_record_whose_fields_contradict_each_other_or_its_replay_fails() {
    let project = with_history();
    for (seq, field, value, code) in [
        (1, "client", json!(5), "form"),
        (1, "client", json!(null), "form"),
        (1, "argNames", json!("n"), "form"),
        (2, "principal", json!("ana"), "form"),
        (0, "decision", json!("allow"), "form"),
        (1, "status", json!("ok"), "form"),
        (2, "duration_ms", json!("1"), "form"),
        (1, "code", json!("denied"), "form"),
        (1, "success", json!(false), "form"),
        (3, "success", json!(true), "form"),
        (2, "status", json!("failed"), "form"),
        (2, "success", json!(false), "form"),
        (2, "status", json!("gaps"), "form"),
        (2, "error", json!("it failed"), "form"),
        (1, "args", json!(r#"{"n":2}"#), "form"),
        (1, "step", json!("s"), "form"),
        (1, "reasons", json!(["approved-by-the-ciso"]), "replay"),
        (3, "reasons", json!([]), "replay"),
        (3, "code", json!("policy_error"), "replay"),
    ] {
        forge(&project, |records| records[seq][field] = value.clone());
        assert_eq!(
            first_problem(&verdict(&project, &["b.json"])),
            (code, Some(seq as u64)),
            "{field}: {value}"
        );
    }
}

#[test]
fn unknown_fields_are_kept_and_an_allow_with_no_outcome_is_only_open() {
    let project = with_history();
    forge(&project, |records| {
        records[1]["fromTheFuture"] = json!({"z": [1], "a": null});
        records.pop();
    });
    let found = verdict(&project, &["b.json"]);
    assert_eq!(
        [&found["ok"], &found["open"], &found["openCalls"]],
        [&json!(true), &json!(1), &json!([4])]
    );
}

#[test]
fn a_cut_edited_or_reordered_bundle_names_its_first_bad_record() {
    let project = with_history();
    project
        .run(&["export-evidence", "--out", "good.json", "--sign-key", "k.pem"])
        .ok();
    let edits: [(Edit, u64); 5] = [
        (|records| drop(records.remove(0)), 0),
        (|records| drop(records.remove(3)), 3),
        (|records| drop(records.pop()), 7),
        (|records| records.swap(3, 4), 3),
        (|records| records[5]["step"] = json!("t"), 5),
    ];
    for (edit, seq) in edits {
        let mut bundle = project.read_json("good.json");
        edit(bundle["records"].as_array_mut().unwrap());
        assert_eq!(
            first_problem(&verdict(project.write("b.json", bundle.to_string()), &["b.json"])).1,
            Some(seq)
        );
    }
    let text = project.read("good.json");
    project.write("b.json", &text[..text.find(r#""seq":6"#).unwrap()]);
    assert_eq!(first_problem(&verdict(&project, &["b.json"])), ("form", Some(6)));
}

#[test]
fn a_bundle_that_two_readers_could_read_differently_fails() {
    let project = with_history();
    project
        .run(&["export-evidence", "--out", "good.json", "--sign-key", "k.pem"])
        .ok();
    let good = project.read("good.json");
    let policy = project.ledger()[0].clone();
    let unneeded = json!({"digest": policy["digest"], "sources": policy["sources"], "data": policy["data"]});
    let insertions = [
        (r#""manifest":"#, r#""records":[],"#.to_owned()),
        (r#""manifest":"#, r#""note":"approved","#.to_owned()),
        (r#""count":"#, r#""count":1,"#.to_owned()),
        (r#""count":"#, r#""note":1,"#.to_owned()),
        (r#""algorithm":"#, r#""note":1,"#.to_owned()),
        (r#""decision":"deny""#, r#""d\u0065cision":"allow","#.to_owned()),
        ("],\n\"records\"", unneeded.to_string()),
    ];
    let edited = insertions
        .iter()
        .map(|(before, text)| good.replacen(before, &format!("{text}{before}"), 1));
    for bundle in edited.chain([good.clone() + "{}", String::new(), "[]".to_owned(), "[".repeat(100_000)]) {
        assert_eq!(
            verdict(project.write("b.json", &bundle), &["b.json"])["ok"],
            false,
            "{bundle:.300}"
        );
    }
    project.run(&["verify", "missing.json"]).exits(2);
}
