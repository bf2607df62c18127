//! Many gateways on one ledger.

use std::collections::HashSet;

use serde_json::json;

use crate::support::chain::digest;
use crate::support::*;

#[test]
fn eight_gateways_keep_one_chain_while_some_are_killed() {
    let project = &Project::new();
    std::thread::scope(|scope| {
        for gateway in 0..8 {
            scope.spawn(move || {
                let mut client = project.serve(&["--allow-writes"]);
                let send =
                    |n: usize| client.send_call("a", ["read", "write"][n % 2], json!({"gateway": gateway, "n": n}));
                let ids: Vec<_> = (0..200).map(send).collect();
                // Dropping the client sends SIGKILL, so three die at work.
                let awaited = if gateway < 3 { 1 + 20 * gateway } else { ids.len() };
                ids[..awaited]
                    .iter()
                    .for_each(|id| assert_eq!(ok(&client.result(*id))["gateway"], gateway));
            });
        }
        scope.spawn(|| {
            eventually("there is a ledger", || project.path(".metamcp/ledger.jsonl").exists());
            (0..3).for_each(|_| drop(project.verified()));
        });
    });
    project.run(&["call", "a", "read"]).ok();
    project.verified();

    let recorded: HashSet<_> = column(&project.records("decision"), "argsDigest").into_iter().collect();
    let received: Vec<_> = project
        .calls("a")
        .iter()
        .map(|call| json!(digest(&call["arguments"])))
        .collect();
    assert!(received.len() > 1000 && received.iter().all(|digest| recorded.contains(digest)));
    assert_eq!(
        received.iter().collect::<HashSet<_>>().len(),
        received.len(),
        "a call ran twice"
    );
}

#[test]
fn a_lock_that_is_held_too_long_fails_only_the_calls_that_have_waited_so_long() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    ok(&client.call("a", "read", json!({})));
    let ledger = std::fs::File::open(project.path(".metamcp/ledger.jsonl")).unwrap();
    ledger.lock().unwrap();
    let early = client.send_call("a", "read", json!({}));
    std::thread::sleep(std::time::Duration::from_secs(5));
    let late = client.send_call("a", "read", json!({}));
    assert_has(refused(&client.result(early), "ledger_unavailable"), "holds its lock");
    ledger.unlock().unwrap();
    ok(&client.result(late));
    assert_eq!((project.records("decision").len(), project.calls("a").len()), (2, 2));
}
