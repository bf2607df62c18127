//! The demo's MCP client, which speaks to a real gateway process.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::core::error::{Error, Result};

pub struct Client {
    gateway: Child,
    replies: Lines<BufReader<ChildStdout>>,
    last_id: u32,
}

impl Client {
    pub fn start(mut command: Command) -> Result<Self> {
        let mut gateway = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(Error::new)?;
        let replies = BufReader::new(gateway.stdout.take().ok_or_else(gone)?).lines();
        let mut client = Self {
            gateway,
            replies,
            last_id: 0,
        };
        client.ask("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "demo", "version": "1"}}))?;
        client
            .send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
            .map(|()| client)
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        writeln!(self.gateway.stdin.as_mut().ok_or_else(gone)?, "{message}").map_err(|_| gone())
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}))?;
        let reply: Value =
            serde_json::from_str(&self.replies.next().ok_or_else(gone)?.map_err(Error::new)?).map_err(Error::new)?;
        reply
            .get("result")
            .cloned()
            .ok_or_else(|| Error::new(format!("the gateway answered {reply}")))
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Waiting closes its stdin, which ends it.
    pub fn close(mut self) -> Result<()> {
        self.gateway.wait().map(drop).map_err(Error::new)
    }
}

fn gone() -> Error {
    Error::new("the demo's gateway ended early")
}
