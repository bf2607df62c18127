//! `--keep-content`, `show`, `log --grep` and `erase`.

mod erase;
mod held;
mod keep;
mod search;

use serde_json::{Value, json};

use crate::support::*;

fn serve_as(project: &Project, principal: &str) -> Client {
    project.serve(&["--keep-content", "--allow-writes", "--principal", principal])
}

#[track_caller]
fn story(project: &Project, seq: u64) -> Value {
    project.run(&["show", &seq.to_string(), "--json"]).ok().json()
}

/// The `seq` of the decision that gave `result`.
fn seq_of(result: &Value) -> u64 {
    result["_meta"]["io.metamcp/record"]["seq"].as_u64().unwrap()
}

fn erase(project: &Project, selection: &[&str]) -> Ran {
    project.command(&["erase", "--yes"]).args(selection).run()
}

#[track_caller]
fn assert_gone(project: &Project, text: &str) {
    assert_eq!(project.files_with(text), [] as [std::path::PathBuf; 0]);
}
