use std::fs::{self, File};
use std::process::Child;

use serde_json::{Value, json};

use crate::support::{Project, assert_has, eventually, ok};

const LEDGER: &str = ".metamcp/ledger.jsonl";

struct Follower<'a>(&'a Project, Child);

impl<'a> Follower<'a> {
    fn start(project: &'a Project) -> Self {
        let [out, err] = ["followed", "remarks"].map(|name| File::create(project.path(name)).unwrap());
        Self(
            project,
            project
                .command(&["log", "--follow", "--json"])
                .stdout(out)
                .stderr(err)
                .spawn()
                .unwrap(),
        )
    }

    /// Waits for a row with `argument` and `status`, and gives the arguments of all the calls that have ended.
    #[track_caller]
    fn sees(&self, argument: &str, status: Value) -> String {
        let rows = || -> Vec<Value> {
            self.0
                .read("followed")
                .lines()
                .filter_map(|line| serde_json::from_str(line).ok())
                .collect()
        };
        eventually(argument, || {
            rows()
                .iter()
                .any(|row| row["argNames"][0] == argument && row["status"] == status)
        });
        let ended = rows().into_iter().filter(|row| row["status"] == "ok");
        ended
            .map(|row| row["argNames"][0].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        let _ = self.1.kill();
        let _ = self.1.wait();
    }
}

#[test]
fn it_waits_for_a_ledger_and_follows_it_when_it_is_moved_copied_or_emptied() {
    let project = Project::new();
    let follower = Follower::start(&project);
    let mut client = project.serve(&[]);
    let mut call = |argument: &str| {
        ok(&client.call("a", "read", json!({argument: 1})));
    };
    call("first");
    follower.sees("first", json!("ok"));

    call("unseen");
    fs::rename(project.path(LEDGER), project.path("old.jsonl")).unwrap();
    call("moved");
    follower.sees("moved", json!("ok"));

    project.write(LEDGER, project.read(LEDGER));
    call("copied");
    follower.sees("copied", json!("ok"));

    File::create(project.path(LEDGER)).unwrap();
    call("emptied");
    assert_eq!(
        follower.sees("emptied", json!("ok")),
        "first unseen moved copied emptied"
    );
    let remarks = project.read("remarks");
    assert_has(&remarks, "read from its start");
    assert!(!remarks.contains("broken"), "{remarks}");
}

#[test]
fn a_long_call_shows_as_open_and_again_when_it_ends_even_in_a_new_file() {
    for moved in [false, true] {
        let project = Project::new();
        let follower = Follower::start(&project);
        let mut client = project.serve(&[]);
        let slow = client.send_call("a", "read", json!({"act": {"waitFor": project.path("go")}}));
        follower.sees("act", Value::Null);
        ok(&client.call("a", "read", json!({"quick": 1})));
        follower.sees("quick", json!("ok"));
        if moved {
            fs::rename(project.path(LEDGER), project.path("old.jsonl")).unwrap();
        }
        project.write("go", "");
        ok(&client.result(slow));
        assert_eq!(follower.sees("act", json!("ok")), "quick act");
    }
}
