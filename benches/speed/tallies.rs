//! What three tallies cost a call, and a start.

use crate::peer::{IN_FLIGHT, Peer};
use crate::support::*;
use crate::{ROUNDS, in_turns, latency_and_rate, launch, seconds};

const INDEX: &str = ".metamcp/ledger.jsonl.tallies";

/// Every call of the benchmark matches all three, and a policy reads each.
pub fn with_tallies(window: &str) -> Project {
    let project = launch::project(10);
    let tallies = format!(
        r#"reads = {{ when = 'resource.effect == "read"', window = "{window}" }}
           shared = {{ when = 'resource in Server::"a"', window = "{window}", per = "all" }}
           docs = {{ when = 'context.args has path && context.args.path like "/srv/docs/*"', window = "{window}" }}"#
    );
    let limits = "forbid (principal, action, resource) when {
        context.history.reads.after > 99999999 || context.history.shared.after > 99999999 || context.history.docs.after > 99999999 };";
    project.policy("tallies.toml", &tallies).policy("limits.cedar", limits);
    project
}

fn start(project: &Project) -> Peer {
    Peer::start(launch::metamcp(project, "read"))
}

pub fn tallies() {
    let projects = [launch::project(10), with_tallies("24h")];
    let mut peers = projects.each_ref().map(start);
    let figures = in_turns(ROUNDS, &mut peers, |peer| latency_and_rate(peer, 3000));
    for (name, [p50, rate]) in ["no tally", "three tallies"].iter().zip(&figures) {
        let (slower, faster) = (p50 / figures[0][0], rate / figures[0][1]);
        println!("{name:14} p50 {p50:6.0} µs ({slower:5.2}x) {rate:8.0} calls/s ({faster:5.2}x)");
    }
    drop(peers);
    assert_eq!(projects[1].verified()["history"]["checked"], ROUNDS * 5 * 3000);

    let [day, second] = ["24h", "1s"].map(with_tallies);
    for (name, project) in [("24h", &day), ("1s", &second)] {
        let mut peer = start(project);
        peer.calls(500_000, IN_FLIGHT);
        println!(
            "after a million records, with windows of {name:3} {:6.1} MB",
            peer.megabytes()
        );
    }
    let first_call =
        |project: &Project| seconds(|| drop(project.run(&["call", "a", "read", r#"{"path":"/srv/docs/a"}"#]).ok()));
    std::fs::remove_file(day.path(INDEX)).unwrap();
    println!("a start and one call, with no index {:8.1} ms", first_call(&day) * 1e3);
    let empty = with_tallies("24h");
    let figures = in_turns(3 * ROUNDS, &mut [&empty, &day], |project| [first_call(project) * 1e3]);
    let [none, million] = [figures[0][0], figures[1][0]];
    let index = day.path(INDEX).metadata().unwrap().len() as f64 / 1e6;
    println!(
        "with no records {none:.1} ms, with a million and an index of {index:.1} MB {million:.1} ms ({:.2}x)",
        million / none
    );
}
