//! A running gateway, and a client of it that does as little work as it can.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::{assert_has, resident_megabytes, signal};

pub const IN_FLIGHT: usize = 32;

/// How to start a gateway, and how to reach the echo tool through it.
pub struct Launch {
    pub command: Command,
    /// The port and path of one that listens on HTTP.
    pub http: Option<(u16, &'static str)>,
    /// The `params` of a call, with `ARGS` in place of the tool's arguments.
    pub params: String,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A pair of pipes, or one HTTP connection.
struct Lane(BufReader<Box<dyn Read>>, Box<dyn Write>);

pub struct Peer {
    process: Child,
    launch: Launch,
    lanes: Vec<Lane>,
    /// The header line of its session, if it keeps one.
    session: String,
    sent: usize,
    received: usize,
    /// From the start of the process to the reply to `tools/list`.
    pub start_up: Duration,
}

impl Peer {
    pub fn start(mut launch: Launch) -> Self {
        let started = Instant::now();
        let stdout = if launch.http.is_some() {
            Stdio::null()
        } else {
            Stdio::piped()
        };
        let mut process = launch
            .command
            .stdin(Stdio::piped())
            .stdout(stdout)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let lane = match launch.http {
            Some((port, _)) => connect(port),
            None => Lane(
                BufReader::new(Box::new(process.stdout.take().unwrap())),
                Box::new(process.stdin.take().unwrap()),
            ),
        };
        let mut peer = Self {
            process,
            launch,
            lanes: vec![lane],
            session: String::new(),
            sent: 0,
            received: 0,
            start_up: Duration::ZERO,
        };
        peer.send(
            "initialize",
            r#"{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}"#,
        );
        peer.receive();
        peer.write(0, r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        if peer.launch.http.is_some() {
            peer.read(0);
        }
        peer.send("tools/list", "{}");
        assert_has(&peer.receive(), "inputSchema");
        peer.start_up = started.elapsed();
        if let Some((port, _)) = peer.launch.http {
            peer.lanes.extend((1..IN_FLIGHT).map(|_| connect(port)));
        }
        peer
    }

    pub fn megabytes(&self) -> f64 {
        resident_megabytes(self.process.id())
    }

    /// Makes `count` calls with different arguments, `in_flight` at a time, and gives the seconds that each took.
    pub fn calls(&mut self, count: usize, in_flight: usize) -> Vec<f64> {
        let mut sent_at = Vec::new();
        let mut took = Vec::new();
        while took.len() < count {
            while sent_at.len() < count.min(took.len() + in_flight) {
                let params = self
                    .launch
                    .params
                    .replace("ARGS", &format!(r#"{{"path":"/srv/docs/{}.md"}}"#, self.sent));
                sent_at.push(Instant::now());
                self.send("tools/call", &params);
            }
            let reply = self.receive();
            took.push(sent_at[took.len()].elapsed().as_secs_f64());
            assert!(
                reply.contains("/srv/docs/") && !reply.contains(r#""isError":true"#),
                "{reply}"
            );
        }
        took
    }

    /// The seconds that a call takes whose result has `bytes` of text.
    pub fn large_call(&mut self, bytes: usize) -> f64 {
        let params = self.launch.params.replace(
            "ARGS",
            &format!(r#"{{"path":"/srv/docs/a","act":{{"bytes":{bytes}}}}}"#),
        );
        let started = Instant::now();
        self.send("tools/call", &params);
        // Skipped and not kept, so that the time is the gateway's.
        assert!(self.lanes[0].0.skip_until(b'\n').unwrap() > bytes);
        self.received += 1;
        started.elapsed().as_secs_f64()
    }

    /// Sends a call over stdio that is not expected to return.
    pub fn leave_waiting(&mut self, params: &str) {
        self.send("tools/call", params);
        self.received += 1;
    }

    fn send(&mut self, method: &str, params: &str) {
        let message = format!(
            r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":{params}}}"#,
            self.sent
        );
        self.write(self.sent % self.lanes.len(), &message);
        self.sent += 1;
    }

    fn receive(&mut self) -> String {
        self.received += 1;
        self.read((self.received - 1) % self.lanes.len())
    }

    fn write(&mut self, lane: usize, message: &str) {
        let framed = match self.launch.http {
            None => format!("{message}\n"),
            Some((port, path)) => format!(
                "POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\n\
                 Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: 2025-11-25\r\n\
                 {}Content-Length: {}\r\n\r\n{message}",
                self.session,
                message.len()
            ),
        };
        self.lanes[lane].1.write_all(framed.as_bytes()).unwrap();
    }

    fn read(&mut self, lane: usize) -> String {
        let reader = &mut self.lanes[lane].0;
        let mut line = String::new();
        let mut length = 0;
        assert!(
            reader.read_line(&mut line).unwrap() > 0,
            "{:?} has ended",
            self.launch.command
        );
        if self.launch.http.is_none() {
            return line;
        }
        while line != "\r\n" {
            line.clear();
            assert!(reader.read_line(&mut line).unwrap() > 0);
            match line.split_once(": ") {
                Some(("content-length", value)) => length = value.trim().parse().unwrap(),
                Some(("mcp-session-id", _)) => self.session.clone_from(&line),
                _ => {}
            }
        }
        std::io::read_to_string(reader.take(length)).unwrap()
    }
}

fn connect(port: u16) -> Lane {
    let started = Instant::now();
    loop {
        match TcpStream::connect(("127.0.0.1", port)) {
            Ok(stream) => {
                stream.set_nodelay(true).unwrap();
                return Lane(BufReader::new(Box::new(stream.try_clone().unwrap())), Box::new(stream));
            }
            Err(cause) => assert!(started.elapsed() < Duration::from_secs(10), "nothing listens: {cause}"),
        }
        std::thread::sleep(Duration::from_micros(100));
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.lanes.clear();
        if self.launch.http.is_some() {
            signal(self.process.id(), "TERM");
        }
        self.process.wait().unwrap();
    }
}
