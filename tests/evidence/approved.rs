//! `verify --policies`: each decision was made under an approved folder.

use serde_json::{Value, json};

use super::{first_problem, forge, verdict, with_history};
use crate::support::*;

const APPROVED: [&str; 3] = ["b.json", "--policies", ".metamcp/policies"];

/// Changes a source of the policy record, and makes every digest fit.
fn restate(records: &mut [Value], file: &str, text: &str) {
    records[0]["sources"][file] = json!(text);
    let digest = chain::digest(&json!({"sources": records[0]["sources"], "data": records[0]["data"]}));
    records[0]["digest"] = json!(digest);
    records
        .iter_mut()
        .filter_map(|record| record.get_mut("policy"))
        .for_each(|policy| *policy = json!(digest));
}

/// Turns a denial into what an allow by `p.cedar` looks like.
fn allow(record: &mut Value) {
    record
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !["code", "error", "success"].contains(&key.as_str()));
    (record["decision"], record["reasons"]) = (json!("allow"), json!(["p.cedar:1"]));
}

#[test]
fn a_checkout_of_the_approved_folder_passes_however_it_is_saved() {
    let project = with_history();
    forge(&project, |_| {});
    project
        .write("copy/p.cedar", "\u{feff}permit (principal, action, resource);")
        .write("copy/x.test.json", "[]");
    project.write(
        "copy/servers.json",
        "{\r\n  // Reviewed.\r\n  \"a\": {\"scopes\": [\"s\"]}\r\n}",
    );
    project.write("other/p.cedar", "forbid (principal, action, resource);");
    assert_eq!(
        verdict(&project, &["b.json", "--policies", "other", "--policies", "copy"])["ok"],
        true
    );
    assert_eq!(
        first_problem(&verdict(&project, &["b.json", "--policies", "other"])),
        ("unapproved_policy", Some(1))
    );
    project
        .run(&["verify", "b.json", "--policies", "copy"])
        .ok()
        .says("under an approved policy folder");
    project
        .write("copy/more.cedar", "")
        .run(&["verify", "b.json", "--policies", "copy"])
        .says("in `more.cedar`");
}

#[test]
fn a_forbid_that_is_stated_as_data_is_not_the_approved_one() {
    let project = with_history();
    let forbid = "forbid (principal, action, resource);";
    project.policy("no.cedar", forbid);
    forge(&project, |records| {
        records[0]["data"]["no.cedar"] = json!(forbid);
        restate(records, "p.cedar", "permit (principal, action, resource);");
    });
    assert_eq!(verdict(&project, &["b.json"])["ok"], true);
    assert_eq!(
        first_problem(&verdict(&project, &APPROVED)),
        ("unapproved_policy", Some(1))
    );
}

#[test]
fn the_built_in_default_is_never_approved() {
    let project = Project::new();
    project.run(&["call", "a", "read"]).ok();
    project
        .write("empty/.keep", "")
        .run(&["export-evidence", "--out", "b.json"])
        .ok();
    project
        .run(&["verify", "b.json", "--policies", "empty"])
        .exits(1)
        .says("the built-in default")
        .says("--since");
}

#[test]
fn a_sound_bundle_fails_under_another_policy_other_guards_or_other_scopes() {
    let project = with_history();
    let forgeries: [fn(&mut Vec<Value>); 4] = [
        |records| {
            restate(
                records,
                "extra.cedar",
                r#"permit (principal == User::"eve", action, resource);"#,
            )
        },
        |records| {
            restate(
                records,
                "builtin/extra.cedar",
                r#"permit (principal == User::"eve", action, resource);"#,
            )
        },
        |records| {
            restate(records, "builtin/guards.cedar", "");
            allow(&mut records[3]);
        },
        |records| records[1]["request"]["entities"][1]["attrs"]["scopes"] = json!([]),
    ];
    for edit in forgeries {
        forge(&project, edit);
        assert_eq!(verdict(&project, &["b.json"])["ok"], true);
        assert_eq!(
            first_problem(&verdict(&project, &APPROVED)),
            ("unapproved_policy", Some(1))
        );
    }
}

#[test]
fn a_request_must_have_the_effect_that_the_approved_folder_states() {
    let project = Project::new();
    project
        .policy("p.cedar", "permit (principal, action, resource);")
        .policy("servers.json", r#"{"a": {"effects": {"*": "write"}}}"#);
    project.run(&["call", "a", "read"]).exits(1);
    forge(&project, |records| {
        allow(&mut records[1]);
        let tool = &mut records[1]["request"]["entities"][2]["attrs"];
        (tool["effect"], tool["destructive"]) = (json!("read"), json!(false));
    });
    project.run(&["verify", "b.json"]).ok();
    project
        .run(&[&["verify"][..], &APPROVED].concat())
        .exits(1)
        .says("another effect");
}
