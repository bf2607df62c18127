//! What a sandbox adds to a server's start, and to a call.

use serde_json::json;

use crate::peer::Peer;
use crate::support::*;
use crate::{ROUNDS, in_turns, latency_and_rate, launch};

/// With the profile that `add` writes for the filesystem server.
fn project(is_sandboxed: bool) -> Project {
    let project = launch::project(10);
    let mut config = project.read_json(".mcp.json");
    config["mcpServers"]["a"]["sandboxEnabled"] = json!(is_sandboxed);
    config["mcpServers"]["a"]["sandbox"] = json!({
        "filesystem": {"allowWrite": ["."], "denyRead": [".env"], "denyWrite": [".git"]},
        "network": {"allowedDomains": ["registry.npmjs.org:443"]},
    });
    project
        .write(".metamcp/mcp.json", config.to_string())
        .write(".mcp.json", "{}")
        .write(".env", "")
        .write(".git/HEAD", "");
    project
}

pub fn sandbox() {
    // The second unconfined one shows how far two equal gateways differ.
    let names = ["unconfined", "unconfined again", "in a sandbox"];
    let mut projects = [false, false, true].map(project);
    let starts = in_turns(5 * ROUNDS, &mut projects, |project| {
        [Peer::start(launch::metamcp(project, "read")).calls(1, 1)[0] * 1e3]
    });
    let mut peers = projects.each_ref().map(|it| Peer::start(launch::metamcp(it, "read")));
    let calls = in_turns(5 * ROUNDS, &mut peers, |peer| latency_and_rate(peer, 1000));
    for ((name, [start]), [p50, rate]) in names.iter().zip(&starts).zip(&calls) {
        println!("{name:17} first call {start:5.1} ms, then p50 {p50:5.1} µs, {rate:6.0} calls/s");
    }
    assert_has(&projects[2].read(crate::LEDGER), "sandboxDigest");
}
