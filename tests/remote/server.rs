//! An HTTP server that records every request, and answers as a test says or else as an MCP server would.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use serde_json::{Value, json};

use crate::support::Project;

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    /// HTTP+SSE, with its stream at `/mcp`.
    Old,
    Handshake,
    Stateless,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub verb: String,
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    pub json: Value,
    pub connection: usize,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// Whether this is its JSON-RPC method, its HTTP method or its target.
    pub fn is(&self, what: &str) -> bool {
        self.json["method"] == what || self.verb == what || self.target == what
    }

    pub fn result(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.json["id"], "result": result})
    }

    /// The answer to a call: its arguments, as text.
    pub fn echo(&self) -> Value {
        self.result(json!({"content": [{"type": "text", "text": self.json["params"]["arguments"].to_string()}]}))
    }
}

pub enum Reply {
    /// A status, header lines and a body.
    Whole(u16, String, String),
    /// An event stream, which ends when the sender is dropped.
    Stream(Receiver<String>),
    /// These bytes, and then the connection is closed.
    Cut(&'static str),
    /// Nothing, until the client closes the connection.
    Silence,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self::Whole(status, String::new(), String::new())
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::Whole(status, String::new(), body.to_string()).with("content-type", "application/json")
    }

    pub fn events(events: impl IntoIterator<Item = String>) -> Self {
        let (sender, receiver) = mpsc::channel();
        events.into_iter().for_each(|event| sender.send(event).unwrap());
        Self::Stream(receiver)
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        if let Self::Whole(_, headers, _) = &mut self {
            *headers += &format!("{name}: {value}\r\n");
        }
        self
    }
}

pub fn event(message: Value) -> String {
    format!("event: message\r\ndata: {message}\r\n\r\n")
}

type Script = dyn Fn(&Seen) -> Option<Reply> + Send + Sync;

pub struct Server {
    pub origin: String,
    pub tools: Mutex<Value>,
    era: Era,
    /// The thread that accepts connections, until it is told to stop.
    accepting: Mutex<Option<JoinHandle<()>>>,
    seen: Mutex<Vec<Seen>>,
    script: Mutex<Arc<Script>>,
    /// The number of the one session that it knows.
    session: Mutex<u32>,
    /// The stream on which it speaks unasked.
    stream: Mutex<Option<Sender<String>>>,
    /// How many clients have closed the connection while it kept silent.
    pub hang_ups: Mutex<usize>,
}

