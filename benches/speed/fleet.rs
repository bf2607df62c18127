//! Replicas on one PostgreSQL ledger, beside one gateway on a file. All share this machine's cores and disk.

use std::process::{Child, Command, Stdio};
use std::sync::Barrier;
use std::time::Instant;

use crate::peer::{IN_FLIGHT, Peer, free_port};
use crate::support::*;
use crate::{in_turns, launch, median, tallies};

const ROUNDS: usize = 5;
const CALLS: usize = 15_000;

/// Debian's server with its default settings, in a scratch folder.
struct Postgres {
    process: Child,
    port: u16,
    _folder: tempfile::TempDir,
}

impl Postgres {
    fn start() -> Self {
        let versions = std::fs::read_dir("/usr/lib/postgresql").expect("install Debian's postgresql");
        let programs = versions.map(|version| version.unwrap().path()).max().unwrap();
        let folder = tempfile::tempdir().unwrap();
        #[cfg(unix)]
        let id = |args: &[&str]| Command::new("id").args(args).run().ok().stdout.trim().parse().unwrap();
        // It refuses to run as root.
        #[cfg(unix)]
        let user: Option<u32> = (id(&["-u"]) == 0).then(|| id(&["-u", "postgres"]));
        #[cfg(unix)]
        std::os::unix::fs::chown(&folder, user, None).unwrap();
        let program = |name: &str| {
            let mut command = Command::new(programs.join("bin").join(name));
            command.current_dir(&folder);
            #[cfg(unix)]
            user.map(|user| std::os::unix::process::CommandExt::uid(&mut command, user));
            command
        };
        let initdb = ["--auth=trust", "--username=postgres", "--encoding=UTF8", "data"];
        program("initdb").args(initdb).run().ok();
        let port = free_port();
        let settings = ["-D", "data", "-k", "", "-h", "127.0.0.1", "-p", &port.to_string()];
        let server = Self {
            process: program("postgres")
                .args(settings)
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
            port,
            _folder: folder,
        };
        eventually("it listens", || server.psql("postgres", "SELECT 1").status == 0);
        server
    }

    fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port)
    }

    fn psql(&self, database: &str, statement: &str) -> Ran {
        Command::new("psql")
            .args([&self.url(database), "-Atc", statement])
            .run()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        signal(self.process.id(), "INT");
        self.process.wait().unwrap();
    }
}

struct Fleet {
    name: &'static str,
    project: Project,
    replicas: usize,
    database: Option<&'static str>,
}

pub fn fleet() {
    let postgres = Postgres::start();
    let fleet = |name, project, replicas, database| Fleet {
        name,
        project,
        replicas,
        database,
    };
    let mut fleets = [
        fleet("a file, --ledger-sync always", launch::project(10), 1, None),
        fleet("one replica", launch::project(10), 1, Some("one")),
        fleet("three replicas", launch::project(10), 3, Some("three")),
        fleet(
            "one replica, with tallies",
            tallies::with_tallies("24h"),
            1,
            Some("one_tallied"),
        ),
        fleet(
            "three replicas, with tallies",
            tallies::with_tallies("24h"),
            3,
            Some("three_tallied"),
        ),
    ];
    for Fleet { project, database, .. } in &fleets {
        if let Some(database) = database {
            postgres.psql("postgres", &format!("CREATE DATABASE {database}")).ok();
            project
                .run(&["ledger", "init", "--ledger", &postgres.url(database)])
                .ok();
        }
    }
    let figures = in_turns(ROUNDS, &mut fleets, |fleet| fleet.measure(&postgres));
    for (fleet, [alone, rate, commits]) in fleets.iter().zip(&figures) {
        let (name, faster) = (fleet.name, rate / figures[1][1]);
        print!("{name:29} one call {alone:5.0} µs, {rate:6.0} calls/s ({faster:4.2}x)");
        if let Some(database) = fleet.database {
            print!(", {commits:5.0} commits/s, {:4.1} calls in each", rate / commits);
            let ledger = postgres.url(database);
            fleet.project.run(&["export-evidence", "--ledger", &ledger]).ok();
            fleet
                .project
                .run(&["export-evidence", "--verify", "--ledger", &ledger])
                .ok();
        }
        println!();
    }
}

impl Fleet {
    /// The microseconds of a call by itself. Then, with many in flight on each replica, the calls and the commits in a second.
    fn measure(&self, postgres: &Postgres) -> [f64; 3] {
        let start = || {
            let mut launch = launch::metamcp_over_http(&self.project);
            match self.database {
                Some(database) => launch.command.args(["--ledger", &postgres.url(database)]),
                None => launch.command.args(["--ledger-sync", "always"]),
            };
            Peer::start(launch)
        };
        let commits = || {
            let count = "SELECT count(DISTINCT xmin::text) FROM metamcp_records";
            let counted = self.database.map(|database| postgres.psql(database, count).ok().stdout);
            counted.map_or(0.0, |count| count.trim().parse().unwrap())
        };
        let alone = median(start().calls(500, 1));
        let together = Barrier::new(self.replicas + 1);
        let (before, took) = std::thread::scope(|scope| {
            for _ in 0..self.replicas {
                scope.spawn(|| {
                    let mut peer = start();
                    peer.calls(100, IN_FLIGHT);
                    together.wait();
                    together.wait();
                    peer.calls(CALLS / self.replicas, IN_FLIGHT);
                    together.wait();
                });
            }
            together.wait();
            let before = commits();
            together.wait();
            let started = Instant::now();
            together.wait();
            (before, started.elapsed().as_secs_f64())
        });
        [alone * 1e6, CALLS as f64 / took, (commits() - before) / took]
    }
}
