//! What held calls cost the others, and the console on a long ledger.

use serde_json::json;

use crate::http::Server;
use crate::peer::{Peer, free_port};
use crate::support::*;
use crate::{ROUNDS, in_turns, latency_and_rate, launch, median, seconds, with_records};

const ASK: &str = r#"forbid (principal, action, resource == Tool::"a/write") unless { context has approval };"#;
/// Nobody holds its private half.
const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINdamAGCsQq31Uv+08lkBzoO4XLz2qYjJa8CGmj3B1Ea";

fn make_writes_ask(project: &Project) {
    project
        .policy("ask.cedar", ASK)
        .policy("approvers.json", &json!({"ana": {"keys": [KEY]}}).to_string());
}

fn write(number: usize) -> serde_json::Value {
    json!({"server": "a", "tool": "write", "args": {"path": format!("/srv/docs/{number}")}})
}

/// Opens 20 requests for each of 49 other principals.
fn open_requests(project: &Project) {
    for principal in 0..49 {
        let mut client = project.serve(&[
            "--allow-writes",
            "--approval-wait=0",
            &format!("--principal=p{principal}"),
        ]);
        for number in 0..20 {
            refused(&client.tool("mcp_call", write(number)), "approval_required");
        }
    }
}

pub fn waiting() {
    let projects = [10, 10].map(launch::project);
    let mut peers = projects.each_ref().map(|project| {
        make_writes_ask(project);
        let mut launch = launch::metamcp(project, "read");
        launch.command.arg("--approval-wait=3000000");
        Peer::start(launch)
    });
    let [_, busy] = &projects;
    open_requests(busy);
    for number in 0..1000 {
        peers[1].leave_waiting(&json!({"name": "mcp_call", "arguments": write(number % 20)}).to_string());
        peers[1].calls(1, 1);
    }
    let open = || busy.run(&["approvals", "--json"]).ok().json().as_array().unwrap().len();
    eventually("the requests are open", || open() == 1000);

    let figures = in_turns(ROUNDS, &mut peers, |peer| latency_and_rate(peer, 3000));
    for ((name, peer), [p50, rate]) in ["none waiting", "1,000 waiting"].iter().zip(&peers).zip(&figures) {
        let (slower, faster, memory) = (p50 / figures[0][0], rate / figures[0][1], peer.megabytes());
        println!("{name:14} p50 {p50:6.0} µs ({slower:5.2}x) {rate:8.0} calls/s ({faster:5.2}x) {memory:5.1} MB");
    }
}

pub fn console() {
    let project = with_records(1_000_000);
    make_writes_ask(&project);
    let mut client = project.serve(&["--allow-writes", "--approval-wait=0"]);
    for (number, name) in ["a process's first hold", "its next"].into_iter().enumerate() {
        let took = seconds(|| _ = refused(&client.tool("mcp_call", write(number)), "approval_required"));
        println!("{name:34} {:8.1} ms", took * 1e3);
    }

    let port = free_port();
    let started = std::time::Instant::now();
    let mut process = Client::spawn(&mut project.command(&["console", "--json", &format!("--port={port}")]));
    process.read();
    let link = process.notices[0]["url"].as_str().unwrap().to_owned();
    let server = Server {
        process,
        address: format!("127.0.0.1:{port}"),
    };
    let get = |path: &str| {
        server
            .request(&format!("GET {path}"))
            .with("host", &format!("localhost:{port}"))
    };
    let entered = get(&format!("/?{}", link.split_once("/?").unwrap().1)).send();
    let cookie = entered.header("set-cookie").unwrap().split(';').next().unwrap();
    let page = |path: &str| get(path).with("cookie", cookie).send().is(200).text();
    for (name, part) in [
        ("from the start to the first page", "/calls/"),
        ("to the whole index", "The ledger has 500,002"),
    ] {
        eventually(name, || page("/activity").contains(part));
        println!("{name:34} {:8.1} ms", started.elapsed().as_secs_f64() * 1e3);
    }
    for path in [
        "/",
        "/activity",
        "/activity?before=1000",
        "/activity?principal=nobody",
        "/activity?q=nowhere",
        "/calls/1",
        "/policy",
    ] {
        let took = median((0..ROUNDS).map(|_| seconds(|| drop(page(path)))).collect());
        println!("{path:34} {:8.1} ms", took * 1e3);
    }
    println!("{:34} {:8.1} MB", "memory", resident_megabytes(server.process.pid()));
}