impl Server {
    pub fn start(era: Era) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Arc::new(Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            tools: Mutex::new(json!([{"name": "echo", "inputSchema": {"type": "object"}}])),
            era,
            accepting: Mutex::default(),
            seen: Mutex::default(),
            script: Mutex::new(Arc::new(|_| None)),
            session: Mutex::new(1),
            stream: Mutex::default(),
            hang_ups: Mutex::default(),
        });
        let serving = server.clone();
        let mut accepting = server.accepting.lock().unwrap();
        *accepting = Some(std::thread::spawn(move || {
            let wanted = listener
                .incoming()
                .flatten()
                .take_while(|_| serving.accepting.lock().unwrap().is_some());
            for (connection, stream) in wanted.enumerate() {
                let server = serving.clone();
                std::thread::spawn(move || server.serve(&stream, connection));
            }
        }));
        drop(accepting);
        server
    }

    pub fn stop_listening(&self) {
        let accepting = self.accepting.lock().unwrap().take().unwrap();
        TcpStream::connect(self.origin.trim_start_matches("http://")).unwrap();
        accepting.join().unwrap();
    }

    /// A project in which this is the server `r`, with `more` members in its entry.
    pub fn project(&self, more: Value) -> Project {
        let mut entry = json!({"url": format!("{}/mcp", self.origin)});
        entry
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().cloned().unwrap());
        let project = Project::empty();
        project.server("r", entry);
        project
    }

    /// From now on `script` answers first.
    pub fn script(&self, script: impl Fn(&Seen) -> Option<Reply> + Send + Sync + 'static) {
        *self.script.lock().unwrap() = Arc::new(script);
    }

    /// From now on `reply` answers the requests that are `what`.
    pub fn on(&self, what: &'static str, reply: impl Fn(&Seen) -> Reply + Send + Sync + 'static) {
        self.script(move |seen| seen.is(what).then(|| reply(seen)));
    }

    pub fn all(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn seen(&self, what: &str) -> Vec<Seen> {
        self.all().into_iter().filter(|seen| seen.is(what)).collect()
    }

    pub fn forget_session(&self) {
        *self.session.lock().unwrap() += 1;
    }

    /// Says `message` unasked, if anybody listens.
    pub fn say(&self, message: Value) -> bool {
        self.stream
            .lock()
            .unwrap()
            .as_ref()
            .is_some_and(|stream| stream.send(event(message)).is_ok())
    }

    pub fn end_stream(&self) {
        self.stream.lock().unwrap().take();
    }

    fn open_stream(&self, first: &str) -> Reply {
        let (sender, receiver) = mpsc::channel();
        sender.send(first.to_owned()).unwrap();
        *self.stream.lock().unwrap() = Some(sender);
        Reply::Stream(receiver)
    }

    fn answer(&self, seen: &Seen) -> Reply {
        let session = format!("session-{}", self.session.lock().unwrap());
        let capabilities = json!({"tools": {"listChanged": true}});
        let message = match (self.era, seen.json["method"].as_str().unwrap_or(&seen.verb)) {
            (Era::Old, "GET") => return self.open_stream("event: endpoint\ndata: /messages?session=1\n\n"),
            (Era::Old, _) if seen.is("/mcp") => return Reply::status(405),
            (Era::Stateless, "server/discover") => {
                seen.result(json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities}))
            }
            (Era::Stateless, "initialize") | (Era::Handshake, "server/discover") => return Reply::status(400),
            (_, "initialize") => seen.result(json!({"protocolVersion": "2025-06-18", "capabilities": capabilities})),
            (Era::Handshake, _) if seen.header("mcp-session-id") != Some(&session) => return Reply::status(404),
            (_, "GET" | "subscriptions/listen") => return self.open_stream(": open\n\n"),
            (_, "tools/list") => seen.result(json!({"tools": *self.tools.lock().unwrap()})),
            (_, "tools/call") => seen.echo(),
            _ => return Reply::status(202),
        };
        match self.era {
            Era::Old => Reply::status(if self.say(message) { 202 } else { 404 }),
            Era::Handshake if seen.is("initialize") => Reply::json(200, message).with("mcp-session-id", &session),
            Era::Handshake => Reply::events([event(message)]),
            Era::Stateless => Reply::json(200, message),
        }
    }

    fn serve(&self, mut stream: &TcpStream, connection: usize) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        while let Some(seen) = read_request(&mut reader, connection) {
            self.seen.lock().unwrap().push(seen.clone());
            let script = self.script.lock().unwrap().clone();
            match script(&seen).unwrap_or_else(|| self.answer(&seen)) {
                Reply::Whole(status, headers, body) => {
                    let length = body.len();
                    stream.write_all(
                        format!("HTTP/1.1 {status} \r\ncontent-length: {length}\r\n{headers}\r\n{body}").as_bytes(),
                    )?;
                }
                Reply::Stream(events) => {
                    stream.write_all(
                        b"HTTP/1.1 200 \r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
                    )?;
                    for chunk in events.iter().chain([String::new()]) {
                        stream.write_all(format!("{:x}\r\n{chunk}\r\n", chunk.len()).as_bytes())?;
                    }
                }
                Reply::Cut(bytes) => return stream.write_all(bytes.as_bytes()),
                Reply::Silence => {
                    let _ = reader.read(&mut [0]);
                    *self.hang_ups.lock().unwrap() += 1;
                }
            }
        }
        Ok(())
    }
}

fn read_request(reader: &mut BufReader<&TcpStream>, connection: usize) -> Option<Seen> {
    // Whatever is not HTTP, such as a TLS handshake, gets the connection closed.
    reader
        .fill_buf()
        .ok()?
        .first()
        .filter(|byte| byte.is_ascii_uppercase())?;
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let (verb, target) = first.strip_suffix(" HTTP/1.1")?.split_once(' ')?;
    let pair = |line: String| {
        line.split_once(':')
            .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
    };
    let headers: HashMap<_, _> = lines.filter_map(pair).collect();
    let length = headers
        .get("content-length")
        .map_or(0, |length| length.parse().unwrap());
    let body = io::read_to_string(reader.take(length)).ok()?;
    let json = serde_json::from_str(&body).unwrap_or_default();
    Some(Seen {
        verb: verb.to_owned(),
        target: target.to_owned(),
        headers,
        body,
        json,
        connection,
    })
}
