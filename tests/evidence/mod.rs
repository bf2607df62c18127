//! Bundles: exporting them, and every way in which verification must fail.

mod approved;
mod export;
mod forgery;
mod mutation;
mod recoveries;
mod stored;
mod times;
mod vectors;

use serde_json::{Value, json};

use crate::support::*;

pub const LEDGER: &str = ".metamcp/ledger.jsonl";

pub fn write_ledger(project: &Project, edit: impl FnOnce(&mut Vec<Value>)) {
    let mut records = project.ledger();
    edit(&mut records);
    chain::rechain(&mut records);
    project.write(
        LEDGER,
        records
            .iter()
            .map(|record| chain::canonical(record) + "\n")
            .collect::<String>(),
    );
}

fn vector(name: &str) -> String {
    shipped(&format!("fixtures/vectors/{name}"))
}

/// The verdict on a bundle, on which both binaries and their exit statuses must agree.
#[track_caller]
pub fn verdict(project: &Project, args: &[&str]) -> Value {
    let args = [&["verify", "--json"], args].concat();
    let ours = project.run(&args);
    let standalone = project.program(VERIFIER, &args[1..]).run();
    assert_eq!((ours.status, &ours.stdout), (standalone.status, &standalone.stdout));
    let verdict = ours.json();
    assert_eq!(ours.status, i32::from(verdict["ok"] != true));
    verdict
}

/// The code and `seq` of a verdict's first problem.
#[track_caller]
pub fn first_problem(verdict: &Value) -> (&str, Option<u64>) {
    let problem = &verdict["problems"][0];
    (
        problem["code"]
            .as_str()
            .unwrap_or_else(|| panic!("no problem in {verdict}")),
        problem["seq"].as_u64(),
    )
}

/// A project with the keys `k.pem` and `k.pub.pem`, and this ledger:
/// 0 policy, 1 read, 2 its outcome, 3 a denied write, 4 a run, 5 its step, 6 and 7 their outcomes.
fn with_history() -> Project {
    let project = Project::new();
    project
        .policy("p.cedar", "permit (principal, action, resource);")
        .policy("servers.json", r#"{"a": {"scopes": ["s"]}}"#);
    project.method("m", json!({"steps": [{"id": "s", "server": "a", "tool": "read"}]}));
    let mut client = project.serve(&["--principal", "ana", "--scope", "s"]);
    ok(&client.call("a", "read", json!({"n": 1})));
    refused(&client.call("a", "write", json!({})), "denied");
    ok(&client.run("m", json!({})));
    project.run(&["keygen", "--out", "k.pem"]).ok();
    project
}

/// Writes `b.json` as a careful forger would: the ledger edited by `edit`, with every hash made anew.
pub fn forge(project: &Project, edit: impl FnOnce(&mut Vec<Value>)) {
    let mut records = project.ledger();
    edit(&mut records);
    chain::rechain(&mut records);
    let manifest = json!({
        "schema": "metamcp.evidence.v1", "generatedAt": "2026-01-01T00:00:00.000Z", "ledger": records[0]["hash"], "first": 0,
        "count": records.len(), "prev": records[0]["prev"], "head": records.last().unwrap()["hash"],
    });
    project.write(
        "b.json",
        json!({"manifest": manifest, "policies": [], "records": records}).to_string(),
    );
}

/// Writes the records in `range` of the forged ledger as the bundle `name`.
pub fn part(project: &Project, name: &str, range: std::ops::Range<usize>) {
    let mut bundle = project.read_json("b.json");
    let records = bundle["records"].as_array().unwrap().clone();
    let manifest = &mut bundle["manifest"];
    (manifest["first"], manifest["count"]) = (json!(range.start), json!(range.len()));
    (manifest["prev"], manifest["head"]) = (
        records[range.start]["prev"].clone(),
        records[range.end - 1]["hash"].clone(),
    );
    if range.start > 0 {
        bundle["policies"] =
            json!([{"digest": records[0]["digest"], "sources": records[0]["sources"], "data": records[0]["data"]}]);
    }
    bundle["records"] = json!(records[range]);
    project.write(name, bundle.to_string());
}

/// One test for each edit of the ledger that the caller's `with_history` makes, and the first problem that `verify` must find.
macro_rules! forged_histories {
    ($($name:ident: $edit:expr => $code:literal at $seq:literal saying $words:literal;)+) => {$(
        #[test]
        fn $name() {
            let project = with_history();
            forge(&project, $edit);
            let verdict = verdict(&project, &["b.json"]);
            assert_eq!(first_problem(&verdict), ($code, Some($seq)), "{verdict}");
            assert_has(verdict["problems"][0]["message"].as_str().unwrap(), $words);
        }
    )+};
}
pub(crate) use forged_histories;
