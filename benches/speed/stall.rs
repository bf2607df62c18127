//! One caller sends an input that could stall a gateway, while another makes ordinary calls. It fails if one of those
//! takes a second, or if the gateway does not live under a cap of 2 GB on its address space.

use std::net::TcpStream;

use serde_json::{Value, json};

use crate::http::{Request, Server};
use crate::peer::{IN_FLIGHT, Peer, free_port};
use crate::support::*;
use crate::{in_turns, launch, seconds};

const ADDRESS_SPACE_KIB: u64 = 2_000_000_000 / 1024;
const LONGEST_WAIT: f64 = 1.0;
const SEARCH: &str = r#"{"query":"read a file"}"#;
const RUN_OPEN: &str = r#"permit (principal, action == Action::"run", resource == Method::"open");"#;

pub fn stall() {
    println!(
        "{:52} {:>9} {:>14} {:>8}",
        "input", "answered", "other's worst", "memory"
    );
    nested_meta();
    many_policies();
    large_input();
    large_arguments();
    huge_word();
    unread_stderr();
    unused_results();
    alternating_policies();
}

/// A capped gateway whose stderr is `log`, after one ordinary call.
fn gateway(project: &Project, log: &str) -> Server {
    let port = free_port().to_string();
    let script = format!(r#"ulimit -v {ADDRESS_SPACE_KIB} && exec "$@" 2<>{log}"#);
    let flags = [
        "-c",
        &script,
        "sh",
        METAMCP,
        "--transport",
        "http",
        "--port",
        &port,
        "--log-level",
        "info",
    ];
    let server = Server {
        process: Client::spawn(&mut project.program("sh", &flags)),
        address: format!("127.0.0.1:{port}"),
    };
    eventually("the gateway listens", || TcpStream::connect(&server.address).is_ok());
    ok(&ordinary(&server).result());
    server
}

fn ordinary(server: &Server) -> Request {
    tool(
        server,
        "mcp_call",
        r#"{"server":"a","tool":"read","args":{"path":"/srv/docs/a"}}"#,
    )
}

/// `arguments` is JSON text, which more members of `params` may follow.
fn tool(server: &Server, name: &str, arguments: &str) -> Request {
    let params = format!(r#"{{"name":"{name}","arguments":{arguments}}}"#);
    server.post(format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#
    ))
}

/// Does `work` beside another caller's calls, and prints how both fared.
fn beside_a_caller(name: &str, server: &Server, work: impl FnOnce() + Send) {
    let call = ordinary(server);
    let mut worst = 0.0_f64;
    let took = std::thread::scope(|scope| {
        let working = scope.spawn(|| seconds(work));
        loop {
            worst = worst.max(seconds(|| _ = ok(&call.result())));
            if working.is_finished() {
                return working.join().unwrap();
            }
        }
    });
    let memory = memory_megabytes(server.process.pid(), "VmHWM");
    println!(
        "{name:52} {:6.1} ms {:11.1} ms {memory:5.0} MB",
        took * 1e3,
        worst * 1e3
    );
    assert!(worst < LONGEST_WAIT, "another caller was held up");
    ok(&call.result());
}

/// Sends `request` beside another caller's calls. Its reply must hold `expected`.
fn measure(name: &str, server: &Server, request: Request, expected: &str) {
    beside_a_caller(name, server, || assert_has(&request.send().text(), expected));
}

fn nested_meta() {
    let project = launch::project(10);
    let server = gateway(&project, "log");
    let arguments = format!(r#"{{}},"_meta":{{"x":{}{}}}"#, "[".repeat(250_000), "]".repeat(250_000));
    measure(
        "a _meta of 250,000 nested arrays",
        &server,
        tool(&server, "mcp_discover", &arguments),
        "over the limit",
    );
}

/// A project whose server `b` has listed `tools`, with the policies `rules` for it.
fn with_tools(tools: Vec<Value>, rules: &str) -> Project {
    let project = launch::project(10);
    project
        .child("b", json!({}))
        .script("b", json!({"tools": tools}))
        .policy("b.cedar", rules);
    project
        .write("open/p.cedar", "permit (principal, action, resource);")
        .run(&["refresh", "b", "--policies", "open"])
        .ok();
    project
}

fn many_policies() {
    for count in [100, 1000, 10_000] {
        let definition = |n| json!({"name": format!("tool_{n}"), "description": "Read a file."});
        let permit = |n| format!(r#"permit (principal == User::"u{n}", action, resource == Tool::"b/tool_{n}");"#);
        let ours = r#"permit (principal, action, resource == Tool::"b/tool_0");"#.to_owned();
        let rules: String = (1..count).map(permit).chain([ours]).collect();
        let project = with_tools((0..count).map(definition).collect(), &rules);
        let server = gateway(&project, "log");
        let call = |name: &str| tool(&server, "mcp_call", &format!(r#"{{"server":"b","tool":"{name}"}}"#));
        measure(
            &format!("a search, {count} permits for others' tools"),
            &server,
            tool(&server, "mcp_discover", SEARCH),
            "tool_0",
        );
        if count == 10_000 {
            measure("a denial, under those", &server, call("tool_5"), "No policy permits");
            measure("a mistyped tool, under those", &server, call("tool0"), "Did you mean");
        }
    }
}

fn large_input() {
    let project = launch::project(10);
    let step = json!({"id": "s", "server": "a", "tool": "read", "args": {"path": "/srv/docs/a"}});
    project
        .method("shut", json!({"steps": [step]}))
        .method("open", json!({"steps": [step]}))
        .policy("m.cedar", RUN_OPEN);
    let server = gateway(&project, "log");
    for (name, method, code) in [("denied", "shut", "denied"), ("permitted", "open", "too_large")] {
        let arguments = format!(
            r#"{{"method":"{method}","input":{{"x":[{}0]}}}}"#,
            r#"{"a":0},"#.repeat(3_750_000)
        );
        measure(
            &format!("a {name} mcp_run with 30 MB of objects"),
            &server,
            tool(&server, "mcp_run", &arguments),
            code,
        );
    }
}

fn large_arguments() {
    let project = launch::project(10);
    let server = gateway(&project, "log");
    let keys: String = (0..2_500_000).map(|n| format!(r#""{n:07}":0,"#)).collect();
    let arguments = format!(r#"{{"server":"a","tool":"read","args":{{{keys}"path":"/srv/docs/a","act":{{}}}}}}"#);
    measure(
        "30 MB of arguments with 2.5 million keys",
        &server,
        tool(&server, "mcp_call", &arguments),
        "done",
    );
}

fn huge_word() {
    let tools = vec![json!({"name": "read", "description": "y".repeat(1_000_000)})];
    let project = with_tools(tools, r#"permit (principal, action, resource in Server::"b");"#);
    let server = gateway(&project, "log");
    let search = tool(
        &server,
        "mcp_discover",
        r#"{"query":"read","server":"b","refresh":true}"#,
    );
    measure("a description with one word of 1 MB", &server, search, "yyy");
}

fn unread_stderr() {
    let project = with_tools(
        vec![json!({}); 50_000],
        r#"permit (principal, action, resource in Server::"b");"#,
    );
    project.program("mkfifo", &["pipe"]).run().ok();
    let mut server = gateway(&project, "pipe");
    let refresh = tool(&server, "mcp_discover", r#"{"server":"b","refresh":true}"#);
    measure("50,000 log lines that nobody reads", &server, refresh, "toolCount");
    let metrics = server.request("GET /metrics").send().text();
    assert!(
        metrics
            .lines()
            .any(|line| line.starts_with("metamcp_log_lines_dropped_total") && !line.ends_with(" 0"))
    );
    signal(server.process.pid(), "TERM");
    assert_eq!(server.process.wait(), 0);
}

fn unused_results() {
    let project = launch::project(10);
    let args = json!({"path": "/srv/docs/a", "act": {"bytes": 5_000_000}});
    let steps: Vec<_> = (0..60)
        .map(|n| json!({"id": format!("s{n}"), "server": "a", "tool": "read", "args": args}))
        .collect();
    project
        .method("open", json!({"steps": steps, "output": "done"}))
        .policy("m.cedar", RUN_OPEN);
    let server = gateway(&project, "log");
    measure(
        "a Method of 60 unused results of 5 MB",
        &server,
        tool(&server, "mcp_run", r#"{"method":"open"}"#),
        "completed",
    );
}

/// A project in whose ledger `count` gateways, each with a policy of its own, have taken turns for 7,200 calls.
fn alternating(count: usize) -> Project {
    let project = launch::project(100);
    let start = |n| {
        project.policy("own.cedar", &format!("// {n}"));
        let mut launch = launch::metamcp(&project, "read");
        launch.command.arg("--no-reload");
        Peer::start(launch)
    };
    let mut peers: Vec<_> = (0..count).map(start).collect();
    (0..7200).for_each(|turn| drop(peers[turn % count].calls(1, IN_FLIGHT)));
    drop(peers);
    project
}

fn alternating_policies() {
    let mut projects = [8, 9].map(alternating);
    let suggest = |project: &Project| drop(project.run(&["policy", "suggest"]).ok());
    let took = in_turns(5, &mut projects, |project| [seconds(|| suggest(project))]);
    let server = gateway(&projects[1], "log");
    beside_a_caller("policy suggest, nine policies in turn", &server, || {
        suggest(&projects[1])
    });
    println!(
        "policy suggest alone: {:.2} s for eight policies, {:.2} s for nine",
        took[0][0], took[1][0]
    );
}
