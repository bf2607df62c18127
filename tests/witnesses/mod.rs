//! Checkpoints, witnessed bundles and receipts. Those with another author's witness, and with Go, are in `tests/interop`.

mod checkpoint;
mod forgery;
mod receipts;
mod trust_file;
mod views;
mod witness;

use serde_json::{Value, json};

use self::witness::Witness;
use crate::evidence::verdict;
use crate::support::*;

const ORIGIN: &str = "example.test/log";
pub const CHECKPOINT: [&str; 5] = ["checkpoint", "--sign-key", "k.pem", "--trust", "trust.txt"];

/// A project with the key `k.pem`, and a `trust.txt` that wants two of the witnesses `w0`, `w1` and `w2`.
pub struct Witnessed {
    pub project: Project,
    pub witnesses: [Witness; 3],
    log_line: String,
}

impl std::ops::Deref for Witnessed {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Witnessed {
    pub fn new(project: Project) -> Self {
        let printed = project
            .run(&["keygen", "--out", "k.pem", "--origin", ORIGIN])
            .ok()
            .stdout;
        let log = Self {
            log_line: printed.lines().last().unwrap().to_owned(),
            witnesses: ["w0", "w1", "w2"].map(Witness::start),
            project,
        };
        log.write("trust.txt", log.trust_file("group two 2 w0 w1 w2\nquorum two"));
        log
    }

    /// Its ledger has a policy, and the decisions and outcomes of two calls.
    fn with_calls() -> Self {
        let log = Self::new(Project::new());
        log.make_calls(2);
        log
    }

    fn trust_file(&self, quorum: &str) -> String {
        let line =
            |(number, it): (usize, &Witness)| format!("witness w{number} {} {}\n", it.signer.verifier_key(), it.url);
        let witnesses: String = self.witnesses.iter().enumerate().map(line).collect();
        format!("{}\n{witnesses}{quorum}\n", self.log_line)
    }

    pub fn make_calls(&self, count: usize) {
        let mut client = self.serve(&["--principal", "ana"]);
        for n in 0..count {
            ok(&client.call("a", "read", json!({"n": n})));
        }
        client.close();
    }

    pub fn checkpoint(&self) -> Ran {
        self.run(&CHECKPOINT)
    }

    pub fn export(&self, name: &str, flags: &[&str]) -> Ran {
        self.run(&[&["export-evidence", "--witnessed", "--out", name], flags].concat())
    }

    #[track_caller]
    pub fn verdict(&self, args: &[&str]) -> Value {
        verdict(self, &[args, &["--trust", "trust.txt"]].concat())
    }

    #[track_caller]
    pub fn passes(&self, args: &[&str]) -> Value {
        let found = self.verdict(args);
        assert_eq!(found["ok"], true, "{found}");
        found
    }

    /// Requires a problem with `code` whose message has these `words`.
    #[track_caller]
    fn fails_as(&self, args: &[&str], code: &str, words: &str) {
        let found = self.verdict(args);
        let is_it = |problem: &Value| problem["code"] == code && problem["message"].as_str().unwrap().contains(words);
        assert!(found["problems"].as_array().unwrap().iter().any(is_it), "{found}");
    }

    #[track_caller]
    fn fails(&self, args: &[&str], words: &str) {
        self.fails_as(args, "witness", words);
    }

    fn set_clocks(&self, seconds_ahead: [i64; 3]) {
        for (witness, seconds) in self.witnesses.iter().zip(seconds_ahead) {
            witness.state().seconds_ahead = seconds;
        }
    }

    fn forget_tree(&self) {
        std::fs::remove_dir_all(self.path(".metamcp/ledger.jsonl.tlog")).unwrap();
    }
}
