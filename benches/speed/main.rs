//! The speed figures of `docs/performance.md`. `benches/run` installs the peers and starts this. Linux only.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::print_stdout
)]

mod fair;
mod fleet;
mod held;
#[allow(dead_code)]
#[path = "../../tests/http/server.rs"]
mod http;
#[allow(dead_code)]
#[path = "../../tests/http/issuer.rs"]
mod issuer;
mod launch;
mod peer;
mod sandbox;
mod stall;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/support/mod.rs"]
mod support;
mod tallies;
#[allow(dead_code)]
#[path = "../../tests/witnesses/witness.rs"]
mod witness;
mod witnessed;

use std::io::Write;
use std::process::Stdio;
use std::time::Instant;

use serde_json::json;

use self::http as server;
use self::peer::{IN_FLIGHT, Launch, Peer};
use self::support::*;

/// The peers take turns this many times, and each figure is the median.
const ROUNDS: usize = 9;
const LEDGER: &str = ".metamcp/ledger.jsonl";

fn main() {
    let parts: [(&str, fn()); 15] = [
        ("reads", reads),
        ("writes", writes),
        ("results", results),
        ("ledger", long_ledger),
        ("review", review),
        ("start", start_up),
        ("stall", stall::stall),
        ("waiting", held::waiting),
        ("console", held::console),
        ("tallies", tallies::tallies),
        ("witnessed", witnessed::witnessed),
        ("content", witnessed::content),
        ("fleet", fleet::fleet),
        ("fair", fair::fair),
        ("sandbox", sandbox::sandbox),
    ];
    let wanted: Vec<_> = std::env::args_os().skip(1).filter(|word| word != "--bench").collect();
    for (name, part) in parts
        .into_iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.contains(&name.into()))
    {
        println!("\n# {name}");
        part();
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// The median of each figure that `measure` gives for each of `subjects`, which take turns.
fn in_turns<T, const N: usize>(
    rounds: usize,
    subjects: &mut [T],
    measure: impl Fn(&mut T) -> [f64; N],
) -> Vec<[f64; N]> {
    let all: Vec<Vec<_>> = (0..rounds)
        .map(|_| subjects.iter_mut().map(&measure).collect())
        .collect();
    let figure = |subject: usize, index: usize| median(all.iter().map(|round| round[subject][index]).collect());
    (0..subjects.len())
        .map(|subject| std::array::from_fn(|index| figure(subject, index)))
        .collect()
}

/// The median microseconds of a call by itself, and the calls in a second with many in flight.
fn latency_and_rate(peer: &mut Peer, calls: usize) -> [f64; 2] {
    let alone = median(peer.calls(calls, 1));
    [
        alone * 1e6,
        (4 * calls) as f64 / seconds(|| drop(peer.calls(4 * calls, IN_FLIGHT))),
    ]
}

fn reads() {
    let [ten, http, thousand, others] = [10, 10, 1000, 0].map(launch::project);
    let launches = [
        ("mcp-proxy, HTTP", launch::mcp_proxy(&others), 3000),
        ("metamcp, stdio", launch::metamcp(&ten, "read"), 3000),
        ("metamcp, HTTP", launch::metamcp_over_http(&http), 3000),
        ("metamcp, 1,000 policies", launch::metamcp(&thousand, "read"), 3000),
        ("obsigno, stdio", launch::obsigno(&others), 20),
        ("the child directly", launch::child(&others), 3000),
    ];
    let mut peers = launches.map(|(name, launch, calls)| (name, Peer::start(launch), calls));
    let figures = in_turns(ROUNDS, &mut peers, |(_, peer, calls)| latency_and_rate(peer, *calls));
    for ((name, peer, _), [p50, rate]) in peers.iter().zip(&figures) {
        let slower = p50 / figures[0][0];
        let faster = rate / figures[0][1];
        let memory = peer.megabytes();
        println!("{name:24} p50 {p50:6.0} µs ({slower:5.2}x) {rate:8.0} calls/s ({faster:5.2}x) {memory:5.1} MB");
    }
    println!("1,000 policies against 10: p50 {:.2}x", figures[3][0] / figures[1][0]);
    assert_eq!(ten.verified()["replayed"], ROUNDS * 5 * 3000);
}

fn writes() {
    const CALLS: usize = 20_000;
    let project = launch::project(10);
    let mut probe = std::fs::File::create(project.path("probe")).unwrap();
    let sync = |_| {
        probe
            .write_all(&[b'x'; 1000])
            .map(|()| seconds(|| probe.sync_data().unwrap()))
            .unwrap()
    };
    println!(
        "the disk's own sync      p50 {:6.0} µs",
        median((0..1000).map(sync).collect()) * 1e6
    );
    let mut peer = Peer::start(launch::metamcp(&project, "write"));
    println!(
        "one write in flight      p50 {:6.0} µs",
        median(peer.calls(1000, 1)) * 1e6
    );
    println!(
        "{IN_FLIGHT} writes in flight      p50 {:6.0} µs",
        median(peer.calls(CALLS, IN_FLIGHT)) * 1e6
    );

    // The tests' stand-in for the disk counts the syncs. It slows the calls, so it has a run of its own.
    project
        .program(
            "cc",
            &["-shared", "-fPIC", "-o", "disk.so", &shipped("tests/ledger/disk.c")],
        )
        .run()
        .ok();
    let mut counted = launch::metamcp(&project, "write");
    counted
        .command
        .env("LD_PRELOAD", project.path("disk.so"))
        .env("DISK_LOG", "disk.log")
        .env("DISK_FAIL_AT", "");
    Peer::start(counted).calls(CALLS, IN_FLIGHT);
    println!(
        "calls per sync           {:.1}",
        CALLS as f64 / project.read("disk.log").matches('s').count() as f64
    );
}

fn results() {
    let project = launch::project(10);
    let peer = std::cell::RefCell::new(Peer::start(launch::metamcp(&project, "read")));
    let took = in_turns(5 * ROUNDS, &mut [1_000_000, 10_000_000], |bytes| {
        [peer.borrow_mut().large_call(*bytes) * 1e3]
    });
    println!(
        "1 MB {:.2} ms, 10 MB {:.2} ms ({:.1}x)",
        took[0][0],
        took[1][0],
        took[1][0] / took[0][0]
    );
}

/// A project whose ledger has `records`, made by real calls whose arguments vary.
fn with_records(records: usize) -> Project {
    let project = launch::project(10);
    Peer::start(launch::metamcp(&project, "read")).calls(records / 2, IN_FLIGHT);
    project
}

/// The seconds that `program` takes, and its peak memory in MB.
fn timed(project: &Project, program: &str, args: &[&str]) -> [f64; 2] {
    let mut command = project.program("time", &[&["--format=%M", "--output=peak", program], args].concat());
    let took = seconds(|| drop(command.stdout(Stdio::null()).run().ok()));
    [took, project.read("peak").trim().parse::<f64>().unwrap() * 1024.0 / 1e6]
}

fn long_ledger() {
    let mut projects = [100_000, 1_000_000].map(with_records);
    let figures = in_turns(3, &mut projects, |project| {
        let [export, _] = timed(project, METAMCP, &["export-evidence", "--out", "b.json"]);
        let [verify, memory] = timed(project, METAMCP, &["verify", "b.json"]);
        [export, verify, memory, timed(project, "jq", &["-c", ".", LEDGER])[0]]
    });
    for (records, [export, verify, memory, jq]) in ["100,000", "1,000,000"].iter().zip(&figures) {
        println!("{records:>9} records: export {export:.2} s, verify {verify:.2} s in {memory:.1} MB, jq {jq:.2} s");
    }
    let [export, verify] = [0, 1].map(|index| figures[1][index] / figures[0][index]);
    println!("ten times the records: export {export:.1}x, verify {verify:.1}x");
}

/// The jobs that decide or add up a whole ledger, against `verify`.
fn review() {
    let project = with_records(200_000);
    project.run(&["export-evidence", "--out", "b.json"]).ok();
    let policies = project.read(".metamcp/policies/p.cedar");
    for (folder, policies) in [
        ("same-results", policies.replace("other1", "another")),
        ("all-denied", policies.replace("/srv/docs/", "/srv/other/")),
    ] {
        project
            .write(&format!("{folder}/p.cedar"), policies)
            .write(&format!("{folder}/args.cedarschema"), "type Args = { path?: Path };");
    }
    let replay = |folder| vec!["policy", "replay", "--policies", folder];
    let with_no_cache = [replay("all-denied"), vec!["--state-dir", "empty", "--ledger", LEDGER]].concat();
    let mut jobs = [
        ("verify", vec!["verify", "b.json"]),
        ("report", vec!["report", "b.json"]),
        ("replay, with no change", replay("same-results")),
        ("replay, all newly denied", replay("all-denied")),
        ("the same, no definitions", with_no_cache),
    ];
    let took = in_turns(5, &mut jobs, |(name, args)| {
        [seconds(|| {
            let run = project.run(args);
            match *name {
                "verify" | "report" => run.ok().says("100000 decisions replayed"),
                "replay, with no change" => run.ok().says("100000 unchanged"),
                _ => run.says("100000 newly denied"),
            };
        })]
    });
    for ((name, _), [time]) in jobs.iter().zip(&took) {
        println!("{name:26} {time:.2} s ({:.2}x)", time / took[0][0]);
    }
}

fn start_up() {
    let project = &with_records(1_000_000);
    let tool =
        |n| json!({"name": format!("tool_{n}"), "description": "Words about it. ".repeat(40), "inputSchema": {}});
    for name in (1..70).map(|n| format!("server{n}")) {
        project
            .child(&name, json!({}))
            .script(&name, json!({"tools": (0..8).map(tool).collect::<Vec<_>>()}));
    }
    project.write("open/p.cedar", "permit (principal, action, resource);");
    project.run(&["refresh", "--all", "--policies", "open"]).ok();
    let mut launches: [fn(&Project) -> Launch; 2] = [launch::mcp_proxy, |project| launch::metamcp(project, "read")];
    let figures = in_turns(5 * ROUNDS, &mut launches, |launch| {
        let mut peer = Peer::start(launch(project));
        peer.calls(2000, IN_FLIGHT);
        [peer.start_up.as_secs_f64() * 1e3, peer.megabytes()]
    });
    for (name, [start, memory]) in ["mcp-proxy, one server", "metamcp, 70 servers"].iter().zip(&figures) {
        let slower = start / figures[0][0];
        let larger = memory / figures[0][1];
        println!("{name:22} to tools/list {start:5.1} ms ({slower:.2}x), after load {memory:.1} MB ({larger:.2}x)");
    }
}
