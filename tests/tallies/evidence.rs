//! What `verify` makes of a history, true or forged.

use serde_json::{Value, json};

use super::*;
use crate::evidence::{first_problem, forge, forged_histories, part, verdict};

/// The ledger is: 0 policy, 1 and 3 writes, 5 a denied write, 6 a payment of 30, with an outcome after each allowed call.
fn with_history() -> Project {
    let project = project_with(&(limit(2) + BUDGET));
    let mut client = project.serve(&ANA);
    for _ in 0..3 {
        write(&mut client);
    }
    ok(&pay(&mut project.serve(&BOB), json!(30)));
    crate::evidence::write_ledger(&project, |records| {
        // Bob's gateway has stated the policy again.
        records.remove(6);
        records[7]["call"] = json!(6);
    });
    project
}

fn set_writes(record: &mut Value, before: u64, after: u64) {
    record["request"]["context"]["history"]["writes"] = json!({"before": before, "after": after});
}

/// Makes the denied write an allowed one, by stating that one write came before it.
fn understate(records: &mut [Value]) {
    records[5] = records[3].clone();
}

#[test]
fn the_history_that_is_forged_below_verifies() {
    let project = with_history();
    forge(&project, |_| {});
    let verified = project
        .run(&["verify", "b.json", "--policies", ".metamcp/policies"])
        .ok();
    verified.says("the history of 4 decisions was worked out again");
    project.verified();
    assert_eq!(
        project.read_json(".metamcp/evidence-bundle.json")["manifest"]["schema"],
        "metamcp.evidence.v2"
    );
}

forged_histories! {
    an_understated_history: |records| understate(records) => "history" at 5 saying "less than the earlier calls";
    an_overstated_history: |records| set_writes(&mut records[1], 1, 2) => "history" at 1 saying "more than the earlier calls";
    an_after_that_leaves_out_the_call: |records| set_writes(&mut records[3], 1, 1) => "history" at 3 saying "`after` of `writes`";
    an_addition_that_is_left_out: |records| _ = records[1].as_object_mut().unwrap().remove("tallies") => "history" at 1 saying "not what its request adds";
    a_smaller_addition: |records| records[6]["tallies"]["spent"] = json!("3.0000") => "history" at 6 saying "not what its request adds";
    an_addition_by_a_denial: |records| records[5]["tallies"] = json!({"writes": 1}) => "history" at 5 saying "not what its request adds";
    a_tally_that_is_left_out: |records| _ = records[1]["request"]["context"]["history"].as_object_mut().unwrap().remove("private")
        => "history" at 1 saying "for each tally";
    a_negative_amount: |records| records[6]["request"]["context"]["args"]["amount"]["__extn"]["arg"] = json!("-30.0")
        => "history" at 6 saying "missing or negative";
}

#[test]
fn a_clock_that_jumps_to_end_a_window_and_comes_back_is_reported() {
    let project = with_history();
    forge(&project, |records| {
        records[5] = records[1].clone();
        let now = &mut records[5]["request"]["context"]["now"]["__extn"]["arg"];
        *now = json!(rfc3339(time_of(now) + time::Duration::hours(2)));
    });
    let verdict = verdict(&project, &["b.json"]);
    assert_has(&verdict["warnings"].to_string(), "may have ended a window early");
}

#[test]
fn a_partial_bundle_has_its_lower_bound_checked_and_the_earlier_bundle_closes_the_gap() {
    let project = with_history();
    forge(&project, |_| {});
    part(&project, "late.json", 3..8);
    assert_eq!(
        verdict(&project, &["late.json"])["history"],
        json!({"checked": 0, "unchecked": 3})
    );
    project.run(&["verify", "late.json"]).ok().says("only its lower bound");
    for end in [3, 7] {
        part(&project, "early.json", 0..end);
        assert_eq!(
            verdict(&project, &["late.json", "--after", "early.json"])["history"],
            json!({"checked": 3, "unchecked": 0})
        );
    }

    forge(&project, |records| understate(records));
    part(&project, "early.json", 0..3);
    part(&project, "late.json", 3..8);
    assert_eq!(verdict(&project, &["late.json"])["ok"], true);
    assert_eq!(
        first_problem(&verdict(&project, &["late.json", "--after", "early.json"])),
        ("history", Some(5))
    );

    // Less than the bundle's own calls have added, or more from before the bundle than there was a moment ago.
    for (before, after) in [(0, 1), (9, 10)] {
        forge(&project, |records| {
            records[5] = records[if before == 0 { 3 } else { 5 }].clone();
            set_writes(&mut records[5], before, after);
        });
        part(&project, "late.json", 3..8);
        assert_eq!(first_problem(&verdict(&project, &["late.json"])), ("history", Some(5)));
    }
}

