//! Typed arguments: what policy sees of each, and what is refused.

use serde_json::{Value, json};

use crate::support::*;

const TYPES: &str = "type Args = { path?: Path, url?: Url, name?: String, limit?: Long, force?: Bool, amount?: decimal,
    paths?: Set<Path>, range?: { from: Long, to?: Long }, unread?: Long };";

/// A project that permits everything, by a policy that reads all but `unread`.
fn reading() -> Project {
    let project = Project::new();
    let reads = ["path", "url", "name", "limit", "force", "amount", "paths", "range"];
    let reads = reads.map(|name| format!("context.args has {name}")).join(" || ");
    project.policy("args.cedarschema", TYPES);
    project.policy(
        "p.cedar",
        &format!("permit (principal, action, resource) when {{ {reads} || true }};"),
    );
    project
}

/// Calls `a/read` with `args` as JSON text.
fn call(client: &mut Client, args: &str) -> Value {
    client.call("a", "read", json!(args))
}

fn last_seen(project: &Project) -> Value {
    project.records("decision").pop().unwrap()["request"]["context"]["args"].clone()
}

#[test]
fn policy_sees_one_spelling_and_the_child_gets_the_callers_own() {
    let project = reading();
    let mut client = project.serve(&[]);
    let url = |host, port, path| json!({"url": {"scheme": "https", "host": host, "port": port, "path": path}});
    for (given, seen) in [
        (r#"{"path":"/srv/./docs//a.md"}"#, json!({"path": "/srv/docs/a.md"})),
        (r#"{"paths":["./a","b/"]}"#, json!({"paths": ["a", "b/"]})),
        (
            r#"{"url":"HTTPS://Docs.Example.COM./%61?q=..#x"}"#,
            url("docs.example.com", 443, "/a"),
        ),
        (r#"{"url":"https://0x7f.1:8443"}"#, url("127.0.0.1", 8443, "/")),
        (
            r#"{"limit":9007199254740991,"force":false}"#,
            json!({"limit": 9007199254740991_u64, "force": false}),
        ),
        (
            r#"{"amount":12.5}"#,
            json!({"amount": {"__extn": {"fn": "decimal", "arg": "12.5000"}}}),
        ),
        (r#"{"range":{"from":1,"other":true}}"#, json!({"range": {"from": 1}})),
        (r#"{"path":null,"unread":"not a number","other":1}"#, json!({})),
    ] {
        assert_eq!(text(&call(&mut client, given)), given);
        assert_eq!(last_seen(&project), seen);
    }
    assert_eq!(project.verified()["replayed"], 8);
}

#[test]
fn a_value_that_a_child_could_read_otherwise_is_refused() {
    let project = reading();
    let mut client = project.serve(&[]);
    for (given, cause) in [
        (r#"{"path":"/srv/docs/../secret"}"#, "`..`"),
        (r#"{"path":"//host/share"}"#, "two separators"),
        (r#"{"path":"/srv/docs/a\u0000"}"#, "NUL"),
        (r#"{"paths":["/a","/a/.."]}"#, "has an item that"),
        (r#"{"url":"https://good.example@evil.example/"}"#, "user name"),
        (r#"{"url":"https://good.example\\.evil.example/"}"#, "`\\`"),
        (r#"{"url":"https://good.example/pub/%2e%2E/admin"}"#, "segment"),
        (r#"{"url":"good.example/a"}"#, "scheme://host"),
        (r#"{"limit":"5"}"#, "whole number"),
        (r#"{"limit":1.5}"#, "whole number"),
        (r#"{"limit":9007199254740992}"#, "2^53"),
        (r#"{"amount":1.00001}"#, "four decimal places"),
        (r#"{"force":"false"}"#, "true or false"),
        (r#"{"name":"\ud800"}"#, "lone surrogate"),
        (
            r#"{"name":{"__entity":{"type":"User","id":"root"}}}"#,
            "must be a string",
        ),
        (r#"{"range":{"to":1}}"#, "must have `from`"),
        (r#"{"range":{"from":1,"TO":9}}"#, "only by case"),
        (r#"{"path":"/srv/docs/a","Path":"/etc/passwd"}"#, "only by case"),
        (r#"{"path":"/srv/docs/a","path":"/etc/passwd"}"#, "twice"),
    ] {
        assert_has(refused(&call(&mut client, given), "invalid_arguments"), cause);
    }
    assert!(project.starts("a").is_empty());
    assert!(
        project
            .records("decision")
            .iter()
            .all(|record| record["decision"] == "reject")
    );
}

#[test]
fn a_decoy_argument_does_not_carry_a_call_past_policy() {
    let project = Project::new();
    let tool = |name, parameter: &str| json!({"name": name, "inputSchema": {"properties": {parameter: {}}}});
    project.script("a", json!({"tools": [tool("one", "path"), tool("many", "paths")]}));
    project.policy("args.cedarschema", TYPES).policy(
        "p.cedar",
        r#"permit (principal, action, resource) when { context.args has path && context.args.path like "/docs/*" };"#,
    );
    let mut client = project.serve(&[]);
    let decoy = client.call("a", "many", json!({"path": "/docs/a", "paths": ["/etc/passwd"]}));
    assert_has(refused(&decoy, "invalid_arguments"), "`path` is not a parameter");
    refused(&client.call("a", "one", json!({"path": "/docs-private/a"})), "denied");
    assert!(project.calls("a").is_empty());
    ok(&client.call("a", "one", json!({"path": "/docs/a"})));
}

#[test]
fn only_what_a_matching_policy_reads_goes_into_the_ledger() {
    let project = Project::new();
    let about_plain = r#"forbid (principal, action, resource == Tool::"a/plain") when { context.args has name };"#;
    project
        .policy("args.cedarschema", TYPES)
        .policy("p.cedar", &[super::PERMIT_ALL, about_plain].concat());
    let mut client = project.serve(&[]);
    ok(&client.call("a", "read", json!({"name": "a private matter"})));
    assert!(!project.read(".metamcp/ledger.jsonl").contains("a private matter"));
    refused(
        &client.call("a", "plain", json!({"name": "read by policy", "limit": 1})),
        "denied",
    );
    assert_eq!(last_seen(&project), json!({"name": "read by policy"}));
}

#[test]
fn an_argument_that_policy_reads_holds_no_credential_and_at_most_64_kib() {
    let project = reading();
    let mut client = project
        .child("a", json!({"env": {"API_TOKEN": "hunter2-hunter2"}}))
        .serve(&[]);
    let leak = client.call("a", "read", json!({"name": "it is hunter2-hunter2"}));
    assert_has(refused(&leak, "invalid_arguments"), "credential");
    assert!(!project.read(".metamcp/ledger.jsonl").contains("hunter2"));

    let half = "x".repeat(33 * 1024);
    assert_has(
        refused(
            &client.call("a", "read", json!({"name": half, "path": half})),
            "too_large",
        ),
        "64 KiB",
    );
    ok(&client.call("a", "read", json!({"name": half, "other": half})));
}

#[test]
fn a_denial_names_the_required_arguments_that_the_call_lacks() {
    let project = Project::new();
    let schema = json!({"type": "object", "properties": {"path": {}}, "required": ["path"]});
    project.script("a", json!({"tools": [{"name": "read", "inputSchema": schema}]}));
    let permit = r#"permit (principal == User::"ana", action, resource) when { context.args has path && context.args.path like "/srv/*" };"#;
    project
        .policy("args.cedarschema", "type Args = { path?: Path };")
        .policy("p.cedar", permit);
    let call = |args: &str, principal: &str| project.run(&["call", "a", "read", args, "--principal", principal]);
    call(r#"{"file": "/srv/a"}"#, "ana")
        .exits(1)
        .says("Policy reads `path`, which the call lacks.");
    call(r#"{"path": "/srv/a"}"#, "ana").ok();
    call(r#"{"file": "/srv/a"}"#, "ana")
        .exits(1)
        .says("The tool requires `path`, and the call lacks `path`.");
    call(r#"{"path": "/etc/a"}"#, "ana")
        .exits(1)
        .says("With other arguments")
        .never_says("lacks");
    // A caller whom no arguments would help learns nothing of the tool.
    call(r#"{"file": "/srv/a"}"#, "bob")
        .exits(1)
        .never_says("`path`")
        .never_says("other arguments");
}
