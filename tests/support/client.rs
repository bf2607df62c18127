//! An MCP client of a real gateway, over stdio.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{PATIENCE, eventually};

pub struct Client {
    process: Child,
    pub stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    log: tempfile::NamedTempFile,
    last_id: u64,
    /// Replies that nobody has asked for yet, by the JSON of their id.
    replies: HashMap<String, String>,
    /// The notifications and requests that have been read so far.
    pub notices: Vec<Value>,
    /// What goes in every request's `_meta`.
    pub meta: Value,
}

impl Client {
    /// Starts the gateway, and says nothing to it.
    pub fn spawn(gateway: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut process = gateway
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.reopen().unwrap())
            .spawn()
            .unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(process.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        let stdin = process.stdin.take();
        Self {
            process,
            stdin,
            lines,
            log,
            last_id: 0,
            replies: HashMap::new(),
            notices: Vec::new(),
            meta: Value::Null,
        }
    }

    /// A client of the `initialize` era.
    pub fn start(gateway: &mut Command) -> Self {
        let mut client = Self::spawn(gateway);
        client.initialize();
        client
    }

    pub fn initialize(&mut self) -> Value {
        let info = json!({"name": "test", "version": "1"});
        let result = self.request(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}),
        );
        self.notify("notifications/initialized", json!({}));
        result
    }

    /// A client of the 2026-07-28 era.
    pub fn stateless(gateway: &mut Command) -> Self {
        let mut client = Self::spawn(gateway);
        client.meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "2"},
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        client
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// The gateway's stderr so far.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn write_line(&mut self, line: &str) {
        let written = self.stdin.as_mut().unwrap().write_all([line, "\n"].concat().as_bytes());
        written.unwrap_or_else(|cause| panic!("{cause}; the gateway's log:\n{}", self.log()));
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write_line(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Sends a request whose `params` are JSON text, and gives its id.
    pub fn send_text(&mut self, method: &str, params: &str) -> u64 {
        self.last_id += 1;
        self.write_line(&format!(
            r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":{params}}}"#,
            self.last_id
        ));
        self.last_id
    }

    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        for (key, value) in self.meta.as_object().into_iter().flatten() {
            params["_meta"][key] = value.clone();
        }
        self.send_text(method, &params.to_string())
    }

    /// Reads one message. `false` once the gateway's stdout has closed.
    #[track_caller]
    pub fn read(&mut self) -> bool {
        let line = match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => line,
            Err(mpsc::RecvTimeoutError::Disconnected) => return false,
            Err(mpsc::RecvTimeoutError::Timeout) => panic!("the gateway hangs; its log:\n{}", self.log()),
        };
        let message: HashMap<&str, &RawValue> = serde_json::from_str(&line).expect("stdout carries only protocol");
        let is_a_reply = !message.contains_key("method");
        match message.get("id").filter(|_| is_a_reply).map(|id| id.get().to_owned()) {
            Some(id) => assert!(self.replies.insert(id, line).is_none(), "a request was answered twice"),
            None => self.notices.push(serde_json::from_str(&line).unwrap()),
        }
        true
    }

    pub fn has_reply(&self, id: u64) -> bool {
        self.replies.contains_key(&id.to_string())
    }

    /// The whole reply to the request `id`, as it was written.
    #[track_caller]
    pub fn reply_text(&mut self, id: impl ToString) -> String {
        loop {
            if let Some(reply) = self.replies.remove(&id.to_string()) {
                return reply;
            }
            assert!(self.read(), "the gateway has ended; its log:\n{}", self.log());
        }
    }

    /// The whole reply to the request `id`.
    #[track_caller]
    pub fn reply(&mut self, id: impl ToString) -> Value {
        serde_json::from_str(&self.reply_text(id)).unwrap()
    }

    #[track_caller]
    pub fn result(&mut self, id: u64) -> Value {
        let reply = self.reply(id);
        reply
            .get("result")
            .unwrap_or_else(|| panic!("no result in {reply}"))
            .clone()
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.result(id)
    }

    /// Starts a call of one of the three tools.
    pub fn send_tool(&mut self, name: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": name, "arguments": arguments}))
    }

    #[track_caller]
    pub fn tool(&mut self, name: &str, arguments: Value) -> Value {
        let id = self.send_tool(name, arguments);
        self.result(id)
    }

    pub fn send_call(&mut self, server: &str, tool: &str, args: Value) -> u64 {
        self.send_tool("mcp_call", json!({"server": server, "tool": tool, "args": args}))
    }

    #[track_caller]
    pub fn call(&mut self, server: &str, tool: &str, args: Value) -> Value {
        let id = self.send_call(server, tool, args);
        self.result(id)
    }

    #[track_caller]
    pub fn discover(&mut self, arguments: Value) -> Value {
        self.tool("mcp_discover", arguments)
    }

    #[track_caller]
    pub fn run(&mut self, method: &str, input: Value) -> Value {
        self.tool("mcp_run", json!({"method": method, "input": input}))
    }

    /// Waits for the gateway to end, and gives its exit status, or -1 if a signal ended it.
    #[track_caller]
    pub fn wait(&mut self) -> i32 {
        eventually("the gateway ends", || self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap().code().unwrap_or(-1)
    }

    /// Closes the gateway's stdin, and requires it to end well.
    #[track_caller]
    pub fn close(&mut self) {
        self.stdin = None;
        assert_eq!(self.wait(), 0, "{}", self.log());
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
