//! An operator who has the log's key, and no witness's, tries to get past `verify --trust`.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use ct_merkle::mem_backed_tree::MemoryBackedTree;
use ed25519_dalek::pkcs8::DecodePrivateKey;
use sha2::Sha256;

use super::witness::NoteSigner;
use super::*;
use crate::evidence::{forge, part};

/// A log of five witnessed records, which `honest.json` holds.
fn honest() -> Witnessed {
    let log = Witnessed::with_calls();
    log.checkpoint().ok();
    log.export("honest.json", &[]).ok();
    log.passes(&["honest.json"]);
    log
}

fn root(records: &[Value]) -> String {
    let mut tree = MemoryBackedTree::<Sha256, String>::new();
    for record in records {
        let mut record = record.clone();
        record.as_object_mut().unwrap().remove("hash");
        tree.push(chain::canonical(&record));
    }
    BASE64.encode(tree.root().as_bytes())
}

fn text(origin: &str, records: &[Value]) -> String {
    format!("{origin}\n{}\n{}\n", records.len(), root(records))
}

impl Witnessed {
    fn signer(&self, origin: &str) -> NoteSigner {
        let key = ed25519_dalek::SigningKey::from_pkcs8_pem(&self.read("k.pem")).unwrap();
        NoteSigner {
            name: origin.to_owned(),
            r#type: 1,
            key,
        }
    }

    /// The checkpoint of these `leaves`, with a cosignature by each of the `witnesses`.
    fn note(&self, origin: &str, leaves: &[Value], witnesses: &[&str]) -> String {
        let text = text(origin, leaves);
        let cosignatures = witnesses.iter().map(|name| NoteSigner::witness(name).cosign(&text, 0));
        self.signer(origin).note(&text) + &cosignatures.collect::<String>()
    }

    fn honest_note(&self) -> String {
        self.read_json("honest.json")["checkpoints"][0]
            .as_str()
            .unwrap()
            .to_owned()
    }

    fn attach(&self, name: &str, frontier: &[String], checkpoints: &[String]) {
        let mut bundle = self.read_json(name);
        (bundle["frontier"], bundle["checkpoints"]) = (json!(frontier), json!(checkpoints));
        self.write(name, bundle.to_string());
    }

    /// Writes `b.json` with an edited ledger, and gives its records.
    fn forge(&self, edit: impl FnOnce(&mut Vec<Value>)) -> Vec<Value> {
        forge(self, edit);
        assert_eq!(verdict(self, &["b.json"])["ok"], true);
        self.read_json("b.json")["records"].as_array().unwrap().clone()
    }
}

fn rewrite(records: &mut [Value]) {
    records[1]["client"] = json!("someone else");
}

#[test]
fn what_is_made_here_passes_if_it_is_honest() {
    let log = honest();
    let records = log.forge(|_| {});
    let note = log.note(ORIGIN, &records, &["w2", "stranger", "w0"]);
    assert!(
        log.honest_note()
            .starts_with(&log.signer(ORIGIN).note(&text(ORIGIN, &records)))
    );
    log.attach("b.json", &[], std::slice::from_ref(&note));
    log.passes(&["b.json"]);
    part(&log, "part.json", 3..5);
    log.attach("part.json", &[root(&records[..2]), root(&records[2..3])], &[note]);
    log.passes(&["part.json"]);
}

#[test]
fn a_rewritten_ledger_fails_with_the_true_checkpoint_with_its_cosignatures_and_with_none() {
    let log = honest();
    let records = log.forge(|records| rewrite(records));
    log.attach("b.json", &[], &[log.honest_note()]);
    log.fails(&["b.json"], "do not give the root");
    assert_eq!(verdict(&log, &["b.json"])["ok"], false);

    let own = log.note(ORIGIN, &records, &[]);
    let true_cosignatures: String = log.honest_note().split_inclusive('\n').skip(5).collect();
    log.attach("b.json", &[], &[own.clone() + &true_cosignatures]);
    log.fails(&["b.json"], "in the name of `w0` is false");
    log.attach("b.json", &[], std::slice::from_ref(&own));
    log.fails(&["b.json"], "no witness of the trust file has cosigned it");
    log.attach("b.json", &[], &[own, log.honest_note()]);
    log.fails(&["b.json"], "different roots");
}

