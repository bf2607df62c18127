//! What the tests share: a scratch project, the real binaries, and a client over stdio.

pub mod chain;
mod client;
#[cfg(target_os = "linux")]
pub mod kill;
mod project;
mod run;

use std::io::{BufRead, BufReader, Read};
use std::time::{Duration, Instant};

use serde_json::Value;

pub use self::client::Client;
pub use self::project::{Project, child_program};
pub use self::run::{Ran, Run};

pub const METAMCP: &str = env!("CARGO_BIN_EXE_metamcp");
pub const VERIFIER: &str = env!("CARGO_BIN_EXE_metamcp-verify");
/// How long a test waits before it calls something a hang. It is never a measure of speed.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The path of a file of this package.
pub fn shipped(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// Waits until `holds`.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "this never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text:.4000}");
}

/// The first text block of a tool result.
#[track_caller]
pub fn text(result: &Value) -> &str {
    result["content"][0]["text"]
        .as_str()
        .unwrap_or_else(|| panic!("no text in {result}"))
}

/// The structured content of a tool result that is no error.
#[track_caller]
pub fn ok(result: &Value) -> &Value {
    assert!(
        result["content"].is_array() && result["isError"] != true,
        "not a success: {result}"
    );
    &result["structuredContent"]
}

/// The message of a tool result that is a refusal with `code`.
#[track_caller]
pub fn refused<'a>(result: &'a Value, code: &str) -> &'a str {
    let error = &result["structuredContent"]["error"];
    assert!(
        result["isError"] == true && error["code"] == code,
        "not refused as {code}: {:.4000}",
        result.to_string()
    );
    error["message"].as_str().unwrap()
}

/// The member `key` of each of `rows`.
pub fn column<'a>(rows: impl IntoIterator<Item = &'a Value>, key: &str) -> Vec<Value> {
    rows.into_iter().map(|row| row[key].clone()).collect()
}

/// The head, in lower case, and the body of the HTTP request on `stream`. `None` if its client has gone.
pub fn read_request(stream: &std::net::TcpStream) -> Option<(String, String)> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()))
        .join("\n")
        .to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "))?;
    let mut body = vec![0; length.parse().unwrap()];
    reader.read_exact(&mut body).ok()?;
    Some((head, String::from_utf8(body).unwrap()))
}

/// Sends `signal`, such as `TERM`, to a process that the test started.
pub fn signal(pid: u32, signal: &str) {
    try_signal(pid, signal).ok();
}

/// [`signal`], for a process that may have ended.
pub fn try_signal(pid: u32, signal: &str) -> Ran {
    std::process::Command::new("sh")
        .args(["-c", &format!("kill -s {signal} {pid}")])
        .run()
}

/// Whether the process exists and is no zombie.
#[cfg(target_os = "linux")]
pub fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[cfg(not(target_os = "linux"))]
pub fn is_alive(pid: u32) -> bool {
    std::process::Command::new("kill")
        .args(["-0", &pid.to_string()])
        .run()
        .status
        == 0
}

/// The resident memory of a process, on Linux. The benchmarks use it.
#[allow(dead_code)]
pub fn resident_megabytes(pid: u32) -> f64 {
    memory_megabytes(pid, "VmRSS")
}

/// One of the memory figures in `/proc/PID/status`.
pub fn memory_megabytes(pid: u32, figure: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix(figure)?.strip_prefix(':')?.trim().strip_suffix(" kB"));
    kibibytes.unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}
