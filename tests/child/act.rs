//! What a call does, whatever its tool. With no `act` among its arguments, it echoes them byte for byte.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

/// The argument `act`. Its parts happen in this order.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Act {
    /// The first call with these acts does the first, the second the second, and later ones the last.
    in_turn: Vec<Value>,
    /// Each is sent as a progress message, if the call asked for progress.
    progress: Vec<String>,
    /// Each is written to stdout as it is, with `$ID` replaced.
    lines: Vec<String>,
    /// Writes this many bytes to stderr, with no line end.
    flood_stderr: usize,
    stderr: String,
    /// Writes a line of this many bytes, which is no message, to stdout.
    flood_stdout: usize,
    /// Waits until this file exists.
    wait_for: Option<PathBuf>,
    sleep_ms: u64,
    exit: Option<i32>,

    /// Never answers.
    silent: bool,
    /// Starts a reply and never ends its line.
    endless: bool,
    /// Sends the gateway a request with this method, and answers with the reply.
    ask: Option<String>,
    /// The `params` of that request.
    with: Option<Value>,
    error: Option<Value>,
    result: Option<Value>,
    /// Answers with this many bytes of text.
    bytes: Option<usize>,
    /// Answers with this file's text.
    read: Option<PathBuf>,
    /// Answers with its `pid`, `cwd`, `args` and `env`.
    whoami: bool,
}

#[derive(Default)]
pub struct Calls {
    turns: HashMap<String, usize>,
}

pub fn say(line: &str) {
    if std::io::stdout()
        .lock()
        .write_all([line, "\n"].concat().as_bytes())
        .is_err()
    {
        std::process::exit(0);
    }
}

fn answer(id: &str, text: &str, structured: &str) {
    let content = json!([{"type": "text", "text": text}]);
    say(&format!(
        r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":{content}{structured}}}}}"#
    ));
}

/// Answers with `bytes` of text, which it never holds whole, so that a benchmark measures the gateway.
fn pour(id: &str, bytes: usize) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    let chunk = [b'x'; 1 << 16];
    write!(
        out,
        r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":""#
    )?;
    (0..bytes)
        .step_by(chunk.len())
        .try_for_each(|done| out.write_all(&chunk[..chunk.len().min(bytes - done)]))?;
    writeln!(out, r#""}}]}}}}"#)
}

impl Calls {
    pub fn take(&mut self, id: &str, arguments: &str, meta: Value) {
        #[derive(Deserialize)]
        struct Arguments {
            act: Option<Act>,
        }
        let Some(mut act) = serde_json::from_str::<Arguments>(arguments).unwrap().act else {
            return answer(id, arguments, &format!(r#","structuredContent":{arguments}"#));
        };
        if let Some(last) = act.in_turn.len().checked_sub(1) {
            let turn = self
                .turns
                .entry(json!(act.in_turn).to_string())
                .and_modify(|turn| *turn += 1)
                .or_default();
            act = serde_json::from_value(act.in_turn[last.min(*turn)].clone()).unwrap();
        }
        let id = id.to_owned();
        let waits = act.wait_for.is_some() || act.sleep_ms > 0;
        let perform = move || {
            act.prelude(&id, &meta["progressToken"]);
            act.finish(&id);
        };
        if waits {
            drop(std::thread::spawn(perform))
        } else {
            perform()
        }
    }

    /// The gateway has replied to an `ask`, whose id is that of the call as a string.
    pub fn answered(&self, id: &str, reply: &str) {
        answer(id.trim_matches('"'), reply, "");
    }
}

impl Act {
    pub fn prelude(&self, id: &str, token: &Value) {
        for (index, message) in self.progress.iter().enumerate().filter(|_| !token.is_null()) {
            let total = self.progress.len();
            let params = json!({"progressToken": token, "progress": index + 1, "total": total, "message": message});
            say(&json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}).to_string());
        }
        self.lines.iter().for_each(|line| say(&line.replace("$ID", id)));
        if self.flood_stdout > 0 {
            say(&"o".repeat(self.flood_stdout));
        }
        std::io::stderr()
            .write_all(("e".repeat(self.flood_stderr) + &self.stderr).as_bytes())
            .unwrap();
        while self.wait_for.as_ref().is_some_and(|path| !path.exists()) {
            std::thread::sleep(Duration::from_millis(5));
        }
        std::thread::sleep(Duration::from_millis(self.sleep_ms));
        if let Some(code) = self.exit {
            std::process::exit(code);
        }
    }

    fn finish(&self, id: &str) {
        match self {
            Self { silent: true, .. } => {}
            Self { endless: true, .. } => {
                let mut out = std::io::stdout().lock();
                write!(out, r#"{{"jsonrpc":"2.0","id":{id},"result":{{"text":""#).unwrap();
                while out.write_all(&[b'x'; 65_536]).is_ok() {}
            }
            Self { ask: Some(method), .. } => {
                let params = self.with.clone().unwrap_or(json!({}));
                say(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string());
            }
            Self { error: Some(error), .. } => say(&format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)),
            Self {
                result: Some(result), ..
            } => say(&format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)),
            Self { bytes: Some(bytes), .. } => drop(pour(id, *bytes)),
            Self { read: Some(path), .. } => answer(id, &std::fs::read_to_string(path).unwrap(), ""),
            Self { whoami: true, .. } => {
                let (args, env): (Vec<_>, HashMap<_, _>) =
                    (std::env::args().skip(1).collect(), std::env::vars().collect());
                let cwd = std::env::current_dir().unwrap();
                let me = json!({"pid": std::process::id(), "cwd": cwd, "args": args, "env": env});
                answer(id, "me", &format!(r#","structuredContent":{me}"#));
            }
            _ => answer(id, "done", ""),
        }
    }
}