#[test]
fn a_cut_ledger_fails() {
    let log = honest();
    let records = log.forge(|records| records.truncate(3));
    log.attach("b.json", &[], &[log.honest_note()]);
    log.fails(&["b.json"], "do not reach the checkpoint of size 5");
    log.attach("b.json", &[], &[log.note(ORIGIN, &records, &[])]);
    log.fails(&["b.json"], "no quorum has cosigned 3 records");
}

#[test]
fn a_fork_after_the_last_checkpoint_fails() {
    let log = honest();
    let records = log.forge(|records| records.push(records[1].clone()));
    log.attach("b.json", &[], &[log.honest_note(), log.note(ORIGIN, &records, &[])]);
    assert_eq!(
        crate::evidence::first_problem(&log.verdict(&["b.json"])),
        ("witness", Some(5))
    );
}

/// The tree is consistent with the one that the witnesses have seen, so they do cosign it.
#[test]
fn leaves_whose_chain_runs_through_a_rewritten_past_fail() {
    let log = honest();
    log.make_calls(1);
    let true_past = log.ledger()[..6].to_vec();
    let chain = log.forge(|records| rewrite(records));
    let leaves = [&true_past[..], &chain[6..]].concat();
    let note = log.note(ORIGIN, &leaves, &["w0", "w1", "w2"]);
    log.attach("b.json", &[], std::slice::from_ref(&note));
    log.fails(&["b.json"], "do not give the root");

    forge(&log, |records| rewrite(records));
    part(&log, "past.json", 0..6);
    part(&log, "late-past.json", 1..6);
    part(&log, "new.json", 6..8);
    log.attach(
        "new.json",
        &[root(&leaves[..4]), root(&leaves[4..6])],
        std::slice::from_ref(&note),
    );
    log.fails(
        &["new.json", "--after", "past.json"],
        "not the leaves of this one's tree",
    );
    log.fails(&["past.json", "new.json"], "not the leaves of this one's tree");
    log.fails(&["new.json", "--after", "late-past.json"], "has no `frontier`");
    log.fails(&["late-past.json", "new.json"], "has no `frontier`");
    log.attach("new.json", &[root(&chain[..4]), root(&chain[4..6])], &[note]);
    log.fails(&["new.json", "--after", "past.json"], "do not give the root");
}

#[test]
fn the_tree_of_an_earlier_bundle_vouches_for_no_record_before_it() {
    let log = honest();
    log.make_calls(2);
    let true_past = log.ledger()[..6].to_vec();
    let chain = log.forge(|records| rewrite(records));
    let leaves = [&true_past[..], &chain[6..]].concat();
    part(&log, "rewritten.json", 1..8);
    part(&log, "earlier.json", 6..8);
    part(&log, "last.json", 8..10);
    log.attach("earlier.json", &[root(&leaves[..4]), root(&leaves[4..6])], &[]);
    log.attach(
        "last.json",
        &[root(&leaves[..8])],
        &[log.note(ORIGIN, &leaves, &["w0", "w1"])],
    );
    log.passes(&["last.json", "--after", "earlier.json"]);
    log.fails(
        &["rewritten.json", "last.json", "--after", "earlier.json"],
        "has no `frontier`",
    );
}

#[test]
fn a_fresh_ledger_gets_no_cosignature_and_a_fresh_origin_does_not_count() {
    let log = honest();
    let trust = log.read("trust.txt");
    std::fs::remove_dir_all(log.path(".metamcp")).unwrap();
    log.make_calls(3);
    log.checkpoint().exits(1).says("is a second one");

    let fresh = format!("log {}", log.signer("example.test/fresh").verifier_key());
    log.write("trust.txt", trust.replace(&log.log_line, &fresh));
    log.checkpoint().ok();
    log.export("b.json", &[]).ok();
    log.write("trust.txt", trust);
    log.fails(&["b.json"], "no log with its origin, `example.test/fresh`");
}

#[test]
fn one_history_cannot_move_to_another_trusted_origin() {
    let log = honest();
    let other = NoteSigner {
        r#type: 1,
        ..NoteSigner::witness("other-log")
    };
    log.write(
        "trust.txt",
        format!("log {}\n{}", other.verifier_key(), log.read("trust.txt")),
    );
    let records = log.forge(|records| records.push(records[1].clone()));
    let text = text(&other.name, &records);
    let cosignatures = ["w0", "w1"].map(|name| NoteSigner::witness(name).cosign(&text, 0));
    let note = other.note(&text) + &cosignatures.concat();
    log.attach("b.json", &[], &[log.honest_note(), note.clone()]);
    log.fails(&["b.json"], "of two logs");
    log.attach("b.json", &[], &[note]);
    log.fails(&["honest.json", "b.json"], "of two logs");
    log.fails(&["b.json", "--after", "honest.json"], "of two logs");
}

