//! 100,000 calls over 20 children that are killed, stalled and reloaded meanwhile. Linux only.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::print_stdout
)]

#[allow(dead_code, unused_imports)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs;

use serde_json::json;

use self::support::*;

const CALLS: usize = 100_000;
const CHILDREN: usize = 20;
const IN_FLIGHT: usize = 64;

fn name(index: usize) -> String {
    format!("c{index}")
}

/// How many descriptors the gateway holds once it has no child process left. Only root may look at those.
fn descriptors_at_rest(gateway: u32) -> usize {
    let entries = |folder| fs::read_dir(format!("/proc/{gateway}/{folder}")).unwrap().flatten();
    let is_childless = |task: fs::DirEntry| fs::read(task.path().join("children")).unwrap_or_default().is_empty();
    eventually("every child has ended", || entries("task").all(is_childless));
    std::thread::sleep(std::time::Duration::from_millis(200));
    entries("fd").count()
}

/// Says whether the child was still there. A reload may end it at any moment.
fn signal_child(pid: u32, signal: &str) -> bool {
    is_alive(pid) && try_signal(pid, signal).status == 0
}

fn main() {
    let project = Project::empty();
    let configure =
        |index, edition: usize| project.child(&name(index), json!({"timeoutMs": 400, "env": {"EDITION": edition}}));
    (0..CHILDREN).for_each(|index| _ = configure(index, 0));
    let mut client = project.serve(&[
        "--allow-writes",
        "--idle-timeout",
        "2000",
        "--cooldown",
        "20",
        "--max-connections",
        "21",
    ]);
    ok(&client.call(&name(0), "read", json!({"act": {}})));
    let descriptors = descriptors_at_rest(client.pid());

    let mut random = fastrand::Rng::with_seed(1);
    let mut waiting = VecDeque::new();
    let mut stalled = None;
    let (mut endings, mut faults, mut memory) = (Vec::new(), BTreeMap::<&str, usize>::new(), Vec::new());
    for n in 0..CALLS {
        let child = random.usize(..CHILDREN);
        if n % 500 == 499 {
            if let Some(pid) = stalled.take() {
                signal_child(pid, "CONT");
            }
            let pid = client.call(&name(child), "read", json!({"act": {"whoami": true}}))["structuredContent"]["pid"]
                .as_u64();
            let fault = pid.map_or("reload", |_| ["KILL", "STOP", "reload"][random.usize(..3)]);
            let has_happened = match pid {
                Some(pid) if fault == "STOP" => signal_child(*stalled.insert(pid as u32), fault),
                Some(pid) if fault == "KILL" => signal_child(pid as u32, fault),
                _ => {
                    configure(child, n);
                    true
                }
            };
            *faults.entry(fault).or_default() += usize::from(has_happened);
        }
        let tool = ["read", "write"][usize::from(n % 10 == 0)];
        let act = json!({"sleepMs": random.u64(..40) / 39 * 5});
        waiting.push_back(client.send_call(&name(child), tool, json!({"n": n, "act": act})));
        while waiting.len() > if n + 1 < CALLS { IN_FLIGHT } else { 0 } {
            let result = client.result(waiting.pop_front().unwrap());
            endings.push(
                result["structuredContent"]["error"]["code"]
                    .as_str()
                    .unwrap_or("ok")
                    .to_owned(),
            );
        }
        if n % 10_000 == 9_999 {
            memory.push(resident_megabytes(client.pid()));
        }
    }
    assert_eq!(
        descriptors_at_rest(client.pid()),
        descriptors,
        "file descriptors were left"
    );
    client.close();
    while client.read() {}
    assert!(
        !(0..2 * CALLS as u64).any(|id| client.has_reply(id)),
        "a request was answered twice"
    );

    let starts: Vec<_> = (0..CHILDREN).flat_map(|index| project.starts(&name(index))).collect();
    assert!(!starts.iter().any(|pid| is_alive(*pid)), "a process was left");
    let received = (0..CHILDREN).flat_map(|index| project.calls(&name(index)));
    let mut ran = HashSet::new();
    assert!(
        received
            .filter_map(|call| call["arguments"]["n"].as_u64())
            .all(|n| ran.insert(n as usize)),
        "a call ran twice"
    );
    let mut counts = BTreeMap::<&str, usize>::new();
    for (n, ending) in endings.iter().enumerate() {
        assert!(
            ending == "outcome_unknown" || ran.contains(&n) == (ending == "ok"),
            "call {n} was told as {ending}"
        );
        *counts.entry(ending).or_default() += 1;
    }
    assert!(memory[9] < memory[1] * 1.1, "memory grew: {memory:.1?}");
    let verdict = project.verified();
    assert_eq!(verdict["open"], 0);

    println!("faults: {faults:?}; children started: {}", starts.len());
    println!("replies: {counts:?}");
    println!("MB after each 10,000 calls: {memory:.1?}");
    println!(
        "{} records verify; {descriptors} descriptors before and after",
        verdict["records"]
    );
}
