//! What users stored with each release, under `fixtures/stored`, opens whole. Those files are never edited.

use serde_json::{Value, json};

use super::verdict;
use crate::support::*;

/// The path of `name` in a sample.
fn stored(sample: &str, name: &str) -> String {
    shipped(&format!("fixtures/stored/{sample}/{name}"))
}

/// Verifies a sample's bundle and tests its policies. Then `go_on` makes more calls on its ledger, with the given flags, and
/// their bundle must continue the stored one. Gives the stored bundle's verdict.
fn opens(sample: &str, go_on: impl FnOnce(&Project, &[&str])) -> Value {
    let project = Project::new();
    let [bundle, key, policies] = ["bundle.json", "signer.pub.pem", "policies"].map(|name| stored(sample, name));
    let found = verdict(&project, &[&bundle, "--key", &key, "--policies", &policies]);
    assert_eq!(found["ok"], true, "{found}");
    project.run(&["policy", "test", &policies]).ok();

    for file in project.files(stored(sample, "")) {
        let name = file.strip_prefix(stored(sample, "")).unwrap().to_str().unwrap();
        if name.starts_with("ledger.jsonl") {
            project.write(&format!(".metamcp/{name}"), std::fs::read(&file).unwrap());
        }
    }
    go_on(&project, &["--policies", &policies]);
    project
        .run(&["export-evidence", "--out", "next.json", "--after", &bundle])
        .ok();
    let next = verdict(&project, &["next.json", "--after", &bundle, "--policies", &policies]);
    assert_eq!(next["ok"], true, "{next}");
    found
}

#[test]
fn each_sample_has_a_test_here_and_this_version_has_a_sample() {
    let samples = std::fs::read_dir(shipped("fixtures/stored")).unwrap().flatten();
    let mut samples: Vec<_> = samples.map(|sample| sample.file_name()).collect();
    samples.sort();
    assert_eq!(
        samples,
        [
            "2.0.0",
            "2.1.0",
            "approvals",
            "resources",
            "sandboxed",
            "tallies",
            "witnessed"
        ]
    );
    assert!(samples.contains(&env!("CARGO_PKG_VERSION").into()));
}

#[test]
fn what_2_0_0_stored_still_opens() {
    let found = opens("2.0.0", |project, flags| {
        let run = [
            "run",
            "docs.read",
            r#"{"path":"/srv/docs/c"}"#,
            "--group=staff",
            "--scope=docs",
        ];
        project
            .command(&run)
            .args(flags)
            .args(["--methods", &stored("2.0.0", "methods")])
            .run()
            .ok();
        project.run(&["log"]).ok().says("guard-writes");
    });
    assert_eq!(found["replayed"], 4);
}

