//! `checkpoint` and `export-evidence --witnessed`, with witnesses that work and witnesses that do not.

use super::*;
use crate::evidence::{LEDGER, write_ledger};

#[test]
fn nightly_bundles_end_at_checkpoints_and_verify_alone_and_together() {
    let log = Witnessed::with_calls();
    log.export("1.json", &[]).exits(2).says("metamcp checkpoint");
    log.checkpoint()
        .ok()
        .says("Witnessed 5 records of example.test/log, by `w0`, `w1`, `w2`");
    log.make_calls(1);
    log.export("1.json", &["--sign-key", "k.pem"])
        .ok()
        .says("leaves out 3 later records");
    log.checkpoint().ok();
    log.make_calls(2);
    log.checkpoint().ok();
    log.export("2.json", &["--after", "1.json"]).ok();

    let bundle = log.read_json("2.json");
    assert_eq!(bundle["manifest"]["schema"], "metamcp.evidence.v2");
    let sizes = bundle["checkpoints"].as_array().unwrap().iter();
    let sizes: Vec<_> = sizes
        .map(|note| note.as_str().unwrap().lines().nth(1).unwrap())
        .collect();
    assert_eq!(
        (sizes, bundle["frontier"].as_array().unwrap().len()),
        (vec!["8", "13"], 2)
    );

    assert_eq!(log.passes(&["1.json"])["signature"], "trusted");
    log.passes(&[
        "2.json",
        "--after",
        "1.json",
        "--max-delay",
        "10m",
        "--witnessed-since",
        "2020-01-01",
    ]);
    let witnessed = &log.passes(&["2.json", "1.json"])["witnessed"];
    assert_eq!(
        (&witnessed["origin"], &witnessed["records"]),
        (&json!(ORIGIN), &json!(13))
    );
    assert_eq!(witnessed["witnesses"]["w1"]["checkpoints"], 3);
    log.run(&["verify", "2.json"])
        .ok()
        .says("the witnesses were not checked");
    log.run(&["export-evidence", "--verify", "--out", "2.json", "--trust", "trust.txt"])
        .ok()
        .says("longest wait");

    // Witnesses change nothing in an export that does not ask for them.
    log.run(&["export-evidence", "--out", "plain.json"]).ok();
    assert_eq!(log.read_json("plain.json")["manifest"]["schema"], "metamcp.evidence.v1");
    log.fails(&["plain.json"], "no checkpoint reaches that far");
}

#[test]
fn the_members_of_a_witnessed_bundle_may_come_in_any_order() {
    let log = Witnessed::with_calls();
    log.checkpoint().ok();
    log.export("b.json", &[]).ok();
    let mut bundle = log.read_json("b.json");
    let members = bundle.as_object_mut().unwrap();
    for key in ["checkpoints", "frontier"] {
        let value = members.shift_remove(key).unwrap();
        members.insert(key.to_owned(), value);
    }
    log.write("late.json", format!("\u{feff}{bundle:#}").replace('\n', "\r\n"));
    assert_eq!(log.passes(&["late.json"]), log.passes(&["b.json"]));
}

#[test]
fn an_idle_ledger_is_cosigned_again_so_that_an_empty_bundle_is_fresh() {
    let log = Witnessed::with_calls();
    log.checkpoint().ok();
    log.export("1.json", &[]).ok();
    for hours in [1, 2] {
        log.set_clocks([hours * 3600; 3]);
        log.checkpoint().ok().says("its clock or this one is wrong");
    }
    let soon = crate::tallies::rfc3339(time::OffsetDateTime::now_utc() + time::Duration::minutes(90));
    log.export("2.json", &["--after", "1.json"]).ok().says("0 records");
    log.passes(&["2.json", "--after", "1.json", "--witnessed-since", &soon]);
    log.fails(&["1.json", "--witnessed-since", &soon], "may be withheld");

    // The first quorum still counts for the delay.
    log.export("all.json", &[]).ok();
    assert_eq!(
        log.passes(&["all.json", "--max-delay", "10m", "--witnessed-since", &soon])["checkpoints"],
        2
    );
}

#[test]
fn a_history_outlasts_a_change_of_key() {
    let log = Witnessed::with_calls();
    log.checkpoint().ok();
    log.make_calls(1);
    let line = log
        .run(&["keygen", "--out", "new.pem", "--origin", ORIGIN, "--json"])
        .ok()
        .json()["log"]
        .clone();
    let with_new_key = ["checkpoint", "--sign-key", "new.pem", "--trust", "trust.txt"];
    log.run(&with_new_key).exits(2).says(line.as_str().unwrap());
    log.write(
        "trust.txt",
        log.read("trust.txt").replace(&log.log_line, line.as_str().unwrap()),
    );
    log.run(&with_new_key).ok();
    log.export("b.json", &[]).ok();
    assert_eq!(log.passes(&["b.json"])["witnessed"]["records"], 8);

    log.run(&["receipt", "1", "--out", "r.json"]).ok();
    log.fails(&["r.json"], "not signed by a key that the trust file gives");
    log.run(&["receipt", "1", "--out", "r.json", "--trust", "trust.txt"])
        .ok();
    log.passes(&["r.json"]);
}

