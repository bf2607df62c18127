//! Children that misbehave, and the limits. Each is a real process.

mod era;
mod failure;
mod limits;
mod listing;
mod pool;
mod shutdown;

use serde_json::{Value, json};

use crate::support::*;

/// The arguments of a call that lasts until the file `gate` exists.
fn held(project: &Project) -> Value {
    json!({"act": {"waitFor": project.path("gate")}})
}

/// The state that discovery gives for `server`.
fn state(client: &mut Client, server: &str) -> Value {
    ok(&client.discover(json!({"server": server})))["servers"][0]["state"].clone()
}