/// It has what the samples of the single features lack: both indexes, the arguments of an open request, and a config with
/// the new keys. Most of its records are rejections, since a short ledger gets no index.
#[test]
fn what_2_1_0_stored_still_opens() {
    let found = opens("2.1.0", |project, flags| {
        let held = project.files(project.path(".metamcp/ledger.jsonl.held"));
        assert_has(&std::fs::read_to_string(&held[0]).unwrap(), "Café");
        project.run(&["show", "1033"]).ok().says("writes-need-a-lead");
        project.command(&["call", "a", "read"]).args(flags).run().ok();
        // An index that did not open would have been made anew, and would then cover the new records.
        project.run(&["export-evidence", "--since", "2026-01-01"]).ok();
        for index in ["ledger.jsonl.index", "ledger.jsonl.tallies"] {
            let now = std::fs::read(project.path(&format!(".metamcp/{index}"))).unwrap();
            assert_eq!(now, std::fs::read(stored("2.1.0", index)).unwrap(), "{index}");
        }
    });
    assert_eq!(found["replayed"], 2);

    let project = Project::empty();
    project.write(".metamcp/mcp.json", std::fs::read(stored("2.1.0", "mcp.json")).unwrap());
    let mut discover = project.command(&["discover", "--json"]);
    let listed = discover.env("GATEWAY_CLIENT_SECRET", "made-up-secret").run().ok();
    assert_eq!(
        listed.stdout.matches(r#""state":"configured""#).count(),
        3,
        "{}",
        listed.stdout
    );
}

/// Chromium signed Ana's approval, and `ssh-keygen` Bob's approval and refusal.
#[test]
fn stored_approvals_still_open() {
    let found = opens("approvals", |project, flags| {
        let used = [
            "call",
            "a",
            "write",
            r#"{"n": 1}"#,
            "--allow-writes",
            "--principal=agent",
            "--approval-wait=0",
        ];
        project
            .command(&used)
            .args(flags)
            .run()
            .exits(1)
            .says("approval_required");
        project
            .run(&["log"])
            .ok()
            .says("approved by ana")
            .says("refused by bob");
    });
    assert_eq!(
        found["approvals"],
        json!({"held": 4, "confirmed": 1, "approvedBy": {"ana": 1, "bob": 1}, "refusedBy": {"bob": 1}, "unchecked": 0})
    );
}

#[test]
fn stored_tallies_still_open() {
    let found = opens("tallies", |project, flags| {
        let payment = ["call", "a", "plain", r#"{"amount": 0.5}"#, "--allow-writes"];
        project.command(&payment).args(flags).run().ok();
        project.run(&["log", "--shadow"]).ok().says("shadow: deny (budget)");
    });
    assert_eq!(found["history"], json!({"checked": 6, "unchecked": 0}));
}

#[test]
fn stored_sandboxed_calls_still_open() {
    let found = opens("sandboxed", |project, flags| {
        let unconfined = project.command(&["call", "a", "read"]).args(flags).run();
        unconfined.exits(1).says("needs-sandbox");
        project
            .run(&["show", "1"])
            .ok()
            .says("no network and no writes, profile");
        let replay = project.command(&["policy", "replay"]).args(flags).run();
        replay.ok();
    });
    assert_eq!(found["replayed"], 3);

    let project = Project::empty();
    let bundle = stored("sandboxed", "bundle.json");
    project.run(&["report", &bundle, "--out", "r.html"]).ok();
    assert_has(&project.read("r.html"), "1 of 1 allowed call ran in a sandbox");
}

#[test]
fn stored_reads_of_resources_questions_and_pinned_instructions_still_open() {
    let found = opens("resources", |project, flags| {
        let refresh = project.command(&["refresh", "a"]).args(flags).run();
        refresh.ok();
        let discover = project.command(&["discover", "--server", "a"]).args(flags).run();
        discover.ok().says("Read a note before you change it.");
        project.run(&["show", "4"]).ok().says("after 1 question");
    });
    assert_eq!(found["replayed"], 3);
}

/// `aics-witness` cosigned it. The ledger's first segment is pruned and its second is closed. Bob's content is erased.
#[test]
fn stored_checkpoints_segments_and_content_still_open() {
    let [bundle, receipt, trust] = ["bundle.json", "receipt.json", "trust.txt"].map(|name| stored("witnessed", name));
    opens("witnessed", |project, flags| {
        let found = verdict(project, &[&bundle, "--trust", &trust, "--max-delay", "1m"]);
        assert_eq!(
            (&found["ok"], &found["witnessed"]["records"]),
            (&json!(true), &json!(10))
        );
        assert_eq!(
            verdict(project, &[&receipt, "--trust", &trust])["receipt"]["content"],
            json!(["args", "result"])
        );

        project.run(&["receipt", "4", "--with-content", "--out", "r.json"]).ok();
        assert_eq!(project.read_json("r.json"), project.read_json(&receipt));
        project.run(&["show", "7"]).ok().says("erased by");
        project
            .run(&["export-evidence", "--witnessed", "--out", "left.json"])
            .ok();
        assert_eq!(
            verdict(project, &["left.json", "--after", &bundle, "--trust", &trust])["ok"],
            true
        );
        project
            .run(&["erase", "--call", "1", "--yes"])
            .ok()
            .says("of 1 attempt");
        project.command(&["call", "a", "read"]).args(flags).run().ok();
    });
}
