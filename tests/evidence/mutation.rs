//! Seeded property tests on a signed bundle and a ledger.

use serde_json::{Value, json};

use super::{verdict, with_history};
use crate::support::*;

const SEED: u64 = 7;

/// The JSON pointer of every value in `value`, at any depth.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let inside: Vec<(String, &Value)> = match value {
        Value::Object(members) => members
            .iter()
            .map(|(key, value)| (key.replace('/', "~1"), value))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| (index.to_string(), item))
            .collect(),
        _ => Vec::new(),
    };
    inside
        .iter()
        .flat_map(|(part, value)| pointers(value, &format!("{at}/{part}")))
        .chain([at.to_owned()])
        .collect()
}

fn change(value: &mut Value, random: &mut fastrand::Rng) {
    match value {
        _ if random.u8(..5) == 0 => *value = Value::Null,
        Value::Bool(truth) => *truth = !*truth,
        Value::Number(number) => *value = json!(number.as_i64().unwrap() + [-1, 1][random.usize(..2)]),
        Value::String(text) => {
            let at = random.usize(..text.len());
            let old = text.remove(at);
            text.insert(
                at,
                if old.is_ascii_lowercase() {
                    old.to_ascii_uppercase()
                } else if old == '1' {
                    '2'
                } else {
                    '1'
                },
            );
        }
        Value::Array(items) => items.push(items.first().cloned().unwrap_or_default()),
        Value::Object(members) => drop(members.insert("extra".to_owned(), json!(1))),
        Value::Null => *value = json!(0),
    }
}

/// A signed bundle of a range, so that it has an entry in `policies` too.
fn signed(project: &Project) -> Value {
    let whole = project.read(".metamcp/ledger.jsonl");
    project.write("start.jsonl", whole.split_inclusive('\n').take(3).collect::<String>());
    project
        .run(&["export-evidence", "--ledger", "start.jsonl", "--out", "start.json"])
        .ok();
    project
        .run(&[
            "export-evidence",
            "--after",
            "start.json",
            "--sign-key",
            "k.pem",
            "--out",
            "b.json",
        ])
        .ok();
    project.read_json("b.json")
}

#[test]
fn changing_any_one_value_of_a_signed_bundle_fails_it() {
    let project = with_history();
    let mut random = fastrand::Rng::with_seed(SEED);
    let bundle = signed(&project);
    let pointers = pointers(&bundle, "");
    assert!(pointers.len() > 200);
    for pointer in pointers {
        let mut changed = bundle.clone();
        change(changed.pointer_mut(&pointer).unwrap(), &mut random);
        let ran = project
            .write("b.json", changed.to_string())
            .program(VERIFIER, &["b.json", "--key", "k.pub.pem"])
            .run();
        assert_eq!(ran.status, 1, "{pointer} = {}", changed.pointer(&pointer).unwrap());
    }
}

#[test]
fn saving_a_signed_bundle_in_another_way_never_fails_it() {
    let project = with_history();
    let bundle = signed(&project);
    let reversed: serde_json::Map<_, _> = bundle.as_object().unwrap().clone().into_iter().rev().collect();
    let forms = [
        chain::canonical(&bundle),
        format!("\u{feff}{bundle:#}\n").replace('\n', "\r\n"),
        json!(reversed).to_string(),
        bundle
            .to_string()
            .replace('/', "\\/")
            .replace("ana", "\\u0061na")
            .replace(r#""seq":4"#, r#""seq":4.0"#),
    ];
    for form in forms {
        assert_eq!(
            verdict(project.write("b.json", form), &["b.json", "--key", "k.pub.pem"])["ok"],
            true
        );
    }
}

#[test]
fn damaged_bytes_never_crash_a_reader() {
    let project = with_history();
    let mut random = fastrand::Rng::with_seed(SEED);
    let bundle = signed(&project).to_string();
    let ledger = project.read(".metamcp/ledger.jsonl");
    let junk: [&[u8]; 10] = [
        b"\"", b"\\", b"{", b"]", b",", b"\n", b"\xff", b"\\ud800", b"1e999", b"",
    ];
    for _ in 0..60 {
        for (text, args) in [
            (&bundle, &["verify", "x"][..]),
            (&ledger, &["export-evidence", "--ledger", "x"]),
        ] {
            let mut bytes = text.clone().into_bytes();
            let at = random.usize(..text.len());
            let end = bytes.len().min(at + [0, 1, 50, 1 << 20][random.usize(..4)]);
            bytes.splice(at..end, junk[random.usize(..junk.len())].iter().copied());
            let ran = project.write("x", bytes).run(args);
            assert!(ran.status == 0 || ran.status == 1, "{ran:?}");
        }
    }
}
