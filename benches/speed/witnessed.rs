//! Jobs on a few records of a long ledger, what witnesses add to `verify`, and what kept content adds to a call.

use std::process::Stdio;

use crate::peer::{IN_FLIGHT, Peer};
use crate::support::*;
use crate::witness::Witness;
use crate::{ROUNDS, in_turns, latency_and_rate, launch, seconds, timed};

const CHECKPOINT: [&str; 5] = ["checkpoint", "--sign-key", "k.pem", "--trust", "trust.txt"];
const STEP_RECORDS: usize = 1_000;
const JOBS: [&str; 5] = ["checkpoint", "receipt", "show", "export --since", "export --after"];

struct Log {
    project: Project,
    gateway: Peer,
    records: usize,
    _witnesses: [Witness; 2],
}

impl Log {
    /// It has a checkpoint, which two witnesses cosign, after every [`STEP_RECORDS`].
    fn with_records(records: usize) -> Self {
        let project = launch::project(10);
        let witnesses = ["w0", "w1"].map(Witness::start);
        let made = project.run(&["keygen", "--out", "k.pem", "--origin", "example.test/bench", "--json"]);
        let [w0, w1] = witnesses
            .each_ref()
            .map(|it| format!("{} {}", it.signer.verifier_key(), it.url));
        let log = made.json()["log"].as_str().unwrap().to_owned();
        project.write(
            "trust.txt",
            format!("{log}\nwitness w0 {w0}\nwitness w1 {w1}\ngroup both all w0 w1\nquorum both"),
        );
        let mut log = Self {
            gateway: Peer::start(launch::metamcp(&project, "read")),
            project,
            records: 1,
            _witnesses: witnesses,
        };
        while log.records < records {
            log.grow();
            log.project.run(&CHECKPOINT).ok();
        }
        log
    }

    fn grow(&mut self) {
        self.gateway.calls(STEP_RECORDS / 2, IN_FLIGHT);
        self.records += STEP_RECORDS;
    }

    fn milliseconds(&self, args: &[&str]) -> f64 {
        1e3 * seconds(|| drop(self.project.command(args).stdout(Stdio::null()).run().ok()))
    }

    /// Exports it whole as `all.json`, adds records, and gives the time of each of the [`JOBS`].
    fn jobs(&mut self) -> [f64; 5] {
        let export = ["export-evidence", "--witnessed", "--out"];
        self.project.command(&export).arg("all.json").run().ok();
        std::thread::sleep(std::time::Duration::from_millis(5));
        let since = time::OffsetDateTime::now_utc().format(&time::format_description::well_known::Rfc3339);
        std::thread::sleep(std::time::Duration::from_millis(5));
        self.grow();
        let middle = (self.records / 2).to_string();
        let figures = [
            self.milliseconds(&CHECKPOINT),
            self.milliseconds(&["receipt", &middle, "--out", "r.json"]),
            self.milliseconds(&["show", &middle]),
            self.milliseconds(&[&export[..], &["since.json", "--since", &since.unwrap()]].concat()),
            self.milliseconds(&[&export[..], &["after.json", "--after", "all.json"]].concat()),
        ];
        for bundle in ["since.json", "after.json"] {
            assert_eq!(self.project.read_json(bundle)["manifest"]["count"], STEP_RECORDS);
        }
        figures
    }
}

pub fn witnessed() {
    let mut logs = [100_000, 1_000_000].map(Log::with_records);
    let figures = in_turns(ROUNDS, &mut logs, Log::jobs);
    for (job, (short, long)) in JOBS.iter().zip(figures[0].iter().zip(figures[1])) {
        println!(
            "{job:15} 100,000 records {short:6.1} ms, 1,000,000 {long:6.1} ms ({:.2}x)",
            long / short
        );
    }

    let project = &logs[1].project;
    let mut commands = [
        &["verify", "all.json"][..],
        &["verify", "all.json", "--trust", "trust.txt"],
        &["verify", "plain.json"],
    ];
    project.run(&["export-evidence", "--out", "plain.json"]).ok();
    let figures = in_turns(3, &mut commands, |args| timed(project, METAMCP, args));
    for (args, [took, memory]) in commands.iter().zip(&figures) {
        println!(
            "{:40} {took:5.2} s ({:.2}x) in {memory:.1} MB",
            args.join(" "),
            took / figures[2][0]
        );
    }
}

pub fn content() {
    let projects = [10, 10].map(launch::project);
    let mut keeping = launch::metamcp(&projects[1], "read");
    keeping.command.arg("--keep-content");
    let mut peers = [launch::metamcp(&projects[0], "read"), keeping].map(Peer::start);
    let figures = in_turns(ROUNDS, &mut peers, |peer| latency_and_rate(peer, 3000));
    for (name, [p50, rate]) in ["no content", "--keep-content"].iter().zip(&figures) {
        let (slower, faster) = (p50 / figures[0][0], rate / figures[0][1]);
        println!("{name:14} p50 {p50:6.0} µs ({slower:5.2}x) {rate:8.0} calls/s ({faster:5.2}x)");
    }
}