#[test]
fn a_partial_bundle_verifies_after_a_window_was_shortened_before_it() {
    let project = project_with("");
    ok(&write(&mut project.serve(&ANA)));
    project.run(&["export-evidence", "--out", "early.json"]).ok();
    project.policy("tallies.toml", "[writes]\nwhen = 'true'\nwindow = '1s'");
    let mut client = project.serve(&ANA);
    eventually("a whole window has passed", || {
        write(&mut client);
        let decisions = project.records("decision");
        time_of(&decisions.last().unwrap()["timestamp"]) - time_of(&decisions[1]["timestamp"]) > time::Duration::SECOND
    });
    project
        .run(&["export-evidence", "--out", "late.json", "--after", "early.json"])
        .ok();
    assert_eq!(verdict(&project, &["late.json"])["history"]["checked"], 0);
    assert_eq!(
        verdict(&project, &["late.json", "--after", "early.json"])["history"]["unchecked"],
        0
    );
}

/// A tally of one policy in the property test.
#[derive(Clone, Copy)]
struct Definition {
    tool: &'static str,
    is_a_sum: bool,
    minutes: i64,
    is_shared: bool,
}

/// A call that was allowed, as the test itself remembers it.
struct Counted {
    name: &'static str,
    principal: Option<&'static str>,
    amount: u64,
    /// By the test's own clock, which moves only when the ledger is aged.
    ends: i64,
}

/// The clock moves in steps of ten minutes, and no window is a multiple of that. So the seconds that the test takes do not matter.
#[test]
fn the_gateway_the_verifier_and_a_naive_recount_agree() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let project = Project::new();
        project.policy("args.cedarschema", "type Args = { n?: Long };");
        let mut counted = Vec::<Counted>::new();
        let (mut clock, mut decisions) = (0, 0);
        for _ in 0..6 {
            let definitions = ["x", "y"].map(|name| {
                let definition = Definition {
                    tool: random.choice(["read", "write"]).unwrap(),
                    is_a_sum: random.bool(),
                    minutes: random.choice([5, 15, 35]).unwrap(),
                    is_shared: random.bool(),
                };
                (name, definition)
            });
            let limit = random.u64(3..30);
            let text = definitions.map(|(name, it)| {
                let sum = if it.is_a_sum { "sum = 'n'" } else { "" };
                let per = if it.is_shared { "all" } else { "principal" };
                format!(
                    "[{name}]\nwhen = 'resource.name == \"{}\"'\n{sum}\nwindow = '{}m'\nper = '{per}'\n",
                    it.tool, it.minutes
                )
            });
            project.policy("tallies.toml", &text.concat());
            project.policy(
                "p.cedar",
                &format!("permit (principal, action, resource) when {{ context.history.x.after <= {limit} }};"),
            );

            let mut gateways =
                [("ana", ANA), ("bob", BOB), ("ana", ANA)].map(|(name, flags)| (name, project.serve(&flags)));
            for _ in 0..12 {
                let (principal, client) = &mut gateways[random.usize(..3)];
                let (tool, n) = (random.choice(["read", "write"]).unwrap(), random.u64(..6));
                let expected = definitions.map(|(name, it)| {
                    let counts = |call: &&Counted| {
                        call.name == name && clock < call.ends && call.principal.is_none_or(|its| its == *principal)
                    };
                    let before: u64 = counted.iter().filter(counts).map(|call| call.amount).sum();
                    (
                        before,
                        if it.tool != tool {
                            0
                        } else if it.is_a_sum {
                            n
                        } else {
                            1
                        },
                    )
                });
                let is_allowed = client.call("a", tool, json!({"n": n}))["isError"] != true;
                decisions += 1;
                let [x, y] = expected.map(|(before, adds)| json!({"before": before, "after": before + adds}));
                assert_eq!(last_history(&project), json!({"x": x, "y": y}), "seed {seed}");
                assert_eq!(is_allowed, expected[0].0 + expected[0].1 <= limit, "seed {seed}");
                for ((name, it), (_, amount)) in definitions.into_iter().zip(expected).filter(|_| is_allowed) {
                    counted.push(Counted {
                        name,
                        principal: (!it.is_shared).then_some(*principal),
                        amount,
                        ends: clock + it.minutes,
                    });
                }
            }
            drop(gateways);
            let minutes = 10 * random.i64(0..=2);
            age(&project, 60 * minutes);
            clock += minutes;
        }
        assert_eq!(
            project.verified()["history"],
            json!({"checked": decisions, "unchecked": 0}),
            "seed {seed}"
        );
    }
}
