//! Files made by an independent implementation of the formats.

use serde_json::{Value, json};

use super::{first_problem, vector, verdict};
use crate::support::*;

fn read(name: &str) -> Value {
    serde_json::from_str(&std::fs::read_to_string(vector(name)).unwrap()).unwrap()
}

#[test]
fn the_bundle_verifies_under_its_signer() {
    let project = Project::empty();
    let bundle = vector("bundle.json");
    let found = verdict(&project, &[&bundle, "--key", &vector("signer.pub.pem")]);
    let facts = ["ok", "records", "replayed", "open", "signature", "problems"].map(|key| found[key].clone());
    assert_eq!(json!(facts), json!([true, 11, 6, 1, "trusted", []]));
    assert_eq!(verdict(&project, &[&bundle])["signature"], "unchecked");
    project
        .run(&["verify", &bundle])
        .ok()
        .says("the signer was not checked");
}

#[test]
fn the_forged_allow_fails_at_record_3() {
    let project = Project::empty();
    let forged = vector("bundle-forged-allow.json");
    assert_eq!(
        first_problem(&verdict(&project, &[&forged, "--key", &vector("signer.pub.pem")])),
        ("replay", Some(3))
    );
    project.run(&["verify", &forged]).exits(1).says("record 3");
}

#[test]
fn the_late_bundle_continues_the_early_one_and_not_the_other_way_round() {
    let (project, [early, late, whole]) = (
        Project::empty(),
        ["bundle-early.json", "bundle-late.json", "bundle.json"].map(vector),
    );
    for args in [
        &[&*early][..],
        &[&late],
        &[&late, "--after", &early],
        &[&whole, "--after", &early],
    ] {
        assert_eq!(verdict(&project, args)["ok"], true, "{args:?}");
    }
    assert_eq!(
        first_problem(&verdict(&project, &[&early, "--after", &late])).0,
        "continuity"
    );
}

#[test]
fn exporting_the_ledger_gives_the_bundles_records_and_ranges() {
    let project = Project::empty();
    let ranges = [
        ("bundle.json", &[][..]),
        ("bundle-late.json", &["--after", &vector("bundle-early.json")]),
    ];
    for (name, range) in ranges {
        project
            .run(
                &[
                    &[
                        "export-evidence",
                        "--ledger",
                        &vector("ledger.jsonl"),
                        "--out",
                        "b.json",
                    ],
                    range,
                ]
                .concat(),
            )
            .ok();
        let ours = project.read_json("b.json");
        let mut theirs = read(name);
        theirs["manifest"]["generatedAt"] = ours["manifest"]["generatedAt"].clone();
        ["manifest", "policies", "records"]
            .iter()
            .for_each(|key| assert_eq!(ours[key], theirs[key]));
    }
}

#[test]
fn the_originals_bundle_verifies_and_its_ledger_exports_in_that_form() {
    let project = Project::empty();
    let bundle = vector("original-bundle.json");
    let ledger = vector("original-ledger.jsonl");
    assert_eq!(verdict(&project, &[&bundle])["ok"], true);
    assert_eq!(
        first_problem(&verdict(&project, &[&bundle, "--key", &vector("signer.pub.pem")])).0,
        "signature"
    );
    let approved = shipped("fixtures/demo");
    assert_eq!(
        first_problem(&verdict(&project, &[&bundle, "--policies", &approved])).0,
        "unapproved_policy"
    );

    project
        .run(&["export-evidence", "--ledger", &ledger, "--out", "b.json"])
        .ok();
    let [ours, theirs] = [project.read_json("b.json"), read("original-bundle.json")].map(|mut bundle| {
        bundle["entries"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|entry| drop(entry["id"].take()));
        bundle
    });
    ["schema", "entries", "entryCount", "genesisHash", "headHash"]
        .iter()
        .for_each(|key| assert_eq!(ours[key], theirs[key]));
    project
        .run(&["export-evidence", "--verify", "--ledger", &ledger, "--out", "b.json"])
        .ok();
    project.run(&["keygen", "--out", "k.pem"]).ok();
    project
        .run(&["export-evidence", "--ledger", &ledger, "--sign-key", "k.pem"])
        .exits(2)
        .says("never signed");
}

#[test]
fn the_originals_bundle_fails_if_it_was_edited_or_lost_its_start() {
    let project = Project::empty();
    let edits: [fn(&mut Value); 3] = [
        |bundle| bundle["entries"][1]["entry"]["server"] = json!("other"),
        |bundle| drop(bundle["entries"].as_array_mut().unwrap().pop()),
        |bundle| {
            bundle["genesisHash"] = bundle["entries"].as_array_mut().unwrap().remove(0)["hash"].clone();
            bundle["entryCount"] = json!(bundle["entries"].as_array().unwrap().len());
        },
    ];
    for edit in edits {
        let mut bundle = read("original-bundle.json");
        edit(&mut bundle);
        assert_eq!(
            verdict(project.write("b.json", bundle.to_string()), &["b.json"])["ok"],
            false
        );
    }
}

#[test]
fn the_ids_of_an_original_bundle_are_not_compared() {
    let project = Project::empty();
    let mut bundle = project
        .write("b.json", std::fs::read(vector("original-bundle.json")).unwrap())
        .read_json("b.json");
    bundle["entries"][0]["id"] = "any text at all".into();
    assert_eq!(
        verdict(project.write("b.json", bundle.to_string()), &["b.json"])["ok"],
        true
    );
    bundle["entries"][0]["index"] = 1.into();
    assert_eq!(
        verdict(project.write("b.json", bundle.to_string()), &["b.json"])["ok"],
        false
    );
}