#[test]
fn a_witness_that_talks_nonsense_is_named_and_only_the_quorum_matters() {
    let log = Witnessed::with_calls();
    let stranger = witness::NoteSigner::witness("stranger").cosign("x\n", 0);
    let of_another_text = log.witnesses[1].signer.cosign("x\n", 0);
    for (status, body, words) in [
        (500, "\u{1b}[2J".to_owned(), "HTTP 500"),
        (302, String::new(), "HTTP 302"),
        (404, String::new(), "does not know this log"),
        (409, "<html>".to_owned(), "the protocol does not have"),
        (200, "x".repeat(100_000), "the protocol does not have"),
        (200, "\u{1b}[2J".to_owned(), "no good cosignature"),
        (200, stranger, "no good cosignature"),
        (200, of_another_text, "no good cosignature"),
    ] {
        log.witnesses[1].state().answer = Some((status, body.clone()));
        log.witnesses[2].state().answer = None;
        log.checkpoint()
            .ok()
            .says(words)
            .says("by `w0`, `w2`")
            .never_says("[2J");
        log.witnesses[2].state().answer = Some((status, body));
        log.checkpoint().exits(2).says("quorum was not reached");
    }
    log.export("b.json", &[]).ok();
    log.passes(&["b.json"]);
}

#[test]
fn calls_go_on_while_witnesses_hang_and_every_catches_up() {
    let log = Witnessed::with_calls();
    let set = |hangs, answer: Option<(u16, String)>| {
        for witness in &log.witnesses {
            let mut state = witness.state();
            (state.hangs, state.answer) = (hangs, answer.clone());
        }
    };
    set(true, Some((503, String::new())));
    let mut every = Client::spawn(log.command(&CHECKPOINT).args(["--every", "1s", "--json"]));
    eventually("a witness is asked", || log.witnesses[0].state().requests > 0);

    // It holds its lock and waits all this while.
    let mut client = log.serve(&["--allow-writes", "--ledger-sync", "always"]);
    ok(&client.call("a", "write", json!({})));
    log.run(&["ledger", "rotate"]).ok();
    ok(&client.call("a", "write", json!({})));

    set(false, Some((503, String::new())));
    eventually("a round fails", || every.log().contains("quorum was not reached"));
    set(false, None);
    while !every
        .notices
        .last()
        .is_some_and(|round| round["quorum"] == true && round["size"] == 10)
    {
        assert!(every.read(), "{}", every.log());
    }
    signal(every.pid(), "TERM");
    assert_eq!(every.wait(), 0);
    log.export("b.json", &[]).ok();
    assert_eq!(log.passes(&["b.json"])["records"], 10);
}

#[test]
fn a_witness_that_is_down_or_silent_ends_in_exit_2_and_its_url_is_never_shown() {
    let log = Witnessed::with_calls();
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let trust = log
        .read("trust.txt")
        .replace(&log.witnesses[0].url, &format!("http://ana:hunter2hunter2@{closed}"));
    log.write("trust.txt", trust.replace(&log.witnesses[1].url, ""));
    log.witnesses[2].state().hangs = true;
    let ran = log.checkpoint().exits(2).never_says("hunter2");
    ran.says("`w0` cannot be reached")
        .says("`w1` has no http")
        .says("`w2` did not answer");
    log.witnesses[2].state().hangs = false;
}

#[test]
fn a_ledger_that_contradicts_a_checkpoint_is_not_signed() {
    let changes: [fn(&Project); 4] = [
        |project| write_ledger(project, |records| records[1]["principal"] = json!("bob")),
        |project| write_ledger(project, |records| records.truncate(3)),
        |project| write_ledger(project, Vec::clear),
        |project| std::fs::remove_file(project.path(LEDGER)).unwrap(),
    ];
    let log = Witnessed::with_calls();
    log.checkpoint().ok();
    let ledger = log.read(LEDGER);
    for change in changes {
        change(&log);
        log.checkpoint().exits(1).says("CONTRADICTS");
        log.command(&CHECKPOINT)
            .args(["--every", "1s"])
            .run()
            .exits(1)
            .says("CONTRADICTS");
        assert_ne!(log.export("b.json", &[]).status, 0);
        log.write(LEDGER, &ledger);
    }
    assert_eq!(log.witnesses[0].state().requests, 1);
    log.checkpoint().ok();
}

