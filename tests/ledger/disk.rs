//! The order of writes, syncs and calls, and each of them failing in turn. `disk.c` stands in for the disk.

use serde_json::json;

use crate::support::chain::digest;
use crate::support::*;

/// Builds `disk.c` in a folder of its own.
pub fn disk() -> Project {
    let built = Project::empty();
    built
        .program(
            "cc",
            &["-shared", "-fPIC", "-o", "disk.so", &shipped("tests/ledger/disk.c")],
        )
        .run()
        .ok();
    built
}

fn serve(project: &Project, disk: &Project, flags: &[&str], fail_at: &str, fault: &str) -> Client {
    let mut command = project.command(flags);
    command
        .env("LD_PRELOAD", disk.path("disk.so"))
        .env("DISK_LOG", project.path("disk.log"));
    Client::start(
        command
            .env("DISK_FAIL_AT", fail_at)
            .env("DISK_FAULT", fault)
            .arg("--allow-writes"),
    )
}

#[test]
fn anything_but_a_read_is_synced_before_it_is_sent_and_a_read_soon_after() {
    let disk = disk();
    for (tool, sync) in [
        ("write", "writes"),
        ("plain", "writes"),
        ("read", "always"),
        ("read", "writes"),
    ] {
        let project = Project::new();
        let mut client = serve(&project, &disk, &["--ledger-sync", sync], "", "");
        (0..20).for_each(|_| drop(client.call("a", tool, json!({}))));
        eventually("the last record is synced", || project.read("disk.log").ends_with('s'));
        let log = project.read("disk.log");
        assert_eq!(
            log.matches("sc").count() == 20,
            (tool, sync) != ("read", "writes"),
            "{tool} {sync}: {log}"
        );
    }
}

#[test]
fn with_each_write_and_sync_failing_in_turn_no_call_is_sent_without_its_record() {
    let disk = disk();
    // A repair, three decisions (the first with its policy) and their outcomes; and a sync before each write and at the end.
    for (kind, count, fault) in [
        ('w', 7, "lost"),
        ('w', 7, "half"),
        ('w', 7, "stored"),
        ('s', 3, "lost"),
        ('s', 3, "stored"),
    ] {
        for number in 1..=count {
            let project = Project::new();
            project.write(".metamcp/ledger.jsonl", r#"{"torn"#);
            let mut client = serve(&project, &disk, &[], &format!("{kind}{number}"), fault);
            let tools = ["write", "read", "write"].into_iter().enumerate();
            let results: Vec<_> = tools.map(|(n, tool)| client.call("a", tool, json!({"n": n}))).collect();
            client.close();

            let sent = project.calls("a");
            let recorded = column(&project.records("decision"), "argsDigest");
            let log = project.read("disk.log");
            assert!(
                log.contains(kind.to_ascii_uppercase()),
                "{kind}{number} did not fail: {log}"
            );
            for (n, result) in results.iter().enumerate() {
                if sent.iter().any(|call| call["arguments"]["n"] == n) {
                    assert!(recorded.contains(&digest(ok(result)).into()), "{fault}: {log}");
                } else {
                    refused(result, "ledger_unavailable");
                }
            }
            // A sync in the background may fail while one read is on its way, but no write follows a failed one.
            let synced_writes = log.split('S').next().unwrap().matches("sc").count();
            assert!(
                sent.iter().filter(|call| call["name"] == "write").count() <= synced_writes,
                "{fault}: {log}"
            );
            project.run(&["call", "a", "read"]).ok();
            project.verified();
        }
    }
}
