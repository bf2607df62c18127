//! One call's evidence, and no other's.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};

use super::*;
use crate::approvals::people::ANA;
use crate::approvals::{AGENT, ASK_A_LEAD, project_with, request_id};

impl Witnessed {
    #[track_caller]
    fn receipt(&self, seq: u64, flags: &[&str]) -> Value {
        self.command(&["receipt", &seq.to_string(), "--out", "r.json"])
            .args(flags)
            .run()
            .ok();
        self.read_json("r.json")
    }
}

fn extra(proof: &Value) -> &str {
    proof
        .as_str()
        .unwrap()
        .lines()
        .nth(1)
        .unwrap()
        .strip_prefix("extra ")
        .unwrap()
}

fn records(receipt: &Value) -> Vec<Value> {
    let record = |proof| serde_json::from_slice(&BASE64.decode(extra(proof)).unwrap()).unwrap();
    receipt["proofs"].as_array().unwrap().iter().map(record).collect()
}

/// 0 policy, 1 Ana's write is held, 2 to 4 Bob's read under its own policy record, 5 the approval, 6 and 7 the write.
fn with_an_approval() -> Witnessed {
    let log = Witnessed::new(project_with(ASK_A_LEAD));
    let mut client = log.serve(&[&AGENT[..], &["--keep-content"]].concat());
    let id = request_id(&client.call("a", "write", json!({"text": "the plan"})));
    log.checkpoint().ok();
    log.run(&[
        "call",
        "a",
        "read",
        r#"{"secret":"of bob"}"#,
        "--principal",
        "bob",
        "--keep-content",
    ])
    .ok();
    ANA.approve(&log, id);
    ok(&client.call("a", "write", json!({"text": "the plan"})));
    log.checkpoint().ok();
    log
}

