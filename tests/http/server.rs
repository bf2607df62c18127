//! A real gateway on a free port, and a client that writes its own HTTP, so that it can also write it badly.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Client, PATIENCE, Project, eventually};

pub const HTTP: [&str; 4] = ["--transport", "http", "--port", "0"];
pub const SECRET: &str = "shared-0123456789abcdef";

pub struct Server {
    pub process: Client,
    pub address: String,
}

#[derive(Clone)]
pub struct Request {
    address: String,
    line: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

/// A response whose head has been read.
pub struct Response {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub socket: BufReader<TcpStream>,
    /// Of an event stream.
    unread: String,
}

impl Server {
    pub fn start(project: &Project, flags: &[&str]) -> Self {
        Self::spawn(project.command(&HTTP).args(flags))
    }

    pub fn with_secret(project: &Project, flags: &[&str]) -> Self {
        Self::spawn(
            project
                .command(&HTTP)
                .args(flags)
                .env("METAMCP_HTTP_BEARER_TOKEN", SECRET),
        )
    }

    pub fn spawn(command: &mut Command) -> Self {
        let process = Client::spawn(command);
        let address = || {
            Some(
                process
                    .log()
                    .split_once("listening on http://")?
                    .1
                    .split_once('/')?
                    .0
                    .to_owned(),
            )
        };
        eventually("the gateway listens", || {
            assert!(!process.log().contains("\nhelp: "), "{}", process.log());
            address().is_some()
        });
        Self {
            address: address().unwrap(),
            process,
        }
    }

    pub fn request(&self, line: &str) -> Request {
        Request {
            address: self.address.clone(),
            line: line.to_owned(),
            headers: Vec::new(),
            body: Vec::new(),
        }
        .with("host", &self.address)
    }

    pub fn post(&self, body: impl AsRef<[u8]>) -> Request {
        Request {
            body: body.as_ref().to_vec(),
            ..self.request("POST /mcp")
        }
        .with("content-length", &body.as_ref().len().to_string())
        .with("content-type", "application/json")
        .with("accept", "application/json, text/event-stream")
    }

    /// A request of the `initialize` era, with the id 1.
    pub fn ask(&self, method: &str, params: Value) -> Request {
        self.post(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string())
    }

    /// A request of the 2026-07-28 era.
    pub fn ask_stateless(&self, method: &str, mut params: Value) -> Request {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
        params["_meta"]["io.modelcontextprotocol/clientInfo"] = json!({"name": "new", "version": "2"});
        let capabilities = &mut params["_meta"]["io.modelcontextprotocol/clientCapabilities"];
        if capabilities.is_null() {
            *capabilities = json!({});
        }
        let request = self
            .ask(method, params.clone())
            .with("mcp-protocol-version", "2026-07-28")
            .with("mcp-method", method);
        params["name"]
            .as_str()
            .into_iter()
            .fold(request, |request, name| request.with("mcp-name", name))
    }

    /// Calls the tool `read` of the child `a`, which does `act`.
    pub fn call(&self, act: Value) -> Request {
        self.ask("tools/call", call(act))
    }

    pub fn ping(&self) -> Request {
        self.ask("ping", json!({}))
    }

    /// Sends `initialize`, and gives the session id.
    pub fn session(&self, token: &str) -> String {
        let info = json!({"name": "old", "version": "1"});
        let hello = self.ask(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}),
        );
        hello
            .bearer(token)
            .send()
            .is(200)
            .header("mcp-session-id")
            .unwrap()
            .to_owned()
    }

    /// Cancels the request 1.
    pub fn cancel(&self) -> Request {
        self.post(
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}).to_string(),
        )
    }
}

pub fn call(act: Value) -> Value {
    json!({"name": "mcp_call", "arguments": {"server": "a", "tool": "read", "args": {"act": act}}})
}

impl Request {
    pub fn with(self, name: &str, value: &str) -> Self {
        self.without(name).also(name, value)
    }

    pub fn also(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(known, _)| known != name);
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub fn at(self, line: &str) -> Self {
        Self {
            line: line.to_owned(),
            ..self
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let headers: String = self
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        [
            format!("{} HTTP/1.1\r\n{headers}\r\n", self.line).as_bytes(),
            &self.body,
        ]
        .concat()
    }

    /// Sends it, and does not wait.
    pub fn begin(&self) -> TcpStream {
        connect(&self.address, &self.bytes())
    }

    #[track_caller]
    pub fn send(&self) -> Response {
        Response::read(self.begin())
    }

    /// The JSON-RPC result.
    #[track_caller]
    pub fn result(&self) -> Value {
        self.send().result()
    }
}

pub fn connect(address: &str, bytes: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    // The gateway may refuse before it has read everything. What it said is what the test looks at.
    let _ = socket.write_all(bytes);
    socket
}

/// A request's or a response's first line and headers.
pub fn read_head(socket: &mut impl BufRead) -> Vec<String> {
    socket
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect()
}

impl Response {
    #[track_caller]
    pub fn read(socket: TcpStream) -> Self {
        let mut socket = BufReader::new(socket);
        let head = read_head(&mut socket);
        let status = head
            .first()
            .expect("the connection closed with no response")
            .split(' ')
            .nth(1)
            .unwrap()
            .parse()
            .unwrap();
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let headers = headers
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            .collect();
        Self {
            status,
            headers,
            socket,
            unread: String::new(),
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, value)| value.as_str())
    }

    #[track_caller]
    pub fn is(mut self, status: u16) -> Self {
        assert!(
            self.status == status,
            "{}, not {status}: {:.2000}",
            self.status.clone(),
            self.text()
        );
        self
    }

    pub fn text(&mut self) -> String {
        let length = self
            .header("content-length")
            .map_or(0, |length| length.parse().unwrap());
        let mut text = String::new();
        self.socket.by_ref().take(length).read_to_string(&mut text).unwrap();
        text
    }

    #[track_caller]
    pub fn json(&mut self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    pub fn result(self) -> Value {
        let mut response = self.is(200);
        let reply = if response.is_stream() {
            response.event().unwrap()
        } else {
            response.json()
        };
        reply
            .get("result")
            .unwrap_or_else(|| panic!("no result in {reply}"))
            .clone()
    }

    pub fn is_stream(&self) -> bool {
        self.header("content-type") == Some("text/event-stream")
    }

    /// The next block of an event stream, or `None` at its end.
    pub fn block(&mut self) -> Option<String> {
        while !self.unread.contains("\n\n") {
            let size = self
                .socket
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .find(|line| !line.is_empty())?;
            let size = Some(u64::from_str_radix(&size, 16).unwrap()).filter(|size| *size > 0)?;
            self.socket
                .by_ref()
                .take(size)
                .read_to_string(&mut self.unread)
                .unwrap();
        }
        Some(self.unread.drain(..self.unread.find("\n\n")? + 2).collect())
    }

    pub fn event(&mut self) -> Option<Value> {
        let mut blocks = std::iter::from_fn(|| self.block());
        blocks.find_map(|block| Some(serde_json::from_str(block.strip_prefix("event: message\ndata: ")?).unwrap()))
    }
}

/// Requires that no child has started and nothing is recorded.
#[track_caller]
pub fn assert_untouched(project: &Project) {
    assert_eq!((project.starts("a"), project.ledger()), (vec![], vec![]));
}

pub fn await_calls(project: &Project, count: usize) {
    eventually("the child has the call", || project.calls("a").len() == count);
}

pub fn await_outcome(project: &Project) -> Value {
    eventually("the outcome is recorded", || !project.records("outcome").is_empty());
    project.records("outcome").remove(0)
}
