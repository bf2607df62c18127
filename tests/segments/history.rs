//! `verify A B C`.

use super::*;
use crate::approvals::people::ANA;
use crate::approvals::{AGENT, ASK_A_LEAD, request_id};
use crate::evidence::{forge, part};

#[test]
fn bundles_in_any_order_that_meet_or_overlap_give_the_verdict_of_one() {
    let project = crate::tallies::project_with("");
    let mut client = project.serve(&crate::tallies::ANA);
    (0..4).for_each(|_| drop(write(&mut client)));
    forge(&project, |_| {});
    for (name, range) in [("a", 0..2), ("b", 2..5), ("c", 5..9), ("bc", 1..7)] {
        part(&project, name, range);
    }
    assert_eq!(verdict(&project, &["c", "--after", "b"])["history"]["unchecked"], 2);
    let found = |bundles: &[&str]| {
        let verdict = verdict(&project, bundles);
        ["ok", "records", "head", "replayed", "open", "history"].map(|key| verdict[key].clone())
    };
    let whole = found(&["b.json"]);
    for bundles in [
        &["a", "b", "c"][..],
        &["c", "a", "b"],
        &["a", "bc", "c"],
        &["a", "b", "b", "c"],
        &["a", "b.json"],
    ] {
        assert_eq!(found(bundles), whole, "{bundles:?}");
    }
    assert_eq!(
        verdict(&project, &["b", "c", "--after", "a"])["history"],
        json!({"checked": 3, "unchecked": 0})
    );

    project.run(&["verify", "b", "b.json"]).exits(2).says("lies within");
    let gap = verdict(&project, &["a", "c"]);
    assert_eq!(
        (first_problem(&gap).0, &gap["problems"][0]["bundle"]),
        ("continuity", &json!("c"))
    );
    forge(&project, |records| records[3]["client"] = json!("another"));
    part(&project, "rewritten", 2..7);
    project.run(&["verify", "a", "b", "rewritten"]).exits(1);
    project
        .run(&["verify", "a", "rewritten", "c"])
        .exits(1)
        .says("rewritten");
}

#[test]
fn an_approval_that_is_used_again_two_bundles_later_fails() {
    let project = crate::approvals::project_with(ASK_A_LEAD);
    let mut client = project.serve(&AGENT);
    ANA.approve(&project, request_id(&write(&mut client)));
    ok(&write(&mut client));
    forge(&project, |records| records.push(records[3].clone()));
    for (name, range) in [("a", 0..4), ("c", 5..6)] {
        part(&project, name, range);
    }
    part(&project, "b", 4..5);
    let mut middle = project.read_json("b");
    middle["policies"] = json!([]);
    project.write("b", middle.to_string());
    assert_eq!(verdict(&project, &["c", "--after", "b"])["ok"], true);
    assert_eq!(
        first_problem(&verdict(&project, &["a", "b", "c"])),
        ("approval", Some(5))
    );
}

#[test]
fn each_bundle_needs_a_trusted_signer_and_a_loss_between_them_fails() {
    let project = Project::new();
    project.run(&["keygen", "--out", "k.pem"]).ok();
    let mut client = project.serve(&["--allow-writes"]);
    ok(&write(&mut client));
    export(&project, "a", &[]);
    let ledger = project.read(LEDGER);
    ok(&write(&mut client));
    export(&project, "b", &["--after", "a", "--sign-key", "k.pem"]);
    assert_eq!(verdict(&project, &["a", "b"])["signature"], "none");
    assert_eq!(
        first_problem(&verdict(&project, &["a", "b", "--key", "k.pub.pem"])).0,
        "signature"
    );

    project.write(LEDGER, ledger);
    ok(&write(&mut client));
    export(&project, "b", &["--after", "a"]);
    assert_eq!(first_problem(&verdict(&project, &["a", "b"])), ("continuity", Some(3)));
}
