//! The three tools, and the one path from a request to a child.

use crate::support::*;
use serde_json::json;
#[test]
fn smoke() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    assert_eq!(ok(&client.call("a", "read", json!({"x": 1}))), &json!({"x": 1}));
    client.close();
    assert_eq!(project.verified()["replayed"], 1);
}
