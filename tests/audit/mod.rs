//! `metamcp log` and `metamcp report`.

mod follow;
mod log;
mod report;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Project, ok, refused};

/// Names that a page, a spreadsheet or a terminal would act on.
const AWKWARD: [&str; 5] = [
    "<script>alert(1)</script>",
    "=cmd()",
    "\u{1b}[2Jred\u{7}\u{9b}1m",
    "\" onload='x' &amp;\r\n@sum(1)",
    "a\u{202e}b",
];

/// A ledger with, in this order: a read, a denied write and a call of no tool by `ana`; then by `bob` a write, a tool's
/// error, a run with one step, and a call whose child died.
fn busy_project() -> Project {
    let project = Project::new();
    project.child("b", json!({})).method(
        "twice",
        json!({"steps": [{"id": "one", "server": "b", "tool": "read"}]}),
    );
    let mut ana = project.serve(&["--principal", "ana"]);
    ok(&ana.call("a", "read", json!({})));
    refused(&ana.call("a", "write", json!({})), "denied");
    refused(&ana.call("a", "nothing", json!({})), "unknown_tool");
    ana.close();
    let mut bob = project.serve(&["--principal", "bob", "--allow-writes"]);
    ok(&bob.call("b", "write", json!({})));
    bob.call(
        "b",
        "plain",
        json!({"act": {"result": {"content": [], "isError": true}}}),
    );
    ok(&bob.run("twice", json!({})));
    refused(&bob.call("a", "write", json!({"act": {"exit": 1}})), "outcome_unknown");
    bob.close();
    project
}

/// A ledger in which a principal with an awkward name has called a writing tool of each awkward name.
fn awkward_project() -> Project {
    let project = Project::new();
    let tools = AWKWARD.map(|name| json!({"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": false}}));
    project.script("a", json!({"tools": tools}));
    project.policy(
        "all.cedar",
        "// </pre><script>\n@id(\"<img src=x>\")\npermit (principal, action, resource);\n",
    );
    let mut client = project.serve(&["--allow-writes", "--principal", "+<b>eve"]);
    for name in AWKWARD {
        ok(&client.call("a", name, json!({})));
    }
    client.close();
    project
}

/// A sound ledger of `bodies`, which hold only ASCII text and small integers.
fn chained(bodies: impl IntoIterator<Item = Value>) -> String {
    let mut prev = "0".repeat(64);
    let lines = bodies.into_iter().enumerate().map(|(seq, mut record)| {
        (record["seq"], record["prev"]) = (json!(seq), json!(prev));
        record.sort_all_objects();
        prev = hex::encode(Sha256::digest(format!("\0{record}")));
        record["hash"] = json!(prev);
        format!("{record}\n")
    });
    lines.collect()
}
