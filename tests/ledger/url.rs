//! A ledger's URL, as far as no database is needed. The rest is in `tests/interop/test_postgres.py`.

use std::net::TcpListener;

use serde_json::json;

use crate::http::server::Server;
use crate::support::*;

const PASSWORD: &str = "s3cret/pa55word";
const AWAY: &str = "postgres://gateway:s3cret%2Fpa55word@127.0.0.1:1/metamcp";

#[test]
fn with_the_database_away_no_call_is_sent_and_its_password_is_never_shown() {
    let project = Project::new();
    let server = Server::start(&project, &["--ledger", AWAY, "--log-level", "debug"]);
    let result = server.call(json!({})).result();
    assert_has(
        refused(&result, "ledger_unavailable"),
        "postgres://gateway@127.0.0.1:1/metamcp",
    );
    server.request("GET /healthz").send().is(503);
    assert_eq!(project.calls("a").len(), 0);
    assert!(!format!("{result}{}", server.process.log()).contains("pa55word"));

    for command in [
        "log",
        "show 1",
        "approvals",
        "doctor",
        "export-evidence",
        "ledger init",
        "erase --call 1 --yes",
    ] {
        let args = Vec::from_iter(command.split(' '));
        let ran = project.command(&args).env("METAMCP_LEDGER", AWAY).run();
        assert_ne!(
            ran.says("that the database is running").never_says("pa55word").status,
            0
        );
    }
    assert_eq!(project.files_with("pa55word").len(), 0);
}

#[test]
fn a_database_that_never_answers_gets_calls_refused() {
    let project = Project::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://{}/db?connect_timeout=1", silent.local_addr().unwrap());
    let mut client = project.serve(&["--ledger", &url]);
    for _ in 0..3 {
        let result = client.call("a", "read", json!({}));
        assert_has(refused(&result, "ledger_unavailable"), "has not answered in 1 s");
    }
}

#[test]
fn a_url_that_cannot_be_read_is_refused_unquoted_and_is_never_taken_for_a_file() {
    let project = Project::new();
    for (url, cause) in [
        (
            "postgresql+psycopg://u:pa55word@h/db",
            "does not start with postgres://",
        ),
        ("postgres://u:at@pa55word@h/db", "write @ as %40"),
        ("postgres://u:what?pa55word=1@h/db", "? as %3F"),
        ("postgres://u:pa55word@h:port/db", "port"),
        ("postgres://u:pa55word@/db", "names no host"),
        ("POSTGRES://u:pa55word@h/db?sslmode=on", "verify-full"),
        ("postgres://u:pa55word@h/db?sslkey=k.pem", "give both"),
        ("postgres://u:pa55word@h/db?pool=5", "pool"),
    ] {
        let ran = project.run(&["call", "a", "read", "--ledger", url]);
        ran.exits(2).says(cause).never_says("pa55word");
    }
    assert_eq!(project.files("").len(), 1);
}

#[test]
fn init_writes_a_url_into_a_clients_file_only_without_its_password() {
    let project = Project::new();
    let init = |url| project.run(&["init", "--client", "cursor", "--project", "--yes", "--ledger", url]);
    init(AWAY).exits(2).says("PGPASSWORD").never_says(PASSWORD);
    assert_eq!(project.read(".cursor/mcp.json"), "");
    init("postgres://gateway@127.0.0.1:1/metamcp").ok();
    assert_has(
        &project.read(".cursor/mcp.json"),
        r#""postgres://gateway@127.0.0.1:1/metamcp""#,
    );
}

#[test]
fn the_variable_names_a_file_too_and_the_flag_wins() {
    let project = Project::new();
    let call = |flags: &[&str]| {
        let mut command = project.command(&["call", "a", "read"]);
        command.args(flags).env("METAMCP_LEDGER", "by-variable").run().ok()
    };
    call(&[]);
    call(&["--ledger", "by-flag"]);
    assert_eq!(
        ["by-variable", "by-flag"].map(|name| project.read(name).lines().count()),
        [3, 3]
    );
    project.run(&["ledger", "init"]).exits(2).says("needs no set-up");
}