#[test]
fn too_few_repeated_and_unknown_witnesses_fail() {
    let log = honest();
    let records = log.forge(|_| {});
    for witnesses in [&["w1"][..], &["w1", "w1", "w1"], &["w1", "stranger", "another"]] {
        log.attach("b.json", &[], &[log.note(ORIGIN, &records, witnesses)]);
        log.fails(&["b.json"], "only `w1` cosigned it");
    }

    // The log's own key, and another key, under a witness's name.
    let text = text(ORIGIN, &records);
    let own_key = NoteSigner {
        key: log.signer(ORIGIN).key,
        ..NoteSigner::witness("w0")
    };
    log.attach(
        "b.json",
        &[],
        &[log.note(ORIGIN, &records, &["w1"]) + &own_key.cosign(&text, 0)],
    );
    log.fails(&["b.json"], "only `w1` cosigned it");

    let without_the_log: String = ["w0", "w1"]
        .map(|name| NoteSigner::witness(name).cosign(&text, 0))
        .concat();
    log.attach("b.json", &[], &[format!("{text}\n{without_the_log}")]);
    log.fails(&["b.json"], "not signed by a key");
}

#[test]
fn times_are_those_that_a_whole_quorum_vouches_for() {
    let log = honest();
    let records = log.forge(|_| {});
    let text = text(ORIGIN, &records);
    let cosigned_at = |minutes: [i64; 3]| {
        let lines = log
            .witnesses
            .iter()
            .zip(minutes)
            .map(|(it, minutes)| it.signer.cosign(&text, minutes * 60));
        log.attach(
            "b.json",
            &[],
            &[log.note(ORIGIN, &records, &[]) + &lines.collect::<String>()],
        );
    };
    let in_an_hour = crate::tallies::rfc3339(time::OffsetDateTime::now_utc() + time::Duration::HOUR);

    cosigned_at([0, 120, 120]);
    log.fails(&["b.json", "--max-delay", "1h"], "longer than --max-delay");
    let witnessed = &log.passes(&["b.json", "--max-delay", "3h", "--witnessed-since", &in_an_hour])["witnessed"];
    assert!(
        (7199..7500).contains(&witnessed["maxDelaySeconds"].as_u64().unwrap()),
        "{witnessed}"
    );
    assert_eq!(witnessed["maxDelaySeq"], 0);

    cosigned_at([0, 0, 120]);
    log.passes(&["b.json", "--max-delay", "1h"]);
    log.fails(&["b.json", "--witnessed-since", &in_an_hour], "may be withheld");

    cosigned_at([-120, 0, 0]);
    log.passes(&["b.json"]);
    cosigned_at([-120, -120, 0]);
    log.fails(&["b.json"], "had already cosigned it");
}

#[test]
fn a_backdated_record_among_timely_ones_fails_max_delay() {
    let log = Witnessed::with_calls();
    crate::evidence::write_ledger(&log, |records| {
        records[3]["timestamp"] = json!("2020-01-01T00:00:00.000Z")
    });
    log.checkpoint().ok();
    log.export("b.json", &[]).ok();
    let found = log.verdict(&["b.json", "--max-delay", "1d"]);
    assert_eq!(crate::evidence::first_problem(&found), ("witness", Some(3)));
}

#[test]
fn a_malformed_frontier_or_checkpoint_fails_as_such() {
    let log = honest();
    let note = log.honest_note();
    log.forge(|_| {});
    for broken in [
        note.replace("\n5\n", "\n05\n"),
        note.replace('\n', "\r\n"),
        note.replace("— ", "- "),
        String::new(),
    ] {
        log.attach("b.json", &[], &[broken]);
        log.fails_as(&["b.json"], "form", "not a signed checkpoint");
    }
    for frontier in ["x".to_owned(), root(&log.ledger())] {
        log.attach("b.json", &[frontier], std::slice::from_ref(&note));
        log.fails_as(&["b.json"], "form", "`frontier`");
    }
    log.fails(
        &[&shipped("fixtures/vectors/original-bundle.json")],
        "is never witnessed",
    );
}