#[test]
fn a_receipt_verifies_with_the_trust_file_alone_and_has_no_other_call() {
    let log = with_an_approval();
    for seq in [1, 5, 6, 7] {
        assert_eq!(
            column(&records(&log.receipt(seq, &["--with-content"])), "seq"),
            [0, 1, 5, 6, 7]
        );
    }
    let receipt = log.read_json("r.json");
    let shown = json!([records(&receipt), receipt]).to_string();
    assert!(shown.contains("the plan") && !shown.contains("of bob") && !shown.contains(r#""principal":"bob""#));

    let elsewhere = Project::empty();
    elsewhere
        .write("r.json", log.read("r.json"))
        .write("trust.txt", log.read("trust.txt"));
    let verify = |flags: &[&str]| elsewhere.program(VERIFIER, &["r.json"]).args(flags).run();
    let ran = verify(&["--trust", "trust.txt", "--max-delay", "10m"]).ok();
    ran.says("`agent` asked for `a/write`: allow (ok)")
        .says("approved by ana")
        .says("used only once");
    verify(&[]).exits(2).says("--trust");

    let found = log.passes(&["r.json", "--policies", ".metamcp/policies"]);
    assert_eq!(
        (&found["replayed"], &found["receipt"]["content"]),
        (&json!(2), &json!(["args", "result"]))
    );
    log.write("other/p.cedar", "permit (principal, action, resource);");
    log.fails_as(&["r.json", "--policies", "other"], "unapproved_policy", "");
    log.run(&["report", "r.json", "--trust", "trust.txt"])
        .exits(2)
        .says("is a receipt");
    log.run(&["log", "--ledger", "r.json"]).exits(2).says("is a receipt");
}

#[test]
fn without_its_policy_or_its_outcome_it_says_what_is_unchecked() {
    let log = with_an_approval();
    let mut receipt = log.receipt(3, &["--no-policy"]);
    assert_eq!(
        (column(&records(&receipt), "seq"), receipt.get("content")),
        (vec![json!(3), json!(4)], None)
    );
    let found = log.passes(&["r.json"]);
    assert_eq!(
        (&found["replayed"], &found["receipt"]["unchecked"]),
        (&json!(0), &json!(["policy"]))
    );
    log.fails_as(
        &["r.json", "--policies", ".metamcp/policies"],
        "policy",
        "without --no-policy",
    );

    receipt["proofs"].as_array_mut().unwrap().pop();
    log.write("r.json", receipt.to_string());
    assert_eq!(
        log.passes(&["r.json"])["receipt"]["unchecked"],
        json!(["policy", "outcome"])
    );
}

#[test]
fn a_step_and_a_tally_rest_on_other_calls_and_it_says_so() {
    let log = Witnessed::new(crate::tallies::project_with(""));
    log.method(
        "m",
        json!({"effects": "write", "steps": [{"id": "s", "server": "a", "tool": "write"}]}),
    );
    let mut client = log.serve(&crate::tallies::ANA);
    ok(&client.call("a", "write", json!({})));
    ok(&client.run("m", json!({})));
    log.checkpoint().ok();
    assert_eq!(column(&records(&log.receipt(4, &[])), "seq"), [0, 4, 5]);
    assert_eq!(
        log.passes(&["r.json"])["receipt"]["unchecked"],
        json!(["history", "run"])
    );
    assert_eq!(column(&records(&log.receipt(3, &[])), "seq"), [0, 3, 6]);
    log.passes(&["r.json"]);
}

#[test]
fn a_receipt_that_is_changed_or_pieced_together_fails() {
    let log = with_an_approval();
    let others = log.receipt(3, &["--with-content"]);
    let honest = log.receipt(6, &["--with-content"]);
    let fails = |edit: &dyn Fn(&mut Value), code: &str, words: &str| {
        let mut receipt = honest.clone();
        edit(&mut receipt);
        log.write("r.json", receipt.to_string());
        log.fails_as(&["r.json"], code, words);
    };
    let replace = |proof: &mut Value, from: &str, to: &str| *proof = json!(proof.as_str().unwrap().replace(from, to));
    let remove = |receipt: &mut Value, place| drop(receipt["proofs"].as_array_mut().unwrap().remove(place));

    let rewritten = BASE64.encode(chain::canonical(&records(&honest)[4]).replace("\"ok\"", "\"unknown\""));
    fails(
        &|it| replace(&mut it["proofs"][4], extra(&honest["proofs"][4]), &rewritten),
        "witness",
        "does not lead to the root",
    );
    fails(
        &|it| replace(&mut it["proofs"][4], "index 7", "index 6"),
        "witness",
        "does not lead to the root",
    );
    fails(
        &|it| replace(&mut it["proofs"][4], "witness.test/", "x/"),
        "witness",
        "no witness of the trust file",
    );
    fails(
        &|it| replace(&mut it["proofs"][4], "@v1", "@v2"),
        "form",
        "not a tlog-proof",
    );
    fails(
        &|it| it["proofs"][4] = others["proofs"][2].clone(),
        "form",
        "no part of the receipt's call",
    );
    fails(
        &|it| it["proofs"][4] = others["proofs"][1].clone(),
        "form",
        "no part of the receipt's call",
    );
    fails(&|it| it["proofs"][4] = it["proofs"][3].clone(), "form", "two proofs");
    fails(&|it| remove(it, 2), "approval", "was not signed for");
    fails(&|it| it["proofs"] = json!([]), "form", "no decision");
    fails(
        &|it| it["schema"] = json!("metamcp.receipt.v9"),
        "form",
        "newer verifier",
    );
    fails(
        &|it| it["content"]["args"]["json"] = json!("{}"),
        "content",
        "arguments",
    );
    fails(
        &|it| it["content"]["result"] = others["content"]["result"].clone(),
        "content",
        "result",
    );
}

#[test]
fn a_witnessed_lie_still_fails_its_replay() {
    let log = Witnessed::new(Project::new());
    log.run(&["call", "a", "write"]).exits(1);
    crate::evidence::write_ledger(&log, |records| {
        records[1]["decision"] = json!("allow");
        records[1]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["code", "error", "success"].contains(&key.as_str()));
    });
    log.checkpoint().ok();
    log.receipt(1, &[]);
    log.fails_as(&["r.json"], "replay", "its policy denies");
}

#[test]
fn what_cannot_be_proven_gets_no_receipt() {
    let log = Witnessed::with_calls();
    let receipt = |args: &[&str]| log.command(&["receipt", "--out", "r.json"]).args(args).run();
    receipt(&["1"]).exits(2).says("metamcp checkpoint");
    log.checkpoint().ok();
    receipt(&["0"]).exits(2).says("not the record of a call");
    receipt(&["18446744073709551615"]).exits(2).says("no record");
    receipt(&["1", "--with-content"]).exits(2).says("no content is kept");
    log.run(&["receipt", "1", "--out", ".metamcp/ledger.jsonl.tlog/head"])
        .exits(2)
        .says("would replace");
    crate::evidence::write_ledger(&log, |records| records[1]["client"] = json!("another"));
    receipt(&["1"]).exits(1).says("CONTRADICTS");
    assert!(!log.path("r.json").exists());
}
