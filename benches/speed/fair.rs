//! One caller's p99 over HTTP, while another floods the gateway or fetches large results.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::http::{Server, connect, read_head};
use crate::issuer::Issuer;
use crate::support::*;
use crate::{in_turns, launch, seconds};

const ROUNDS: usize = 5;
const CALLS: usize = 1_500;
const PAUSE: Duration = Duration::from_millis(1);

/// What the other caller does: on so many connections at once, it calls this server with these arguments.
struct Load(&'static str, usize, &'static str, Value);

/// One connection, on which one request is sent again and again.
struct Lane(BufReader<TcpStream>, Vec<u8>);

impl Lane {
    fn new(gateway: &Server, token: &str, server: &str, args: &Value) -> Self {
        let params = json!({"name": "mcp_call", "arguments": {"server": server, "tool": "read", "args": args}});
        let socket = connect(&gateway.address, b"");
        socket.set_nodelay(true).unwrap();
        let request = gateway.ask("tools/call", params).bearer(token).bytes();
        Self(BufReader::with_capacity(1 << 16, socket), request)
    }

    fn send(&mut self) {
        self.0.get_mut().write_all(&self.1).unwrap();
    }

    fn receive(&mut self) {
        let head = read_head(&mut self.0);
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = self.0.by_ref().take(length.unwrap().parse().unwrap());
        let start = std::io::read_to_string(body.by_ref().take(1000)).unwrap();
        assert!(start.contains(r#""result""#) && !start.contains("isError"), "{start}");
        std::io::copy(&mut body, &mut std::io::sink()).unwrap();
    }
}

pub fn fair() {
    let project = launch::project(10);
    project
        .server("own", json!({"command": child_program(), "isolation": "principal"}))
        .policy("own.cedar", r#"permit (principal, action, resource in Server::"own");"#);
    let issuer = Issuer::start();
    let gateway = issuer.gateway(&project, &[("METAMCP_LOG", "warn")]);
    let [ana, ben] = ["ana", "ben"].map(|name| issuer.token(json!({"sub": name})));
    let small = json!({"path": "/srv/docs/a"});
    let large = json!({"path": "/srv/docs/a", "act": {"bytes": 30_000_000}});
    let mut loads = [
        Load("quiet", 0, "a", small.clone()),
        Load("a flood on 32 connections", 32, "a", small.clone()),
        Load("a flood on 500 connections", 500, "a", small.clone()),
        Load("30 MB results, one at a time", 1, "own", large.clone()),
        Load("30 MB results, 8 at a time", 8, "own", large.clone()),
        Load("30 MB results from a shared child", 1, "a", large),
    ];
    let figures = in_turns(ROUNDS, &mut loads, |Load(_, connections, server, args)| {
        let mut own = Lane::new(&gateway, &ana, server, &small);
        let mut call = || {
            std::thread::sleep(PAUSE);
            seconds(|| {
                own.send();
                own.receive();
            })
        };
        call();
        let is_done = AtomicBool::new(false);
        let lanes = (0..*connections).map(|_| Lane::new(&gateway, &ben, server, args));
        let lanes = lanes.collect();
        std::thread::scope(|scope| {
            let other = scope.spawn(|| keep_calling(lanes, &is_done));
            std::thread::sleep(Duration::from_millis(200));
            let mut took: Vec<_> = (0..CALLS).map(|_| call()).collect();
            is_done.store(true, Relaxed);
            took.sort_by(f64::total_cmp);
            [
                took[CALLS / 2] * 1e6,
                took[CALLS * 99 / 100] * 1e6,
                other.join().unwrap(),
            ]
        })
    });
    for (Load(name, ..), [p50, p99, rate]) in loads.iter().zip(&figures) {
        let slower = p99 / figures[0][1];
        println!("{name:34} p50 {p50:6.0} µs, p99 {p99:6.0} µs ({slower:5.1}x), the other makes {rate:6.0} calls/s");
    }
}

/// Keeps a call in flight on each lane. It gives the calls in a second.
fn keep_calling(mut lanes: Vec<Lane>, is_done: &AtomicBool) -> f64 {
    let started = Instant::now();
    let mut calls = 0;
    lanes.iter_mut().for_each(Lane::send);
    while !lanes.is_empty() && !is_done.load(Relaxed) {
        for lane in &mut lanes {
            lane.receive();
            lane.send();
        }
        calls += lanes.len();
    }
    lanes.iter_mut().for_each(Lane::receive);
    (calls + lanes.len()) as f64 / started.elapsed().as_secs_f64()
}
