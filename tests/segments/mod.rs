//! Rotating and pruning a ledger, reading a part of a long one, and verifying several bundles as one history.

mod history;
mod index;
mod prune;
mod rotate;

use serde_json::{Value, json};

use crate::evidence::{LEDGER, first_problem, verdict};
use crate::support::*;

fn rotate(project: &Project) -> Ran {
    project.run(&["ledger", "rotate"])
}

/// Gives the bundle's manifest.
#[track_caller]
fn export(project: &Project, name: &str, flags: &[&str]) -> Value {
    project
        .command(&["export-evidence", "--out", name])
        .args(flags)
        .run()
        .ok();
    project.read_json(name)["manifest"].clone()
}

fn write(client: &mut Client) -> Value {
    client.call("a", "write", json!({}))
}