#[test]
fn nor_is_one_that_has_lost_a_segment_in_any_other_way_than_a_prune() {
    let log = Witnessed::with_calls();
    for _ in 0..3 {
        log.run(&["ledger", "rotate"]).ok();
        log.make_calls(1);
    }
    log.checkpoint().ok();
    for segment in log.segments() {
        std::fs::rename(&segment, log.path("aside")).unwrap();
        log.checkpoint().exits(1).says("CONTRADICTS");
        std::fs::rename(log.path("aside"), segment).unwrap();
    }
    log.checkpoint().ok();
}

#[test]
fn witnesses_refuse_a_fork_and_a_cut_and_the_true_ledger_goes_on_afterwards() {
    let log = Witnessed::with_calls();
    log.checkpoint().ok();
    let ledger = log.read(LEDGER);
    log.forget_tree();

    write_ledger(&log, |records| records[1]["client"] = json!("another"));
    log.checkpoint().exits(1).says("has cosigned other records");
    log.make_calls(1);
    log.command(&CHECKPOINT)
        .args(["--every", "1s"])
        .run()
        .exits(1)
        .says("has cosigned other records");
    write_ledger(&log, |records| records.truncate(3));
    log.checkpoint().exits(1).says("has cosigned 5 records");
    log.export("b.json", &[]).exits(2);

    log.write(LEDGER, ledger);
    log.make_calls(1);
    log.checkpoint().ok();
    for conflict in ["", "8\n"] {
        log.witnesses[0].state().answer = Some((409, conflict.to_owned()));
        log.checkpoint().exits(1).says("`w0` has cosigned other records");
    }
}

#[test]
fn a_witness_that_has_lost_its_state_is_named_and_brought_up_to_date() {
    let log = Witnessed::with_calls();
    log.checkpoint().ok();
    log.witnesses[1].state().seen.clear();
    log.checkpoint()
        .ok()
        .says("`w1` had cosigned 5 records and knew of only 0");
    log.checkpoint().ok().never_says("warning");
}

#[test]
fn a_damaged_tree_is_never_signed_and_can_be_built_again() {
    let log = Witnessed::with_calls();
    log.checkpoint().ok();
    log.write(".metamcp/ledger.jsonl.tlog/tiles/0/0", [7; 160]);
    log.checkpoint().exits(2).says("damaged");
    std::fs::remove_file(log.path(".metamcp/ledger.jsonl.tlog/head")).unwrap();
    log.checkpoint().ok();
    log.export("b.json", &[]).ok();
    log.passes(&["b.json"]);
}

#[test]
fn checkpoints_that_race_do_not_contradict_each_other() {
    let log = Witnessed::with_calls();
    std::thread::scope(|scope| {
        scope.spawn(|| log.make_calls(300));
        for _ in 0..3 {
            scope.spawn(|| (0..4).for_each(|_| drop(log.checkpoint().ok())));
        }
    });
    log.export("b.json", &[]).ok();
    log.passes(&["b.json"]);
}

#[cfg(target_os = "linux")]
#[test]
fn nothing_is_signed_unless_the_ledger_has_been_synced() {
    let log = Witnessed::with_calls();
    let disk = crate::ledger::disk::disk();
    let mut command = log.command(&CHECKPOINT);
    command
        .env("LD_PRELOAD", disk.path("disk.so"))
        .env("DISK_LOG", "disk.log");
    command
        .env("DISK_FAIL_AT", "s1")
        .env("DISK_FAULT", "lost")
        .run()
        .exits(2)
        .says("cannot sync");
    assert_eq!(log.witnesses[0].state().requests, 0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_at_any_step_of_a_checkpoint_strands_no_log() {
    for has_an_earlier_one in [false, true] {
        let log = Witnessed::with_calls();
        if has_an_earlier_one {
            log.checkpoint().ok();
            log.make_calls(1);
        }
        let seen = log.witnesses[0].state().seen.clone();
        let steps = kill::at_each_step(&log, &CHECKPOINT, || {
            crate::approvals::people::append(&log, json!({"type": "erasure", "calls": []}));
            log.checkpoint().ok();
            log.export("b.json", &[]).ok();
            assert_eq!(log.passes(&["b.json"])["records"], log.ledger().len());
            log.witnesses
                .iter()
                .for_each(|witness| witness.state().seen = seen.clone());
        });
        assert!(steps > 15, "{steps}");
    }
}
